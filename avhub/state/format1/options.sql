-- Command-line options that shape the dataset. Both values are JSON.
CREATE TABLE remembered_options (
    section TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    file_value TEXT NOT NULL,           -- what avhub.toml said at the time: a later edit of the file wins
    PRIMARY KEY (section, name)
) WITHOUT ROWID;

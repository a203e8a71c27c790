-- One row for each distinct content. Large values live in tables of their own, so that scanning this one is quick.
CREATE TABLE videos (
    position INTEGER PRIMARY KEY,       -- the order of adding
    id TEXT NOT NULL UNIQUE,
    file BLOB NOT NULL,                 -- a file name need not be UTF-8; relative if inside the project
    size INTEGER NOT NULL,
    stamp TEXT NOT NULL,                -- size and change times when the file was last read
    sha256 TEXT NOT NULL,
    source TEXT NOT NULL,               -- Source as JSON
    manifest_columns TEXT,              -- the rest of its manifest row as JSON; published only where named
    scan TEXT NOT NULL,                 -- Scan as JSON, without its fingerprint
    duration REAL NOT NULL,
    derived_from TEXT,
    borrows_from TEXT,                  -- the video whose sound was mixed into this one
    asked_group TEXT,                   -- what a manifest or import said
    asked_split TEXT,
    replaced_by TEXT,                   -- the video that its only file now holds instead
    compared INTEGER NOT NULL,          -- whether its near-duplicates have been looked for
    group_id TEXT,
    split TEXT,                         -- set once
    excluded_by TEXT,                   -- the gate that keeps it out; reconsidered on every run
    exclusion TEXT,
    outcome TEXT NOT NULL DEFAULT 'added' CHECK (outcome IN ('added', 'annotated', 'rejected', 'failed')),
    outcome_reason TEXT,
    annotation_digest TEXT,
    annotation_size INTEGER NOT NULL DEFAULT 0,
    recipe_version TEXT,                -- null for imported annotations
    questions INTEGER NOT NULL DEFAULT 0,
    state TEXT GENERATED ALWAYS AS (CASE WHEN excluded_by IS NULL THEN outcome ELSE 'rejected' END),
    reason TEXT GENERATED ALWAYS AS (coalesce(exclusion, outcome_reason))
);
CREATE INDEX videos_by_group ON videos (group_id);
-- All that `status` counts, since the table's own pages lie scattered among the annotations. It starts with a column
-- that nothing searches by, so that paging through the videos by position never goes by way of it.
CREATE INDEX video_totals ON videos (questions, duration, excluded_by, outcome, split, recipe_version, derived_from);

-- One row for each path or URL that the user gave. One that gave no video has a state and a reason of its own.
CREATE TABLE inputs (
    position INTEGER PRIMARY KEY,
    location BLOB NOT NULL UNIQUE,
    origin BLOB NOT NULL,               -- the folder, manifest or file that named it
    stamp TEXT,                         -- null if it should be read again next time
    video_id TEXT,
    state TEXT CHECK (state IN ('rejected', 'failed')),
    reason TEXT
);
CREATE INDEX inputs_by_video ON inputs (video_id, state);

CREATE TABLE fingerprints (
    video_id TEXT PRIMARY KEY REFERENCES videos (id) ON DELETE CASCADE,
    fingerprint BLOB NOT NULL
);

CREATE TABLE near_duplicates (
    later TEXT NOT NULL REFERENCES videos (id) ON DELETE CASCADE,
    earlier TEXT NOT NULL REFERENCES videos (id) ON DELETE CASCADE,
    PRIMARY KEY (later, earlier)
) WITHOUT ROWID;
CREATE INDEX near_duplicates_by_earlier ON near_duplicates (earlier);

-- What the filters that need a model measured, so that a new threshold recomputes nothing.
CREATE TABLE measures (
    video_id TEXT NOT NULL REFERENCES videos (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,                -- JSON
    PRIMARY KEY (video_id, name)
) WITHOUT ROWID;

CREATE TABLE annotations (
    video_id TEXT PRIMARY KEY REFERENCES videos (id) ON DELETE CASCADE,
    dropped TEXT NOT NULL,              -- the questions that failed a check, as a JSON list
    body TEXT NOT NULL                  -- Annotation as JSON
);

-- Videos that `remove` took out, which `add` must not bring back. The split is kept for `add --restore`.
CREATE TABLE removed (
    id TEXT PRIMARY KEY,
    split TEXT
) WITHOUT ROWID;

-- Videos that `add --restore` brought back, which may therefore return to a repo that they were taken out of.
CREATE TABLE restored (
    id TEXT PRIMARY KEY REFERENCES videos (id) ON DELETE CASCADE
) WITHOUT ROWID;

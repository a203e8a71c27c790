-- The shard and part that each video keeps from version to version. A new rendition or shard size starts afresh.
CREATE TABLE places (
    video_id TEXT PRIMARY KEY REFERENCES videos (id) ON DELETE CASCADE,
    layout TEXT NOT NULL,               -- the rendition and shard size
    split TEXT NOT NULL,
    part INTEGER NOT NULL,
    shard INTEGER NOT NULL,
    media_bytes INTEGER NOT NULL
) WITHOUT ROWID;

-- The remuxed or transcoded MP4s that are kept in a video's media folder.
CREATE TABLE renditions (
    video_id TEXT NOT NULL REFERENCES videos (id) ON DELETE CASCADE,
    rendition TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    stamp TEXT NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    PRIMARY KEY (video_id, rendition)
) WITHOUT ROWID;

-- What writing a shard or a part gave, as JSON, under a digest of all that went into it.
CREATE TABLE packed (
    key TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('shard', 'part')),
    result BLOB NOT NULL
);

-- The files that pack wrote. It deletes no others, and does not read one again while its size and time are these.
CREATE TABLE packed_files (
    path TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    mtime_ns INTEGER NOT NULL,
    PRIMARY KEY (path, sha256)
) WITHOUT ROWID;

-- What people decided on the review page. Rows are only added; the last one on a subject that is not undone stands.
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    video_id TEXT NOT NULL REFERENCES videos (id) ON DELETE CASCADE,
    subject TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    decision TEXT NOT NULL,             -- Decision as JSON
    decided_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX decisions_by_video ON decisions (video_id);

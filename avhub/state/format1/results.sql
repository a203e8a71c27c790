-- Every model result, under a key made of its inputs, prompt, model and settings.
CREATE TABLE results (
    key TEXT PRIMARY KEY,
    video_id TEXT NOT NULL,
    value BLOB NOT NULL
);
CREATE INDEX results_by_video ON results (video_id);

-- Every model call that was, or may have been, billed. It outlives its video, since the money stays spent.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    stage TEXT NOT NULL,
    model TEXT NOT NULL,
    video_id TEXT NOT NULL,
    recipe TEXT,                        -- the recipe version in force, so that an estimate fits like to like
    half_price INTEGER NOT NULL DEFAULT 0,
    dollars REAL NOT NULL,              -- the worst case, until the answer is in
    input_tokens INTEGER,               -- null until the answer is in
    output_tokens INTEGER
);

-- Totals of the answered calls, kept by a trigger so that `status` need not read millions of rows.
CREATE TABLE spend (
    stage TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    dollars REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (stage, model)
);
CREATE INDEX unanswered_calls ON calls (stage, model, dollars) WHERE input_tokens IS NULL;
CREATE TRIGGER call_answered AFTER UPDATE ON calls WHEN old.input_tokens IS NULL BEGIN
    INSERT OR IGNORE INTO spend (stage, model) VALUES (new.stage, new.model);
    UPDATE spend SET calls = calls + 1, input_tokens = input_tokens + new.input_tokens,
        output_tokens = output_tokens + new.output_tokens, dollars = dollars + new.dollars
    WHERE stage = new.stage AND model = new.model;
END;

-- What a provider left with its service, such as uploads and batch jobs, for a later run to take over.
CREATE TABLE service_notes (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);

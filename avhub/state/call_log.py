"""The log of each video's chat calls: prompt, media, response, tokens, cost and time."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from avdc_schema.support.redaction import create_redactor
from avhub.state.database import open_transaction

if TYPE_CHECKING:
    from generation.chat.call_log import CallLogEntry, LoggedRequest

_LOGGED_CALLS_QUERY = """
    SELECT call_log.*, call_contexts.text AS context, input_tokens, output_tokens, dollars
    FROM call_log LEFT JOIN calls ON calls.id = call_id
    LEFT JOIN call_contexts ON call_contexts.video_id = call_log.video_id AND digest = context_digest
    WHERE call_log.video_id = ? ORDER BY call_log.id
"""
_UNLOGGED_CALLS_QUERY = """
    SELECT stage, model, input_tokens, output_tokens, dollars FROM calls
    WHERE video_id = ?1 AND id NOT IN (SELECT call_id FROM call_log WHERE video_id = ?1 AND call_id NOT NULL)
    ORDER BY id
"""
# Chat responses are cached with a space after each colon, and the results of local models without one.
_UNLOGGED_RESPONSES_QUERY = """
    SELECT CAST(value AS TEXT) AS text FROM results
    WHERE video_id = ?1 AND key NOT IN (SELECT cache_key FROM call_log WHERE video_id = ?1)
    AND text LIKE '{"%' AND substr(text, instr(text, '":'), 3) = '": ' ORDER BY rowid
"""


@dataclass(frozen=True)
class CallMedia:
    """The part of the video that a call sent, in seconds."""

    picture: bool
    sound: bool
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class ModelCall:
    """One call to a chat model. A field is None if it is unknown or does not apply."""

    outcome: Literal["accepted", "invalid", "failed", "cached", "unlogged"]
    """A `cached` call has only a response. An `unlogged` call has only usage: it is in flight or predates the log."""
    stage: str | None = None
    model: str | None = None
    prompt: str | None = None
    media: CallMedia | None = None
    repair: str | None = None
    """The error message that followed `prompt` and the previous response, if this call is a repair."""
    response: str | None = None
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    """The reserved maximum if the token counts are None."""
    seconds: float | None = None
    finished_at: str | None = None


@dataclass(frozen=True)
class CallLogRepository:
    db: sqlite3.Connection

    def append_entry(self, entry: CallLogEntry) -> None:
        """Store `entry` with secrets redacted. A cache hit is stored only if its key has no entry."""
        prompt, media = entry.prompt, entry.prompt.media
        query = "SELECT 1 FROM call_log WHERE video_id = ? AND cache_key = ?"
        if entry.outcome == "cached" and self.db.execute(query, (prompt.video_id, entry.cache_key)).fetchone():
            return
        redact_secrets = create_redactor()
        context = redact_secrets("\n\n".join(prompt.texts[:-1])).encode(errors="replace")
        digest = hashlib.sha256(context).hexdigest()[:16] if context else None
        texts = {
            "prompt": "".join(prompt.texts[-1:]),
            "repair": prompt.repair and prompt.repair.error_message,
            "response": entry.response,
            "error": entry.error,
        }
        details = {name: text and redact_secrets(text) for name, text in texts.items()} | {
            "media": media and [bool(media.visual), bool(media.audio), media.start, media.end]
        }
        compressed_details = zlib.compress(json.dumps(details, ensure_ascii=False).encode(errors="replace"))
        values = entry.cache_key, entry.call_id, entry.stage, entry.model, entry.outcome, entry.seconds
        with _skip_fsync(self.db), open_transaction(self.db):
            query = "SELECT 1 FROM call_contexts WHERE video_id = ? AND digest = ?"
            if context and not self.db.execute(query, (prompt.video_id, digest)).fetchone():
                statement = "INSERT INTO call_contexts VALUES (?, ?, ?)"
                self.db.execute(statement, (prompt.video_id, digest, zlib.compress(context)))
            self.db.execute(
                "INSERT INTO call_log (video_id, cache_key, call_id, stage, model, outcome, seconds, context_digest,"
                " details) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (prompt.video_id, *values, digest, compressed_details),
            )

    def list_calls(self, video_id: str) -> list[ModelCall]:
        """Return the unlogged calls and responses of `video_id`, then its logged calls in order of completion."""
        parameters = (video_id,)
        return [
            *(ModelCall(outcome="unlogged", **row) for row in self.db.execute(_UNLOGGED_CALLS_QUERY, parameters)),
            *(
                ModelCall(outcome="cached", response=row["text"])
                for row in self.db.execute(_UNLOGGED_RESPONSES_QUERY, parameters)
            ),
            *map(_parse_row, self.db.execute(_LOGGED_CALLS_QUERY, parameters)),
        ]

    def list_cached_requests(self, video_id: str) -> list[LoggedRequest]:
        """Return the requests of `video_id` that have a valid response, newest first."""
        from generation.chat.call_log import LoggedRequest

        requests = []
        for row in self.db.execute(_LOGGED_CALLS_QUERY, (video_id,)):
            if row["outcome"] in ("accepted", "cached"):
                fields = json.loads(zlib.decompress(row["details"]))
                context = zlib.decompress(row["context"]).decode() if row["context"] else ""
                media = fields["media"] and tuple(fields["media"])
                requests.append(
                    LoggedRequest(row["cache_key"], row["stage"], row["model"], media, context, fields["prompt"])
                )
        return requests[::-1]


@contextmanager
def _skip_fsync(db: sqlite3.Connection) -> Iterator[None]:
    """Disable fsync on `db`; the next durable commit flushes the write.

    A power failure can lose the log entry, but cannot corrupt the database.
    """
    if db.in_transaction:
        yield
        return
    (level,) = db.execute("PRAGMA synchronous").fetchone()
    db.execute("PRAGMA synchronous = NORMAL")
    try:
        yield
    finally:
        db.execute(f"PRAGMA synchronous = {level}")


def _parse_row(row: sqlite3.Row) -> ModelCall:
    fields = json.loads(zlib.decompress(row["details"]))
    if row["context"]:
        fields["prompt"] = f"{zlib.decompress(row['context']).decode()}\n\n{fields['prompt']}"
    fields["media"] = fields["media"] and CallMedia(*fields["media"])
    columns = "outcome", "stage", "model", "input_tokens", "output_tokens", "dollars", "seconds"
    finished_at = None if row["outcome"] == "cached" else row["finished_at"]
    return ModelCall(**fields, **{name: row[name] for name in columns}, finished_at=finished_at)

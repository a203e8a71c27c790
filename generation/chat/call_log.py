"""The entry that a chat client logs for each call. It contains no request header, address or local path."""

from dataclasses import dataclass
from typing import Literal

from generation.chat.types import Prompt

CallOutcome = Literal["accepted", "invalid", "failed", "cached"]


@dataclass(frozen=True, kw_only=True)
class CallLogEntry:
    cache_key: str
    """The key of the initial request, which its repairs share."""
    stage: str
    model: str
    prompt: Prompt
    outcome: CallOutcome
    response: str | None = None
    error: str | None = None
    call_id: int | None = None
    """The call's id in the ledger. None for a cache hit."""
    seconds: float | None = None


@dataclass(frozen=True)
class LoggedRequest:
    """An earlier request whose response is cached."""

    cache_key: str
    stage: str
    model: str
    media: tuple[bool, bool, float, float] | None
    """Whether the request has frames and audio, and their start and end."""
    context: str
    task: str

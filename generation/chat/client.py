"""The request pipeline of every provider: cache lookup, cost reservation, sending, validation and repair.

A sent request runs in a task that the session owns. If its caller is cancelled, because a sibling task failed or the
spending cap was reached, the response is still awaited and cached, since it is billed in any case.
"""

import asyncio
import json
import logging
import math
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel

from avdc_schema.errors import ModelError, RunStoppedError
from generation.chat.call_log import CallLogEntry
from generation.chat.model_versions import report_model_version, store_model_version
from generation.chat.prompt_builder import PromptBuilder
from generation.chat.providers.base import BackendContext, Provider
from generation.chat.rate_limiter import AdaptiveRateLimiter
from generation.chat.response_parser import extract_json, has_repetition_loop, validate_response
from generation.chat.types import (
    SYSTEM_PROMPT,
    BlockedResponseError,
    Completion,
    InvalidResponseError,
    LostResponseError,
    Prompt,
    Repair,
    Request,
    SendFunction,
    StillPendingError,
    TransientError,
    Usage,
)

logger = logging.getLogger(__name__)

_MAX_OUTPUT_TOKENS = 65_536
"""The largest output limit that a repair of exhausted thinking requests, which is Gemini's maximum."""
# Upper bounds for cost reservations.
_MAX_AUDIO_TOKENS_PER_SECOND = 50
_MAX_CHAT_TEMPLATE_TOKENS = 500


@dataclass(frozen=True)
class _Rejection:
    completion: Completion
    error_message: str


class ChatClient(PromptBuilder):
    """The `ChatModel` of one provider's model. It adds the task of each sent request to `request_tasks`."""

    def __init__(self, provider: Provider, context: BackendContext, request_tasks: set[asyncio.Task[Any]]) -> None:
        super().__init__(provider)
        self._ledger = context.ledger
        self._price_function = provider.get_price_function()
        self.backend = provider.create_backend(context)
        self._cache, self._budget, self._stop_signal = context.run.store, context.budget, context.stop_signal
        max_concurrency = sys.maxsize if provider.is_batched() else provider.get_concurrency()
        self._rate_limiter = AdaptiveRateLimiter(provider.name, max_concurrency, provider.settings, self._stop_signal)
        self._request_tasks = request_tasks
        self._key_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def generate_response[T: BaseModel](self, request: Request[T]) -> T:
        prompt = self.build_prompt(request)
        if owner_id := request.owner_id:
            request, prompt = replace(request, video_id=owner_id), replace(prompt, video_id=owner_id)
        async with self._key_locks.setdefault(prompt.key, asyncio.Lock()):
            response = await self._get_or_generate(request, prompt)
        report_model_version(self._cache, prompt.key, self.name)
        return response

    async def _get_or_generate[T: BaseModel](self, request: Request[T], prompt: Prompt) -> T:
        if (cached_json := self._cache.get(prompt.key)) is not None:
            try:
                response = validate_response(cached_json, request)
            except InvalidResponseError as error:
                logger.debug("%s: the cached response fails the current check: %s", self._format_label(request), error)
            else:
                logger.debug("%s: cache hit", self._format_label(request))
                if request.owner_id:  # Format 1 projects stored the response without an owner.
                    self._cache.put(prompt.key, request.owner_id, cached_json)
                self._log_call(request, prompt, prompt.key, outcome="cached", response=cached_json.decode())
                return response
        return await self._generate_with_repairs(request, prompt)

    async def _generate_with_repairs[T: BaseModel](self, request: Request[T], initial_prompt: Prompt) -> T:
        prompt, attempt_count = initial_prompt, self.provider.settings.repairs + 1
        for attempt_number in range(1, attempt_count + 1):
            attempt = partial(self._run_attempt, request, prompt, initial_prompt.key)
            outcome = await self._rate_limiter.call_with_retries(attempt)
            if not isinstance(outcome, _Rejection):
                return outcome
            error_message = outcome.error_message
            logger.debug("%s: response %d is invalid: %s", self._format_label(request), attempt_number, error_message)
            block_reason = outcome.completion.detail if outcome.completion.finish == "blocked" else None
            if block_reason == "RECITATION" and not request.repair_recitation:
                raise BlockedResponseError(f"{self.name} blocked {request.stage} as RECITATION.", block_reason)
            if _is_thinking_exhausted(outcome.completion):
                error_message = (
                    f"Thinking used all {prompt.max_tokens} output tokens. Raise thinking_tokens in "
                    f'[services.models."{self.provider.name}"], or reduce the model\'s thinking.'
                )
            prompt = _build_repair_prompt(prompt, initial_prompt, outcome, attempt_number)
        message = (
            f"{self.name} returned no valid response for {request.stage} in {attempt_count} attempts. "
            f"Last error: {error_message}"
        )
        raise ModelError(message) if block_reason is None else BlockedResponseError(message, block_reason)

    async def _run_attempt[T: BaseModel](self, request: Request[T], prompt: Prompt, cache_key: str) -> T | _Rejection:
        send = await self.backend.prepare_request(prompt)
        max_cost_usd = self._compute_cost(self._compute_max_usage(prompt))
        async with self._rate_limiter.acquire_slot():
            if (call_id := self.backend.find_pending_call(prompt)) is None:
                await self._budget.wait_for_headroom(max_cost_usd)
                self._stop_signal.raise_if_set()
                call_id = self._budget.open_call(request.stage, self.name, request.video_id, max_cost_usd)
            self._budget.begin_request()
            task = asyncio.create_task(self._send_request(send, call_id, request, prompt, cache_key))
            self._request_tasks.add(task)
            task.add_done_callback(self._finalize_task)
            return await asyncio.shield(task)

    async def _send_request[T: BaseModel](
        self, send: SendFunction, call_id: int, request: Request[T], prompt: Prompt, cache_key: str
    ) -> T | _Rejection:
        start_time = time.monotonic()
        log_call = partial(self._log_call, request, prompt, cache_key, call_id=call_id)
        try:
            completion = await send(call_id)
        except (TransientError, ModelError, RunStoppedError) as error:
            if not (isinstance(error, LostResponseError | StillPendingError) and self._price_function):
                self._budget.release_reservation(call_id)
            if isinstance(error, ModelError | LostResponseError):
                log_call(outcome="failed", error=str(error), seconds=time.monotonic() - start_time)
            raise
        elapsed_seconds = time.monotonic() - start_time
        logger.debug("%s: call took %.2f s, %s", self._format_label(request), elapsed_seconds, completion.usage)
        log_call = partial(log_call, response=completion.text, seconds=elapsed_seconds)
        settle_call = partial(self._settle_call, call_id, request.video_id, completion.usage)
        try:
            if completion.usage:
                self.provider.validate_usage(prompt, completion.usage)
            response_json = extract_json(completion, request)
            response = validate_response(response_json, request)
        except Exception as error:
            settle_call()
            if isinstance(error, InvalidResponseError):
                log_call(outcome="invalid", error=str(error))
                return _Rejection(completion, str(error))
            log_call(outcome="failed", error=str(error))
            raise
        # Each commit blocks the event loop for an fsync.
        with self._ledger.open_transaction():
            store_model_version(self._cache, cache_key, request.video_id, completion.model_version)
            self._cache.put(cache_key, request.video_id, response_json.encode())
            log_call(outcome="accepted")
            settle_call()
        return response

    def _settle_call(self, call_id: int, video_id: str, usage: Usage | None) -> None:
        """Replace the call's reservation with its cost. A paid call without reported `usage` stays reserved."""
        if usage or not self._price_function:
            usage = usage or Usage(0, 0)
            cost_usd = self._compute_cost(usage)
            self._budget.commit_cost(call_id, usage, cost_usd)
            self._budget.add_video_cost(video_id, cost_usd)

    def _log_call(self, request: Request[Any], prompt: Prompt, cache_key: str, **fields: Any) -> None:
        entry = CallLogEntry(cache_key=cache_key, stage=request.stage, model=self.name, prompt=prompt, **fields)
        self._ledger.log_call(entry)

    def _finalize_task(self, task: asyncio.Task[Any]) -> None:
        self._request_tasks.discard(task)
        self._budget.end_request()
        if not task.cancelled():
            task.exception()  # Marks the exception as retrieved, in case the caller was cancelled.

    def _compute_max_usage(self, prompt: Prompt) -> Usage:
        """Return an upper bound: a tokenizer yields at most one token per byte, and output stops at `max_tokens`."""
        texts = [SYSTEM_PROMPT, *prompt.texts]
        if prompt.schema:
            texts += [json.dumps(prompt.schema)] * self.provider.schema_copy_count
        if prompt.repair:
            texts += [prompt.repair.response, prompt.repair.error_message]
        input_tokens = _MAX_CHAT_TEMPLATE_TOKENS + sum(len(text.encode()) for text in texts)
        audio_tokens = 0
        if prompt.media:
            audio_tokens = math.ceil(prompt.media.audio_seconds) * _MAX_AUDIO_TOKENS_PER_SECOND
            input_tokens += self.provider.get_frame_count(prompt.media.visual_seconds) * self.provider.max_frame_tokens
        # Only batch jobs are certain to be discounted: a server may serve a flex request at the standard tier.
        is_batched = self.provider.is_batched()
        return Usage(input_tokens + audio_tokens, prompt.max_tokens, audio_tokens=audio_tokens, half_price=is_batched)

    def _compute_cost(self, usage: Usage) -> float:
        return self._price_function(usage) if self._price_function else 0.0

    def _format_label(self, request: Request[Any]) -> str:
        return f"{self.name}, stage {request.stage}, video {request.video_id}"


def _is_thinking_exhausted(completion: Completion) -> bool:
    """Return whether the output limit was reached before the first token of content."""
    text = completion.text.strip()
    is_unclosed = text.startswith("<think>") and "</think>" not in text and not has_repetition_loop(text)
    return completion.finish == "truncated" and (not text or is_unclosed)


def _build_repair_prompt(prompt: Prompt, initial_prompt: Prompt, rejection: _Rejection, repair_number: int) -> Prompt:
    text, max_tokens = rejection.completion.text.strip(), prompt.max_tokens
    has_loop = has_repetition_loop(text)
    if rejection.completion.finish == "truncated" and not has_loop:
        max_tokens = max(max_tokens, 2 * initial_prompt.max_tokens)
    if _is_thinking_exhausted(rejection.completion):
        max_tokens = max(prompt.max_tokens, min(2 * prompt.max_tokens, _MAX_OUTPUT_TOKENS))
    if rejection.completion.finish != "done" or has_loop:
        # Resending a degenerate response in full is expensive and makes the model repeat it.
        text = text[:200]
    quoted_response = text.encode(errors="replace").decode() or "(no reply)"
    repair = Repair(quoted_response, f"{rejection.error_message}\nGive the whole reply again, corrected.")
    return replace(initial_prompt, key=f"{initial_prompt.key}-{repair_number}", max_tokens=max_tokens, repair=repair)

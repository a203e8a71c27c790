"""Local listeners: Whisper sound captions (free decoding or vocabulary scoring) and audio taggers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from avdc_schema import SoundEvent
from avdc_schema.support.hashing import compute_digest
from generation.local.audio.candidates import store_candidates
from generation.local.audio.labels import (
    ClassifiedSpan,
    SoundPrediction,
    build_sound_events,
    choose_caption_class,
    choose_scored_class,
    increase_recurring_confidences,
    join_spans,
)
from generation.local.audio.tag_events import TaggerPrediction, detect_tagged_sounds
from generation.local.base import BaseLocalModel, get_or_run_job, split_evenly
from generation.local.transcriber import WhisperTranscriber, get_speech_spans
from generation.roles import Span
from generation.runtime import AudioInput, RunContext
from generation.vocabulary.sounds import SOUNDS

_VOCABULARY_DIGEST = compute_digest(list(SOUNDS.values()))
_SECONDS_PER_JOB = 240
_SKIP_CONFIDENCE = 0.85
_MAX_UNCONFIRMED_SPEECH_SECONDS = 3.0


class TaggerListener(BaseLocalModel):
    method = (3, _VOCABULARY_DIGEST)

    async def detect_sounds(self, run: RunContext, audio: AudioInput) -> list[SoundEvent]:
        predictions: list[TaggerPrediction] = []
        for span in split_evenly(audio.duration, _SECONDS_PER_JOB):
            job = ("tagger.tag", (self.model,), (audio.path, span), span[1] - span[0])
            predictions += await get_or_run_job(run, audio.video_id, [self.version, span], list[TaggerPrediction], *job)
        spans = detect_tagged_sounds(predictions)
        store_candidates(run.store, audio.video_id, self.name, spans)
        return build_sound_events(spans, self.name, audio.duration)


class WhisperListener(BaseLocalModel, ABC):
    method = (4, WhisperTranscriber.method, _VOCABULARY_DIGEST)
    tagger: TaggerListener | None = None
    """Another listener of the run. Whisper skips the sounds that it identifies with confidence."""

    @property
    def version(self) -> str:
        return compute_digest([super().version, self.tagger.version]) if self.tagger else super().version

    async def detect_sounds(self, run: RunContext, audio: AudioInput) -> list[SoundEvent]:
        speech_spans = await self._find_speech_spans(run, audio)
        tagged_events = await self.tagger.detect_sounds(run, audio) if self.tagger else []
        tagged_spans = [
            (event.start, event.end) for event in tagged_events if (event.confidence or 0) >= _SKIP_CONFIDENCE
        ]
        predictions: list[SoundPrediction] = []
        for span in split_evenly(audio.duration, _SECONDS_PER_JOB):
            excluded = _to_relative_spans(speech_spans, span), _to_relative_spans(tagged_spans, span)
            job = ("captions.listen", (self.model,), (audio.path, span, *excluded), span[1] - span[0])
            inputs = [super().version, span, excluded]
            predictions += await get_or_run_job(run, audio.video_id, inputs, list[SoundPrediction], *job)
        spans = join_spans(self.classify_predictions(predictions))
        unclassified = [
            item for item in predictions if not any(span.start < item.end and item.start < span.end for span in spans)
        ]
        store_candidates(run.store, audio.video_id, self.name, spans, unclassified)
        return build_sound_events(spans, self.name, audio.duration)

    @abstractmethod
    def classify_predictions(self, predictions: Sequence[SoundPrediction]) -> list[ClassifiedSpan]: ...

    async def _find_speech_spans(self, run: RunContext, audio: AudioInput) -> list[Span]:
        """Return the VAD spans, except short ones without words: the VAD classifies some sneezes as speech."""
        spans = await get_speech_spans(run, audio)
        if all(end - start > _MAX_UNCONFIRMED_SPEECH_SECONDS for start, end in spans):
            return spans
        speech = (await WhisperTranscriber(f"whisper:{self.model}").transcribe_audio(run, audio)).speech
        return [
            (start, end)
            for start, end in spans
            if end - start > _MAX_UNCONFIRMED_SPEECH_SECONDS
            or any(utterance.start < end and start < utterance.end for utterance in speech)
        ]


class ScoredListener(WhisperListener):
    def classify_predictions(self, predictions: Sequence[SoundPrediction]) -> list[ClassifiedSpan]:
        return list(filter(None, map(choose_scored_class, predictions)))


class FreeListener(WhisperListener):
    def classify_predictions(self, predictions: Sequence[SoundPrediction]) -> list[ClassifiedSpan]:
        return increase_recurring_confidences(list(filter(None, map(choose_caption_class, predictions))))


def connect_listeners(listeners: Sequence[object]) -> None:
    """Set the `tagger` of each Whisper listener to the first tagger among `listeners`."""
    for listener in listeners:
        if isinstance(listener, WhisperListener):
            listener.tagger = next((other for other in listeners if isinstance(other, TaggerListener)), None)


def _to_relative_spans(spans: Sequence[Span], bounds: Span) -> list[Span]:
    """Clip `spans` to `bounds`, and return them relative to the start of `bounds`."""
    start, end = bounds
    overlapping = ((onset, offset) for onset, offset in spans if onset < end and start < offset)
    return [(max(onset, start) - start, min(offset, end) - start) for onset, offset in overlapping]

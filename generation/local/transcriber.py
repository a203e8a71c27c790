"""Local transcriber: runs Whisper on the spans that Silero VAD classifies as speech."""

from collections import Counter
from itertools import batched

from avdc_schema import Utterance
from generation.local.audio.word_timing import (
    Passage,
    Word,
    move_detached_words,
    pack_speech_windows,
    split_utterances,
    to_video_time,
    trim_leading_pauses,
)
from generation.local.base import BaseLocalModel, get_or_run_job
from generation.roles import Span, Transcript
from generation.runtime import AudioInput, RunContext

_VAD_METHOD = 1
_WINDOWS_PER_JOB = 8
"""Four minutes of speech, which is the maximum that an interruption can lose."""


async def get_speech_spans(run: RunContext, audio: AudioInput) -> list[Span]:
    job = ("voice.find_voice", (), (audio.path, audio.duration), audio.duration)
    return await get_or_run_job(run, audio.video_id, _VAD_METHOD, list[Span], *job)


class WhisperTranscriber(BaseLocalModel):
    method = (8, _VAD_METHOD)

    async def transcribe_audio(self, run: RunContext, audio: AudioInput) -> Transcript:
        windows = pack_speech_windows(await get_speech_spans(run, audio))
        words: list[Word] = []
        language_durations = Counter[str]()
        for batch in batched(windows, _WINDOWS_PER_JOB, strict=False):
            default_language = _get_dominant_language(language_durations)
            job = ("speech.transcribe", (self.model,), (audio.path, batch, default_language), len(batch))
            inputs = [self.version, batch, default_language]
            passages = await get_or_run_job(run, audio.video_id, inputs, list[Passage], *job)
            for window, passage in zip(batch, passages, strict=True):
                words += move_detached_words(trim_leading_pauses(to_video_time(passage.words, window)))
                if passage.words and passage.is_language_certain:
                    language_durations[passage.language] += round(sum(end - start for start, end in window) * 100)
        speech = [
            Utterance(
                id=f"speech{number}",
                start=min(start, audio.duration),
                end=min(end, audio.duration),
                text=text,
                confidence=confidence,
            )
            for number, ((start, end), text, confidence) in enumerate(split_utterances(words, audio.duration), 1)
        ]
        return Transcript(language=_get_dominant_language(language_durations) if speech else None, speech=speech)


def _get_dominant_language(language_durations: Counter[str]) -> str | None:
    return next((code for code, _ in language_durations.most_common(1)), None)

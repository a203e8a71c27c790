"""`python -m benchmarks.perception.transcript_confidence MEDIA CACHE`: scores the confirmation of utterances.

Whisper transcribes each clip of `MEDIA/speech` whole, 5 dB above a sound of `MEDIA/sounds`, and in excerpts of 2 to
4 seconds that are cut at random times. An utterance is right if its words are consecutive words of the reference,
ignoring case, punctuation and word spacing. The clips alternate between the `tuning` and `test` splits. Word
probabilities are cached in the directory `CACHE`, so an interrupted run resumes and another threshold needs no model.
"""

import json
import random
import sys
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from avdc_media.types import SAMPLE_RATE
from benchmarks.perception.mixtures import match_level, read_clip, read_csv_rows, write_wav
from generation.local.audio.word_timing import (
    Passage,
    pack_speech_windows,
    split_utterances,
    to_video_time,
    trim_leading_pauses,
)
from generation.local.registry import WHISPER
from generation.questions.confirmation import MIN_UTTERANCE_CONFIDENCE
from generation.vocabulary.text import split_words

_SIGNAL_TO_NOISE_DB = 5
_PAUSE_SECONDS = 2
_CONDITIONS = ("cut", "clean", "noise")
_SPELLINGS = {"mr": "mister", "15th": "fifteenth", "42": "fortytwo", "splendors": "splendours"}
_PASSAGES = TypeAdapter(list[Passage])


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray
    text: str
    split: str


def build_tracks(media):
    """Yield the name and the clips of each track, which has one language and one condition."""
    rng = random.Random(0)
    rows = sorted(read_csv_rows(media / "speech/transcripts.csv"), key=lambda row: row["language"])
    sound_rows = read_csv_rows(media / "sounds/labels.csv")
    for condition in _CONDITIONS:
        for language, indexed_rows in groupby(enumerate(rows), key=lambda entry: entry[1]["language"]):
            clips = []
            for index, row in indexed_rows:
                samples = read_clip(media / "speech" / row["file"])
                if condition == "noise":
                    noise = np.resize(read_clip(media / "sounds" / rng.choice(sound_rows)["file"], 5), len(samples))
                    samples = (samples + match_level(noise, samples) * 10 ** (-_SIGNAL_TO_NOISE_DB / 20)) / 2
                elif condition == "cut":
                    length = round(min(rng.uniform(2, 4) * SAMPLE_RATE, 0.8 * len(samples)))
                    offset = rng.randrange(round(0.9 * len(samples)) - length)
                    samples = samples[offset : offset + length]
                clips.append(Clip(samples, row["text"], ("tuning", "test")[index % 2]))
            yield f"{condition}-{language}", clips


def compute_clip_spans(clips):
    starts = accumulate((len(clip.samples) / SAMPLE_RATE + _PAUSE_SECONDS for clip in clips), initial=0.0)
    return [(start, start + len(clip.samples) / SAMPLE_RATE) for start, clip in zip(starts, clips, strict=False)]


def write_track(path, clips):
    pause = np.zeros(_PAUSE_SECONDS * SAMPLE_RATE, np.float32)
    write_wav(np.concatenate([part for clip in clips for part in (clip.samples, pause)]), path)


def load_passages(cache_path, clips, windows):
    """Return the passages of `windows` from `cache_path`. If it is missing, transcribe `clips` and write it."""
    if not cache_path.exists():
        from generation.local.models.asr import transcribe_windows

        write_track(audio_path := cache_path.with_suffix(".wav"), clips)
        (passages,) = transcribe_windows(WHISPER, [(audio_path, windows, None)])
        cache_path.write_bytes(_PASSAGES.dump_json(passages))
    return _PASSAGES.validate_json(cache_path.read_bytes())


def is_exact_excerpt(text, reference):
    words, reference_words = ([_SPELLINGS.get(word, word) for word in split_words(item)] for item in (text, reference))
    return any("".join(words) in accumulate(reference_words[index:]) for index in range(len(reference_words)))


def judge_track(cache_path, clips):
    """Yield the split, the confidence and the correctness of each utterance of the track with `clips`."""
    spans = compute_clip_spans(clips)
    windows = pack_speech_windows(spans)
    words = [
        word
        for window, passage in zip(windows, load_passages(cache_path, clips, windows), strict=True)
        for word in trim_leading_pauses(to_video_time(passage.words, window))
    ]
    for clip, (start, end) in zip(clips, spans, strict=True):
        for utterance in split_utterances([word for word in words if start <= word.start <= end]):
            yield clip.split, utterance.confidence, is_exact_excerpt(utterance.text, clip.text)


def score_threshold(judgements, split, threshold):
    """Return the counts of the utterances of `split`, and of those with a confidence of at least `threshold`."""
    rows = [(confidence >= threshold, is_right) for name, confidence, is_right in judgements if name == split]
    return {
        "split": split,
        "threshold": threshold,
        "utterances": len(rows),
        "right": sum(is_right for _, is_right in rows),
        "confirmed": sum(is_confirmed for is_confirmed, _ in rows),
        "confirmed_and_right": sum(map(all, rows)),
    }


def main():
    media, cache_directory = map(Path, sys.argv[1:])
    cache_directory.mkdir(parents=True, exist_ok=True)
    judgements = [
        row for name, clips in build_tracks(media) for row in judge_track(cache_directory / f"{name}.json", clips)
    ]
    for threshold in (0.3, 0.4, 0.5, 0.6, 0.7, 0.8):
        print(json.dumps(score_threshold(judgements, "tuning", threshold)))
    print(json.dumps(score_threshold(judgements, "test", MIN_UTTERANCE_CONFIDENCE)))


if __name__ == "__main__":
    main()

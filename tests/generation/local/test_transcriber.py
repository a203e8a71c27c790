import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from generation.local.audio.word_timing import Passage, Word
from generation.local.transcriber import WhisperTranscriber
from generation.runtime import AudioInput


@pytest.mark.parametrize(("is_certain", "expected_language"), [(True, "el"), (False, None)])
def test_uncertain_passage_does_not_set_the_language(monkeypatch, tmp_path, is_certain, expected_language):
    words = [Word(text=" Καλημέρα.", start=0, end=1, log_prob=-0.1, probability=0.9)]
    results = {
        "voice.find_voice": [(2, 3)],
        "speech.transcribe": [Passage(language="el", words=words, is_language_certain=is_certain)],
    }

    async def get_result(run, video_id, inputs, result_type, job, *arguments):
        return results[job]

    monkeypatch.setattr("generation.local.transcriber.get_or_run_job", get_result)
    transcriber = WhisperTranscriber("whisper:openai/whisper-tiny")
    transcript = asyncio.run(transcriber.transcribe_audio(None, AudioInput("video", tmp_path, 5)))

    assert (transcript.language, len(transcript.speech)) == (expected_language, 1)
    assert transcript.speech[0].confidence == 0.9


def test_doubtful_passage_needs_a_higher_log_probability():
    asr = pytest.importorskip("generation.local.models.asr")
    whisper = SimpleNamespace(decode_tokens=lambda tokens: "Σας ευχαριστώ πολύ.")
    sequence = SimpleNamespace(tokens=[0] * 9, log_probs=[-0.6] * 9)

    assert [asr._is_speech(whisper, sequence, 0.1, is_doubtful) for is_doubtful in (False, True)] == [True, False]


def test_word_probability_includes_every_token_except_punctuation(monkeypatch):
    asr = pytest.importorskip("generation.local.models.asr")
    texts, probabilities = [" cab", "bage", ",", " juice"], [0.9, 0.5, 0.3, 0.8]
    whisper = SimpleNamespace(decode_tokens=lambda tokens: "".join(texts[token] for token in tokens))
    candidates = [[entry] for entry in enumerate(probabilities)]
    sequence = SimpleNamespace(tokens=[0, 1, 2, 3], log_probs=[0] * 4, candidates=candidates)
    monkeypatch.setattr(asr, "_compute_alignment_attention", lambda *arguments: np.eye(6, 10))

    words = asr._align_words(whisper, None, sequence, 1)
    assert [(word.text, word.probability) for word in words] == [(" cabbage,", 0.45), (" juice", 0.8)]

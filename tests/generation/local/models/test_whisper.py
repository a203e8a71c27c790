"""Tests that load the smallest pretrained Whisper checkpoint."""

import asyncio
from pathlib import Path

import numpy as np
import pytest

from avdc_media.audio import read_audio
from generation.local.registry import create_local_model

pytestmark = pytest.mark.models

WHISPER_TINY = "openai/whisper-tiny"
EXAMPLE_VIDEO = Path(__file__).parents[4] / "examples/videos/morning.mp4"


def run_transcriber(run, audio):
    return asyncio.run(create_local_model("transcriber", f"whisper:{WHISPER_TINY}").transcribe_audio(run, audio))


def test_distant_sentences_keep_their_times_and_barks_are_not_transcribed(run, make_audio):
    sentence, barks = read_audio(EXAMPLE_VIDEO, 0, 5), read_audio(EXAMPLE_VIDEO, 10, 15)
    transcript = run_transcriber(run, make_audio(np.zeros(48_000), sentence, barks, np.zeros(640_000), sentence))
    assert transcript.language == "en"
    assert ["morning" in utterance.text for utterance in transcript.speech] == [True, True]
    assert [utterance.start for utterance in transcript.speech] == pytest.approx([3.7, 53.7], abs=0.4)


def test_spanish_is_detected_and_not_translated(run, make_audio, shared_media):
    transcript = run_transcriber(run, make_audio(read_audio(shared_media / "speech/fleurs/fleurs-es-003.ogg")))
    assert transcript.language == "es"
    assert "movimiento" in " ".join(utterance.text for utterance in transcript.speech)


def test_results_do_not_depend_on_the_other_videos_of_a_batch(make_audio, shared_media):
    from generation.local.models.asr import transcribe_windows
    from generation.local.models.sound_captioner import caption_sounds

    paths = [EXAMPLE_VIDEO, shared_media / "speech/fleurs/fleurs-es-003.ogg"]
    audios = [make_audio(read_audio(path, 0, 15), name=path.stem) for path in paths]
    requests = [(audio.path, [[(0, 5)]], None) for audio in audios]
    batched = transcribe_windows(WHISPER_TINY, requests)
    assert [passage.language for (passage,) in batched] == ["en", "es"]
    for request, (passage,) in zip(requests, batched, strict=True):
        ((expected,),) = transcribe_windows(WHISPER_TINY, [request])
        assert [(word.text, word.end) for word in passage.words] == [(word.text, word.end) for word in expected.words]

    requests = [(audios[0].path, span, [], []) for span in ((5, 10), (10, 15))]
    for request, predictions in zip(requests, caption_sounds(WHISPER_TINY, requests), strict=True):
        (expected,) = caption_sounds(WHISPER_TINY, [request])
        assert expected
        assert [(item.start, item.caption) for item in predictions] == [(item.start, item.caption) for item in expected]
        assert predictions[0].scores == pytest.approx(expected[0].scores, abs=0.2)


def test_log_probs_match_the_stock_model_on_fully_padded_audio():
    import torch
    from transformers import AutoFeatureExtractor, WhisperForConditionalGeneration

    from generation.local.models.whisper import load_whisper

    whisper, samples = load_whisper(WHISPER_TINY), read_audio(EXAMPLE_VIDEO, 0, 5)
    features = AutoFeatureExtractor.from_pretrained(WHISPER_TINY)(samples, sampling_rate=16_000, return_tensors="pt")
    with torch.inference_mode():
        audio, prefix = whisper.encode_audio(samples), whisper.get_prefix_tokens("en")
        (sequence,) = whisper.decode_greedily([audio], [prefix], 30, (), lambda tokens: False)
        tokens = torch.tensor([[*prefix, *sequence.tokens]])
        stock = WhisperForConditionalGeneration.from_pretrained(WHISPER_TINY)
        logits = stock(features.input_features, decoder_input_ids=tokens[:, :-1]).logits[0, len(prefix) - 1 :]
    expected = logits[:, : whisper.tokenizer.eos_token_id + 1].log_softmax(-1)[range(len(logits)), sequence.tokens]
    assert audio.keys[0].shape[2] < 400
    assert np.abs(sequence.log_probs - expected.numpy()).mean() < 0.1


def test_trie_scores_equal_per_phrase_scores():
    import torch

    from generation.local.models.sound_captioner import CaptionTrie
    from generation.local.models.whisper import DecoderState, load_whisper

    whisper = load_whisper(WHISPER_TINY)
    with torch.inference_mode():
        trie, audio = CaptionTrie(whisper), whisper.encode_audio(read_audio(EXAMPLE_VIDEO, 10, 15), 6)
        phrases = [tuple(whisper.tokenize_text(text)) for text in ("dog barking", "dog barks", "baby crying", "static")]
        for phrase, trie_log_prob in zip(phrases, trie.compute_log_probs(audio, phrases), strict=True):
            tokens = whisper.to_tensor([[*trie.prefix_tokens, *phrase]])
            logits = whisper.compute_logits(whisper.run_decoder(tokens[:, :-1], DecoderState([audio])))
            log_probs = logits.log_softmax(-1).gather(2, tokens[:, 1:, None])[0, len(trie.prefix_tokens) - 1 :]
            assert trie_log_prob == pytest.approx(float(log_probs.sum()), abs=0.4)

import asyncio

import numpy as np
import pytest

from avdc_schema.errors import RunStoppedError, UsageError
from generation.local.registry import create_local_model

SILENCE, NOISE = np.zeros(32_000), np.random.default_rng(0).normal(0, 0.1, 48_000)


@pytest.fixture(scope="module")
def tiny_ast(tmp_path_factory):
    """Return the directory of a real AST model whose classifier head predicts a bark for any input."""
    import torch
    from transformers import ASTConfig, ASTFeatureExtractor, ASTForAudioClassification

    sizes = {"num_mel_bins": 32, "max_length": 64}
    labels = dict(enumerate(["Speech", "Animal", "Bark", "Rain"]))
    config = ASTConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8, id2label=labels, **sizes
    )
    model = ASTForAudioClassification(config)
    model.classifier.dense.weight.data.zero_()
    model.classifier.dense.bias.data = torch.tensor([3.0, 3, 3, -3])
    directory = tmp_path_factory.mktemp("private") / "tiny-ast"
    model.save_pretrained(directory)
    ASTFeatureExtractor(**sizes).save_pretrained(directory)
    return directory


def test_tagger_from_a_directory_returns_timed_events_without_its_path(tiny_ast, run, make_audio):
    listener = create_local_model("listener", f"tagger:{tiny_ast}")
    (event,) = asyncio.run(listener.detect_sounds(run, make_audio(SILENCE, NOISE, SILENCE)))
    assert (event.label, event.audioset_id, event.heard_by) == ("dog barking", "/m/05tny_", ["tagger:tiny-ast"])
    assert (event.start, event.end) == pytest.approx((2, 5), abs=0.1)


def test_tagger_batch_that_spans_videos_keeps_their_predictions_apart(tiny_ast, make_audio):
    from generation.local.models.tagger import tag_sounds

    audios = [make_audio(NOISE, name="noise"), make_audio(SILENCE, name="silence"), make_audio(SILENCE, NOISE)]
    requests = [(audio.path, (0, audio.duration)) for audio in audios]
    results = tag_sounds(str(tiny_ast), requests)
    assert results == [tag_sounds(str(tiny_ast), [request])[0] for request in requests]
    assert [predictions[0].start if predictions else None for predictions in results] == [0, None, 2]


def test_concurrent_and_repeated_jobs_share_one_execution(tiny_ast, run, make_audio, monkeypatch):
    from generation.local.models import tagger

    calls = []
    monkeypatch.setattr(tagger, "tag_sounds", lambda _, requests: calls.extend(requests) or [[]])
    listener, audio = create_local_model("listener", f"tagger:{tiny_ast}"), make_audio(NOISE)

    async def detect_concurrently():
        await asyncio.gather(listener.detect_sounds(run, audio), listener.detect_sounds(run, audio))

    asyncio.run(detect_concurrently())
    asyncio.run(detect_concurrently())
    assert len(calls) == 1


def test_version_changes_with_the_weights_in_a_directory(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"old")
    old_version = create_local_model("listener", f"tagger:{tmp_path}").version
    (tmp_path / "model.safetensors").write_bytes(b"newer")
    assert create_local_model("listener", f"tagger:{tmp_path}").version != old_version


def test_load_failure_stops_the_run_with_a_one_line_error(tmp_path, run, make_audio):
    with pytest.raises(RunStoppedError, match=r'Cannot load ".*" as an audio tagger.*avhub\.toml') as error_info:
        asyncio.run(create_local_model("listener", f"tagger:{tmp_path}").detect_sounds(run, make_audio(NOISE)))
    assert "\n" not in str(error_info.value)


def test_checkpoint_with_missing_weights_is_rejected(tiny_ast, tmp_path, run, make_audio):
    from transformers import ASTFeatureExtractor, ASTModel

    ASTModel.from_pretrained(tiny_ast).save_pretrained(tmp_path / "headless")
    ASTFeatureExtractor.from_pretrained(tiny_ast).save_pretrained(tmp_path / "headless")
    with pytest.raises(RunStoppedError, match="no weights for classifier"):
        asyncio.run(
            create_local_model("listener", f"tagger:{tmp_path / 'headless'}").detect_sounds(run, make_audio(NOISE))
        )


def test_provider_in_the_wrong_role_is_rejected_with_alternatives():
    with pytest.raises(UsageError, match='"frames:MODEL"'):
        create_local_model("viewer", "whisper:openai/whisper-small")

"""The vision model wrappers, on tiny models with random weights."""

from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from transformers.models.smolvlm.modeling_smolvlm import SmolVLMVisionTransformer  # noqa: E402

from generation.local.models import frame_captioner, image_text, scene_captions  # noqa: E402

SMALL_CONFIG = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
FRAMES = list(np.random.default_rng(0).integers(0, 255, (2, 48, 64, 3), np.uint8))


@pytest.fixture
def create_model(tmp_path, monkeypatch):
    def tokenize_texts(texts, max_length, **_):
        return SimpleNamespace(input_ids=[list(text.encode().ljust(max_length)[:max_length]) for text in texts])

    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config={"vocab_size": 256, "max_position_embeddings": 24, **SMALL_CONFIG},
        vision_config={"image_size": 56, "patch_size": 4, **SMALL_CONFIG},
    )
    transformers.SiglipModel(config).save_pretrained(tmp_path / "model")
    image_processor = transformers.SiglipImageProcessor(size={"height": 56, "width": 56})
    processor = SimpleNamespace(tokenizer=tokenize_texts, image_processor=image_processor)
    monkeypatch.setattr(image_text.AutoProcessor, "from_pretrained", lambda _: processor)
    monkeypatch.setattr(image_text, "cached_assets_path", lambda *_: tmp_path)
    with torch.inference_mode():
        yield lambda: image_text.ImageTextModel(str(tmp_path / "model"))


def test_first_embedding_is_the_stock_embedding_and_frames_are_encoded_once(create_model, monkeypatch):
    model = create_model()
    embeddings = model.embed_frames(FRAMES)
    pixels = model._processor.image_processor(FRAMES[0], return_tensors="pt").pixel_values
    expected = model._model.vision_model(pixels.to(model._model.device, model._model.dtype)).pooler_output[0]
    assert embeddings[0][0] @ torch.nn.functional.normalize(expected.float(), dim=0).cpu().numpy() > 0.999

    monkeypatch.setattr(model, "_encode_frames", None)
    np.testing.assert_array_equal(model.embed_frames([FRAMES[1].copy()])[0], embeddings[1])


def test_query_embeddings_are_read_from_disk_and_recomputed_if_truncated(create_model, tmp_path):
    expected = create_model().detect_objects(FRAMES)
    (path,) = tmp_path.glob("*.npy")
    modification_time = path.stat().st_mtime_ns
    assert (create_model().detect_objects(FRAMES), path.stat().st_mtime_ns) == (expected, modification_time)
    path.write_bytes(path.read_bytes()[:500])
    assert create_model().detect_objects(FRAMES) == expected


def test_repeated_and_blank_scenes_are_not_captioned_and_videos_share_one_batch(create_model, monkeypatch):
    batch_sizes = []

    def caption_frames(frames, subjects):
        batch_sizes.append(len(frames))
        return ["A wall is painted in stripes."] * len(frames)

    videos = {"first": [FRAMES[0]] * 3 + [0 * FRAMES[0]] * 3 + [FRAMES[0]] * 3, "second": [FRAMES[0]] * 2, "empty": []}
    monkeypatch.setattr(scene_captions, "load_image_text_model", lambda _: create_model())
    monkeypatch.setattr(scene_captions, "load_captioner", lambda _: SimpleNamespace(caption_frames=caption_frames))
    monkeypatch.setattr(scene_captions, "read_frames", lambda path, _: videos[path])
    requests = [("first", [(0, 3), (3, 6), (6, 9)]), ("second", [(0, 2)]), ("empty", [])]
    (first, blank, repeated), (other,), empty = scene_captions.caption_scenes("captioner", "checker", requests)
    assert (batch_sizes, blank.text, repeated.start, other.end, empty) == ([2], "The screen is black.", 6, 2, [])
    assert first.scores == repeated.scores == other.scores
    assert next(iter(first.scores)) == "A wall is painted in stripes"


@torch.inference_mode()
def test_half_height_encoder_matches_the_stock_encoder_on_repeated_rows():
    stock = SmolVLMVisionTransformer(transformers.SmolVLMVisionConfig(image_size=32, patch_size=4, **SMALL_CONFIG))
    positions = stock.eval().embeddings.position_embedding.weight.view(4, 2, 8, -1)
    positions[:, 1] = positions[:, 0]
    pixels = torch.randn(2, 3, 1, 32).expand(-1, -1, 32, -1)
    actual = frame_captioner.HalfHeightEncoder(stock)(pixels).last_hidden_state
    torch.testing.assert_close(actual, stock(pixels).last_hidden_state, atol=1e-4, rtol=1e-4)

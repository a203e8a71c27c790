import numpy as np
import pytest
import webdataset

import avhub
from avdc_schema.errors import CorruptSampleError


@pytest.mark.parametrize("remote", [False, True])
def test_decoder_is_a_stage_of_a_webdataset_pipeline(hub, dataset, remote):
    hub.put("org/name", dataset, tag="v1.0.0")
    urls = avhub.shard_urls("org/name@v1.0.0" if remote else dataset)
    pipeline = webdataset.WebDataset(urls, shardshuffle=False).compose(avhub.Decoder(view="qa", frames=2))
    expected_by_id = {sample["id"]: sample for sample in avhub.stream(dataset, view="qa", frames=2)}
    for sample in pipeline:
        assert sample.pop("__key__") == sample["video_id"]
        np.testing.assert_equal(sample, expected_by_id.pop(sample["id"]))
    assert not expected_by_id


def test_decoder_raises_with_the_key_or_calls_the_handler():
    raw_samples = [{"__key__": "video7", "mp4": b"", "json": b"{}"}]
    with pytest.raises(CorruptSampleError, match="video7: its record is not valid"):
        list(avhub.Decoder()(raw_samples))
    assert list(avhub.Decoder(handler=webdataset.ignore_and_continue)(raw_samples)) == []


def test_decoder_selects_the_cheapest_frames(dataset):
    pipeline = webdataset.WebDataset(avhub.shard_urls(dataset), shardshuffle=False)
    sample = next(iter(pipeline.compose(avhub.Decoder(frames=1, frame_selection="cheapest"))))
    assert sample["frame_times"].tolist() == [0.0]

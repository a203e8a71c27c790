import json

import numpy as np

from avdc_media.types import SAMPLE_RATE
from benchmarks.perception.transcript_confidence import Clip, judge_track, score_threshold


def test_cached_transcript_is_scored_against_the_reference_of_each_clip(tmp_path):
    clips = [Clip(np.zeros(SAMPLE_RATE), text, "test") for text in ("dear mister wood cutter", "the word")]
    rows = [(" Mr.", 0, 0.9), (" woodcutter.", 0.5, 1), (" The", 1.3, 1), (" world.", 1.8, 0.4)]
    words = [
        {"text": text, "start": start, "end": start + 0.4, "log_prob": 0, "probability": probability}
        for text, start, probability in rows
    ]
    (path := tmp_path / "track.json").write_text(json.dumps([{"language": "en", "words": words}]))

    judgements = list(judge_track(path, clips))
    assert judgements == [("test", 0.9, True), ("test", 0.4, False)]
    counts = score_threshold(judgements, "test", 0.3)
    assert (counts["right"], counts["confirmed"], counts["confirmed_and_right"]) == (1, 2, 1)

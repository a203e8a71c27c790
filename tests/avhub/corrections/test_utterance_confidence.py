"""An utterance's `confidence` is 1 after a reviewer entered or confirmed its text, and otherwise unchanged."""

import pytest

from avdc_schema.errors import InputError
from avhub.corrections.apply import apply_decisions
from avhub.corrections.decisions import ItemRef
from avhub.corrections.inference import infer_corrections
from avhub.corrections.submissions import ItemSubmission
from tests.avhub.corrections.test_propagation import Review, make_story


def make_review(confidence):
    annotation = make_story("chat:model")
    return Review(annotation.replace(speech=[annotation.speech[0].replace(confidence=confidence)]))


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([{"text": "Each night ends fast."}], 1),
        ([{}], 1),
        ([{"on_screen": False}], 0.3),
        ([{"on_screen": False}, {}], 1),
        ([{}, {"on_screen": False}], 1),
    ],
)
def test_confidence_after_edits_and_after_a_merge(edits, expected):
    review = make_review(0.3)
    for values in edits:
        review.correct_item("utterance", "speech1", values)
    corrected = review.result.annotation
    merged = apply_decisions(review.annotation, infer_corrections(review.annotation, corrected))
    assert (corrected.speech[0].confidence, merged.speech[0].confidence) == (expected, expected)


def test_confirmation_withholds_nothing():
    review = make_review(0.3)
    review.correct_item("utterance", "speech1", {})
    assert review.result.count_outcomes() == make_review(0.3).result.count_outcomes()


def test_unchanged_utterance_without_a_confidence_is_rejected():
    with pytest.raises(InputError, match="Nothing was changed"):
        make_review(None).correct_item("utterance", "speech1", {})


def test_added_utterance_has_confidence_1():
    review, target = make_review(0.3), ItemRef(start=10, end=12, name="Hello.", key="new")
    values = {"start": 10, "end": 12, "text": "Hello."}
    review.submit(ItemSubmission(kind="utterance", reviewer="ada", target=target, version={}, values=values))
    assert [utterance.confidence for utterance in review.result.annotation.speech] == [0.3, 1]

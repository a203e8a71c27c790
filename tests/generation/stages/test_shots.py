"""Shots from a chat viewer, and the verifier's corrections of shots and phrases."""

import shutil

import pytest

from generation.stages.shared.shot_responses import align_span, filter_alignable_cuts
from tests.compatibility.released import unpack_project
from tests.support.simulation.harness import PRIMARY_MODEL
from tests.support.simulation.world import DOG, MAN, WOMAN

MODELS = {"models": {"listeners": [PRIMARY_MODEL]}, "outputs": {"captions": False}}


def make_shot(start, end, text="A hen crosses the yard.", entities=(), **fields):
    return {"start": start, "end": end, "text": text, "entities": list(entities), **fields}


def list_shots(annotation):
    return [(shot.id, shot.start, shot.end, shot.text) for shot in annotation.shots]


def apply_verdict(harness, **corrections):
    harness.models.override_response(
        "Verdict", lambda response: response.update(score=4, problems=["A slip."], **corrections)
    )
    return harness.annotate(**MODELS).annotation


@pytest.fixture
def released_prompts(harness, tmp_path):
    return unpack_project("all_stages", tmp_path / "released") / "released_prompts"


def test_viewer_gets_the_cuts_and_times_a_brief_event(harness):
    brief_shots = [make_shot(f"0:0{second}", f"0:0{second + 1}", f"Lamp {second} lights.") for second in range(1, 8)]
    harness.models.override_response("Viewing", lambda response: response["segments"][0]["shots"].extend(brief_shots))
    annotation = harness.annotate(**MODELS).annotation
    names = {entity.id: entity.name for entity in annotation.entities}

    assert "cuts at 0:16." in harness.get_calls("Viewing")[0].text
    assert list_shots(annotation)[3] == ("shot4", 3, 4, "Lamp 3 lights.")
    assert annotation.segments[0].visual_events == [shot.text for shot in annotation.shots[:8]]
    assert [names[entity_id] for entity_id in annotation.shots[0].entities] == [WOMAN, DOG]
    assert f"(entities: {WOMAN}, {DOG})" in harness.get_calls("Verdict")[0].text


@pytest.mark.parametrize(
    ("shots", "expected_message"),
    [
        ([make_shot("0:00", "0:05")], "is not within segment2"),
        ([make_shot("0:17", "0:18", entities=["unicorn"])], "no entity named 'unicorn'"),
        ([make_shot("0:17", "0:18", "A bark is heard.")], "A shot"),
        ([], "segment2 has no shots"),
    ],
)
def test_invalid_shots_are_repaired(harness, shots, expected_message):
    harness.models.override_response("Viewing", lambda response: response["segments"][1].update(shots=shots))
    harness.annotate(**MODELS)

    assert expected_message in harness.get_calls("Viewing")[1].repairs[-1][1]


@pytest.mark.parametrize(
    ("span", "expected"),
    [((3, 7), (3.4, 7)), ((5, 5), (4.5, 5.5)), ((9, 10.8), (9, 10)), ((3.2, 3.6), (3.2, 3.6)), ((0, 0), (0, 0.5))],
)
def test_span_is_aligned_to_cuts_and_bounds(span, expected):
    assert align_span(span, (0, 10), [3.4, 12]) == expected


def test_neighbor_of_a_very_short_shot_is_not_aligned_over_it():
    spans = [(0, 3), (3, 3.2), (3.2, 7)]
    cuts = filter_alignable_cuts([3.2, 7.3], spans)
    assert [align_span(span, (0, 10), cuts) for span in spans] == [(0, 3), (3, 3.2), (3.2, 7.3)]


def test_verifier_corrects_adds_and_retimes_shots(harness):
    annotation = apply_verdict(
        harness,
        retimed=[{"id": "shot2", "start": "0:16.3", "end": "0:18"}],
        shots=[make_shot("0:00", "0:04", id="shot1"), make_shot("0:05", "0:06", "A gate opens.", [MAN], id=None)],
    )

    assert [shot[:3] for shot in list_shots(annotation)] == [("shot1", 0, 4), ("shot2", 5, 6), ("shot3", 16, 18)]
    assert annotation.segments[0].visual_events == ["A hen crosses the yard.", "A gate opens."]


def test_verifier_removes_a_shot_and_its_event(harness):
    annotation = apply_verdict(harness, invented=["shot1"])

    assert ([shot.start for shot in annotation.shots], annotation.segments[0].visual_events) == ([16], [])


def test_verifier_edits_phrases(harness):
    edits = [("A wide shot", "A close-up"), (f"{DOG} moves across the frame", f"{DOG} sits"), ("of the farmyard", "")]
    annotation = apply_verdict(harness, edits=[{"segment": "segment1", "old": old, "new": new} for old, new in edits])

    assert annotation.segments[0].captions.visual == f"A close-up. The {WOMAN} moves across the frame. The {DOG} sits."


@pytest.mark.parametrize(("old", "expected_message"), [("moves", "occurs 2 times"), ("flies", "occurs 0 times")])
def test_ambiguous_or_unmatched_phrase_is_repaired(harness, old, expected_message):
    apply_verdict(harness, edits=[{"segment": "segment1", "old": old, "new": "sits"}])

    assert expected_message in harness.get_calls("Verdict")[1].repairs[-1][1]


def test_entity_cannot_be_removed_while_a_shot_mentions_it(harness):
    apply_verdict(harness, invented=["entity2"], edits=[{"segment": "segment1", "old": None, "new": "A farmyard."}])

    assert "correct shot1" in harness.get_calls("Verdict")[1].repairs[-1][1]


@pytest.mark.parametrize(("name", "expected_shot_count"), [("view.j2", 0), ("verify.j2", 1)])
def test_released_override_still_works(harness, released_prompts, name, expected_shot_count):
    harness.run.prompts_directory.mkdir(exist_ok=True)
    shutil.copy(released_prompts / name, harness.run.prompts_directory)
    description = f"The {MAN} rides a camel."
    harness.models.override_response(
        "Viewing", lambda response: response["segments"][1].update(description=description)
    )
    annotation = harness.annotate(**MODELS).annotation

    assert "camel" not in annotation.model_dump_json()
    assert len(annotation.shots) == expected_shot_count
    assert f"{MAN} turns round" in annotation.segments[1].visual_events

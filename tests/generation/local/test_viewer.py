import pytest
from hypothesis import given, strategies as st

from generation.local.viewer import build_visual_analysis
from generation.local.vision.caption_check import choose_clause, list_candidate_clauses, remove_unconfirmed_screen_text
from generation.local.vision.caption_cleanup import FrameCaption, has_complete_clause
from generation.local.vision.object_classes import Detections


def make_caption(text, start=0, end=5, logit=5, **class_scores):
    scores = {name.replace("_", " "): score for name, score in class_scores.items()}
    detections = Detections(hints=scores, finds=scores, person_area=scores.get("person", 0))
    logits = dict.fromkeys(list_candidate_clauses(text, detections, lambda: "BIG DOG CAFE"), logit)
    return FrameCaption(start=start, end=end, text=text, detections=detections, scores=logits)


def clean_caption(caption):
    return next((shot.text for shot in build_visual_analysis([(0, 5)], [caption]).shots), None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" In this image, we can see a person wearing a hoodie. In the back", "We see a person wearing a hoodie."),
        ("A man is lying on a lush green lawn, looking around curiously.", "A man is lying on a green lawn."),
        ("A group of hikers, all wearing helmets, are walking uphill.", "A group of hikers are walking uphill."),
        ("A vibrant orange sky, with a few", "We see an orange sky."),
        ("A cartoon image of a man is sitting.", "We see a man."),
        ("A scene of a man on a lawn.", "We see a man on a lawn."),
        ("A man is lying on a lawn (summer.", "A man is lying on a lawn."),
        ("A logo (the emblem of a club) is lit.", "A logo is lit."),
        ("A dark, eerie street in New York City.", "We see a dark street."),
        ("A man is playing a guitar in a dimly lit room.", "We see a person."),
        ("A man is standing in front of a clock.", "We see a man."),
        ("A sign with the text 'Big Dog Cafe'.", "We see a sign with the text 'Big Dog Cafe'."),
        (
            "A woman is walking down a long and narrow path in the woods around a large, round",
            "A woman is walking down a long and narrow path in the woods.",
        ),
        ("A close-up of a guitar.", None),
        ("A man is standing next to a green pair of scissors.", "We see a man."),
        (
            "A group of people on a long quest for a lost city deep in the heart of the",
            "We see a group of people on a long quest for a lost city.",
        ),
        ("A man is standing in front of a large, dark, and", "We see a man."),
        (
            "A man is in a row of small green chairs and stools that are arranged in",
            "A man is in a row of small green chairs and stools.",
        ),
        ("A city is depicted in this image, with", "We see a city."),
        ("A sign with the word 'Cafe' is lit.", "A sign with the word 'Cafe' is lit."),
        ("", None),
    ],
)
def test_caption_is_truncated_to_the_detected_content(text, expected):
    assert clean_caption(make_caption(text, person=0.5)) == expected


@given(st.text() | st.lists(st.sampled_from("A an dog is , . in of lush ' \" with fire truck".split())).map(" ".join))  # noqa: SIM905
def test_any_response_yields_a_sentence_or_none(text):
    sentence = clean_caption(make_caption(text, person=0.5))
    assert sentence is None or (sentence.endswith(".") and len(sentence.split()) >= 2)


def test_decoding_stops_after_the_first_clause_but_not_in_a_parenthetical():
    assert has_complete_clause(" A dog is running, with")
    assert not has_complete_clause(" A group of hikers, wearing")


def test_animal_names_are_normalized_to_the_confirmed_species():
    captions = [
        make_caption("A cartoon bear is standing in a field.", 0, 5, rabbit=0.18),
        make_caption("A gray bunny is eating.", 5, 10, rabbit=0.4),
    ]
    analysis = build_visual_analysis([(0, 10)], captions)
    assert analysis.segments[0].visual_events == [
        "We see a cartoon rabbit in a field.",
        "A gray rabbit is eating.",
    ]
    assert [(entity.name, entity.kind) for entity in analysis.entities] == [("rabbit", "animal")]


def test_unconfirmed_species_falls_back_to_animal():
    assert clean_caption(make_caption("A bear is asleep.", animal=0.4)) == "An animal is asleep."


def test_dominant_species_replaces_the_species_of_the_caption():
    caption = make_caption("A panda is asleep.", animal=0.2)
    detections = caption.detections.replace(hints={"animal": 0.3, "rabbit": 0.28})
    assert clean_caption(caption.replace(detections=detections)) == "A rabbit is asleep."


def test_a_fire_truck_is_one_entity():
    analysis = build_visual_analysis(
        [(0, 5)], [make_caption("A red fire truck is parked.", truck=0.5, emergency_vehicle=0.5)]
    )
    assert [entity.description for entity in analysis.entities] == ["a red fire truck"]


@pytest.mark.parametrize(
    ("logits", "expected"),
    [([3, 2], "A man is sitting on a couch"), ([-1, 2], "A man is sitting"), ([-12, -10], None)],
)
def test_clause_is_kept_shortened_or_dropped_by_its_logit(logits, expected):
    scores = dict(zip(["A man is sitting on a couch", "A man is sitting"], logits, strict=True))
    assert choose_clause(make_caption("").replace(scores=scores)) == expected


@pytest.mark.parametrize(
    ("clause", "screen_text", "expected"),
    [
        ('A sign with the text "The End"', "THEEND cc", 'A sign with the text "The End"'),
        ('A sign with the text "Wanna Work Togher"', "WANNA WORK TOGETHER?", "A sign with text"),
        ('A sign with the word "hare"', "share", "A sign with text"),
        ("A green sign that says free beer", "AND IT'S FREE!", "A green sign"),
        ("A tall tower next to the Thames", "", "A tall tower"),
        ("A man's hat is on a T-shirt", "", "A man's hat is on a T-shirt"),
    ],
)
def test_quotations_and_names_require_ocr_confirmation(clause, screen_text, expected):
    assert remove_unconfirmed_screen_text(clause, lambda: screen_text) == expected


def test_unchanged_shot_is_described_once_across_segments():
    captions = [make_caption("A dog is lying on the grass.", start, start + 5, dog=0.4) for start in (0, 5, 10)]
    analysis = build_visual_analysis([(0, 10), (10, 15)], captions)
    assert [(shot.start, shot.end, shot.entities) for shot in analysis.shots] == [(0, 15, ["entity1"])]
    assert [segment.captions.visual for segment in analysis.segments] == ["A dog is lying on the grass."] * 2


def test_shots_are_not_merged_across_a_dropped_shot():
    captions = [
        make_caption("A dog is asleep.", 0, 5, dog=0.4),
        make_caption("A city is on the horizon.", 5, 10, logit=-12),
        make_caption("A dog is asleep.", 10, 15, dog=0.4),
    ]
    assert [(shot.start, shot.end) for shot in build_visual_analysis([(0, 15)], captions).shots] == [(0, 5), (10, 15)]


@pytest.mark.parametrize(("score", "expected"), [(0.4, "We see a person."), (0.05, None)])
def test_rejected_caption_is_generalized_to_its_detected_subject(score, expected):
    assert clean_caption(make_caption("A man is climbing a mountain.", logit=-12, person=score)) == expected


@pytest.mark.parametrize(
    ("text", "seconds", "scores", "expected"),
    [
        ("", 3, {"animal": 0.4, "owl": 0.35}, "We see a bird."),
        ("", 3, {"clock": 0.2}, None),
        ("", 2, {"clock": 0.4}, None),
        ("", 3, {"person": 0.4}, None),
        ("", 3, {"scissors": 0.4}, "We see some scissors."),
        ("A woman is at a desk.", 3, {"person": 0.4, "clock": 0.4}, "We see a person and a clock."),
    ],
)
def test_scene_without_a_fitting_caption_names_only_certain_objects(text, seconds, scores, expected):
    assert clean_caption(make_caption(text, end=seconds, logit=-12, **scores)) == expected


@pytest.mark.parametrize(("setting", "expected"), [("highway", "We see a highway."), ("kitchen", None), (None, None)])
def test_rejected_caption_keeps_a_setting_on_which_both_models_agree(setting, expected):
    caption = make_caption("A highway with many lanes.", logit=-5)
    assert clean_caption(caption.replace(detections=Detections(setting=setting))) == expected


@pytest.mark.parametrize(
    ("text", "logit", "expected"),
    [
        ('A green background with a balloon that says "Cafe".', 5, 'We see the text "Cafe".'),
        ("A red background with a music note.", 6, "We see a red background with a music note."),
        ("A red background with a gray shape.", 1, None),
        ("A vase on a white background.", 1, "We see a vase on a white background."),
        (
            "A dimly lit hall with a fox-like statue standing on a pillar.",
            1,
            "We see a hall with a statue on a pillar.",
        ),
    ],
)
def test_details_that_cannot_be_checked_are_removed(text, logit, expected):
    assert clean_caption(make_caption(text, logit=logit)) == expected


def test_adjacent_scenes_without_captions_stay_separate():
    captions = [make_caption("", 0, 5, clock=0.4), make_caption("", 5, 10, toilet=0.4)]
    assert len(build_visual_analysis([(0, 10)], captions).shots) == 2


def test_weak_fit_requires_a_detected_object():
    assert clean_caption(make_caption("A dog is asleep.", logit=-2, dog=0.4)) == "A dog is asleep."
    assert clean_caption(make_caption("A city is lit.", logit=-2, dog=0.2)) is None

import pytest

from avdc_schema import Question, Segment, Shot, SoundEvent, Timeline, Utterance
from generation.questions.allocation import QuestionHistory, QuestionSpec
from generation.questions.confirmation import is_confirmed_sound, is_confirmed_utterance
from generation.questions.drafts import Draft, draft_to_question
from generation.questions.lint import create_failed_check
from generation.questions.option_sets import find_option_set_error
from generation.questions.repeats import check_reuse
from generation.questions.sound_granularity import generalize_sounds
from generation.questions.tasks import load_built_in_tasks
from generation.questions.timing import find_timing_error
from tests.support.simulation.planted import make_timeline

SHOTS = [
    (0, 5, "A red tram stops"),
    (5, 6, "A gull lands"),
    (6, 14, "A baker opens a shop"),
    (14, 20, "Rain on a roof"),
]


def make_sound(label="bell ringing", start=1, end=3, number=1, **fields):
    return SoundEvent(id=f"sound{number}", start=start, end=end, label=label, heard_as=label, **fields)


TIMELINE = Timeline(
    duration=20,
    has_audio=True,
    speech=[Utterance(id="speech1", start=7, end=18, text="We leave for the harbour at dawn")],
    sounds=[make_sound(), make_sound("dog barking", 3.5, 4.8, 2)],
    segments=[Segment(id="segment1", start=0, end=20)],
    shots=[
        Shot(id=f"shot{index}", start=start, end=end, text=text) for index, (start, end, text) in enumerate(SHOTS, 1)
    ],
)


def make_question(answer, *distractors, evidence=()):
    options = [answer, *distractors] if distractors else []
    return Question(id=answer, task="t", question="Which?", answer=answer, options=options, evidence=list(evidence))


@pytest.mark.parametrize(
    ("heard_by", "confidence", "is_verified", "expected"),
    [
        (["a:x"], 0.8, False, True),
        (["a:x"], 0.79, True, False),
        (["a:x"], None, False, False),
        (["a:x"], None, True, True),
        (["a:x", "b:x"], 0.5, False, False),
        (["a:x", "a:y"], 0.5, False, True),
        ([], None, False, True),
    ],
)
def test_sound_confirmation(heard_by, confidence, is_verified, expected):
    assert is_confirmed_sound(make_sound(heard_by=heard_by, confidence=confidence), is_verified) is expected


@pytest.mark.parametrize(
    ("text", "expected"), [("Go, go!", True), ("[Music]", False), ("♪", False), ("no " * 9, False)]
)
def test_utterance_confirmation(text, expected):
    assert is_confirmed_utterance(Utterance(id="speech1", start=0, end=2, text=text)) is expected


@pytest.mark.parametrize(
    ("text", "ids", "is_valid"),
    [
        ("What is seen while a bell rings?", "sound1 shot1", True),
        ("What is seen while a bell rings?", "sound1 shot3", False),
        ("What is seen while a bell rings?", "sound1 segment1", False),
        ("What is seen when the harbour is mentioned?", "speech1 shot3", False),
        ("What is seen when the harbour is mentioned?", "speech1 shot3 shot4", True),
        ("What is said while rain falls?", "shot4 speech1", False),
        ("What appears just after the bark?", "sound2 shot2", True),
        ("What appears just after the bark?", "sound2 shot3", False),
        ("What appears just after the harbour is mentioned?", "speech1 shot4", False),
        ("What is heard just before the gull lands?", "shot2 sound2", True),
        ("What is heard just before the gull lands?", "shot2 sound1", False),
        ("Who says “when we leave”?", "speech1 shot1", True),
    ],
)
def test_stated_relation_is_tested_against_the_times(text, ids, is_valid):
    assert (find_timing_error(text, ids.split(), ids.split()[0], TIMELINE) is None) is is_valid


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("A red tram stops|A gull lands|A baker opens a shop|Rain on a roof", None),
        ("Loud bell ringing, red tram|Loud bell ringing, gull|Barking, red tram|Barking, gull", None),
        ("A red tram stops|A blue tram stops|A red bus stops|A red tram leaves", "most words"),
        ("A gull lands|A cat sleeps|A boat sinks|A child waves", "in the picture"),
        ("Leaving for the harbour|Buying bread|Selling fish|Painting walls", "in the audio"),
    ],
)
def test_option_sets(options, expected):
    error_message = find_option_set_error(make_question(*options.split("|")), TIMELINE)
    assert error_message is None if expected is None else expected in error_message


def test_when_can_introduce_one_of_two_distant_events():
    text = "Which vehicle does he mean when he mentions the harbour?"
    assert find_timing_error(text, ["speech1", "shot1"], "speech1", TIMELINE, is_local=False) is None


def test_same_fact_in_the_opposite_direction_is_a_repeat():
    first = make_question("A tram", evidence=["sound1", "shot1"])
    assert check_reuse(make_question("A bell", evidence=["shot1", "sound1"]), [first], TIMELINE).name == "repeat"
    assert check_reuse(make_question("A bark", evidence=["shot1", "sound2"]), [first], TIMELINE) is None


def test_fourth_question_on_one_item_is_dropped():
    *existing, last = (make_question(text, evidence=["sound1", f"shot{n}"]) for n, text in enumerate("wxyz", 1))
    assert check_reuse(last, existing, TIMELINE).name == "item_limit"
    assert check_reuse(last, existing[:2], TIMELINE) is None


def test_cited_segment_is_narrowed_to_its_shot_and_reasoning_may_say_timeline():
    draft = Draft(
        number=1,
        grounding=[{"id": "segment1", "note": "the tram stops"}, {"id": "sound1", "note": "a bell"}],
        question="Which vehicle is in view while a bell rings?",
        answer="A tram.",
        distractors=[],
        events=[],
        **dict.fromkeys(("audio_cues", "visual_cues", "decomposition", "integration"), "Follow the timeline."),
    )
    spec = QuestionSpec("temporal", load_built_in_tasks()["temporal"], None, True)
    question = draft_to_question("video", TIMELINE, spec, draft, "local")
    assert (question.evidence, question.checks) == (["shot1", "sound1"], [])
    assert "not confirmed" in draft_to_question("video", TIMELINE, spec, draft, "local", ["sound1"]).checks[0].detail


def test_plan_fits_two_sounds_without_speech(harness):
    timeline = make_timeline()
    result = harness.get_result(timeline.replace(speech=[], sounds=timeline.sounds[:2]), solver=False)
    assert result.planned == 4
    assert not any("sentiment_analysis" in call.text for call in harness.server.calls)


def test_unconfirmed_sounds_cause_no_request(harness):
    result = harness.get_result(TIMELINE.replace(speech=[], sounds=[make_sound(confidence=0.4)]))
    assert result.compute_yield().empty_reasons == {"no speech or sound was confirmed": 1}
    assert not harness.server.calls


@pytest.mark.parametrize("other_task", ["summarization", "temporal"])
def test_slot_without_a_clue_goes_to_a_spare_clue_or_a_local_task(harness, other_task):
    def decline_comparison(clues):
        clues[:] = [clue for clue in clues if clue["task"] != "comparison"]

    harness.override_response("Clues", decline_comparison)
    result = harness.get_result(per_video=2, tasks=["comparison", other_task], solver=False, replacement_rounds=0)
    assert ([question.task for question in result.kept], result.declined) == ([other_task] * 2, 1)
    assert len(harness.get_calls("Clues")) == 1


def test_declined_draft_is_reassigned_in_the_next_round(harness):
    harness.override_response("Drafts", lambda drafts: harness.get_calls("Drafts") or drafts.pop())
    result = harness.get_result(per_video=2, tasks=["spatial", "causal"], solver=False)
    assert (len(result.kept), len({question.task for question in result.kept}), result.declined) == (2, 1, 1)


@pytest.mark.parametrize(
    ("label", "fields", "expected"),
    [
        ("hi-hat", {}, "percussion music"),
        ("air raid siren", {}, "siren wailing"),
        ("bells pealing", {}, "bell ringing"),
        ("dog barking", {}, "dog barking"),
        ("hi-hat", {"heard_by": ["a:x", "b:y"]}, "hi-hat"),
        ("hi-hat", {"on_screen": True}, "hi-hat"),
        ("hi-hat", {"heard_by": ["reviewer:ada"], "confidence": 1}, "hi-hat"),
    ],
)
def test_rare_class_from_one_model_is_generalized(label, fields, expected):
    sound = make_sound(label, **{"heard_by": ["a:x"], "confidence": 0.85} | fields)
    (generalized,) = generalize_sounds(TIMELINE.replace(sounds=[sound])).sounds
    assert (generalized.label, generalized.heard_as) == (expected, expected)


def test_history_lists_an_ordering_question_with_its_events():
    question = make_question("A bell rings; A gull lands").replace(checks=[create_failed_check("order", "overlap")])
    assert QuestionHistory(dropped=[question]).faults() == [("Which? Events: A bell rings; A gull lands", "overlap")]

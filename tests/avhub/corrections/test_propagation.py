"""A correction reaches the captions, summary and questions that were derived from the corrected fact."""

import pytest

from avdc_schema import (
    Annotation,
    Entity,
    Provenance,
    Record,
    Segment,
    Shot,
    SoundEvent,
    StageOrigin,
    Timeline,
    Utterance,
)
from avdc_schema.errors import InputError
from avhub.corrections.apply import build_reviewed_annotation
from avhub.corrections.decisions import DECISION_ADAPTER, CaptionCorrection, ItemRef
from avhub.corrections.inference import infer_corrections
from avhub.corrections.question_edits import QuestionForm
from avhub.corrections.retention import retain_reviewed_items
from avhub.corrections.submissions import (
    ConflictError,
    ItemSubmission,
    TextSubmission,
    VerdictSubmission,
    build_decision,
    get_editable_fields,
)
from generation.compose.captions import compose_captions
from generation.compose.questions import compose_questions
from generation.questions.settings import QuestionSettings
from generation.timeline.audio_profile import AudioProfile
from generation.timeline.shots import replace_shots
from generation.vocabulary.sounds import SOUNDS
from tests.support.decisions import make_ordering_question, make_sound_correction, make_verdict
from tests.support.records import make_annotation, make_record


def make_story(writer):
    """Return an annotation of four scenes whose derived content is attributed to `writer`."""
    scenes = ["A woman holds a cup.", "A red truck passes.", "A tree stands in a field.", "A boat drifts."]
    spans = [{"start": 5 * index, "end": 5 * index + 5} for index in range(4)]
    sounds = [
        SoundEvent(
            id=f"sound{start}",
            start=start,
            end=start + 2,
            label=label,
            heard_as=label,
            confidence=0.9,
            on_screen=False,
            audioset_id=SOUNDS[label].audioset_id,
        )
        for start, label in ((6, "dog barking"), (16, "cow mooing"))
    ]
    timeline = Timeline(
        duration=20,
        has_audio=True,
        entities=[Entity(id="entity1", name="the woman", kind="person")],
        speech=[
            Utterance(
                id="speech1",
                start=1,
                end=4,
                text="Every morning starts slowly here.",
                speaker="entity1",
                on_screen=True,
            )
        ],
        sounds=sounds,
        segments=[Segment(id=f"segment{index}", **span) for index, span in enumerate(spans)],
    )
    shots = [
        Shot(id=f"shot{index}", **spans[index], text=text, entities=["entity1"] * (index == 0))
        for index, text in enumerate(scenes)
    ]
    timeline = compose_captions(replace_shots(timeline, shots))
    stages = [StageOrigin(stage=stage, model=writer) for stage in ("caption", "summarize", "questions")]
    questions = compose_questions("video0", timeline, QuestionSettings()).kept
    return Annotation(**dict(timeline), questions=questions, provenance=Provenance(stages=stages))


class Review:
    """An annotation with the active decisions on it."""

    def __init__(self, annotation, *decisions):
        self.annotation, self.decisions = annotation, list(decisions)

    @property
    def result(self):
        return build_reviewed_annotation(self.annotation, self.decisions)

    def submit(self, submission):
        decision = build_decision(submission, self.annotation, self.decisions)
        stored = DECISION_ADAPTER.validate_json(decision.model_dump_json())
        self.decisions = [*(other for other in self.decisions if other.subject != decision.subject), stored]

    def correct_item(self, kind, item_id, values, version=None, reviewer="ada"):
        target = self.result.timeline.refs[item_id]
        self.submit(ItemSubmission(kind=kind, reviewer=reviewer, target=target, values=values, version=version))

    def correct_text(self, text_id, text):
        self.submit(TextSubmission(reviewer="ada", text_id=text_id, text=text))

    def judge_question(self, reviewed, **form):
        edit = QuestionForm(**form) if form else None
        self.submit(VerdictSubmission(reviewer="ada", digest=reviewed.digest, verdict="accepted", edit=edit))


CAT = {"label": "cat meowing", "heard_as": "cat meowing"}
CORRECTIONS = {
    "renamed sound": (lambda review: review.correct_item("sound", "sound6", CAT), "dog", "cat"),
    "removed sound": (lambda review: review.correct_item("sound", "sound6", None), "dog", "cow"),
    "transcript": (
        lambda review: review.correct_item("utterance", "speech1", {"text": "Each night ends fast."}),
        "morning",
        "night",
    ),
    "entity": (
        lambda review: review.correct_item("entity", "entity1", {"name": "the astronaut"}),
        "woman",
        "an astronaut",
    ),
    "removed entity": (lambda review: review.correct_item("entity", "entity1", None), "woman", "truck"),
    "shot": (lambda review: review.correct_item("shot", "shot1", {"text": "A bus stops."}), "truck", "bus"),
    "visual caption": (lambda review: review.correct_text("segment1:visual", "A bus stops."), "truck", "bus"),
}


@pytest.mark.parametrize("writer", ["compose", "test:writer"])
@pytest.mark.parametrize("name", CORRECTIONS)
def test_old_fact_leaves_the_whole_record(writer, name):
    correct_fact, old_word, new_word = CORRECTIONS[name]
    review = Review(make_story(writer))
    assert old_word in review.annotation.captions.joint.lower()
    correct_fact(review)
    packed = review.result.annotation
    # A wrong option may name anything.
    published = packed.replace(questions=[question.replace(options=[]) for question in packed.questions])
    assert old_word not in published.model_dump_json().lower()
    assert packed.segments[3].captions == review.annotation.segments[3].captions
    assert packed.quality.corrected_by == ["ada"]
    assert new_word in packed.captions.joint.lower() if writer == "compose" else packed.captions.joint is None
    colleague = Review(review.annotation, *infer_corrections(review.annotation, packed))
    assert colleague.result.annotation.replace(questions=[]) == packed.replace(questions=[])


def test_rebuilt_question_can_be_accepted_and_is_withheld_when_its_correction_is_undone():
    review = Review(make_story("compose"))
    review.correct_item("sound", "sound6", CAT)
    rebuilt = next(item for item in review.result.questions if item.is_rebuilt and "sound6" in item.question.evidence)
    review.judge_question(rebuilt)
    assert [question.id for question in review.result.annotation.questions if question.review] == [rebuilt.question.id]
    del review.decisions[0]
    assert review.result.annotation.questions == review.annotation.questions


def test_confirmed_text_and_accepted_question_are_withheld_again_by_a_later_correction():
    review = Review(make_story("test:writer"))
    review.correct_item("sound", "sound6", {"on_screen": True})
    question = next(item for item in review.result.questions if item.review_status == "withheld")
    review.correct_text("video:joint", review.annotation.captions.joint)
    review.judge_question(question)
    assert review.result.annotation.captions == review.annotation.captions
    assert review.result.count_outcomes()["accepted"] == 1
    review.correct_item("sound", "sound6", CAT)
    assert (review.result.annotation.captions.joint, review.result.count_outcomes()["accepted"]) == (None, 0)


def test_format_1_decisions_keep_their_effect_in_any_order():
    annotation = make_annotation(duration=10.0)
    caption = CaptionCorrection(reviewer="ada", modality="audio", text="Mine.")
    review = Review(
        annotation, caption, make_verdict(annotation.questions[0]), make_sound_correction(annotation.sounds[0])
    )
    assert (review.result.annotation.captions.audio, review.result.questions[0].review_status) == ("Mine.", "accepted")


def test_speaker_visibility_withholds_no_question_about_the_words():
    story = make_story("test:writer")
    questions = compose_questions("video0", story, QuestionSettings(tasks=["scene_transformation_detection"])).kept
    review = Review(story.replace(questions=questions))
    assert any("speech1" in question.evidence for question in review.annotation.questions)
    review.correct_item("utterance", "speech1", {"on_screen": False})
    assert review.result.annotation.questions == review.annotation.questions


def test_added_sound_replaces_no_overlapping_sound_of_the_same_name():
    review = Review(make_story("compose"))
    values = {"start": 6.2, "end": 8, "label": "dog barking", "heard_as": "dog barking"}
    target = ItemRef(start=6.2, end=8, name="dog barking", key="1")
    for _ in range(2):  # A repeated request adds nothing.
        review.submit(ItemSubmission(kind="sound", reviewer="bo", target=target, version={}, values=values))
    assert [sound.start for sound in review.result.annotation.sounds] == [6, 6.2, 16]
    review.correct_item("sound", "sound6", CAT)
    assert [sound.label for sound in review.result.annotation.sounds] == ["cat meowing", "dog barking", "cow mooing"]


@pytest.mark.parametrize("changes", [{"label": "bell"}, None])
def test_stale_change_to_the_same_field_is_refused_with_the_other_change(changes):
    review = Review(make_story("compose"))
    version = get_editable_fields("sound", review.annotation.sounds[0])
    review.correct_item("sound", "sound6", version | CAT, version)
    with pytest.raises(ConflictError, match="ada changed name to “cat meowing”"):
        review.correct_item("sound", "sound6", changes and version | changes, version, "bo")


def test_corrections_are_retained_in_a_regenerated_annotation():
    review = Review(make_story("test:writer"))
    for name in ("transcript", "shot", "entity"):
        CORRECTIONS[name][0](review)
    regenerated = retain_reviewed_items(review.annotation, make_annotation(duration=20.0), review.decisions)
    result = build_reviewed_annotation(regenerated, review.decisions)
    assert result.stale_decisions == []
    assert all(text in result.annotation.model_dump_json() for text in ("Each night", "A bus stops", "the astronaut"))


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.parametrize("events", [["c", "b", "a"], ["a", "x", "c"], ["b", "a"], ["a", "b", "c", "d"]])
def test_edited_ordering_question_is_consistent(events, is_open):
    review = Review(make_annotation().replace(questions=[make_ordering_question(["a", "b", "c"], is_open)]))
    review.judge_question(review.result.questions[0], question="In which order?", events=events)
    (question,) = review.result.annotation.questions
    assert (question.order, question.find_order_problem()) == (events, None)
    assert [sorted(option.split(" → ")) for option in question.options] == [sorted(events)] * (0 if is_open else 2)


@pytest.mark.parametrize("events", [["a"], ["a", " "], ["a", "A"], ["a → b", "c"]])
def test_invalid_event_list_is_refused(events):
    review = Review(make_annotation().replace(questions=[make_ordering_question(["a", "b", "c"])]))
    with pytest.raises(InputError, match=r"[Ee]vent"):
        review.judge_question(review.result.questions[0], question="In which order?", events=events)


def test_inconsistent_ordering_question_opens_in_format_1_and_is_never_packed():
    question = make_ordering_question(["a", "b", "c"])
    inconsistent = question.replace(answer="b → a → c")
    with pytest.raises(ValueError, match=r"questions\[0\].order: the answer"):
        make_record().replace(questions=[inconsistent])
    assert Record.find_order_problem(make_record().replace(schema_version=1, questions=[inconsistent]))
    edit = make_verdict(question, **inconsistent.model_dump(include={"question", "answer", "order"}))
    assert Review(make_annotation().replace(questions=[question]), edit).result.questions[0].review_status == "withheld"


def test_rebuilt_captions_keep_the_measurements_that_still_hold():
    levels = [-80] * 200
    levels[10:40], levels[60:80], levels[160:180] = [-25] * 30, [-8] * 20, [-48] * 20
    profile = AudioProfile(levels=levels, tonalities=[0] * 200, centroids=[900] * 200, pitches=[0] * 200)
    review = Review(compose_captions(make_story("compose"), profile))
    review.correct_item("shot", "shot2", {"text": "A bus stops."})
    review.correct_item("sound", "sound6", CAT)
    packed = review.result.annotation
    assert packed.segments[2].captions.audio == "There is silence."
    assert packed.captions == compose_captions(packed, profile).captions
    assert all(text in packed.captions.joint for text in ("bus stops", "cat meows loudly", "cow moos faintly"))
    assert Review(review.annotation, *infer_corrections(review.annotation, packed)).result.annotation == packed

    review.correct_item("sound", "sound16", {"start": 18, "end": 20})
    assert "faintly" not in review.result.annotation.captions.audio

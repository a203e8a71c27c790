import pytest
from hypothesis import given, strategies as st

from avdc_schema import Source, compute_question_id
from avdc_schema.record import PlantedSound
from avhub.corrections.apply import apply_decisions, build_reviewed_annotation
from avhub.corrections.decisions import (
    CaptionCorrection,
    ItemRef,
    Span,
    SpeechCorrection,
)
from tests.support.decisions import count_verdicts, make_sound_correction, make_verdict
from tests.support.records import make_annotation

ANNOTATION = make_annotation(duration=10.0, questions=4)
FIRST_SOUND, SECOND_SOUND = ANNOTATION.sounds


def get_review_statuses(annotation, decisions):
    return [reviewed.review_status for reviewed in build_reviewed_annotation(annotation, decisions).questions]


def test_rejected_questions_are_removed_and_accepted_questions_record_the_reviewer():
    decisions = [make_verdict(ANNOTATION.questions[0], "rejected"), make_verdict(ANNOTATION.questions[1])]
    questions = apply_decisions(ANNOTATION, decisions).questions
    assert [question.id for question in questions] == [question.id for question in ANNOTATION.questions[1:]]
    assert [question.review and question.review.reviewer for question in questions] == ["ada", None, None]
    assert count_verdicts(ANNOTATION, decisions) == (1, 1)


@pytest.mark.parametrize("change", [{"question": "Another?"}, {"answer": "Another."}])
def test_verdict_does_not_apply_to_changed_content_with_the_same_id(change):
    regenerated = ANNOTATION.replace(questions=[ANNOTATION.questions[0].replace(**change)])
    assert get_review_statuses(regenerated, [make_verdict(ANNOTATION.questions[0])]) == ["open"]
    assert count_verdicts(regenerated, [make_verdict(ANNOTATION.questions[0])]) == (0, 0)


def test_verdict_is_independent_of_option_order():
    question = ANNOTATION.questions[1]
    regenerated = ANNOTATION.replace(questions=[question.replace(options=question.options[::-1])])
    assert get_review_statuses(regenerated, [make_verdict(question)]) == ["accepted"]


def test_edited_question_gets_a_new_id_and_no_checks():
    decision = make_verdict(ANNOTATION.questions[0], question="Who barks?", answer="A dog.", keep_reasoning=False)
    edited = apply_decisions(ANNOTATION, [decision]).questions[0]
    assert (edited.id, edited.answer) == (compute_question_id("video0", "Who barks?"), "A dog.")
    assert (edited.checks, edited.reasoning, edited.review.edited) == ([], None, True)


def test_edited_question_takes_precedence_over_an_unreviewed_duplicate():
    decision = make_verdict(ANNOTATION.questions[0], question=ANNOTATION.questions[2].question, answer="Mine.")
    answers = [
        question.answer
        for question in apply_decisions(ANNOTATION, [decision]).questions
        if question.id == ANNOTATION.questions[2].id
    ]
    assert answers == ["Mine."]


def test_segment_caption_correction_requires_a_matching_segment():
    decision = CaptionCorrection(reviewer="ada", segment=Span(start=5, end=10), modality="visual", text="A cat.")
    corrected = apply_decisions(ANNOTATION, [decision])
    assert (corrected.segments[1].captions.visual, corrected.quality.corrected_by) == ("A cat.", ["ada"])
    resegmented = make_annotation(duration=10.0, segments=3)
    assert apply_decisions(resegmented, [decision]) == resegmented


@pytest.mark.parametrize("changes", [{}, {"label": "purring"}, {"on_screen": False}, {"start": 4.9}])
def test_questions_with_invalidated_evidence_are_withheld_until_accepted(changes):
    decisions = [make_sound_correction(FIRST_SOUND, **changes)]
    assert get_review_statuses(ANNOTATION, decisions) == ["withheld", "open", "withheld", "open"]
    assert len(apply_decisions(ANNOTATION, [*decisions, make_verdict(ANNOTATION.questions[0])]).questions) == 3


def test_small_time_shift_withholds_no_question():
    assert get_review_statuses(ANNOTATION, [make_sound_correction(FIRST_SOUND, start=0.5)]) == ["open"] * 4


def test_sound_correction_matches_after_ids_and_times_change():
    shifted_sounds = [SECOND_SOUND.replace(id="sound1", start=5.2), FIRST_SOUND.replace(id="sound2")]
    sounds = apply_decisions(
        ANNOTATION.replace(sounds=shifted_sounds), [make_sound_correction(SECOND_SOUND, label="purring")]
    ).sounds
    assert [(sound.id, sound.label) for sound in sounds] == [("sound2", FIRST_SOUND.label), ("sound1", "purring")]


def test_corrected_sound_is_added_if_the_annotation_lacks_it():
    without_sounds = ANNOTATION.replace(sounds=[], questions=[])
    (sound,) = apply_decisions(without_sounds, [make_sound_correction(SECOND_SOUND, on_screen=True)]).sounds
    assert (sound.label, sound.on_screen, sound.heard_by) == (SECOND_SOUND.label, True, ["reviewer:ada"])


def test_injected_sound_cannot_be_deleted():
    injected = PlantedSound(sound=FIRST_SOUND.id, source=Source(name="bark.wav"))
    mixed = ANNOTATION.replace(provenance=ANNOTATION.provenance.replace(planted_sound=injected))
    assert apply_decisions(mixed, [make_sound_correction(FIRST_SOUND)]) == mixed


def test_speech_correction_sets_on_screen():
    utterance = ANNOTATION.speech[1]
    decision = SpeechCorrection(reviewer="ada", heard=ItemRef(start=5, end=10, name=utterance.text), on_screen=False)
    assert [utterance.on_screen for utterance in apply_decisions(ANNOTATION, [decision]).speech] == [True, False]


TIMES = st.floats(0, 12)
DECISIONS = st.one_of(
    st.builds(make_verdict, st.sampled_from(ANNOTATION.questions), st.sampled_from(["accepted", "rejected"])),
    st.builds(make_sound_correction, st.sampled_from(ANNOTATION.sounds)),
    st.builds(
        make_sound_correction,
        st.sampled_from(ANNOTATION.sounds),
        start=TIMES,
        end=TIMES,
        heard_as=st.sampled_from(["rain", "hum"]),
    ),
    st.sampled_from(["audio", "visual", "joint", "summary"]).map(
        lambda modality: CaptionCorrection(reviewer="bo", modality=modality, text="Mine.")
    ),
)


@given(st.lists(DECISIONS, max_size=6), st.integers(1, 4), st.booleans())
def test_arbitrary_decisions_produce_a_valid_annotation(decisions, segments, has_audio):
    regenerated = make_annotation(duration=10.0, questions=4, segments=segments, has_audio=has_audio)
    result = apply_decisions(regenerated, decisions)
    assert type(result).model_validate_json(result.model_dump_json()) == result
    assert count_verdicts(regenerated, decisions)[0] == sum(
        question.review is not None for question in result.questions
    )

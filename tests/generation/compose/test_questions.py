from collections import Counter

import pytest

from avdc_schema import Annotation, Segment, Shot
from generation.compose.questions import COMPOSED_TASKS, compose_questions
from generation.questions.settings import QuestionSettings


def generate_questions(timeline, video_id="video", is_verified=False, **settings):
    return compose_questions(video_id, timeline, QuestionSettings(**{"per_video": 200} | settings), is_verified).kept


def join_question_texts(questions):
    return " ".join(f"{question.question} {question.answer}" for question in questions).lower()


def test_every_task_has_evidence_in_both_modalities_and_complete_reasoning(timeline):
    Annotation(**dict(timeline), questions=generate_questions(timeline))
    questions = [question for task in COMPOSED_TASKS for question in generate_questions(timeline, tasks=[task])]
    assert {question.task for question in questions} == set(COMPOSED_TASKS)
    for question in questions:
        assert {item_id.startswith("shot") for item_id in question.evidence} == {True, False}
        assert all(dict(question.reasoning).values())
        assert {check.outcome for check in question.checks} == {"by_construction"}


def test_answers_match_the_timeline(timeline):
    def get_answers(task, cue):
        questions = generate_questions(timeline, is_verified=True, tasks=[task])
        return {question.answer for question in questions if cue in question.question}

    assert get_answers("fine_grained_perception", "siren") | get_answers("fine_grained_perception", "waves") <= {
        "We see waves under a stormy sky.",
        "A siren wails.",
    }
    assert get_answers("scene_transformation_detection", "siren") == {"A train is crossing a bridge."}
    assert get_answers("cross_modal", "nearly home") == {"No, the speaker is off screen."}


def test_unverified_shots_are_stated_by_their_subjects_only(timeline):
    questions = [item for task in COMPOSED_TASKS for item in generate_questions(timeline, tasks=[task])]
    text = " ".join(question.model_dump_json() for question in questions).lower()
    assert "we see a train" in text
    assert [detail for detail in ("lying", "stove", "stormy", "crossing") if detail in text] == []


def test_no_two_questions_have_the_same_answer(timeline):
    shots = [shot.replace(text=timeline.shots[4].text) if shot.id == "shot3" else shot for shot in timeline.shots]
    questions = generate_questions(timeline.replace(shots=shots), tasks=["context_understanding"])
    assert [question.answer for question in questions] == ["A train."]


def test_speaker_visibility_requires_a_verified_timeline(timeline):
    assert "speaker" not in join_question_texts(generate_questions(timeline, tasks=["cross_modal"]))


@pytest.mark.parametrize("text", ["A man is walking.", "We see a gray background.", "We see the text 'Nearly home'."])
def test_generic_or_narrated_shot_is_neither_answer_nor_cue(timeline, text):
    shots = [*timeline.shots[:4], timeline.shots[4].replace(text=text), *timeline.shots[5:]]
    tasks = ["context_understanding", "temporal", "event_sequence_ordering"]
    for variant, is_cited in ((timeline, True), (timeline.replace(shots=shots), False)):
        assert any("shot5" in question.evidence for question in generate_questions(variant, tasks=tasks)) == is_cited


def test_single_utterance_in_a_single_shot_gets_a_question_without_a_quotation(timeline):
    single_shot = make_single_shot_timeline(timeline, "We see a kitchen.", sounds=[], speech=timeline.speech[1:])
    (question,) = generate_questions(single_shot)
    assert question.answer == "A kitchen is in view while someone speaks."
    assert "A kitchen is in view while music plays." in question.options
    music = timeline.sounds[0].replace(label="music", heard_as="music", heard_by=["left"], confidence=0.3)
    assert generate_questions(single_shot.replace(sounds=[music])) == []


def test_ordering_question_stores_its_events_in_time_order(timeline):
    (question, *_) = generate_questions(timeline, tasks=["event_sequence_ordering"])
    moments = question.reasoning.temporal_grounding
    assert [moment.note[:20] for moment in moments] == [f"{event}."[:20] for event in question.order]


def test_ordering_event_preserves_a_quoted_question_mark(timeline):
    (question,) = generate_questions(timeline.replace(sounds=[]), tasks=["event_sequence_ordering"])
    assert 'Someone says "Is this the right road?"' in question.order


def test_repeated_sound_is_not_a_cue_even_with_an_ancestor_label(timeline):
    repeated_sound = timeline.sounds[0].replace(
        id="sound4", start=26, end=29, heard_as="animal call", heard_by=["left"]
    )
    questions = generate_questions(timeline.replace(sounds=[*timeline.sounds, repeated_sound]))
    assert "barks" not in " ".join(question.question for question in questions)


def test_similar_visual_events_are_neither_cues_nor_mutual_distractors(timeline):
    similar_text = "A dog is sleeping on the grass."
    segments = [
        timeline.segments[0],
        timeline.segments[1].replace(visual_events=[shot.text for shot in timeline.shots[3:5]] + [similar_text]),
    ]
    for question in generate_questions(
        timeline.replace(segments=segments, shots=[*timeline.shots[:5], timeline.shots[5].replace(text=similar_text)]),
        open_share=0,
    ):
        assert "lawn" not in question.question
        assert not ("lawn" in question.answer and similar_text in question.options)


@pytest.mark.parametrize(
    ("fields", "is_cited"),
    [
        ({"confidence": 0.8}, True),
        ({"confidence": 0.6}, False),
        ({}, False),
        ({"label": "unidentified sound: a brief noise", "heard_by": []}, False),
    ],
)
def test_only_confirmed_sounds_are_cited(timeline, fields, is_cited):
    sounds = [sound.replace(**{"heard_by": ["left"]} | fields) for sound in timeline.sounds]
    questions = generate_questions(timeline.replace(sounds=sounds, speech=[]))
    assert bool(questions) == is_cited


def test_while_requires_the_whole_sound_within_the_shot(timeline):
    for end, expected_answers in ((20, ["Waves."]), (21, [])):
        siren = timeline.sounds[2].replace(start=15, end=end)
        questions = generate_questions(timeline.replace(sounds=[siren]), tasks=["fine_grained_perception"])
        assert [question.answer for question in questions] == expected_answers


def test_just_after_is_timed_from_the_last_words(timeline):
    text = "When the long day is over at last we will all walk home by the river."
    for end, expected_count in ((19.5, 1), (18, 0)):
        speech = [timeline.speech[1].replace(start=end - 4.5, end=end, text=text)]
        questions = generate_questions(
            timeline.replace(sounds=[], speech=speech), tasks=["scene_transformation_detection"]
        )
        assert [(item.answer, "by the river" in item.question) for item in questions] == expected_count * [
            ("A train.", True)
        ]


def test_sound_with_its_source_in_the_shot_is_no_cue_for_that_shot(timeline):
    assert "barks" not in join_question_texts(generate_questions(timeline, tasks=["fine_grained_perception"]))


def make_single_shot_timeline(timeline, text, **fields):
    segments = [Segment(id="segment1", start=0, end=30, visual_events=[text])]
    return timeline.replace(segments=segments, shots=[Shot(id="shot1", start=0, end=30, text=text)], **fields)


@pytest.mark.parametrize("video_id", "abcde")
def test_single_shot_gets_two_by_two_options(timeline, video_id):
    single_shot = make_single_shot_timeline(timeline, "We see a forest.", sounds=[timeline.sounds[1]])
    sound_question, speech_question = generate_questions(single_shot, video_id)

    assert sound_question.answer == "A forest is in view while something hisses."
    for question, audio_text in ((sound_question, "hisses"), (speech_question, speech_question.answer[:12])):
        cells = {("forest" in option, audio_text in option) for option in question.options}
        assert len(cells) == len(question.options) == 4
    assert ("earlier" in speech_question.question) == ("right road" in speech_question.answer)


def test_no_sound_is_a_distractor_where_an_unnamed_sound_could_be_it(timeline):
    siren = timeline.sounds[2]
    unnamed = siren.replace(id="sound4", start=25, end=28, label="unidentified sound: a noise", heard_by=[])
    single_shot = make_single_shot_timeline(timeline, "We see a forest.", sounds=[siren], speech=[])
    assert any(question.options for question in generate_questions(single_shot))
    assert generate_questions(single_shot.replace(sounds=[siren, unnamed])) == []


def test_subject_that_the_audio_reveals_is_not_asked(timeline):
    bark = timeline.sounds[0].replace(source=None, on_screen=None)
    speech = [timeline.speech[0].replace(text="What a good dog."), timeline.speech[1]]
    assert generate_questions(make_single_shot_timeline(timeline, "We see a dog.", sounds=[bark], speech=[])) == []
    assert generate_questions(make_single_shot_timeline(timeline, "We see a dog.", sounds=[], speech=speech)) == []


def test_concurrency_questions_require_shot_times(timeline):
    assert (
        generate_questions(timeline.replace(shots=[]), tasks=["fine_grained_perception", "context_understanding"]) == []
    )


def test_video_without_audio_yields_no_questions(timeline):
    assert generate_questions(timeline.replace(has_audio=False, speech=[], sounds=[])) == []


def test_forms_and_answer_positions_are_balanced_and_deterministic(timeline):
    questions = [item for number in range(300) for item in generate_questions(timeline, f"video{number}", per_video=3)]
    position_counts = Counter(question.options.index(question.answer) for question in questions if question.options)
    assert len(questions) == 900
    assert 0.2 <= position_counts.total() / 900 <= 0.45
    assert min(position_counts[index] for index in range(4)) >= 0.18 * position_counts.total()
    assert generate_questions(timeline, "video0", per_video=3) == questions[:3]

import pytest

from avdc_schema import Question, Utterance
from generation.compose.questions import compose_questions
from generation.questions.confirmation import MASKED_SPEECH_TEXT, MIN_UTTERANCE_CONFIDENCE, is_confirmed_utterance
from generation.questions.quotations import find_quotation_error
from generation.questions.settings import QuestionSettings
from tests.generation.questions.test_evidence_rules import TIMELINE
from tests.support.simulation.planted import make_timeline

MISHEARD_SPEECH = [
    Utterance(id="speech2", start=0, end=3, text="Just after the north is the romantic influence.", confidence=0.1),
    Utterance(id="speech3", start=3, end=5, text="The red tram of the world. 我们明天出发", confidence=0.1),
]


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [(None, True), (MIN_UTTERANCE_CONFIDENCE, True), (MIN_UTTERANCE_CONFIDENCE - 0.01, False), (0, False)],
)
def test_confirmation_requires_the_minimum_confidence(confidence, expected):
    assert is_confirmed_utterance(TIMELINE.speech[0].replace(confidence=confidence)) is expected


@pytest.mark.parametrize(
    ("text", "answer", "expected_id"),
    [
        ("What is shown when a romantic influence is mentioned?", "A tram.", "speech2"),
        ("What is shown when someone says 'the world'?", "A tram.", "speech3"),
        ("What is shown when someone says “明天出发”?", "A tram.", "speech3"),
        ("Which direction is named while the tram stops?", "The north.", "speech2"),
        ("What is shown just after a bell rings?", "A red tram.", None),
        ("What is shown when someone says “the harbour”?", "The baker's shop.", None),
        ("Which sound is heard while the “red tram” stops?", "A bell.", None),
    ],
)
def test_uncited_quotation_of_an_unconfirmed_utterance(text, answer, expected_id):
    timeline = TIMELINE.replace(speech=[*MISHEARD_SPEECH, *TIMELINE.speech])
    question = Question(id="q", task="t", question=text, answer=answer)
    error_message = find_quotation_error(question, timeline, ["speech2", "speech3"])
    assert error_message == (expected_id and f"repeats words of {expected_id}, which is not confirmed")


def test_writer_receives_no_uncertain_words(harness):
    timeline = make_timeline()
    uncertain, *others = timeline.speech
    result = harness.get_result(timeline.replace(speech=[uncertain.replace(confidence=0.1), *others]), solver=False)
    prompts = "\n".join(call.text for call in harness.server.calls)
    assert (uncertain.text in prompts, MASKED_SPEECH_TEXT in prompts, others[0].text in prompts) == (False, True, True)
    assert result.kept
    assert not any(uncertain.id in question.evidence for question in result.kept)


@pytest.mark.parametrize(("confidence", "is_quoted"), [(0.99, True), (0.1, False)])
def test_composed_questions_quote_only_confident_speech(confidence, is_quoted):
    timeline = TIMELINE.replace(speech=[TIMELINE.speech[0].replace(end=11, confidence=confidence)])
    questions = compose_questions("video", timeline, QuestionSettings()).kept
    assert any("harbour" in question.model_dump_json() for question in questions) is is_quoted

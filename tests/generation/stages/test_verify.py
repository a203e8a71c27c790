import pytest

from avdc_schema import Timeline, Utterance
from generation.stages.shared.verifier_edits import VerifierResponse, apply_verifier_edits
from generation.timeline.windows import Window
from tests.support.simulation.harness import PRIMARY_MODEL
from tests.support.simulation.world import LINES, MAN

ONE_LISTENER = {"models": {"listeners": [PRIMARY_MODEL]}}
FALSE_POSITIVE_SOUND = {"start": "0:02", "end": "0:04", "sound": "glass shattering"}


@pytest.mark.parametrize(
    ("title", "mutate", "error_text"),
    [
        ("Listening", lambda response: response["sounds"].append(FALSE_POSITIVE_SOUND), "glass"),
        ("Transcription", lambda response: response["speech"][0].update(text="Thanks for watching."), "Thanks"),
        ("Linking", lambda response: response["links"][0].update(entity=MAN, on_screen=False), f"{MAN} says “Bring"),
        ("Viewing", lambda response: response["segments"][1].update(description=f"The {MAN} rides a camel."), "camel"),
    ],
)
def test_injected_error_is_corrected_in_timeline_and_derived_text(harness, title, mutate, error_text):
    harness.models.override_response(title, mutate)
    outcome = harness.annotate(**ONE_LISTENER)
    annotation = outcome.annotation

    assert outcome.rejection is None
    assert (annotation.quality.verification, annotation.quality.verifier_score, annotation.quality.verifier_rounds) == (
        "model_checked",
        5,
        2,
    )
    assert error_text not in annotation.model_dump_json()
    assert [item.text for item in annotation.speech] == LINES[:3]
    assert [item.id for item in annotation.sounds] == ["sound1", "sound2", "sound3", "sound4"]


def test_missed_sound_is_added_after_audio_only_confirmation(harness):
    harness.models.override_response("Listening", lambda response: response["sounds"].pop(0))
    annotation = harness.annotate(**ONE_LISTENER).annotation

    assert (annotation.sounds[0].heard_as, annotation.sounds[0].heard_by) == ("dog barking", [PRIMARY_MODEL])
    assert "dog barking" in annotation.segments[0].captions.audio
    assert [call.has_visual for call in harness.get_calls("CrossReview")] == [False]


def test_verifier_cannot_add_unconfirmed_sound(harness):
    harness.models.override_response(
        "Verdict",
        lambda response: response.update(score=3, problems=["No glass."], missed_sounds=[FALSE_POSITIVE_SOUND]),
    )
    annotation = harness.annotate(**ONE_LISTENER).annotation

    assert "glass" not in annotation.model_dump_json()
    assert "could not hear them" in harness.get_calls("Verdict")[1].text
    assert annotation.quality.verifier_rounds == 2


def test_video_below_min_score_is_rejected_before_captioning(harness):
    def assign_low_score(response):
        call_count = len(harness.get_calls("Verdict"))
        correction = {"id": "sound1", "start": "0:05", "end": f"0:0{6 + call_count}.5"}
        response.update(score=2, problems=["The dog is a cat."], retimed=[correction])

    harness.models.override_response("Verdict", assign_low_score, times=9)
    outcome = harness.annotate(**ONE_LISTENER)

    assert outcome.rejection == "the verifier scored it 2 of 5 after 3 rounds: The dog is a cat"
    assert len(harness.get_calls("Verdict")) == 3
    assert not harness.get_calls("AudioCaptions")


def test_low_score_without_corrections_ends_verification(harness):
    harness.models.override_response(
        "Verdict", lambda response: response.update(score=1, problems=["Another video."]), times=9
    )

    assert "after 1 round:" in harness.annotate(**ONE_LISTENER).rejection


def test_removing_an_entity_clears_its_links(harness):
    harness.models.override_response(
        "Verdict", lambda response: response.update(score=4, problems=["No narrator."], invented=["entity5"])
    )
    annotation = harness.annotate(**ONE_LISTENER).annotation

    assert (len(annotation.entities), annotation.speech[2].speaker, annotation.quality.verifier_score) == (4, None, 4)


def test_entity_cannot_be_removed_while_a_description_mentions_it(harness):
    harness.models.override_response(
        "Verdict", lambda response: response.update(score=4, problems=["No dog."], invented=["entity2"])
    )
    harness.annotate(**ONE_LISTENER)

    assert "correct segment1" in harness.get_calls("Verdict")[1].repairs[-1][1]


@pytest.mark.parametrize(("text", "expected"), [("Bring the boat!", 0.3), ("Bring the goat.", None)])
def test_rewritten_words_lose_the_transcriber_confidence(text, expected):
    utterance = Utterance(id="speech1", start=0, end=2, text="bring the boat", confidence=0.3)
    edit = {"id": "speech1", "start": "0:00", "end": "0:02", "text": text}
    verdict = VerifierResponse(problems=["A misheard word."], score=4, speech=[edit])
    timeline = Timeline(duration=5, has_audio=True, speech=[utterance])
    (edited,) = apply_verifier_edits(timeline, verdict, Window(0, 5, 5), ()).speech
    assert (edited.text, edited.confidence) == (text, expected)

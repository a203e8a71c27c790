import pytest

from avdc_schema.errors import ModelError
from generation.chat.types import InvalidResponseError
from generation.stages.shared.modality_leaks import check_audio_only, check_visual_only
from tests.support.simulation.harness import PRIMARY_MODEL, SECONDARY_MODEL

NO_VERIFIER = {"models": {"verifier": "none"}}


def match_model(model):
    return lambda call: model.endswith(call.model)


def create_sentence_appender(sentence, field="caption", key="captions"):
    return lambda response: response[key][0].update({field: f"{response[key][0][field]} {sentence}"})


def test_segments_and_video_get_audio_visual_and_joint_captions(harness):
    annotation = harness.annotate().annotation

    for captions in (annotation.captions, annotation.segments[0].captions):
        assert ("dog barking" in captions.audio, "apron" in captions.audio) == (True, False)
        assert ("dog barking" in captions.visual, "apron" in captions.visual) == (False, True)
        assert "dog barking from the spotted dog" in captions.joint
    assert "slow, wistful solo piano music" in annotation.segments[1].captions.audio
    assert annotation.speech[0].voice == "voice 1, bright adult, calm and unhurried"
    assert annotation.quality.listener_agreement == 1


def test_cross_review_drops_false_positives_and_confirms_missed_sounds(harness):
    false_positive = {"start": "0:02", "end": "0:04", "sound": "glass shattering"}
    harness.models.override_response(
        "Listening", lambda response: response["sounds"].append(false_positive), when=match_model(PRIMARY_MODEL)
    )
    harness.models.override_response(
        "Listening", lambda response: response["sounds"].pop(0), when=match_model(SECONDARY_MODEL)
    )
    annotation = harness.annotate(**NO_VERIFIER).annotation

    assert [round(sound.start) for sound in annotation.sounds] == [5, 12, 22, 28]
    assert all(sorted(sound.heard_by) == sorted([PRIMARY_MODEL, SECONDARY_MODEL]) for sound in annotation.sounds)
    assert 0 < annotation.quality.listener_agreement < 1
    assert [(call.has_visual, match_model(SECONDARY_MODEL)(call)) for call in harness.get_calls("CrossReview")] == [
        (False, True)
    ]


def test_cross_review_merges_duplicate_sounds_with_different_labels(harness):
    renamed = "engine running, like a helicopter flying overhead"
    harness.models.override_response(
        "Listening", lambda response: response["sounds"][2].update(sound=renamed), when=match_model(SECONDARY_MODEL)
    )
    harness.models.override_response(
        "Listening", lambda response: response["sounds"][2].update(start="0:25"), when=match_model(SECONDARY_MODEL)
    )
    annotation = harness.annotate(**NO_VERIFIER).annotation

    assert len(annotation.sounds) == 4
    assert len(annotation.sounds[2].heard_by) == 2


def test_unsure_verdict_drops_no_sound(harness):
    harness.models.override_response(
        "Listening", lambda response: response["sounds"].pop(0), when=match_model(SECONDARY_MODEL)
    )
    harness.models.override_response("CrossReview", lambda response: response["rulings"][0].update(verdict="unsure"))

    assert harness.annotate(**NO_VERIFIER).annotation.sounds[0].heard_by == [PRIMARY_MODEL]


def test_visual_phrase_in_audio_caption_triggers_repair(harness):
    harness.models.override_response("AudioCaptions", create_sentence_appender("A man in a red coat waves."))
    annotation = harness.annotate().annotation

    assert "only the eye" in harness.get_calls("AudioCaptions")[1].repairs[-1][1]
    assert "red coat" not in annotation.model_dump_json()


@pytest.mark.parametrize(
    ("title", "mutate", "phrase"),
    [
        ("AudioCaptions", create_sentence_appender("Someone with a long beard waves."), "long beard"),
        ("JointCaptions", create_sentence_appender("Then a helicopter passes."), "helicopter"),
        (
            "Viewing",
            create_sentence_appender("There is a telephone ringing.", "description", "segments"),
            "telephone ringing",
        ),
        (
            "Retelling",
            lambda response: response.update(text=f"{response['text']} She has an apron on."),
            "She has an apron",
        ),
    ],
)
def test_audit_revises_leaks_and_unsupported_claims(harness, title, mutate, phrase):
    harness.models.override_response(
        title, mutate, when=lambda call: title != "Retelling" or "one audio caption" in call.text
    )
    annotation = harness.annotate(**NO_VERIFIER).annotation

    assert phrase not in annotation.model_dump_json()
    assert all("farmyard" not in call.text for call in harness.get_calls("Revision") if title == "AudioCaptions")
    assert harness.get_calls("Revision")


def test_flagged_sentence_is_removed_after_max_revisions(harness):
    harness.models.override_response("AudioCaptions", create_sentence_appender("A beard wags."))
    harness.models.override_response("Revision", create_sentence_appender("That beard again."), times=9)

    audio_caption = harness.annotate().annotation.segments[0].captions.audio

    assert ("beard" in audio_caption, "dog barking" in audio_caption, len(harness.get_calls("Revision"))) == (
        False,
        True,
        2,
    )


def test_caption_that_is_empty_after_removal_fails_the_video(harness):
    for title in ("AudioCaptions", "Revision"):
        harness.models.override_response(
            title, lambda response: response["captions"][0].update(caption="A beard wags."), times=9
        )

    with pytest.raises(ModelError, match=r"segment1\.audio failed the audit after 2 revisions"):
        harness.annotate()


def test_a_finding_must_quote_the_caption(harness):
    finding = {"caption": "segment1.audio", "words": "a purple hat", "fault": "only_seen"}
    harness.models.override_response("Audit", lambda response: response["findings"].append(finding))
    harness.annotate()

    assert "Copy the words" in harness.get_calls("Audit")[1].repairs[-1][1]
    assert not harness.get_calls("Revision")


def test_leak_check_ignores_quotations_and_phrases_in_the_evidence():
    check_audio_only("it", 'White noise, then a voice says "look at the blue one".', "")
    check_audio_only("it", "A voice asks for the red wire.", '"Pass me the red wire"')
    check_visual_only("it", ['A poster reads "The Sound of Music".'])
    with pytest.raises(InvalidResponseError):
        check_audio_only("it", "A dog barks off-screen.", "dog barking")


def test_false_silence_triggers_repair_and_unnamed_sound_reaches_the_writer(harness):
    harness.models.override_response("Listening", lambda response: response.update(sounds=[]), times=9)
    harness.models.override_response(
        "AudioCaptions", lambda response: response["captions"][0].update(caption="No distinct sound is heard.")
    )
    annotation = harness.annotate(**NO_VERIFIER).annotation

    first_call, repair_call = harness.get_calls("AudioCaptions")
    assert (bool(annotation.sounds), annotation.named_sounds) == (True, [])
    assert "unidentified sound: " in first_call.text.partition("</evidence>")[0]
    assert "No distinct sound" in repair_call.repairs[-1][1]
    assert not any(item_id.startswith("sound") for item in annotation.questions for item_id in item.evidence)


def test_audit_schema_has_only_the_faults_that_its_prompt_names(harness):
    harness.annotate()
    flags = {('"unsupported"' in call.text, "unsupported" in str(call.schema)) for call in harness.get_calls("Audit")}
    assert flags == {(True, True), (False, False)}

import pytest

from avdc_schema import Entity, Segment, SoundEvent, Timeline, Utterance
from generation.local.linker import apply_detections, sample_frame_seconds
from generation.local.vision.object_classes import Detections

FACE_DETECTIONS = Detections(hints={"person": 0.5}, finds={"person": 0.5}, face_height=0.3)


def make_detections(**scores):
    return Detections(hints=scores, finds=scores)


def link_timeline(frames, description="We see a room.", sound=None, speech=(), confidence=None):
    timeline = Timeline(
        duration=len(frames),
        has_audio=True,
        entities=[Entity(id="entity1", name="dog", kind="animal"), Entity(id="entity2", name="man", kind="person")],
        speech=[Utterance(id=f"speech{second}", start=second, end=second + 1, text="Hello.") for second in speech],
        sounds=[SoundEvent(id="sound1", start=0, end=len(frames), label=sound, heard_as=sound, confidence=confidence)]
        if sound
        else [],
        segments=[Segment(id="segment1", start=0, end=len(frames), visual_events=[description])],
    )
    detections = {item.id: frames[int(item.start) : int(item.end)] for item in (*timeline.speech, *timeline.sounds)}
    return apply_detections(timeline, detections)


@pytest.mark.parametrize(("score", "expected"), [(0.6, (True, None)), (0.14, (None, None)), (0.02, (False, None))])
def test_detection_score_sets_on_screen_to_true_false_or_none(score, expected):
    (sound,) = link_timeline([make_detections(dog=score)] * 3, sound="dog barking").sounds
    assert (sound.on_screen, sound.source) == expected


def test_on_screen_is_none_for_a_sound_without_source_classes():
    assert link_timeline([make_detections()] * 3, sound="wind blowing").sounds[0].on_screen is None


def test_scenery_is_matched_in_the_description():
    assert link_timeline([make_detections()] * 3, "We see a beach.", "waves crashing").sounds[0].on_screen is True
    assert link_timeline([make_detections()] * 3, "We see a kitchen.", "waves crashing").sounds[0].on_screen is False


def test_speech_is_on_screen_with_a_large_face_and_off_screen_without_a_person():
    speech = link_timeline([FACE_DETECTIONS, make_detections(person=0.5), make_detections()], speech=range(3)).speech
    assert [(utterance.on_screen, utterance.speaker) for utterance in speech] == [
        (True, None),
        (None, None),
        (False, None),
    ]


def test_face_in_a_narrated_video_is_not_linked_to_the_narration():
    assert [
        utterance.on_screen
        for utterance in link_timeline([make_detections(), FACE_DETECTIONS, make_detections()], speech=range(3)).speech
    ] == [False, None, False]


def test_described_source_is_linked_to_its_entity_and_is_never_off_screen():
    description = "A dog is sitting beside a man."
    timeline = link_timeline([FACE_DETECTIONS, make_detections(dog=0.6)], description, "dog barking", speech=range(2))
    assert (timeline.sounds[0].on_screen, timeline.sounds[0].source) == (True, "entity1")
    assert [(item.on_screen, item.speaker) for item in timeline.speech] == [(True, "entity2"), (None, None)]


@pytest.mark.parametrize(("person_area", "expected"), [(0.5, True), (0.05, None)])
def test_person_area_substitutes_for_face_height(person_area, expected):
    frame = make_detections(person=0.25).replace(person_area=person_area)
    assert link_timeline([frame], speech=[0]).speech[0].on_screen is expected


@pytest.mark.parametrize(
    ("heard_as", "confidence", "scores", "expected_label"),
    [
        ("music", 0.9, {"harp": 0.4}, "harp music"),
        ("music", None, {"guitar": 0.4, "person": 0.4}, "guitar music"),
        ("music", None, {"harp": 0.22}, "music"),
        ("music", None, {"harp": 0.4, "piano": 0.4}, "music"),
        ("music", None, {"dog": 0.4, "person": 0.4}, "music"),
        ("piano music", 0.5, {"harp": 0.4}, "harp music"),
        ("piano music", 0.9, {"harp": 0.4}, "piano music"),
        ("banging", 0.9, {"fireworks": 0.4}, "fireworks"),
        ("gunfire", None, {"fireworks": 0.4}, "fireworks"),
        ("gunfire", None, {"fireworks": 0.4, "gun": 0.4}, "gunfire"),
        ("dog barking", None, {"cat": 0.4}, "dog barking"),
        ("laughter", None, {"baby": 0.4}, "laughter"),
        ("unidentified sound: loud banging", None, {"fireworks": 0.4}, "unidentified sound: loud banging"),
    ],
)
def test_visible_source_sharpens_only_the_label(heard_as, confidence, scores, expected_label):
    (sound,) = link_timeline([make_detections(**scores)] * 3, sound=heard_as, confidence=confidence).sounds
    assert (sound.label, sound.heard_as, sound.confidence) == (expected_label, heard_as, confidence)
    assert sound.on_screen or expected_label == heard_as


def test_music_without_a_visible_instrument_is_not_off_screen():
    assert link_timeline([make_detections()], sound="music").sounds[0].on_screen is None


def test_frames_are_sampled_within_the_item():
    utterance = Utterance(id="speech1", start=2, end=8, text="Hello.")
    assert sample_frame_seconds(utterance, 20) == [2, 6]

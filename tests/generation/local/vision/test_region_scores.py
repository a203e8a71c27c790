import numpy as np

from generation.local.vision.object_classes import BACKGROUND_QUERIES, CROWD, QUERIES, SETTING_QUERIES
from generation.local.vision.region_scores import compute_detections

COLUMNS = (*QUERIES, *BACKGROUND_QUERIES, *SETTING_QUERIES)


def build_logits(regions):
    return [[region.get(query, -15.0) for query in COLUMNS] for region in regions]


def detect_objects(*regions):
    return compute_detections(np.array([build_logits(regions)]))


def test_object_in_one_window_is_detected():
    detections = detect_objects({"room": -5}, {"clock": -1}, {"wall": -4})
    assert detections.get_detection_score("clock") > 0.3
    assert detections.get_hint_score("dog") < 0.04


def test_object_must_be_in_most_frames_of_a_scene():
    clock, wall = build_logits([{"room": -5}, {"clock": -1}]), build_logits([{"room": -5}, {"wall": -1}])
    assert compute_detections(np.array([clock, wall, clock])).get_detection_score("clock") > 0.3
    assert compute_detections(np.array([clock, wall])).get_detection_score("clock") == 0


def test_setting_needs_a_majority_in_the_whole_frame():
    assert detect_objects({"highway": -5, "street": -7}, {"kitchen": 0}).setting == "highway"
    assert detect_objects({"highway": -5, "street": -5, "bridge": -5}, {}).setting is None
    assert detect_objects({"diagram": -3, "highway": -5}, {}).setting is None


def test_best_class_with_a_low_logit_is_only_a_hint():
    detections = detect_objects({"room": -5}, {"dog": -8})
    assert detections.get_detection_score("dog") < 0.1 < 0.2 < detections.get_hint_score("dog")


def test_competing_members_add_up_to_their_family():
    detections = detect_objects({"man": -8, "woman": -8, "boy": -8}, {"man": -8, "woman": -8}, {"wall": -4})
    assert (detections.get_detection_score("person") >= 0.2, detections.person_area) == (True, 0.5)


def test_crowd_is_a_person_but_has_no_person_area():
    detections = detect_objects({CROWD: -5}, {CROWD: -5})
    assert (detections.get_detection_score("person") >= 0.2, detections.person_area) == (True, 0)

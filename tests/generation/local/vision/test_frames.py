import numpy as np

from generation.local.vision.frames import (
    crop_borders,
    find_representative_indices,
    get_blank_color,
    map_distinct_frames,
)

BLACK = np.zeros((48, 64, 3), np.uint8)


def make_frame(seed, brightness=0):
    return (np.random.default_rng(seed).integers(0, 100, (48, 64, 3)) + brightness).astype(np.uint8)


def test_blank_frame_has_a_color():
    assert (get_blank_color(BLACK), get_blank_color(make_frame(0))) == ("black", None)


def test_only_symmetric_black_borders_are_cropped():
    frame = make_frame(0, 50)
    np.testing.assert_array_equal(crop_borders(np.pad(frame, ((10, 10), (30, 30), (0, 0)))), frame)
    assert crop_borders(np.pad(frame, ((10, 0), (0, 0), (0, 0)))).shape == (58, 64, 3)
    assert crop_borders(BLACK).shape == BLACK.shape


def test_small_changed_region_makes_frames_differ():
    changed = make_frame(0)
    changed[:6, :8] = 255
    assert find_representative_indices([make_frame(0), changed, make_frame(0, 3), make_frame(0)[:4]]) == [0, 1, 0, 3]


def test_frames_are_shared_within_a_video_but_not_between_videos():
    videos = [[make_frame(0), BLACK, make_frame(0, 3)], [], [make_frame(0, 3)]]
    assert map_distinct_frames(lambda frames: range(len(frames)), videos) == [[0, 1, 0], [], [2]]

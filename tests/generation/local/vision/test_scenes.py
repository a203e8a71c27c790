from itertools import pairwise

import numpy as np
from hypothesis import given, strategies as st

from generation.local.vision.frames import get_integer_seconds
from generation.local.vision.scenes import choose_caption_sources, embed_seconds, find_scenes, split_at_cuts


def to_embeddings(angles):
    return np.stack([np.cos(angles), np.sin(angles)], 1)


@given(st.floats(1, 30), st.lists(st.floats(0, 30), max_size=20).map(sorted), st.randoms())
def test_scenes_are_disjoint_contain_no_cut_and_cover_every_frame(duration, cuts, rng):
    spans = split_at_cuts((0, duration), cuts)
    seconds = [second for span in spans for second in get_integer_seconds(span)]
    scenes = find_scenes(spans, to_embeddings([rng.uniform(0, 2) for _ in seconds]))
    assert [index for scene in scenes for index in scene.frame_indices] == list(range(len(seconds)))
    assert all(scene.end <= next_scene.start for scene, next_scene in pairwise(scenes))
    assert all(scene.start <= seconds[index] < scene.end for scene in scenes for index in scene.frame_indices)
    assert not any(scene.start < cut < scene.end for scene in scenes for cut in cuts)


def test_scene_ends_where_frames_stop_resembling_its_keyframe():
    scenes = find_scenes([(0, 8)], to_embeddings([-1, 0, 0.3, 0.4, 0.5, 0.8, 1.3, 1.4]))
    assert [(scene.start, scene.end) for scene in scenes] == [(0, 0.5), (0.5, 5.5), (5.5, 8)]
    assert scenes[1].keyframe_index == 3


def test_odd_second_is_embedded_only_between_dissimilar_neighbors_or_beside_a_cut():
    angles, embedded = [0, 0.1, 0.2, 1, 2, 2.1, 2.2, 2.3, 2.4], []

    def embed_frames(frames):
        embedded.extend(seconds := [frame[0, 0, 0] // 20 for frame in frames])
        return [to_embeddings([angles[second]]) for second in seconds]

    frames = [np.full((12, 12, 3), 20 * second, np.uint8) for second in range(9)]
    (embeddings,) = embed_seconds(embed_frames, [([(0, 6.5), (6.5, 9)], frames)])
    assert sorted(embedded) == [0, 2, 3, 4, 6, 7, 8]
    np.testing.assert_allclose(np.concatenate(embeddings), to_embeddings([0, 0, 0.2, 1, 2, 2, 2.2, 2.3, 2.4]))


def test_repeated_scene_shares_a_caption_and_a_short_scene_gets_none():
    embeddings = to_embeddings([0] * 4 + [1] * 2 + [0.1] * 3 + [2] * 3)
    first, _, repeated, last = scenes = find_scenes([(0, 12)], embeddings)
    assert choose_caption_sources(scenes, embeddings) == {first: first, repeated: first, last: last}


def test_caption_count_is_limited_by_the_duration_and_is_at_least_one():
    embeddings = np.repeat(np.eye(8), 3, 0)
    assert len(choose_caption_sources(find_scenes([(0, 24)], embeddings), embeddings)) == 6
    assert len(choose_caption_sources(find_scenes([(0, 1)], embeddings[:1]), embeddings)) == 1

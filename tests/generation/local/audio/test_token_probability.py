import pytest

from generation.local.audio.token_probability import compute_spoken_probability


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        ([(" world", 0.6), (" word", 0.4)], 0.6),
        ([(" The", 0.5), (" the", 0.4), (" A", 0.1)], 0.9),
        ([(" which", 0.45), (",", 0.4), (" -", 0.1), (" witch", 0.05)], 0.9),
        ([(",", 0.4), (" and", 0.3)], 1),
        ([(" influence", 0.6), ("<|endoftext|>", 0.4)], 0.6),
        ([("\ufffd", 0.6), ("\ufffd", 0.4)], 0.6),
    ],
)
def test_only_other_letters_reduce_the_probability(candidates, expected):
    assert compute_spoken_probability(candidates) == pytest.approx(expected)

import pytest

from generation.compose.subjects import extract_subject


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("A rocket is launched from a launch pad.", "a rocket"),
        ("We see an open book with a green mark on the left page.", "an open book"),
        ("A cup of coffee sits on a saucer.", "a cup of coffee"),
        ("We see a black and white photo of a group of people with a glow.", "a group of people"),
        ("We see a close up of a cat's face with its eyes open.", "a cat's face"),
        ("We see a scene of a river flowing through a landscape.", "a river"),
        ("A close-up shot shows a machine.", "a machine"),
        ("A red truck passes.", "a red truck"),
        ("A cat is on the stairs.", "a cat"),
        ("We see a box of apples.", "a box"),
        ("A burning house is seen from above.", "a burning house"),
        ("We see a tall building at night.", "a tall building"),
        ("The chef opens the oven.", "the chef"),
        ("Two dogs are running.", "two dogs"),
        ("We see a clock and a person.", "a clock"),
        ('A sign with the word "Cafe" is lit.', 'the text "Cafe"'),
        ("We see a red background with gray icons.", None),
        ("The screen is black.", None),
        ("A large, gray animal is sitting.", None),
        ("", None),
    ],
)
def test_subject_is_the_first_noun_phrase(sentence, expected):
    assert extract_subject(sentence) == expected

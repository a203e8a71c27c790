"""Tokenization, stop words and stemming of short English phrases."""

import re
from functools import lru_cache

# Words such as "before", "after" and "not" are excluded because they distinguish questions.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the and or but of to in on at by for with from as is are was were be been being it its this that these "
        "those he she they his her their him them s do does did has have had what which who whom how why when while "
        "where there then so into than",
    )
)


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def get_content_words(text: str) -> list[str]:
    return [word for word in split_words(text) if word not in _STOP_WORDS]


@lru_cache(maxsize=65_536)
def stem_word(word: str) -> str:
    """Return the stem of `word`, which need not be a word. "cries", "crying" and "cry" have the same stem."""
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=..[^s])s$", "", word)
    if (suffix := re.search(r"(?<=...)(ing|ed|e)$", word)) and re.search("[aeiouy]", word[: suffix.start()]):
        word = word[: suffix.start()]
    return re.sub(r"([^aeiou])\1$", r"\1", word)

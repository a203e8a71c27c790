"""Extracts the subject of a shot's sentence.

A small viewer's subject is usually correct, and its actions, positions and surroundings often are not. A question on an
unverified shot therefore states only the subject.
"""

import re

_QUOTATION = re.compile(r"\"([^\"]+)\"|(?<!\w)'([^']+)'")
_FRAMING = (
    r"(?:we see )?(?:an? (?:[\w-]+ ){0,3}(?:close[- ]up|image|photo|photograph|picture|scene|shot|view) (?:of|shows) )*"
)
_COLLECTIVE = r"an? (?:[\w-]+ )?(?:group|crowd|pair|couple|herd|flock|row|stack|pile|cup|glass|bowl|plate) of "
_VERB = (
    r"(?:is|are|has|have|sits?|stands?|lies?|walks?|runs?|looks?|appears?|holds?|wears?|rests?|flies|shows?"
    r"|(?!building|ceiling|painting|drawing|string)\w{3,}ing|\w{3,}ed|\w+s (?:an?|the|his|her|its))"
)
_CONNECTIVE = (
    r"(?:in|on|at|with|to|by|for|from|of|near|next|under|over|above|behind|beside|around|against|through|that|which|who"
    r"|and an?)"
)
# The subject's first word is never the verb, even if it is a participle: "a burning house".
_SUBJECT = re.compile(
    rf"{_FRAMING}(?P<subject>(?:{_COLLECTIVE}|an? |the )?[\w'-]+(?: [\w'-]+){{0,4}}?)"
    rf"(?:\.?$| (?:{_VERB}|{_CONNECTIVE})\b)",
    re.IGNORECASE,
)
_FINAL_VERB = re.compile(r"^((?:An?|The)(?: [\w'-]+)+) \w+s\.$")
_UNINFORMATIVE_SUBJECT = re.compile(
    r"\b(?:background|graphic|image|photo|picture|scene|screen|shape|icon|symbol|object|structure|figure|view|piece"
    r"|landscape|collection|series|logo|room|text|word|sign|character|up|it|there|a|an|the)s?$",
    re.IGNORECASE,
)


def extract_subject(sentence: str) -> str | None:
    """Return the quoted on-screen text of `sentence` or its first noun phrase, or None if that identifies nothing."""
    if quotation := _QUOTATION.search(sentence):
        return f'the text "{quotation[1] or quotation[2]}"'
    match = _SUBJECT.match(_FINAL_VERB.sub(r"\1", sentence))
    if not match or _UNINFORMATIVE_SUBJECT.search(subject := match["subject"]):
        return None
    return subject[0].lower() + subject[1:]

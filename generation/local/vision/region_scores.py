"""Converts SigLIP's logits for the regions of a frame to `Detections`, on the scale of OWL-ViT's scores.

A softmax over the queries gives the relative probability of each class in a region, and the logit gives its absolute
match score.
"""

from typing import Any

import numpy as np

from generation.local.vision.object_classes import CROWD, QUERIES, SETTING_QUERIES, SETTINGS, Detections, list_queries

_FRAME_LOGIT_MIDPOINT, _WINDOW_LOGIT_MIDPOINT = -7.0, -4.5
"""The sigmoid midpoints: logits at which a probability is halved. Windows are numerous, so theirs is higher."""
_FIND_SCALE, _HINT_SCALE, _PERSON_SCALE = 0.4, 0.3, 0.25
_MIN_PERSON_PROBABILITY = 0.7
_MIN_STORED_SCORE = 0.01
_MEMBERSHIP = np.array([np.isin(QUERIES, list(list_queries(query))) for query in QUERIES])
"""Whether the class of each row includes that of each column, as "bird" includes "owl"."""
_PERSON_INDEX, _CROWD_INDEX = QUERIES.index("person"), QUERIES.index(CROWD)


def compute_detections(logits: Any) -> Detections:
    """Return the median scores over frames, from `logits` with shape (frames, regions, queries).

    The regions are the whole frame and each window. The queries are `QUERIES`, `BACKGROUND_QUERIES` and
    `SETTING_QUERIES`.
    """
    logits, setting_logits = np.split(logits, [-len(SETTING_QUERIES)], axis=2)
    hints, finds, person_area = (
        np.quantile(values, 0.5, axis=0, method="lower") for values in zip(*map(_score_frame, logits), strict=True)
    )
    return Detections(
        hints=_get_stored_scores(hints),
        finds=_get_stored_scores(finds),
        person_area=round(float(person_area), 3),
        setting=_choose_setting(np.median(setting_logits[:, 0], axis=0)),
    )


def _choose_setting(logits: Any) -> str | None:
    index = int(logits.argmax())
    has_majority = np.exp(logits - logits[index]).sum() < 2
    return SETTINGS[index] if has_majority and index < len(SETTINGS) else None


def _score_frame(logits: Any) -> tuple[Any, Any, float]:
    """Return the hint and the detection score of each query, and the fraction of windows that show a person."""
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = (exponentials / exponentials.sum(1, keepdims=True))[:, : len(QUERIES)]
    midpoints = np.array([_FRAME_LOGIT_MIDPOINT, *[_WINDOW_LOGIT_MIDPOINT] * (len(logits) - 1)])[:, None]
    evidence = probabilities / (1 + np.exp(midpoints - logits[:, : len(QUERIES)]))
    family_probabilities = probabilities @ _MEMBERSHIP.T
    finds = _FIND_SCALE * (evidence @ _MEMBERSHIP.T).max(0)
    hints = np.maximum(finds, _HINT_SCALE * family_probabilities.max(0))
    # Captions rarely say only "a person", so its logit is low wherever one is visible.
    person_probabilities = family_probabilities[:, _PERSON_INDEX]
    finds[_PERSON_INDEX] = max(finds[_PERSON_INDEX], _PERSON_SCALE * person_probabilities.max())
    individual_probabilities = (person_probabilities - probabilities[:, _CROWD_INDEX])[1:]
    return hints, finds, (individual_probabilities >= _MIN_PERSON_PROBABILITY).mean()


def _get_stored_scores(scores: Any) -> dict[str, float]:
    pairs = zip(QUERIES, scores.tolist(), strict=True)
    return {query: round(score, 3) for query, score in pairs if score >= _MIN_STORED_SCORE}

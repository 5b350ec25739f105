"""A frame's mean over its classes. An empty prediction is wholly right if nothing is there, and else wholly wrong."""

import numpy as np

from segtrust.models.heads.classes import ClassEstimates
from segtrust.models.heads.evidence import Evidence

_DECISIVENESS = 3
"""An empty prediction scores 0 or 1, and 1 beats every other frame. Its estimate leans to the likelier of the two by
this power of the odds, or frames that are probably perfect would rank behind good ones that are surely not."""


def dice_of(iou: np.ndarray) -> np.ndarray:
    return 2 * iou / (1 + iou)


def estimated_mean(values: np.ndarray, estimates: ClassEstimates, rated: np.ndarray) -> np.ndarray:
    """Each frame's estimated mean of (frames, classes) `values`, over the rated classes that are predicted or there."""
    weights, chance = estimates.presence * rated, p_nothing(estimates, rated)
    mean = (values * weights).sum(1) / np.maximum(weights.sum(1), 1)
    if_empty = chance**_DECISIVENESS / (chance**_DECISIVENESS + (1 - chance) ** _DECISIVENESS)
    return np.where(is_empty(estimates, rated), if_empty, mean)


def is_empty(estimates: ClassEstimates, rated: np.ndarray) -> np.ndarray:
    """Whether a frame has none of the rated classes predicted."""
    return estimates.size @ rated == 0


def p_nothing(estimates: ClassEstimates, rated: np.ndarray) -> np.ndarray:
    """The chance that nothing is predicted and nothing is there. It is 0 for a frame without data."""
    return (1 - estimates.presence * rated).prod(1) * estimates.size.any(1)


def soft_mean(values: np.ndarray, evidence: Evidence, rated: np.ndarray) -> np.ndarray:
    """The baseline's mean: over the rated classes that are predicted, and 1 if none is."""
    return _mean_among(values, rated & (evidence.size > 0), otherwise=1.0)


def true_mean(values: np.ndarray, estimates: ClassEstimates, rated: np.ndarray) -> np.ndarray:
    """Over the rated classes that are predicted or labelled, whose `values` are no NaN.

    It is NaN where the labels cannot tell: if they cover no pixel, or nothing of what is predicted.
    """
    known = ~np.isnan(values)
    return _mean_among(values, known & rated, np.where(known.any(1) & is_empty(estimates, rated), 1.0, np.nan))


def _mean_among(values: np.ndarray, among: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    count = among.sum(1)
    return np.where(count > 0, np.where(among, values, 0).sum(1) / np.maximum(count, 1), otherwise)

"""A frame's mean over its classes. An empty prediction is wholly right if nothing is there, and else wholly wrong."""

import numpy as np

from segtrust.models.heads.classes import ClassEstimates
from segtrust.models.heads.evidence import Evidence

_DECISIVENESS = 3
"""An empty prediction scores 0 or 1, and 1 beats every other frame. Its estimate leans to the likelier of the two by
this power of the odds, or frames that are probably perfect would rank behind good ones that are surely not."""


def dice_of(iou: np.ndarray) -> np.ndarray:
    return 2 * iou / (1 + iou)


def estimated_mean(values: np.ndarray, estimates: ClassEstimates, rated: np.ndarray) -> float:
    """The estimated mean of each class's `values` over the rated classes that are predicted or there."""
    if estimates.size[rated].any():
        return float(values[rated] @ estimates.presence[rated] / estimates.presence[rated].sum())
    chance = p_nothing(estimates, rated)
    return chance**_DECISIVENESS / (chance**_DECISIVENESS + (1 - chance) ** _DECISIVENESS)


def p_nothing(estimates: ClassEstimates, rated: np.ndarray) -> float:
    """The chance that nothing is predicted and nothing is there. It is 0 for a frame without data."""
    return float(np.prod(1 - estimates.presence[rated]) * estimates.size.any())


def soft_mean(values: np.ndarray, evidence: Evidence, rated: np.ndarray) -> float:
    """The baseline's mean: over the rated classes that are predicted, and 1 if none is."""
    predicted = rated & (evidence.size > 0)
    return float(values[predicted].mean()) if predicted.any() else 1.0


def true_mean(values: np.ndarray, estimates: ClassEstimates, rated: np.ndarray) -> float:
    """Over the rated classes that are predicted or labelled, whose `values` are no NaN.

    It is NaN where the labels cannot tell: if they cover no pixel, or nothing of what is predicted.
    """
    known = ~np.isnan(values)
    if (known & rated).any():
        return float(values[known & rated].mean())
    return 1.0 if known.any() and not estimates.size[rated].any() else np.nan

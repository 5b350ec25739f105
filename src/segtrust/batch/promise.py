"""Guarantee: the terms of the cleaned masks, so that the review page can state them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Guarantee:
    """A `threshold` for `assess_folder`, given by the arguments of `QualityEstimator.threshold`.

    Parameters
    ----------
    max_false_rate, confidence : float
    per_class : bool
    min_iou : float, optional

    Examples
    --------
    >>> assess_folder("model.segtrust", "new/outputs", "review", threshold=Guarantee(0.05))
    """

    max_false_rate: float = 0.05
    confidence: float = 0.9
    per_class: bool = False
    min_iou: float | None = None

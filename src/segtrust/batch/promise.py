"""Guarantee: the terms of the cleaned masks, so that the review page can state them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Guarantee:
    """A `threshold` for `assess_folder`, given by the arguments of `QualityEstimator.threshold`.

    Parameters
    ----------
    max_false_rate : float
        The most false segments among those kept.
    confidence : float
        The chance, over the draw of the labelled frames, that this rate holds.
    per_class : bool
        Keep the promise for each class at once.
    min_iou : float, optional
        Count a segment as false below this IoU.

    Examples
    --------
    >>> guarantee = segtrust.Guarantee(max_false_rate=0.2)
    >>> summary = segtrust.assess_folder("model.segtrust", "new/outputs", "kept", pictures=0, threshold=guarantee)
    """

    max_false_rate: float = 0.05
    confidence: float = 0.9
    per_class: bool = False
    min_iou: float | None = None

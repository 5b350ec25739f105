"""What a frame's segments say of each class, and what its labels say. A class with a region stands for that region."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import log_odds
from segtrust.models.protocol import Rating, View
from segtrust.segments.graph import SegmentGraph

Regions = tuple[tuple[int, ...], ...]
"""For each class, the classes whose union is reported under its name. Empty where each stands for itself."""

FEATURES = 11
"""How many features `gather` gives. Further columns may follow them."""
RATED_IOU, SOFT_IOU, AREA, SOFT_MISSED = 0, 1, 6, 8
"""Columns of the features: the log-odds of two IoUs, and the logarithms of two shares of the frame."""


class Evidence(NamedTuple):
    """What a frame's rated segments say of each class."""

    size: np.ndarray
    hits: np.ndarray
    """The pixels that are expected to be predicted rightly."""
    missed: np.ndarray
    """Those expected to belong to the class in other classes' segments."""
    soft_iou: np.ndarray
    """The class's IoU with the network's probabilities in place of the labels."""
    features: np.ndarray
    """(classes, `FEATURES` or more)."""
    wrong: float
    """The expected share of wrong pixels in the frame."""


def gather(
    view: View, rating: Rating, n_classes: int, regions: Regions = (), extra: np.ndarray | None = None
) -> Evidence:
    """Sum a frame's rated segments by class. `extra` are (classes, n) further features, on the scale of log-odds."""
    own, sizes = view.classes, view.sizes

    def total(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(own, values, n_classes)
        return _members(regions) @ sums if regions else sums

    def overlap(shares: np.ndarray) -> Sequence[np.ndarray]:
        """The pixels of each class inside its prediction, and outside it."""
        pixels = sizes[:, None] * shares
        if regions:
            hits, _, present = _region_counts(own[:, None], view.slots, pixels, regions)
            return hits, (present - hits).clip(0)
        return total(pixels[:, 0]), np.bincount(view.slots[:, 1:].ravel(), pixels[:, 1:].ravel(), n_classes)

    size, (hits, missed), (soft_hits, soft_missed) = (
        total(sizes),
        *map(overlap, (rating.class_shares, view.probabilities)),
    )
    some, pixels = size.clip(1), max(sizes.sum(), 1)
    soft_iou, right = soft_hits / (some + soft_missed), (sizes * rating.class_shares[:, 0]).sum()
    shares = [
        hits / (some + missed),
        soft_iou,
        total(sizes * rating.iou) / some,
        hits / some,
        soft_hits / some,
        total(sizes * rating.p_false) / some,
    ]
    amounts = [size / pixels, missed / pixels, soft_missed / pixels, np.full(n_classes, 1 - right / pixels)]
    features = np.column_stack(
        [
            log_odds(np.clip(shares, 0, 1).T, 0.005),
            np.log(np.clip(amounts, 0, 1).T + 1e-5),
            np.log1p(total(np.ones(len(own)))),
            *([] if extra is None else [extra]),
        ]
    )
    return Evidence(size, hits, missed, soft_iou, features, float((sizes.sum() - right) / pixels))


def true_counts(graph: SegmentGraph, n_classes: int, regions: Regions = ()) -> np.ndarray:
    """(3, classes): the labelled pixels that are hits, that are predicted as each class, and that belong to it."""
    truth = graph.truth
    assert truth is not None
    if regions:
        return _region_counts(graph.classes[truth.segments], truth.classes, truth.pixels, regions)
    return truth.class_counts(graph.classes, n_classes)


def true_iou(counts: np.ndarray) -> np.ndarray:
    """Each class's IoU from (..., 3, classes) counts, or NaN where it is neither predicted nor labelled."""
    hits, predicted, present = np.moveaxis(counts, -2, 0)
    union = predicted + present - hits
    return hits / np.where(union > 0, union, np.nan)


def true_size(counts: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Each class's pixels. A partly unlabelled prediction is taken to be too large or small as its labelled part is."""
    _, predicted, present = np.moveaxis(counts, -2, 0)
    return present * np.where(predicted > 0, size / predicted.clip(1), 1)


@cache
def _members(regions: Regions) -> np.ndarray:
    return np.array([np.isin(np.arange(len(regions)), region) for region in regions], float)


def _region_counts(predicted: np.ndarray, true: np.ndarray, pixels: np.ndarray, regions: Regions) -> np.ndarray:
    members, count = _members(regions), len(regions)
    confusion = np.bincount((predicted * count + true).ravel(), pixels.ravel(), count**2).reshape(count, count)
    return np.stack([(members @ confusion * members).sum(1), members @ confusion.sum(1), members @ confusion.sum(0)])

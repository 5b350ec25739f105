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


_LEAST_SHARE, _LEAST_AMOUNT = 0.005, 1e-5
"""These keep the log-odds of a class's shares, and the logarithms of its parts of the frame, finite."""


class Evidence(NamedTuple):
    """What a frame's rated segments say of each class. The arrays are (frames, classes)."""

    size: np.ndarray
    hits: np.ndarray
    """The pixels that are expected to be predicted rightly."""
    missed: np.ndarray
    """Those expected to belong to the class in other classes' segments."""
    soft_iou: np.ndarray
    """The class's IoU with the network's probabilities in place of the labels."""
    features: np.ndarray
    """(frames, classes, `FEATURES` or more)."""
    wrong: np.ndarray
    """(frames,): the expected share of wrong pixels."""


def gather(view: View, rating: Rating, n_classes: int, regions: Regions = ()) -> Evidence:
    """Sum each frame's rated segments by class. The view's `class_features` are on the scale of log-odds."""
    sizes, frames = view.sizes, view.n_frames
    slots = view.slots + n_classes * view.frames[:, None]  # Each class of each frame has its own number.
    own = slots[:, 0].copy()

    def by_class(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(numbers, values, frames * n_classes).reshape(frames, n_classes)

    def total(values: np.ndarray) -> np.ndarray:
        return by_class(own, values) @ _members(regions).T if regions else by_class(own, values)

    def overlap(shares: np.ndarray) -> Sequence[np.ndarray]:
        """The pixels of each class inside its prediction, and outside it."""
        pixels = sizes[:, None] * shares
        if regions:
            hits, _, present = _region_counts(own[:, None], view.slots, pixels, regions, frames)
            return hits, (present - hits).clip(0)
        return total(pixels[:, 0]), by_class(slots[:, 1:].ravel(), pixels[:, 1:].ravel())

    size, area, right = total(sizes), view.frame_sums(sizes), view.frame_sums(sizes * rating.class_shares[:, 0])
    (hits, missed), (soft_hits, soft_missed) = overlap(rating.class_shares), overlap(view.probabilities)
    some, pixels = np.maximum(size, 1), np.maximum(area, 1)
    soft_iou = soft_hits / (some + soft_missed)
    shares = [
        hits / (some + missed),
        soft_iou,
        total(sizes * rating.iou) / some,
        hits / some,
        soft_hits / some,
        total(sizes * rating.p_false) / some,
    ]
    amounts = np.array([size, missed, soft_missed, (pixels - right)[:, None].repeat(n_classes, 1)]) / pixels[:, None]
    features = np.concatenate(
        [
            log_odds(np.clip(shares, 0, 1), _LEAST_SHARE),
            np.log(amounts.clip(0, 1) + _LEAST_AMOUNT),
            np.log1p(total(np.ones(len(own))))[None],
        ]
    ).transpose(1, 2, 0)
    if view.class_features is not None:
        features = np.concatenate([features, view.class_features], 2)
    return Evidence(size, hits, missed, soft_iou, features, (area - right) / pixels)


def true_counts(graph: SegmentGraph, n_classes: int, regions: Regions = ()) -> np.ndarray:
    """(3, classes): the labelled pixels that are hits, that are predicted as each class, and that belong to it."""
    truth = graph.truth
    assert truth is not None
    if regions:
        return _region_counts(graph.classes[truth.segments], truth.classes, truth.pixels, regions)[:, 0]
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


def _region_counts(
    predicted: np.ndarray, true: np.ndarray, pixels: np.ndarray, regions: Regions, frames: int = 1
) -> np.ndarray:
    """(3, frames, classes). `predicted` numbers the classes of all frames through."""
    members, count = _members(regions), len(regions)
    confusion = np.bincount((predicted * count + true).ravel(), pixels.ravel(), frames * count**2)
    confusion = confusion.reshape(frames, count, count)
    hits = (members @ confusion * members).sum(2)
    return np.stack([hits, confusion.sum(2) @ members.T, confusion.sum(1) @ members.T])

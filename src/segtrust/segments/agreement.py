"""How far a second opinion agrees with each segment and each class. It is the same for every source of opinions."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import log_odds
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.data.opinion import Opinion
from segtrust.segments.graph import SegmentGraph
from segtrust.segments.runs import Runs, find_components, spread_pixels
from segtrust.segments.truth import compare

SEGMENT_FEATURES, CLASS_FEATURES = 10, 4
_POINTS = 16
"""A segment is read at so many pixels, which is all of a speck's."""
_FRAME_POINTS = 2**14
"""A whole frame is read at so many."""
_FLOOR = 1e-3
"""It keeps log-odds finite."""


class Agreement(NamedTuple):
    segments: np.ndarray
    """(segments, SEGMENT_FEATURES), NaN if the frame lacks the opinion. The first two are `support`."""
    classes: np.ndarray
    """(classes, CLASS_FEATURES), 0 if the frame lacks it."""
    probabilities: np.ndarray
    """(segments, classes): the opinion's mean probabilities."""


class PreparedOpinion:
    """An opinion on one frame, prepared once for the frame's graph and those of its perturbed copies."""

    def __init__(self, opinion: Opinion, frame: Frame) -> None:
        self._opinion = opinion
        has_data = frame.valid
        predicted = opinion.predicted if has_data is None else np.where(has_data, opinion.predicted, UNLABELLED)
        self._components: Runs = find_components(predicted)
        pixels = lattice(math.prod(frame.shape))
        pixels = pixels if has_data is None else pixels[has_data.reshape(-1)[pixels]]
        probabilities = opinion.probabilities_at(pixels)
        self._class_share = probabilities.sum(0) / max(len(pixels), 1)
        self._class_peak = probabilities.max(0, initial=0)

    def agreement(self, graph: SegmentGraph, pixels: np.ndarray) -> Agreement:
        """`pixels` are what `segment_pixels` gives."""
        own, sizes, n_classes = graph.classes, graph.sizes, self._opinion.n_classes
        rows = np.arange(len(own))
        points = self._opinion.probabilities_at(pixels.ravel()).reshape(*pixels.shape, n_classes)
        means, for_own = points.mean(1), points[rows, :, own]
        points[rows, :, own] = 0
        for_rival = points.max(2, initial=0)

        # The opinion in place of the labels.
        as_labels = compare(graph.runs, own, self._components)
        hits, predicted, present = as_labels.class_counts(own, n_classes)
        hard_iou = hits / (predicted + present - hits).clip(1)
        soft_hits = np.bincount(own, sizes * for_own.mean(1), n_classes)
        soft_present = np.maximum(self._class_share * sizes.sum(), soft_hits)
        soft_iou = soft_hits / (predicted + soft_present - soft_hits).clip(1)
        peak = self._class_peak.copy()
        np.maximum.at(peak, own, for_own.max(1))

        of_classes = log_odds(np.stack([hard_iou, soft_iou, peak], 1), 0.005)
        shares = [
            as_labels.shares(own[:, None])[:, 0],
            np.maximum(for_own, for_rival).mean(1),
            np.nan_to_num(as_labels.iou),
        ]
        margin = np.log((for_own + _FLOOR) / (for_rival + _FLOOR)).mean(1)
        segments = np.column_stack(
            [support(for_own), log_odds(np.stack(shares, 1), _FLOOR), margin, of_classes[own], np.ones(len(own))]
        )
        return Agreement(segments, np.column_stack([of_classes, np.log((soft_present + 5) / (predicted + 5))]), means)


def support(probabilities: np.ndarray) -> np.ndarray:
    """(segments, 2): the log-odds of the highest and the mean of (segments, points) probabilities of their classes.

    One right pixel makes a segment true, so the highest is the best single sign of that.
    """
    return log_odds(np.stack([probabilities.max(1), probabilities.mean(1)], 1), _FLOOR)


def segment_pixels(graph: SegmentGraph) -> np.ndarray:
    """(segments, points): the flat indices of pixels that are spread through each segment."""
    z, y, x = np.moveaxis(spread_pixels(graph.runs, graph.sizes, _POINTS), -1, 0)
    return (z * graph.runs.height + y) * graph.runs.width + x


def agreements(
    prepared: Sequence[PreparedOpinion | None], graph: SegmentGraph, pixels: np.ndarray, n_classes: int
) -> list[Agreement]:
    """One for each opinion. None stands for an opinion that this frame lacks."""
    count = len(graph)
    lacking = Agreement(
        np.full((count, SEGMENT_FEATURES), np.nan),
        np.zeros((n_classes, CLASS_FEATURES)),
        np.full((count, n_classes), np.nan),
    )
    return [opinion.agreement(graph, pixels) if opinion else lacking for opinion in prepared]


@lru_cache(4)
def lattice(pixels: int) -> np.ndarray:
    """Evenly spread flat indices. The golden ratio keeps them from lining up in columns."""
    if pixels <= _FRAME_POINTS:
        return np.arange(pixels)
    steps = np.arange(_FRAME_POINTS)
    return ((steps + steps * 0.6180339887 % 1) * pixels / _FRAME_POINTS).astype(np.int64)

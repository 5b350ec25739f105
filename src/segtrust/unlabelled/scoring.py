"""A network's score in `rank`: the IoU of its prediction with two *judges*, its own read-out and the look-alikes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from segtrust.data.source import Source
from segtrust.opinions.advisor import LOOKALIKES, OWN, Advisor, predicted_classes

_JUDGES = (OWN, LOOKALIKES)
_CONFIRMED_IOU = 0.3
"""A class that one network predicts with this IoU with its judge is taken to be there, and missed by the others."""


@dataclass(frozen=True)
class OverlapCounter:
    """Each network is judged by an advisor that imitates it alone: a shared one sides with the bolder network."""

    advisors: Sequence[Advisor]
    n_classes: int

    def __call__(self, sources: Sequence[Source]) -> np.ndarray:
        """(networks, judges, 2, classes): one frame's intersections and unions of prediction and judge."""
        counts = np.zeros((len(sources), len(_JUDGES), 2, self.n_classes), np.int32)
        for network, (source, advisor) in enumerate(zip(sources, self.advisors, strict=True)):
            frame = source.load()
            predicted, opinions = predicted_classes(frame), advisor.opinions(frame)
            has_data = predicted >= 0
            for judge, name in enumerate(_JUDGES):
                counts[network, judge] = self._overlap(predicted[has_data], opinions[name].predicted[has_data])
        return counts

    def _overlap(self, predicted: np.ndarray, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = partial(np.bincount, minlength=self.n_classes)
        intersection = count(predicted[predicted == judged])
        return intersection, count(predicted) + count(judged) - intersection


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores from 0 to 1 on any resample of the frames. `weights` say how often each frame is taken."""

    counts: np.ndarray
    """(frames, networks, judges, 2, classes)."""
    rated: np.ndarray
    """Which classes count: all but the background."""

    @cached_property
    def frames(self) -> np.ndarray:
        """(frames, networks): the mean IoU of a frame's classes. One that only other networks found counts as 0."""
        intersection, union = np.moveaxis(self.counts, 3, 0)
        iou, is_found = intersection / union.clip(1), (union > 0) & self.rated
        # From 0 to 1: how surely a class is there that this network and its judge both lack.
        missed = (iou / _CONFIRMED_IOU).clip(max=1).max(1, keepdims=True) * (union == 0)
        mean_iou = (iou * is_found).sum(-1) / (is_found.sum(-1) + missed.sum(-1)).clip(1)
        return np.where(is_found.any(-1), mean_iou, 1 - missed.max(-1)).mean(-1)

    @cached_property
    def present(self) -> np.ndarray:
        """The rated classes that some network predicts."""
        return np.flatnonzero(self.rated & self.counts.any((0, 1, 2, 3)))

    def classes(self, weights: np.ndarray) -> np.ndarray:
        """(networks, present classes): the IoU over all pixels."""
        intersection, union = np.moveaxis(np.tensordot(weights, self.counts, 1), 2, 0)[..., self.present]
        return (intersection / union.clip(1)).mean(1)

    def networks(self, weights: np.ndarray) -> np.ndarray:
        """(networks,): the mean of the two ways to average an IoU, whose faults are opposite.

        Over all pixels, large objects decide, on which networks differ least. By frame, predicting nothing is too safe.
        """
        by_frame = weights @ self.frames / max(weights.sum(), 1)
        return (by_frame + self.classes(weights).mean(1)) / 2 if len(self.present) else by_frame

"""A network's score in `rank`, from counts of pixels: how well the backbone's judges confirm its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segtrust.data.source import Source
from segtrust.opinions.advisor import LOOKALIKES, OWN, Advisor, predicted_classes

_JUDGES = (OWN, LOOKALIKES)
_CONFIRMED = 0.3
"""A class that one network predicts with this overlap with its judge is taken to be there, and missed by the others."""


@dataclass(frozen=True)
class Counter:
    """Each network is judged by an advisor that imitates it alone: a shared one sides with the bolder network."""

    advisors: Sequence[Advisor]
    n_classes: int

    def __call__(self, sources: Sequence[Source]) -> np.ndarray:
        """(networks, judges, 2, classes): one frame's intersections and unions of prediction and judge."""
        counts = np.zeros((len(sources), len(_JUDGES), 2, self.n_classes), np.int32)
        for into, source, advisor in zip(counts, sources, self.advisors, strict=True):
            frame = source.load()
            predicted, opinions = predicted_classes(frame), advisor.opinions(frame)
            ours = predicted[predicted >= 0]
            for judge, name in enumerate(_JUDGES):
                theirs = opinions[name].predicted[predicted >= 0]
                hits, *sizes = (
                    np.bincount(each, minlength=self.n_classes) for each in (ours[ours == theirs], ours, theirs)
                )
                into[judge] = hits, sum(sizes) - hits
        return counts


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores from 0 to 1 on any resample of the frames. `weights` say how often each frame is taken."""

    counts: np.ndarray
    """(frames, networks, judges, 2, classes)."""
    rated: np.ndarray
    """Which classes count: all but the background."""

    @cached_property
    def frames(self) -> np.ndarray:
        """(frames, networks): the mean overlap of a frame's classes. One that only others found counts as a miss."""
        hits, union = np.moveaxis(self.counts, 3, 0)
        overlap, own = hits / union.clip(1), (union > 0) & self.rated
        missed = (overlap / _CONFIRMED).clip(max=1).max(1, keepdims=True) * (union == 0)
        mean = (overlap * own).sum(-1) / (own.sum(-1) + missed.sum(-1)).clip(1)
        return np.where(own.any(-1), mean, 1 - missed.max(-1)).mean(-1)

    @cached_property
    def present(self) -> np.ndarray:
        """The rated classes that some network predicts."""
        return np.flatnonzero(self.rated & self.counts.any((0, 1, 2, 3)))

    def classes(self, weights: np.ndarray) -> np.ndarray:
        """(networks, present classes): the overlap over all pixels."""
        hits, union = np.moveaxis(np.tensordot(weights, self.counts, 1), 2, 0)[..., self.present]
        return (hits / union.clip(1)).mean(1)

    def networks(self, weights: np.ndarray) -> np.ndarray:
        """The mean of the two ways to average an IoU, whose faults are opposite.

        Over all pixels, large objects decide, on which networks differ least. By frame, predicting nothing is too safe.
        """
        by_frame = weights @ self.frames / max(weights.sum(), 1)
        return (by_frame + self.classes(weights).mean(1)) / 2 if len(self.present) else by_frame

"""How much several passes over one image disagree: an ensemble's members, or runs with dropout."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._runtime.arrays import beside, log_sum_exp
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library, on_host
from segtrust._runtime.types import (
    Array,
    ArrayOrPath,
)
from segtrust.data.conventions import Conventions
from segtrust.data.frame import Frame
from segtrust.data.opinion import GridOpinion, Opinion
from segtrust.data.reading import as_frame
from segtrust.io.limits import spell_shape
from segtrust.pixels.maps import FAINTEST
from segtrust.pixels.softmax import map_logits, softmax_maps

HEATMAPS = ("disagreement_std", "disagreement_information", "disagreement_dissent")


@dataclass(frozen=True, eq=False)
class Disagreement:
    """Maps are float32, 0 where there is no data, and lie where the passes lie. Larger is less certain."""

    passes: int
    mean: Any
    """(classes, *spatial): the mean probabilities."""
    std: Any
    """The standard deviation of a probability over the passes, as the root of its mean square over the classes."""
    mutual_information: Any
    """The entropy of the mean, less the mean entropy, in nats."""
    dissent: Any
    """1 - the mean probability of the class that the first pass predicts."""
    class_dice: np.ndarray
    """Each class's Dice between two passes, with sizes summed over all pairs. NaN if no pass predicts the class."""

    @property
    def dice(self) -> float:
        """The mean of `class_dice`: larger is more certain."""
        known = self.class_dice[~np.isnan(self.class_dice)]
        return float(known.mean()) if len(known) else math.nan

    def opinion(self) -> Opinion:
        """The passes' mean, as a second opinion."""
        return GridOpinion(np.moveaxis(np.log(on_host(self.mean).clip(FAINTEST)), 0, -1), tuple(self.mean.shape[1:]))

    @property
    def heatmaps(self) -> dict[str, Any]:
        """The maps by name, for `heatmaps=`."""
        return dict(zip(HEATMAPS, (self.std, self.mutual_information, self.dissent), strict=True))


def disagreement(
    passes: Iterable[ArrayOrPath], valid: Array | None = None, *, layout: str | None = None, kind: str | None = None
) -> Disagreement:
    """Measure how much several passes over one frame disagree. Memory does not grow with their number.

    Parameters
    ----------
    passes : iterable of arrays, tensors or paths
        Two or more sets of scores, each (classes, *spatial).
    valid : array of bool, optional
        Of the frame's shape, and False for pixels without data.
    layout, kind : str, optional
        Where the class axis is and what the scores are, if they do not show it; see `Conventions`.

    Returns
    -------
    Disagreement
        The maps `std`, `mutual_information` and `dissent`, in which higher is less certain; the `mean` probabilities;
        and `dice` and `class_dice` between passes, in which higher is more certain.

    Examples
    --------
    >>> segtrust.disagreement(["new/outputs/000.npy", "new/outputs/000.npy"]).dice
    1.0
    """
    conventions = Conventions(layout=layout, kind=kind)
    return disagreement_of(
        as_frame(scores, valid=valid, conventions=conventions, origin=f"pass {i}") for i, scores in enumerate(passes)
    )


def disagreement_of(frames: Iterable[Frame]) -> Disagreement:
    """The same for checked frames."""
    sums = None
    for frame in frames:
        sums = sums or _Sums(frame)
        sums.add(frame)
    if sums is None or sums.passes < 2:
        raise InputError("Disagreement needs two passes or more.")
    return sums.result()


class _Sums:
    """Running statistics of the passes, on the first one's device."""

    def __init__(self, first: Frame) -> None:
        self.passes, self._shape, self._origin = 0, (first.n_classes, *first.shape), first.origin
        xp, device, count = library(first.scores), first.scores.device, math.prod(first.shape)
        self._mean = xp.zeros((first.n_classes, count), dtype=xp.float32, device=device)
        self._votes = xp.zeros((first.n_classes, count), dtype=xp.int16, device=device)
        self._squares, self._entropy = xp.zeros((2, count), dtype=xp.float32, device=device)
        self._has_data = xp.ones(count, dtype=xp.bool, device=device)
        self._pixels, self._first_prediction = xp.arange(count, device=device), None

    def add(self, frame: Frame) -> None:
        if (shape := (frame.n_classes, *frame.shape)) != self._shape:
            raise InputError(
                f"{frame.origin} is {spell_shape(shape)}, but {self._origin} is {spell_shape(self._shape)}."
            )
        if frame.scores.device != self._mean.device:
            scores = beside(on_host(frame.scores), self._mean)
            frame = Frame(scores, frame.kind, valid=frame.valid, origin=frame.origin)
        xp, maps = library(self._mean), softmax_maps(frame)
        self.passes += 1

        def update(logits: Any, pixels: slice) -> None:
            """Welford's step, which loses no precision where the passes nearly agree."""
            p = xp.exp((logits - log_sum_exp(logits)).clip(min=math.log(FAINTEST)))
            step = p - self._mean[:, pixels]
            self._mean[:, pixels] += step / self.passes
            self._squares[pixels] += xp.einsum("cp,cp->p", step, step) * (1 - 1 / self.passes)

        map_logits(frame, update)
        predicted = xp.asarray(maps.predicted.reshape(-1), dtype=xp.int64)
        self._votes[predicted, self._pixels] += 1
        self._entropy += maps.entropy.reshape(-1) * math.log(frame.n_classes)
        self._has_data &= predicted >= 0
        self._first_prediction = predicted if self._first_prediction is None else self._first_prediction

    def result(self) -> Disagreement:
        xp, (classes, *shape) = library(self._mean), self._shape
        entropy, dice = -self._entropy / self.passes, np.full(classes, np.nan)
        for c in range(classes):
            entropy -= self._mean[c] * xp.log(self._mean[c].clip(min=FAINTEST))
            # n votes at a pixel make n(n - 1) / 2 pairs that agree there.
            votes = xp.asarray(self._votes[c] * self._has_data, dtype=xp.int64)
            if size := int(votes.sum()):
                dice[c] = int((votes * (votes - 1)).sum()) / ((self.passes - 1) * size)
        std = xp.sqrt(self._squares / (self.passes * classes))
        maps = std, entropy.clip(min=0), (1 - self._mean[self._first_prediction, self._pixels]).clip(min=0)
        self._mean *= self._has_data
        std, information, dissent = ((values * self._has_data).reshape(shape) for values in maps)
        return Disagreement(self.passes, self._mean.reshape(self._shape), std, information, dissent, dice)

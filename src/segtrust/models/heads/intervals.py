"""Intervals from errors out of fold: quantiles in bins of the estimate, at the narrowest level that covers enough."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from segtrust._learn.stored import checked

COVERAGE = 0.9
FEWEST_ROWS = math.ceil((1 + COVERAGE) / (1 - COVERAGE) - 1e-9)
"""The range of n values holds a new one with a chance of (n - 1) / (n + 1). Fewer than so many bound nothing."""
_FEWEST_UNITS = 5
_MOST_BINS, _PER_BIN = 24, 60
_WIDEST_BIN, _FEWEST_PER_BIN = 0.4, 15


def fit_bounds(estimate: np.ndarray, truth: np.ndarray, held: np.ndarray | float, units: int) -> np.ndarray:
    """(3, knots): estimates, and the lower and upper end of `truth` there. Every interval will also hold `held`."""
    bins, tails = _bins(estimate), np.linspace(0, 0.25, 101)
    knots = [estimate[rows].mean() for rows in bins]
    lows, highs = (np.array([np.quantile(truth[rows], levels) for rows in bins]).T for levels in (tails, 1 - tails))
    # Many segments have an IoU of exactly 0, so equal tails of 5% cover too much. Take the narrowest that will do.
    # Quantiles cover their own few points better than new ones, by about a point for each tail of each bin.
    # Where a few units hold all the rows, it is by about half a unit.
    wanted, found = min(COVERAGE + max(2 * len(bins) / len(truth), 0.5 / units), 1), None
    for low, high in zip(lows, highs, strict=True):
        narrower = np.array([knots, low, high], float)
        below, above = interval_at(narrower, estimate, held)
        if found is not None and np.mean((below <= truth) & (truth <= above)) < wanted:
            break
        found = narrower
    assert found is not None
    return found


def interval_at(bounds: np.ndarray, estimate: np.ndarray, held: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    low, high = (np.interp(estimate, bounds[0], ends).astype(np.float32) for ends in bounds[1:])
    return np.minimum(low, held), np.maximum(high, held)


@dataclass(frozen=True, eq=False)
class ClassIntervals:
    """Bounds on the errors for a class in a frame, by its estimated IoU."""

    iou: np.ndarray
    """Of the true IoU minus the estimate."""
    size: np.ndarray
    """Of the true size minus the estimate, over their sum."""
    missed_size: np.ndarray
    """The same for a class that is not predicted."""

    @classmethod
    def fit(cls, rows: Mapping[str, np.ndarray], unit: np.ndarray) -> "ClassIntervals":
        """From the class rows of a `History`, and the unit of each."""
        estimate, size, true_size = rows["iou_estimate"], rows["size_estimate"] + 1, rows["true_size"] + 1

        def bounds(errors: np.ndarray, among: np.ndarray) -> np.ndarray:
            units = len(np.unique(unit[among]))
            if among.sum() < FEWEST_ROWS or units < _FEWEST_UNITS:
                return np.array([[0.0], [-1], [1]])
            return fit_bounds(estimate[among], errors[among], 0.0, units)

        size_errors = (true_size - size) / (true_size + size)
        return cls(
            bounds(rows["iou"] - estimate, rows["predicted"]),
            bounds(size_errors, rows["predicted"]),
            bounds(size_errors, rows["listed"] & ~rows["predicted"]),
        )

    def of_iou(self, estimate: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """(2, frames, classes): the lower and the upper ends."""
        return (estimate + np.array(interval_at(self.iou, estimate, 0.0))).clip(0, 1) * predicted

    def of_size(
        self, size: np.ndarray, iou: np.ndarray, predicted: np.ndarray, pixels: np.ndarray | float
    ) -> np.ndarray:
        """The same round the estimates `size`, in frames of so many pixels."""
        errors = np.array(interval_at(self.size, iou, 0.0), float)
        if not predicted.all():
            errors = np.where(predicted, errors, interval_at(self.missed_size, iou, 0.0))
        return (size + (size + 1) * 2 * errors / (1 - errors + 1e-12)).clip(0, np.maximum(size, pixels))

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "ClassIntervals":
        return cls(*(checked(state[name], np.float64, 3, None).clip(-1, 1) for name in ("iou", "size", "missed_size")))


def _bins(estimate: np.ndarray) -> list[np.ndarray]:
    """Rows by rising estimate, in bins of one size. A wide one is halved, or specks would get the organs' interval."""
    order, count = np.argsort(estimate, kind="stable"), len(estimate)
    ends = np.cumsum([len(rows) for rows in np.array_split(order, np.clip(count // _PER_BIN, 1, _MOST_BINS))]).tolist()
    cuts = set(ends)
    for start, end in pairwise([0, *ends]):
        values = estimate[order[start:end]]
        middle = start + int(np.searchsorted(values, (values[0] + values[-1]) / 2))
        if values[-1] - values[0] > _WIDEST_BIN and _FEWEST_PER_BIN <= middle <= count - _FEWEST_PER_BIN:
            # A half that is too small joins the bin beside it.
            cuts = {cut for cut in cuts if abs(cut - middle) >= _FEWEST_PER_BIN} | {middle}
    return np.split(order, sorted(cuts)[:-1])

"""What out-of-fold errors say of the estimates: a calibrated p_false, and an interval round the IoU."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from segtrust._learn.logistic import fit_logistic, log_odds, sigmoid
from segtrust._learn.stored import checked
from segtrust.models.protocol import Estimates, Rating

COVERAGE = 0.9
_MOST_BINS, _PER_BIN = 24, 60
_WIDEST_BIN, _FEWEST_PER_BIN = 0.4, 15


@dataclass(frozen=True, eq=False)
class Calibrator:
    platt: np.ndarray
    """The slope and offset of p_false's log-odds."""
    bounds: np.ndarray
    """(3, knots): estimated IoU, and the lower and upper end of the interval there."""

    @classmethod
    def fit(cls, p_false: np.ndarray, estimate: np.ndarray, iou: np.ndarray) -> "Calibrator":
        rows = np.column_stack([log_odds(p_false.astype(float)), np.ones(len(iou))])
        platt = fit_logistic(rows, iou == 0, np.array([1, 0]), 3.0)
        platt[0] = max(platt[0], 0.05)  # It must keep the order of the segments.
        bins, tails = _bins(estimate), np.linspace(0, 0.25, 101)
        knots = [estimate[rows].mean() for rows in bins]
        lows, highs = (np.array([np.quantile(iou[rows], levels) for rows in bins]).T for levels in (tails, 1 - tails))
        # Many segments have an IoU of exactly 0, so equal tails of 5% cover too much. Take the narrowest that will do.
        # Quantiles cover their own few points better than new ones, by about a point for each tail of each bin.
        wanted, found = min(COVERAGE + 2 * len(bins) / len(iou), 1), None
        for low, high in zip(lows, highs, strict=True):
            narrower = cls(platt, np.array([knots, low, high], float))
            below, above = narrower.interval(estimate)
            if found and np.mean((below <= iou) & (iou <= above)) < wanted:
                break
            found = narrower
        assert found is not None
        return found

    def p_false(self, raw: np.ndarray) -> np.ndarray:
        return sigmoid(self.platt[0] * log_odds(raw) + self.platt[1]).astype(np.float32)

    def estimates(self, rating: Rating) -> Estimates:
        """From what `Ensemble.rate` gives."""
        return Estimates(self.p_false(rating.p_false), rating.iou.copy())

    def interval(self, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = (np.interp(estimate, self.bounds[0], ends).astype(np.float32) for ends in self.bounds[1:])
        return np.minimum(low, estimate), np.maximum(high, estimate)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Calibrator":
        bounds = checked(state["bounds"], np.float64, 3, None)
        if not 0 <= bounds.min() <= bounds.max() <= 1:
            raise ValueError("bad interval")
        return cls(checked(state["platt"], np.float64, 2), bounds)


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

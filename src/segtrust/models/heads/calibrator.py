"""What out-of-fold errors say of the estimates: a calibrated p_false, and an interval round the IoU."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.logistic import fit_logistic, log_odds, sigmoid
from segtrust._learn.stored import checked
from segtrust.models.heads.intervals import fit_bounds, interval_at
from segtrust.models.protocol import Estimates, Rating

_L2_PENALTY = 3.0
"""Towards leaving p_false as it is, which matters only with few segments."""
_LEAST_SLOPE = 0.05
"""Calibration must keep the order of the segments."""


@dataclass(frozen=True, eq=False)
class Calibrator:
    platt: np.ndarray
    """The slope and offset of p_false's log-odds."""
    bounds: np.ndarray
    """(3, knots): estimated IoU, and the lower and upper end of the interval there."""

    @classmethod
    def fit(cls, p_false: np.ndarray, estimate: np.ndarray, iou: np.ndarray, units: int) -> "Calibrator":
        rows = np.column_stack([log_odds(p_false.astype(float)), np.ones(len(iou))])
        platt = fit_logistic(rows, iou == 0, np.array([1, 0]), _L2_PENALTY)
        platt[0] = max(platt[0], _LEAST_SLOPE)
        return cls(platt, fit_bounds(estimate, iou, estimate, units))

    def p_false(self, raw: np.ndarray) -> np.ndarray:
        return sigmoid(self.platt[0] * log_odds(raw) + self.platt[1]).astype(np.float32)

    def estimates(self, rating: Rating) -> Estimates:
        """From what `Ensemble.rate` gives."""
        return Estimates(self.p_false(rating.p_false), rating.iou.copy())

    def interval(self, estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return interval_at(self.bounds, estimate, estimate)

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Calibrator":
        bounds = checked(state["bounds"], np.float64, 3, None)
        if not 0 <= bounds.min() <= bounds.max() <= 1:
            raise ValueError("bad interval")
        return cls(checked(state["platt"], np.float64, 2), bounds)

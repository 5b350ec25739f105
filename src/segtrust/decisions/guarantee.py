"""Thresholds that bound the pooled share of false segments among those kept, by Learn-then-Test.

At a threshold, a unit's excess is false - rate * kept. The pooled rate is within bounds if the mean excess is at
most zero, so each threshold is a test of one mean. docs/decisions.md states what the test assumes.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._learn.stored import checked
from segtrust._runtime.errors import InputError

KEEP_NONE = -math.inf
FEWEST_UNITS = 10
_MOST_UNITS = 500  # A test is quadratic in them, so more are joined into blocks.
_GROWTH = 1.01  # Each threshold keeps so many times the segments of the one before.
_FEWEST_ALLOWED = 3  # Testing starts where the rate allows so many false segments. Keeping fewer proves nothing.
_RESERVE = 0.2  # The share of the risk that the chosen threshold may use, if any uses so little.
_COLUMNS = {"unit": np.int32, "classes": np.int32, "p_false": np.float32, "iou_estimate": np.float32, "iou": np.float32}
_log = logging.getLogger("segtrust")


class IouAtLeast(NamedTuple):
    """A threshold on `iou_estimate`. It is no float, so that it cannot pass for one on `p_false`."""

    iou_estimate: float


Limit = float | IouAtLeast
Threshold = Limit | Mapping[int, Limit]


@dataclass(frozen=True, eq=False)
class Calibration:
    """The labelled, non-background segments of frames that the model which scored them never saw."""

    unit: np.ndarray
    """The frame, or the user's group, from 0."""
    classes: np.ndarray
    p_false: np.ndarray
    iou_estimate: np.ndarray
    iou: np.ndarray
    units: int
    """How many units there are, with or without segments."""

    def threshold(
        self,
        max_false_rate: float = 0.05,
        confidence: float = 0.9,
        per_class: bool = False,
        min_iou: float | None = None,
    ) -> Threshold:
        """The largest `p_false` to keep, so that with this confidence at most that share of kept segments is false.

        per_class: give a threshold for each class, valid for all at once. Where none can be shown, it is -inf.
        min_iou: count a segment as false below this IoU, and give the smallest `iou_estimate` to keep.
        """
        self._check(max_false_rate, confidence, min_iou)
        if min_iou is None:
            false, scores, promising = self.iou <= 0, self.p_false, max_false_rate
        else:
            false, scores, promising = self.iou < np.float32(min_iou), -self.iou_estimate, -(1 + min_iou) / 2
        blocks = self.unit.astype(np.int64) * min(self.units, _MOST_UNITS) // self.units
        sets = {int(c): self.classes == c for c in np.unique(self.classes)} if per_class else {0: self.classes >= 0}
        testable = {key: rows for key, rows in sets.items() if rows.sum() * max_false_rate >= _FEWEST_ALLOWED}
        found: dict[int, Limit] = dict.fromkeys(sets, KEEP_NONE)
        for key, rows in testable.items():
            risk = (1 - confidence) / len(testable)
            limit = _largest_safe(scores[rows], false[rows], blocks[rows], max_false_rate, risk, promising)
            found[key] = limit if min_iou is None or limit == KEEP_NONE else IouAtLeast(-limit)
        unsupported = [key for key, limit in found.items() if limit == KEEP_NONE]
        promise = f"at most {100 * max_false_rate:g}% false segments with {100 * confidence:g}% confidence"
        if len(unsupported) == len(found):
            raise InputError(
                f"{len(false):,} segments in {self.units:,} calibration frames or groups cannot support {promise} "
                "at any threshold. Allow a higher rate or a lower confidence, or label more frames."
            )
        if unsupported:
            _log.warning("The classes %s cannot support %s, so none of their segments is kept.", unsupported, promise)
        if self.units < (enough := math.ceil(math.log(1 - confidence, 1 - max_false_rate))):
            _log.warning(
                "With %d calibration frames or groups, fewer than %d, the threshold holds only if new ones never fail "
                "far worse than these.",
                self.units,
                enough,
            )
        return found if per_class else found[0]

    def _check(self, rate: float, confidence: float, min_iou: float | None) -> None:
        for name, value in (("max_false_rate", rate), ("confidence", confidence)):
            if not 0 < value < 1:
                raise InputError(f"{name} is a share between 0 and 1, not {value}.")
        if min_iou is not None and not 0 < min_iou <= 1:
            raise InputError(f"min_iou must be above 0 and at most 1, not {min_iou}.")
        if self.units < FEWEST_UNITS:
            raise InputError(
                f"{self.units} calibration frames or groups cannot support a guarantee, which needs {FEWEST_UNITS}. "
                "Label more, or fit with finer --groups, such as stretches of a video that lie far apart."
            )

    def state(self) -> dict[str, Any]:
        return {"units": int(self.units)} | {name: getattr(self, name).astype(kind) for name, kind in _COLUMNS.items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "Calibration":
        units, columns = state["units"], [checked(state[n], kind, len(state["unit"])) for n, kind in _COLUMNS.items()]
        if not isinstance(units, int) or not 0 <= units < 2**31:
            raise ValueError("the number of calibration units is out of range")
        for column, highest in zip(columns, (units - 1, n_classes - 1, 1, 1, 1), strict=True):
            if ((column < 0) | (column > highest)).any():
                raise ValueError("a calibration value is out of range")
        unit, predicted, p_false, iou_estimate, iou = columns
        return cls(unit, predicted, p_false, iou_estimate, iou, units)


def _largest_safe(
    scores: np.ndarray, false: np.ndarray, unit: np.ndarray, rate: float, risk: float, promising: float
) -> float:
    """Test rising thresholds by the fallback procedure: a start adds a share of the risk, and a failure spends it.

    Most of the risk starts at the `promising` score, where calibrated scores would give the strongest evidence.
    """
    order, fewest = np.argsort(scores), _FEWEST_ALLOWED / rate
    scores, excess, unit = scores[order], false[order] - rate, unit[order]
    counts = np.geomspace(fewest, len(scores), 2 + int(math.log(len(scores) / fewest, _GROWTH))).round().astype(int)
    ends = np.unique(np.searchsorted(scores, scores[counts - 1], "right"))
    starts = np.searchsorted(ends, [3 * fewest, 10 * fewest, float((scores <= promising).sum())], "right") - 1
    shares = risk * np.bincount(starts.clip(0), (0.15, 0.15, 0.7), len(ends))
    totals, level, safe = np.zeros(unit.max() + 1), 0.0, {}
    for begin, end, share in zip((0, *ends), ends, shares, strict=False):
        totals += np.bincount(unit[begin:end], excess[begin:end], len(totals))
        level += share
        if level and (p := p_value(totals, rate)) <= level:
            safe[float(scores[end - 1])] = p
        else:
            level = 0.0
    # A batch of new frames scatters round the long-run rate, so the very last safe thresholds are passed over.
    margin = max(risk * _RESERVE, min(safe.values(), default=0))
    return max((threshold for threshold, p in safe.items() if p <= margin), default=KEEP_NONE)


def p_value(excess: np.ndarray, rate: float) -> float:
    """Against a positive mean: the chance that the units' sum, under exponential weights, is positive.

    One unseen unit joins them, which is worse than any seen. With one segment a unit and none false, this is the
    binomial test.
    """
    unseen = max(excess.max(), -excess.min()) + 1 - 2 * rate
    return _outweighs(np.append(excess[excess > 0], max(unseen, 1 - rate)), -excess[excess < 0])


@kernel
def _outweighs(these: np.ndarray, those: np.ndarray) -> float:
    """P(sum of these * E > sum of those * E), each E exponential: two queues of memoryless waits, run side by side."""
    chance = np.zeros(len(those) + 1)
    chance[0] = 1
    for this in these:
        for j, that in enumerate(those):
            chance[j + 1] = (this * chance[j] + that * chance[j + 1]) / (this + that)
    return chance[-1]

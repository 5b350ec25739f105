"""Thresholds that bound the pooled share of false segments among those kept."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.stored import checked
from segtrust._runtime.errors import InputError
from segtrust.decisions.risk import KEEP_NONE, RiskTest, check_shares
from segtrust.io.names import printable

_FEWEST_ALLOWED = 3
"""Testing starts where the rate allows so many false segments. Keeping fewer proves nothing."""
_STARTS = ((2, 0.1), (4, 0.1), (7, 0.1))
"""More starts, in case the scores are not calibrated: (multiple of that fewest number kept, share of the risk)."""
_RESERVE = 0.2
"""A batch of new frames scatters round the long-run rate. So the threshold uses this share of the risk, if any can."""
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
    """The independent unit, from 0: a frame with those related to it, or the user's group."""
    classes: np.ndarray
    p_false: np.ndarray
    iou_estimate: np.ndarray
    iou: np.ndarray
    frames: np.ndarray
    """How many frames each unit has, with or without segments."""
    starts: tuple[tuple[float, float], ...] = _STARTS
    """Those of the `RiskTest`. They are stored, so that a saved model's thresholds never change."""

    @property
    def units(self) -> int:
        return len(self.frames)

    def threshold(
        self,
        max_false_rate: float = 0.05,
        confidence: float = 0.9,
        per_class: bool = False,
        min_iou: float | None = None,
        class_names: Mapping[int, str] | None = None,
    ) -> Threshold:
        """The largest `p_false` to keep, so that with this confidence at most that share of kept segments is false.

        The options are those of `QualityEstimator.threshold`. `class_names` has all classes but the background, so
        that those without any segment here are named too.
        """
        check_shares(max_false_rate=max_false_rate, confidence=confidence)
        # The test accepts low scores, so an estimated IoU is negated. Its main start is halfway from min_iou to 1.
        if min_iou is None:
            false, scores, promising = self.iou <= 0, self.p_false, max_false_rate
        elif 0 < min_iou <= 1:
            false, scores, promising = self.iou < np.float32(min_iou), -self.iou_estimate, -(1 + min_iou) / 2
        else:
            raise InputError(f"min_iou must be above 0 and at most 1, not {min_iou}.")
        names = class_names or {int(c): str(c) for c in np.unique(self.classes)}
        sets = {c: self.classes == c for c in names} if per_class else {0: self.classes >= 0}
        test = RiskTest(
            max_false_rate, confidence, _FEWEST_ALLOWED / max_false_rate, promising, self.starts, self.frames, _RESERVE
        )
        testable = {key: rows for key, rows in sets.items() if rows.sum() >= test.fewest}
        found: dict[int, Limit] = dict.fromkeys(sets, KEEP_NONE)
        for key, rows in testable.items():
            limit = test.largest_safe(scores[rows], false[rows], self.unit[rows], len(testable))
            found[key] = limit if min_iou is None or limit == KEEP_NONE else IouAtLeast(-limit)
        unsupported = [key for key, limit in found.items() if limit == KEEP_NONE]
        promise = f"at most {100 * max_false_rate:g}% false segments with {100 * confidence:g}% confidence"
        if len(unsupported) == len(found):
            raise InputError(
                f"{len(false):,} calibration segments cannot support {promise}{' in any class' * per_class}. "
                + test.remedy(scores, false, self.unit)
            )
        if unsupported:
            listed = ", ".join(printable(names[key]) for key in unsupported)
            _log.warning("These classes cannot support %s, so none of their segments is kept: %s.", promise, listed)
        return found if per_class else found[0]

    def state(self) -> dict[str, Any]:
        columns = {name: getattr(self, name).astype(kind) for name, kind in _COLUMNS.items()}
        return columns | {"frames": self.frames.astype(np.int32), "starts": np.array(self.starts, float)}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "Calibration":
        columns = [checked(state[name], kind, len(state["unit"])) for name, kind in _COLUMNS.items()]
        frames, starts = checked(state["frames"], np.int32, None), checked(state["starts"], np.float64, None, 2)
        if frames.min() < 1 or starts.min() < 0 or starts[:, 1].sum() > 1:
            raise ValueError("bad units or starts")
        for column, highest in zip(columns, (len(frames) - 1, n_classes - 1, 1, 1, 1), strict=True):
            if ((column < 0) | (column > highest)).any():
                raise ValueError("a calibration value is out of range")
        unit, predicted, p_false, iou_estimate, iou = columns
        return cls(unit, predicted, p_false, iou_estimate, iou, frames, tuple(map(tuple, starts.tolist())))

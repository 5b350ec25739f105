"""The two ways to rate a frame, each with what the journal and the review page keep of its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust.batch.job import Rated
from segtrust.batch.record import (
    ASSESSED,
    CHECKED,
    CHECKED_CLASS,
    CHECKED_MISSED,
    CHECKED_SEGMENT,
    CLASS,
    MISSED,
    SEGMENT,
    pack,
)
from segtrust.data.frame import Frame
from segtrust.decisions.sizes import UNITS
from segtrust.estimator.assessment import Assessment
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.report.views import DOUBTFUL_ABOVE
from segtrust.unlabelled.checker import Checker


@dataclass(frozen=True)
class Assessing:
    estimator: QualityEstimator
    layout = ASSESSED

    @property
    def is_slow(self) -> bool:
        return self.estimator.advisor is not None

    def __call__(self, frames: Sequence[Frame], pixels: bool) -> list[Rated]:
        return list(map(self._rated, frames, self.estimator._assess_stack(frames, pixels)))

    def _rated(self, frame: Frame, result: Assessment) -> Rated:
        segments, classes = (_with_volumes(each, frame) for each in (result.segment_columns, result.class_columns))
        missed = result.missed_objects
        proposals = missed.columns() if missed else None
        copied = ("drifted", "drift", "miou", "dice", "p_nothing", "soft_iou", "expected_error", "blank")
        fields = {name: getattr(result, name) for name in (*copied, "true_miou", "true_dice")} | {
            "score": result.miou,
            "likely_false": _count_doubtful(segments, "p_false"),
            "size_unit": next((unit for unit in UNITS if f"size_estimate_{unit}" in classes), None),
            "trait_offsets": result.trait_offsets.astype("<f4").tobytes(),
            "true_counts": None if result.true_counts is None else result.true_counts.astype("<f8").tobytes(),
            "class_rows": pack(classes, CLASS),
            "segment_rows": pack(segments, SEGMENT),
            "missed_rows": pack(proposals, MISSED) if proposals else b"",
            "expected_missed": missed.expected().astype("<f4").tobytes() if missed else b"",
        }
        return Rated(result, fields, segments, proposals, result.p_error, result.reasons)


@dataclass(frozen=True)
class Checking:
    checker: Checker
    layout = CHECKED

    @property
    def is_slow(self) -> bool:
        return self.checker.trust > 0

    def __call__(self, frames: Sequence[Frame], pixels: bool) -> list[Rated]:
        return [self._rated(frame, pixels) for frame in frames]

    def _rated(self, frame: Frame, pixels: bool) -> Rated:
        result = self.checker.check_frame(frame, pixels)
        segments, classes = (_with_volumes(each, frame) for each in (result.segment_columns, result.class_columns))
        fields = {
            "score": result.score,
            "likely_false": _count_doubtful(segments, "suspicion"),
            "class_rows": pack(classes, CHECKED_CLASS),
            "segment_rows": pack(segments, CHECKED_SEGMENT),
            "missed_rows": pack(result.missed_columns, CHECKED_MISSED),
        }
        return Rated(result, fields, segments, result.missed_columns, result.pixel_suspicion)


def _count_doubtful(segments: dict[str, Any], doubt: str) -> int:
    return int(np.count_nonzero(segments[doubt][~segments["background"]] > DOUBTFUL_ABOVE))


def _with_volumes(columns: dict[str, Any], frame: Frame) -> dict[str, Any]:
    voxel = frame.geometry and frame.geometry.voxel_volume
    return columns if voxel is None else {**columns, "size_mm3": columns["size"] * voxel}

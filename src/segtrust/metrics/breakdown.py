"""Every metric of a labelled set: overall, by class, by size and of whole frames, with intervals over units."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from segtrust.metrics import segments as metrics
from segtrust.metrics.bootstrap import Bootstrap, Measure
from segtrust.metrics.calibration import calibration_error
from segtrust.metrics.frames import frame_metrics

# Ranges of a segment's pixels, with both ends.
SIZE_RANGES = {
    "1 to 9": (1, 9),
    "10 to 49": (10, 49),
    "50 to 499": (50, 499),
    "500 to 4999": (500, 4999),
    "5000 and more": (5000, np.inf),
    "50 and more": (50, np.inf),
}
_ROUNDING = 1e-6
"""The ends of intervals are float32."""


def segment_measure(segments: pd.DataFrame) -> Measure:
    """For rows with iou, p_false, iou_estimate, iou_low and iou_high, and the baseline's `doubt`."""
    iou, p_false, estimate = (segments[name].to_numpy(np.float64) for name in ("iou", "p_false", "iou_estimate"))
    false = iou == 0
    ranking, doubt = metrics.Ranking(false, p_false), segments.doubt.to_numpy(np.float64)
    baseline, line = metrics.Ranking(false, doubt), metrics.line_through(doubt, iou)
    covered = segments.iou.between(segments.iou_low, segments.iou_high).to_numpy()

    def measure(weights: np.ndarray) -> dict[str, float]:
        counts, baseline_counts = ranking.counts(weights), baseline.counts(weights)
        return {
            "auroc": metrics.auroc_of_counts(counts),
            "average_precision": metrics.average_precision_of_counts(counts),
            "f1": paper_f1(iou, p_false, weights),
            "r2": metrics.r2(iou, estimate, weights),
            "residual_error": metrics.residual_error(iou, estimate, weights),
            "calibration_error": calibration_error(false, p_false, weights=weights),
            "interval_coverage": metrics.mean(covered, weights),
            "probability_auroc": metrics.auroc_of_counts(baseline_counts),
            "probability_average_precision": metrics.average_precision_of_counts(baseline_counts),
            "probability_r2": metrics.r2(iou, line, weights),
            "probability_residual_error": metrics.residual_error(iou, line, weights),
        }

    return measure


def paper_f1(iou: np.ndarray, p_false: np.ndarray, weights: np.ndarray | None = None) -> float:
    """F1 as in the paper: the positive class is "IoU > 0", chosen where it is the likelier."""
    return metrics.f1(iou > 0, p_false < 0.5, weights)


def segment_breakdown(segments: pd.DataFrame, class_names: Sequence[str], bootstrap: Bootstrap) -> dict[str, Any]:
    """The metrics of all segments, then "per_class" and "per_size". The column `unit` has each one's unit."""

    def summary(rows: pd.DataFrame) -> dict[str, Any]:
        counts = {"segments": len(rows), "false_segments": int((rows.iou == 0).sum())}
        return counts | bootstrap(segment_measure(rows), rows.unit.to_numpy())

    by_size = {name: segments[segments["size"].between(*bounds)] for name, bounds in SIZE_RANGES.items()}
    return summary(segments) | {
        "per_class": [
            {"class": int(index), "name": class_names[index]} | summary(rows)
            for index, rows in segments.groupby("class")
        ],
        "per_size": [{"name": name} | summary(rows) for name, rows in by_size.items() if len(rows)],
    }


def frame_summary(frames: pd.DataFrame, quality: str, bootstrap: Bootstrap) -> dict[str, Any]:
    """How well the column `quality`_estimate follows the column `quality`, beside soft_`quality` and mean_entropy."""
    columns = [quality, f"{quality}_estimate", f"soft_{quality}", "mean_entropy"]
    rows = frames.dropna(subset=columns)
    return bootstrap(partial(frame_metrics, *rows[columns].to_numpy(np.float64).T), rows.unit.to_numpy())


def structure_summary(classes: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Any]:
    """For the predicted classes of all frames: how right their Dice and size are, and how often the intervals hold."""
    rows = classes[(classes["size"] > 0) & classes.dice.notna()]
    errors = {
        "dice_error": (rows.dice_estimate - rows.dice).abs(),
        "dice_coverage": rows.dice.between(rows.dice_low - _ROUNDING, rows.dice_high + _ROUNDING),
        "size_coverage": rows.true_size.between(rows.size_low, rows.size_high * (1 + _ROUNDING)),
    }
    values = {name: column.to_numpy(np.float64) for name, column in errors.items()}
    true, estimated, predicted = (rows[name].to_numpy(np.float64) for name in ("true_size", "size_estimate", "size"))

    def measure(weights: np.ndarray) -> dict[str, float]:
        return {name: metrics.mean(column, weights) for name, column in values.items()} | {
            name: metrics.ratio(np.abs(size - true) @ weights, true @ weights)
            for name, size in (("size_error", estimated), ("predicted_size_error", predicted))
        }

    return {"structures": len(rows)} | bootstrap(measure, rows.unit.to_numpy())

"""Every metric of a labelled set: overall, by class, by size and of whole frames, with intervals over frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from segtrust.metrics import segments as metrics
from segtrust.metrics.calibration import calibration_error

SIZES = {
    "1 to 9": (1, 9),
    "10 to 49": (10, 49),
    "50 to 499": (50, 499),
    "500 to 4999": (500, 4999),
    "5000 and more": (5000, np.inf),
    "50 and more": (50, np.inf),
}
Measure = Callable[[np.ndarray], dict[str, float]]
"""From how often each row is taken, to metrics by name."""


@dataclass(frozen=True)
class Bootstrap:
    """Resamples whole frames, because the segments of one frame err together."""

    frames: int
    resamples: int
    seed: int

    def __call__(self, measure: Measure, frame_of_row: np.ndarray) -> dict[str, Any]:
        """The metrics, and under "intervals" the central 95% of each. None stands for what is undefined."""
        values = measure(np.ones(len(frame_of_row)))
        present, row = np.unique(frame_of_row, return_inverse=True)
        # The last share stands for all the frames that have none of these rows.
        shares = np.append(np.ones(len(present)), self.frames - len(present)) / self.frames
        random = np.random.default_rng(self.seed)
        draws = (random.multinomial(self.frames, shares) for _ in range(self.resamples if len(present) > 1 else 0))
        samples = pd.DataFrame([measure(draw.astype(float)[row]) for draw in draws], columns=list(values), dtype=float)
        low, high = samples.quantile(0.025), samples.quantile(0.975)
        intervals = {name: None if np.isnan(low[name]) else [float(low[name]), float(high[name])] for name in values}
        return {name: None if np.isnan(value) else value for name, value in values.items()} | {"intervals": intervals}


def segment_measure(segments: pd.DataFrame) -> Measure:
    """For rows with iou, p_false, iou_estimate, iou_low and iou_high."""
    iou, p_false, estimate = (segments[name].to_numpy(np.float64) for name in ("iou", "p_false", "iou_estimate"))
    false = iou == 0
    ranking = metrics.Ranking(false, p_false)
    covered = segments.iou.between(segments.iou_low, segments.iou_high).to_numpy()

    def measure(weights: np.ndarray) -> dict[str, float]:
        counts = ranking.counts(weights)
        return {
            "auroc": metrics.auroc_of_counts(counts),
            "average_precision": metrics.average_precision_of_counts(counts),
            "f1": paper_f1(iou, p_false, weights),
            "r2": metrics.r2(iou, estimate, weights),
            "residual_error": metrics.residual_error(iou, estimate, weights),
            "calibration_error": calibration_error(false, p_false, weights=weights),
            "interval_coverage": metrics.mean(covered, weights),
        }

    return measure


def paper_f1(iou: np.ndarray, p_false: np.ndarray, weights: np.ndarray | None = None) -> float:
    """F1 as in the paper: the positive class is "IoU > 0", chosen where it is the likelier."""
    return metrics.f1(iou > 0, p_false < 0.5, weights)


def segment_breakdown(segments: pd.DataFrame, class_names: Sequence[str], bootstrap: Bootstrap) -> dict[str, Any]:
    """The metrics of all segments, then "per_class" and "per_size". The column `frame` tells frames apart."""

    def summary(rows: pd.DataFrame) -> dict[str, Any]:
        counts = {"segments": len(rows), "false_segments": int((rows.iou == 0).sum())}
        return counts | bootstrap(segment_measure(rows), pd.factorize(rows.frame)[0])

    by_size = {name: segments[segments["size"].between(*bounds)] for name, bounds in SIZES.items()}
    return summary(segments) | {
        "per_class": [
            {"class": int(index), "name": class_names[index]} | summary(rows)
            for index, rows in segments.groupby("class")
        ],
        "per_size": [{"name": name} | summary(rows) for name, rows in by_size.items() if len(rows)],
    }


def frame_summary(frames: pd.DataFrame, quality: str, bootstrap: Bootstrap) -> dict[str, Any]:
    """How well the column `quality`_estimate, and mean_entropy beside it, follow the column `quality`."""
    rows = frames[[quality, f"{quality}_estimate", "mean_entropy"]].dropna()
    return bootstrap(partial(_frame_metrics, *rows.to_numpy(np.float64).T), rows.index.to_numpy())


def _frame_metrics(
    truth: np.ndarray, estimate: np.ndarray, entropy: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    # Entropy is no estimate of quality, so it gets the least-squares line through these very frames.
    centred = entropy - metrics.mean(entropy, weights)
    slope = np.nan_to_num(metrics.ratio(metrics.mean(centred * truth, weights), metrics.variance(entropy, weights)))
    return {
        "spearman": metrics.spearman(truth, estimate, weights),
        "absolute_error": metrics.absolute_error(truth, estimate, weights),
        "entropy_spearman": metrics.spearman(truth, -entropy, weights),
        "entropy_absolute_error": metrics.absolute_error(
            truth, metrics.mean(truth, weights) + slope * centred, weights
        ),
    }

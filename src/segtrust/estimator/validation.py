"""The score that `fit` prints: how its estimates do on frames that were left out, beside plain mean entropy."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from segtrust._learn.folds import frame_folds
from segtrust._runtime.parallel import bounded_map
from segtrust.estimator.examples import Example
from segtrust.metrics.segments import auroc, r2, spearman
from segtrust.models.heads.classes import ClassModel, Evidence, frame_mean, true_iou, true_mean

_TITLES = {"auroc": "false positives, AUROC (%)", "r2": "segment IoU, R² (%)", "spearman": "frame mIoU, Spearman (%)"}
_COUNTS = ("frames", "segments", "false_segments")
_FEWEST_TO_RANK = 10


def of_segments(iou: np.ndarray, p_false: np.ndarray, estimate: np.ndarray, entropy: np.ndarray) -> dict[str, Any]:
    design = np.column_stack([entropy, np.ones(len(iou))])
    line = design @ np.linalg.lstsq(design, iou)[0]
    return (
        _beside("auroc", auroc(iou == 0, p_false), auroc(iou == 0, entropy))
        | _beside("r2", r2(iou, estimate), r2(iou, line))
        | {"segments": len(iou), "false_segments": int((iou == 0).sum())}
    )


def of_frames(
    examples: Sequence[Example],
    evidence: Sequence[Evidence],
    counts: np.ndarray,
    rated: np.ndarray,
    groups: np.ndarray,
    seed: int,
) -> dict[str, Any]:
    """Each fold's frames are ranked by a class model of the other folds."""
    folds = frame_folds(groups)
    truth = np.array([true_mean(iou, rated) for iou in true_iou(counts)])
    known, estimate = ~np.isnan(truth), np.zeros(len(truth))
    if known.sum() < _FEWEST_TO_RANK:
        return {"frames": len(examples)}

    def fit_without(fold: int) -> ClassModel:
        others = folds != fold
        return ClassModel.fit(list(compress(evidence, others)), counts[others], rated, groups[others], seed)

    models = list(bounded_map(fit_without, range(folds.max() + 1)))
    for frame, fold in enumerate(folds):
        classes = models[fold].predict(evidence[frame])
        estimate[frame] = frame_mean(classes["iou_estimate"], classes["weight"] * rated)
    entropy = np.array([frame_mean(example.entropy, example.view.sizes) for example in examples])
    scores = (spearman(truth[known], each[known]) for each in (estimate, -entropy))
    return _beside("spearman", *scores) | {"frames": len(examples)}


def _beside(name: str, ours: float, entropy: float) -> dict[str, Any]:
    return {name: ours, f"entropy_{name}": entropy}


def checked(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Plain numbers in one order, with None for a score that is undefined."""
    given = {name: scores.get(name) for each in _TITLES for name in (each, f"entropy_{each}")}
    plain = {name: None if score is None or np.isnan(score) else float(score) for name, score in given.items()}
    return plain | {name: int(scores[name]) for name in _COUNTS}


def summarise(scores: Mapping[str, Any]) -> str:
    lines = [
        f"Validated out of fold on {scores['segments']:,} segments of {scores['frames']:,} frames.",
        f"{'':28}{'segtrust':>10}{'mean entropy':>15}",
    ]
    for name, title in _TITLES.items():
        ours, plain = (
            "n/a" if score is None else f"{100 * score:.1f}" for score in (scores[name], scores[f"entropy_{name}"])
        )
        lines.append(f"{title:28}{ours:>10}{plain:>15}")
    if (rarer := min(false := scores["false_segments"], scores["segments"] - false)) < 10:
        seen = f"{false:,} of the segments are false positives" if false else "There is no false positive"
        lines.append(f"{seen}, so p_false could {'hardly' if rarer else 'not'} be learned. Give more frames.")
    return "\n".join(lines)

"""The scores that `fit` prints: how its estimates do on frames that were left out, with intervals and baselines."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from segtrust.decisions.guarantee import Calibration
from segtrust.decisions.history import History
from segtrust.metrics.bootstrap import Bootstrap
from segtrust.metrics.frames import frame_metrics
from segtrust.metrics.segments import Ranking, auroc_of_counts, line_through, r2
from segtrust.metrics.words import percent, with_interval

_ROWS = {
    "auroc": ("false positives, AUROC", "probability"),
    "r2": ("segment IoU, R²", "probability"),
    "spearman": ("frame mIoU, Spearman", "soft"),
    "aurc": ("frame risk, AURC", "soft"),
}
"""Each score's title, and its baseline."""
_SCORES = [f"{prefix}{name}" for name, (_, baseline) in _ROWS.items() for prefix in ("", f"{baseline}_", "entropy_")]
_COUNTS = ("frames", "segments", "false_segments")
_FEWEST_TO_RANK, _FEWEST_TO_RESAMPLE = 10, 5
_RESAMPLES, _MOST_RESAMPLED = 200, 20_000_000
"""Resamples; and rows over all of them, which makes them fewer on a very large set."""
_FEWEST_RESAMPLES = 50


def validate(
    segments: Calibration,
    segment_baselines: Mapping[str, np.ndarray],
    history: History,
    frame_baselines: Mapping[str, np.ndarray],
    frames: int,
    seed: int,
) -> dict[str, Any]:
    """Score the `segments` and the frames of the `history`, which stem from so many `frames` in all.

    The segments' baselines are "probability" and "entropy", and rise with doubt. The frames' are "soft" and "entropy".
    """
    resamples = int(np.clip(_MOST_RESAMPLED // len(segments.iou), _FEWEST_RESAMPLES, _RESAMPLES))
    bootstrap = Bootstrap(segments.units, resamples * (segments.units >= _FEWEST_TO_RESAMPLE), seed)
    iou, rows = segments.iou.astype(float), history.frames
    rivals = {f"{name}_": (doubt, line_through(doubt, iou)) for name, doubt in segment_baselines.items()}
    rivals[""] = segments.p_false, segments.iou_estimate
    rankings = {prefix: Ranking(iou == 0, doubt) for prefix, (doubt, _) in rivals.items()}

    def measure(weights: np.ndarray) -> dict[str, float]:
        found = {f"{prefix}auroc": auroc_of_counts(each.counts(weights)) for prefix, each in rankings.items()}
        return found | {f"{prefix}r2": r2(iou, estimate, weights) for prefix, (_, estimate) in rivals.items()}

    scores = bootstrap(measure, segments.unit)
    if len(rows["miou"]) >= _FEWEST_TO_RANK:
        columns = rows["miou"], rows["miou_estimate"], frame_baselines["soft"], frame_baselines["entropy"]
        of_frames = bootstrap(partial(frame_metrics, *columns), rows["unit"])
        scores |= of_frames | {"intervals": scores["intervals"] | of_frames["intervals"]}
    counts = {"frames": frames, "units": segments.units, "segments": len(iou), "false_segments": (iou == 0).sum()}
    return checked(scores | counts)


def checked(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Plain numbers in one order, with None for what is undefined or, in a file of format 1, was not measured."""

    def plain(score: Any) -> float | None:
        return None if score is None or not np.isfinite(float(score)) else float(score)

    intervals = {name: scores.get("intervals", {}).get(name) for name in _SCORES}
    return (
        {name: plain(scores.get(name)) for name in _SCORES}
        | {name: int(scores[name]) for name in _COUNTS}
        | {"units": None if scores.get("units") is None else int(scores["units"])}
        | {"intervals": {name: ends and [plain(ends[0]), plain(ends[1])] for name, ends in intervals.items()}}
    )


def summarise(scores: Mapping[str, Any]) -> str:
    units = scores["units"]
    counted = "" if units is None else f", in {units:,} independent unit{'s' * (units != 1)}"
    lines = [
        f"Validated out of fold on {scores['segments']:,} segments of {scores['frames']:,} frames{counted}.",
        f"{'in percent':24}{'segtrust':>20}{'baseline':>22}{'mean entropy':>15}",
    ]
    for name, (title, baseline) in _ROWS.items():
        ours, theirs = with_interval(scores, name), with_interval(scores, f"{baseline}_{name}")
        lines.append(f"{title:24}{ours:>20}{theirs:>22}{percent(scores[f'entropy_{name}']):>15}")
    if units is None:
        lines.append("An earlier release fitted this model. Fit again for baselines, intervals and verdicts.")
    else:
        lines.append(
            "The baselines are a segment's highest probability, and a frame's soft IoU. A lower AURC is better."
        )
        lines.append(
            "Brackets hold 95% intervals over units."
            if units >= _FEWEST_TO_RESAMPLE
            else "So few units give no intervals: new frames may score far worse. Give frames of other scenes."
        )
    if (rarer := min(false := scores["false_segments"], scores["segments"] - false)) < 10:
        seen = f"{false:,} of the segments are false positives" if false else "There is no false positive"
        lines.append(f"{seen}, so p_false could {'hardly' if rarer else 'not'} be learned. Give more frames.")
    return "\n".join(lines)

"""How right an estimator is, on labelled frames that it has not seen."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.conventions import Conventions
from segtrust.data.frame import UNLABELLED
from segtrust.data.source import Source
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.inputs import gather_inputs
from segtrust.io.files import Location, join
from segtrust.io.tables import write_table
from segtrust.metrics.breakdown import Bootstrap, frame_summary, segment_breakdown
from segtrust.metrics.pixels import PixelMetrics
from segtrust.opinions.ensembles import Passes

_COLUMNS = ("id", "class", "size", "iou", "p_false", "iou_estimate", "iou_low", "iou_high")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    metrics: dict[str, Any]
    """What `segtrust evaluate --json` prints: values from 0 to 1, and None where one is undefined."""
    segments: pd.DataFrame
    """A row for each segment that is labelled and not background, with its estimates and its true `iou`."""
    frames: pd.DataFrame
    """A row for each frame: miou and dice, each beside its estimate, and mean_entropy."""

    def save(self, folder: Location) -> None:
        """Write the plots, and the metrics by class and by size as CSV."""
        from segtrust.report import plots

        path = partial(join, os.fspath(folder))
        plots.save(plots.roc_plot(self.segments), path("roc.png"))
        plots.save(plots.scatter_plot(self.segments), path("scatter.png"))
        plots.save(plots.reliability_plot(self.segments), path("reliability.png"))
        plots.save(plots.frames_plot(self.frames), path("frames.png"))
        for part in ("per_class", "per_size"):
            write_table(path(f"{part}.csv"), pd.DataFrame(map(_flat, self.metrics[part])))

    def __repr__(self) -> str:
        return f"Evaluation({len(self.segments)} segments, auroc={self.metrics['auroc']}, r2={self.metrics['r2']})"


def _flat(summary: Mapping[str, Any]) -> dict[str, Any]:
    row = dict(summary)
    for name, interval in row.pop("intervals").items():
        row[f"{name}_low"], row[f"{name}_high"] = interval or (None, None)
    return row


def evaluate(
    estimator: QualityEstimator,
    outputs: Any,
    labels: Any = None,
    images: Any = None,
    ignore: int | Sequence[int] | None = None,
    *,
    pixels: bool = False,
    resamples: int = 500,
    seed: int = 0,
    heatmaps: Mapping[str, Any] | None = None,
    ensemble: Sequence[Any] = (),
    passes: Passes | None = None,
    classes: Any = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Hold the estimates for these frames against their labels.

    pixels: also score `p_error`.
    resamples, seed: of the bootstrap over frames behind the 95% intervals; 0 for no intervals.
    heatmaps, ensemble, passes: for these frames, if `fit` had them.
    ignore, classes, layout, kind, size: where these frames differ from those of `fit`.
    """
    if resamples < 0:
        raise InputError("An evaluation needs 0 or more resamples.")
    options = Conventions(ignore, layout, kind, classes, size=size)
    inputs = gather_inputs(
        outputs, labels, images, heatmaps=heatmaps, ensemble=ensemble, passes=passes, conventions=options
    )
    dataset = estimator.open(inputs.require_labels("An evaluation"))
    estimator = estimator.reading(dataset)
    frame_rows, tables, pixel_metrics = [], [], PixelMetrics()
    results = bounded_map(partial(_assess, estimator, pixels), dataset, scheduler)
    for row, table, pixel_maps in track(results, "Assessing", len(dataset)):
        frame_rows.append(row)
        tables.append(table)
        if pixels:
            pixel_metrics.add(*pixel_maps)
    frames = pd.DataFrame(frame_rows)
    numbers = np.repeat(frames.index, [len(table["id"]) for table in tables])
    columns = {name: np.concatenate([table[name] for table in tables]) for name in _COLUMNS}
    segments = pd.DataFrame({"frame": numbers} | columns)
    if segments.empty:
        raise InputError("No predicted segment is labelled and not background. Check the labels and --ignore.")

    bootstrap, conventions = Bootstrap(len(frames), resamples, seed), estimator.conventions
    metrics: dict[str, Any] = {"frames": len(frames)} | segment_breakdown(segments, conventions.class_names, bootstrap)
    metrics["frame_miou"] = frame_summary(frames, "miou", bootstrap)
    if conventions.background is not None:
        metrics["foreground_dice"] = frame_summary(frames, "dice", bootstrap)
    if pixels:
        metrics["pixels"] = {
            name: None if np.isnan(value) else value for name, value in pixel_metrics.summary().items()
        }
    return Evaluation(metrics, segments.assign(frame=frames.frame.array[numbers]), frames)


def _assess(estimator: QualityEstimator, pixels: bool, source: Source) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """The frame's row, its judged segments, and with `pixels` the maps that `PixelMetrics.add` takes."""
    frame = source.load()
    result = estimator.assess_frame(frame, pixels)
    row = {
        "frame": source.name,
        "miou": result.true_miou,
        "miou_estimate": result.miou,
        "dice": result.true_dice,
        "dice_estimate": result.dice,
        "mean_entropy": result.mean_entropy,
    }
    columns = result.segment_columns
    has_target = ~np.isnan(columns["iou"]) & ~columns["background"]
    pixel_maps = None
    if pixels:
        pixel_maps = (
            result.p_error,
            result.predicted != frame.labels,
            (frame.labels != UNLABELLED) & (result.predicted >= 0),
        )
    return row, {name: columns[name][has_target] for name in _COLUMNS}, pixel_maps

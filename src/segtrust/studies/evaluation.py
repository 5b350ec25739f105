"""How right an estimator is, on labelled frames that it has not seen."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.types import Classes, Groups, Heatmaps, Outputs, PerFrame
from segtrust.data.conventions import Conventions
from segtrust.data.frame import UNLABELLED
from segtrust.data.source import Source
from segtrust.decisions.fingerprints import fingerprint, independent_units, seen_before
from segtrust.estimator.calibrating import ALL_SEEN, unseen_frames
from segtrust.estimator.examples import least_doubt
from segtrust.estimator.heads import rated_classes
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import Location, join
from segtrust.io.names import readable
from segtrust.io.tables import write_table
from segtrust.metrics.bootstrap import Bootstrap
from segtrust.metrics.breakdown import frame_summary, segment_breakdown, structure_summary
from segtrust.metrics.masks import FrameMisses, class_counts, missed_summary, repair_summary
from segtrust.metrics.pixels import PixelMetrics
from segtrust.opinions.ensembles import Passes

_COLUMNS = ("id", "class", "size", "iou", "p_false", "iou_estimate", "iou_low", "iou_high")
_log = logging.getLogger("segtrust")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How right an estimator is on labelled frames. Those that `fit` has seen are in no table or figure."""

    metrics: dict[str, Any]
    """What `segtrust evaluate --json` prints: values from 0 to 1, and None where one is undefined."""
    segments: pd.DataFrame
    """A row for each segment that is labelled and not background, with its estimates and its true `iou`."""
    frames: pd.DataFrame
    """A row for each frame: miou and dice, each beside its estimate and its soft baseline; mean_entropy; its unit."""
    classes: pd.DataFrame
    """The rows of each frame's class table, with the true `iou`, `dice` and `true_size`."""

    def save(self, folder: Location) -> None:
        """Write the plots, and the metrics by class and by size as CSV."""
        from segtrust.report import plots

        path = partial(join, os.fspath(folder))
        plots.save(plots.roc_plot(self.segments), path("roc.png"))
        plots.save(plots.scatter_plot(self.segments), path("scatter.png"))
        plots.save(plots.reliability_plot(self.segments), path("reliability.png"))
        plots.save(plots.frames_plot(self.frames), path("frames.png"))
        plots.save(plots.risk_coverage_plot(self.frames), path("risk_coverage.png"))
        for part in ("per_class", "per_size"):
            write_table(path(f"{part}.csv"), pd.DataFrame(map(_flat, self.metrics[part])))

    def __repr__(self) -> str:
        return f"Evaluation({len(self.segments)} segments, auroc={self.metrics['auroc']}, r2={self.metrics['r2']})"


def _flat(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A summary as one row, with each interval in two columns."""
    row = dict(summary)
    for name, interval in row.pop("intervals").items():
        row[f"{name}_low"], row[f"{name}_high"] = interval or (None, None)
    return row


def evaluate(
    estimator: QualityEstimator,
    outputs: Outputs | Inputs,
    labels: PerFrame | None = None,
    images: PerFrame | None = None,
    ignore: int | Sequence[int] | None = None,
    *,
    pixels: bool = False,
    resamples: int = 500,
    seed: int = 0,
    heatmaps: Heatmaps | None = None,
    ensemble: Sequence[Outputs] = (),
    passes: Passes | None = None,
    classes: Classes | None = None,
    groups: Groups | None = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Measure how right an estimator is, by holding its estimates against labels.

    Frames that `fit` has seen, and near copies of them, are left out and counted. If that leaves none, it is
    logged, and the result has no figures.

    Parameters
    ----------
    estimator : QualityEstimator
        A fitted one.
    outputs, labels, images : as for `QualityEstimator.fit`
        The labelled frames.
    ignore : int or sequence of int, optional
        The label values that mean "unlabelled", where they differ from those of `fit`.
    pixels : bool, default False
        Also score `p_error`.
    resamples, seed : int
        Of the bootstrap over independent units behind the 95% intervals. With 0 resamples there are none.
    heatmaps, ensemble, passes : optional
        The same side inputs as `fit` had.
    classes, groups, layout, kind, size : optional
        As for `QualityEstimator.fit`. Frames are read as they were there, unless these say otherwise.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    Evaluation
        Its `metrics` is a dict, in which a higher `auroc` or `r2` is better. Its tables `segments`, `classes` and
        `frames` have each estimate beside its truth. Its `save(folder)` writes plots and CSV files.

    Examples
    --------
    >>> result = segtrust.evaluate(segtrust.load("model.segtrust"), "new/outputs", "new-labels", resamples=0)
    >>> result.metrics["frames"], result.metrics["auroc"] > 0.5
    (4, True)
    """
    if resamples < 0:
        raise InputError("An evaluation needs 0 or more resamples.")
    options = Conventions(ignore, layout, kind, classes, size=size)
    inputs = gather_inputs(
        outputs, labels, images, groups=groups, heatmaps=heatmaps, ensemble=ensemble, passes=passes, conventions=options
    )
    dataset = estimator._open(inputs._require_labels("An evaluation"))
    estimator = estimator._serving(inputs)._reading(dataset)
    known, found, pixel_metrics = estimator._fitted.fingerprints, [], PixelMetrics()
    results = bounded_map(partial(_assess, estimator, pixels), dataset, scheduler)
    for each in track(results, "Assessing", len(dataset)):
        if each.pixel_maps:
            pixel_metrics.add(*each.pixel_maps)
        found.append(each._replace(pixel_maps=None))
    frames = pd.DataFrame([each.row for each in found])
    if frames.miou.isna().all():
        raise InputError("No predicted segment is labelled and not background. Check the labels and --ignore.")

    frames["unit"] = unit = _units(np.stack([each.fingerprint for each in found]), known, dataset.groups)
    unseen = np.flatnonzero(unit >= 0)
    segments, classes = (_stacked([getattr(each, name) for each in found], frames) for name in ("segments", "classes"))
    frames = frames.iloc[unseen].reset_index(drop=True)

    bootstrap, spec = Bootstrap(int(unit.max()) + 1, resamples, seed), estimator.conventions
    seen = None if known is None else len(found) - len(unseen)
    metrics: dict[str, Any] = {"frames": len(frames), "units": bootstrap.units, "seen_frames": seen}
    metrics |= segment_breakdown(segments, spec.class_names, bootstrap)
    metrics["frame_miou"] = frame_summary(frames, "miou", bootstrap)
    if spec.background is not None:
        metrics["foreground_dice"] = frame_summary(frames, "dice", bootstrap)
    if estimator._fitted.heads.class_intervals:
        metrics["structures"] = structure_summary(classes, bootstrap)
    if estimator._fitted.missed:
        metrics["missed"] = missed_summary([found[i].missed for i in unseen])
    metrics["repair"] = repair_summary([found[i].repair_counts for i in unseen], rated_classes(spec))
    if pixels:
        metrics["pixels"] = {
            name: None if np.isnan(value) else value for name, value in pixel_metrics.summary().items()
        }
    return Evaluation(metrics, segments, frames, classes)


def _units(fingerprints: np.ndarray, known: np.ndarray | None, groups: np.ndarray | None) -> np.ndarray:
    """Each frame's independent unit, or -1 if it is one of the `known` fitting frames."""
    if known is None:
        _log.warning(
            "An earlier release fitted this model, so its fitting frames cannot be left out. Fit again for that."
        )
    unit = np.full(len(fingerprints), -1)
    unseen = np.arange(len(unit)) if known is None else unseen_frames(fingerprints, known)
    if len(unseen):
        unit[unseen] = independent_units(fingerprints[unseen], None if groups is None else groups[unseen])
    else:
        _log.warning("%s There are no figures: evaluate on other frames.", ALL_SEEN.format(len(unit)))
    return unit


def _stacked(tables: Sequence[Mapping[str, np.ndarray]], frames: pd.DataFrame) -> pd.DataFrame:
    """The rows of all frames that have a unit, with the columns that all of them have."""
    numbers = np.repeat(frames.index, [len(table["class"]) for table in tables])
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in shared}
    rows = pd.DataFrame({"frame": frames.frame.array[numbers], **columns, "unit": frames.unit.to_numpy()[numbers]})
    return rows[rows.unit >= 0].reset_index(drop=True)


class _Assessed(NamedTuple):
    """What is kept of one frame."""

    row: dict[str, Any]
    segments: dict[str, np.ndarray]
    """Those that are labelled and not background."""
    classes: dict[str, np.ndarray]
    fingerprint: np.ndarray
    pixel_maps: tuple[Any, ...] | None
    """What `PixelMetrics.add` takes."""
    missed: Any
    repair_counts: np.ndarray


def _assess(estimator: QualityEstimator, pixels: bool, source: Source) -> _Assessed:
    frame, known = source.load(), estimator._fitted.fingerprints
    result, its_fingerprint = estimator._assess_frame(frame, pixels), fingerprint(frame)
    row = {
        "frame": readable(source.name),
        "miou": result.true_miou,
        "miou_estimate": result.miou,
        "dice": result.true_dice,
        "dice_estimate": result.dice,
        "mean_entropy": result.mean_entropy,
        "soft_miou": result.soft_iou,
        "soft_dice": result.soft_dice,
    }
    columns = {name: result.segment_columns[name] for name in _COLUMNS}
    columns["doubt"] = least_doubt(frame, result.segment_map, len(columns["id"]))
    has_target = ~np.isnan(columns["iou"]) & ~result.segment_columns["background"]
    pixel_maps = None
    if pixels and (known is None or not seen_before(its_fingerprint[None], known)[0]):
        labelled = (frame.labels != UNLABELLED) & (result.predicted >= 0)
        pixel_maps = result.p_error, result.predicted != frame.labels, labelled
    segments = {name: column[has_target] for name, column in columns.items()}
    missed = None
    if (objects := result.missed_objects) and result.true_misses:
        found, count = result.true_misses.found, len(result.true_misses.objects)
        missed = FrameMisses(objects.p_missed, found, count, float(objects.expected().sum()))
    assert frame.labels is not None
    counts = np.stack(
        [class_counts(mask, frame.labels, frame.n_classes) for mask in (result.predicted, result.repaired())]
    )
    return _Assessed(row, segments, result.class_columns, its_fingerprint, pixel_maps, missed, counts)

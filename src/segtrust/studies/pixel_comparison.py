"""Pixel uncertainties side by side on the user's frames, as in the QIPF paper's table 1 and figures 4 and 5."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from segtrust._learn.folds import group_numbers, last_fold
from segtrust._runtime.errors import InputError
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust._runtime.types import (
    Classes,
    Groups,
    Heatmaps,
    Outputs,
    PerFrame,
)
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.frame import UNLABELLED
from segtrust.data.source import Source
from segtrust.inputs import Inputs, gather_inputs
from segtrust.metrics.patches import SWEEP, PatchMetrics
from segtrust.metrics.pixels import PixelMetrics
from segtrust.opinions.ensembles import ENSEMBLE, Passes, with_disagreement
from segtrust.pixels.method import segment_map_of, segment_means
from segtrust.pixels.softmax import softmax_maps
from segtrust.report.pixel_plots import Picture, curves_plot, maps_plot
from segtrust.report.views import reduction
from segtrust.studies.comparison import gather_test_inputs, open_sets
from segtrust.studies.pixel_methods import Methods, Rater, fit_methods

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RANGE_FRAMES = 32  # The fitting frames on which each method's least and greatest value are found.
_PICTURES, _PICTURE_PIXELS = 4, 100_000  # The test frames that `maps_plot` shows, and the size that they shrink to.


class Row(NamedTuple):
    """What names a row of the table."""

    method: str
    averaged: str


class _Case(NamedTuple):
    """A frame that is not read yet."""

    source: Source
    passes: Mapping[str, Any]
    """Its further passes, under "ensemble" and "dropout"."""


@dataclass(frozen=True, eq=False)
class PixelComparison:
    """How well each of several uncertainties finds the wrong pixels."""

    table: pd.DataFrame
    """Two rows for each method: `averaged` is "pixels" for its own map, and "segments" for its segment means."""
    curves: pd.DataFrame
    """For the same rows, the patch metrics at each threshold `t`."""
    pictures: Sequence[Picture]

    def curves_plot(self) -> Figure:
        """The patch metrics over the thresholds: the QIPF paper's figure 5."""
        return curves_plot(self.curves)

    def maps_plot(self) -> Figure:
        """Each method's segment means on a few frames: the QIPF paper's figure 4."""
        return maps_plot(self.pictures)

    def __repr__(self) -> str:
        return self.table.round(3).to_string(index=False)


def compare_pixels(
    outputs: Outputs | Inputs,
    labels: PerFrame | None = None,
    images: PerFrame | None = None,
    ignore: int | Sequence[int] | None = None,
    groups: Groups | None = None,
    *,
    methods: Methods = None,
    test_outputs: Outputs | Inputs | None = None,
    test_labels: PerFrame | None = None,
    test_images: PerFrame | None = None,
    bank: PerFrame | None = None,
    ensemble: Sequence[Outputs] = (),
    test_ensemble: Sequence[Outputs] = (),
    passes: Passes | None = None,
    heatmaps: Heatmaps | None = None,
    test_heatmaps: Heatmaps | None = None,
    classes: Classes | None = None,
    layout: str | None = None,
    kind: str | None = None,
) -> PixelComparison:
    """Measure how well each of several uncertainties finds the wrong pixels.

    Parameters
    ----------
    outputs, labels, images, ignore, groups : as for `QualityEstimator.fit`
        The labelled frames.
    methods : sequence or mapping, optional
        Names such as "softmax", "entropy", "temperature", "ddu", "qipf" and "p_error". Or a dict from a title to a
        name, to a method such as `QIPF(...)`, or to a fitted `QualityEstimator`.
    test_outputs, test_labels, test_images : folder or sequence, optional
        The frames to score on. By default the last fifth of the frames or groups.
    bank : folder or sequence, optional
        The network's outputs on its training frames, for QIPF and DDU.
    ensemble, test_ensemble : sequence, optional
        Further members' outputs, or networks. Their disagreement adds two methods.
    passes : callable, optional
        From an image to the scores of dropout passes. Their disagreement adds two methods.
    heatmaps, test_heatmaps : mapping, optional
        Maps of your own by name, each a folder or a sequence, in which higher is less certain. Each adds a method.
    classes, layout, kind : optional
        How to read the frames; see `Conventions`.

    Returns
    -------
    PixelComparison
        Its `table` has two rows for each method: for its own map, and for that map's segment means. A higher `auroc`
        is better. `curves`, `curves_plot()` and `maps_plot()` show more.

    Examples
    --------
    >>> found = segtrust.compare_pixels("labelled/outputs", "labelled/labels", methods=["softmax", "entropy"])
    >>> best = found.table.nlargest(1, "auroc")
    """
    options = Conventions(ignore, layout, kind, classes)
    inputs = gather_inputs(outputs, labels, images, groups=groups, heatmaps=heatmaps, conventions=options)
    tested = gather_test_inputs(test_outputs, test_labels, test_images, heatmaps=test_heatmaps)
    given, needed = (tested.heatmaps, inputs.heatmaps) if tested else (test_heatmaps, None)
    if set(given or ()) != set(needed or ()):
        raise InputError("Give test_heatmaps, with the names of heatmaps, if and only if there are test frames.")
    # Members and passes are timed and rated each by itself, so they are not opened with the frames.
    ensemble, passes = ensemble or inputs.ensemble, passes or inputs.passes
    test_ensemble = test_ensemble or (tested.ensemble if tested else ())
    dataset, test = open_sets(
        replace(inputs, ensemble=(), passes=None), tested and replace(tested, ensemble=(), passes=None)
    )
    return compare_methods(
        dataset, test, methods, bank=bank, ensemble=ensemble, test_ensemble=test_ensemble, passes=passes
    )


def compare_methods(
    dataset: Dataset,
    test: Dataset | None,
    methods: Methods = None,
    *,
    bank: Any = None,
    ensemble: Sequence[Any] = (),
    test_ensemble: Sequence[Any] = (),
    passes: Passes | None = None,
) -> PixelComparison:
    """`compare_pixels` for open datasets."""
    if len(test_ensemble) != (len(ensemble) if test else 0):
        raise InputError("Give the ensemble's outputs for the test frames if and only if there are test frames.")
    units, cases = group_numbers(dataset.names, dataset.groups), _cases(dataset, ensemble, passes)
    held = last_fold(units)
    fitting = np.arange(len(dataset)) if test else np.flatnonzero(~held)
    if not len(fitting):
        raise InputError("There are too few frames or groups to both fit and test. Give more, or give test frames.")
    tested = _cases(test, test_ensemble, passes) if test else [cases[i] for i in np.flatnonzero(held)]
    bank = None if bank is None else open_dataset(bank, conventions=dataset.spec)
    raters = fit_methods(methods, replace(dataset.subset(fitting), heatmaps={}), bank)
    for_ranges = [cases[i] for i in fitting[:: math.ceil(len(fitting) / _RANGE_FRAMES)]]
    return _measure(tested, raters, _ranges(for_ranges, raters), dataset.spec.class_colours)


def _cases(dataset: Dataset, ensemble: Sequence[Any], passes: Passes | None) -> list[_Case]:
    sets = {"ensemble": with_disagreement(dataset, ensemble), "dropout": with_disagreement(dataset, passes=passes)}
    readers = {name: frames.side_inputs[ENSEMBLE] for name, frames in sets.items() if frames is not dataset}
    return [_Case(source, {name: read(i) for name, read in readers.items()}) for i, source in enumerate(dataset)]


class _RatedFrame:
    """One frame with every method's map, each made when it is asked for."""

    def __init__(self, case: _Case, raters: Mapping[str, Rater]) -> None:
        self._case, self._raters, self.frame = case, raters, case.source.load()
        self.predicted = on_host(softmax_maps(self.frame).predicted)
        self.segment_map = segment_map_of(self.predicted)
        if taken := self.frame.heatmaps.keys() & raters.keys():
            raise InputError(f"A heatmap and a method are both called {taken.pop()}. Rename one.")

    def maps(self) -> Iterator[tuple[Row, np.ndarray, float]]:
        """Each row's map, and the seconds that it took."""
        for name, values, seconds in self._timed():
            yield Row(name, "pixels"), values, seconds
            yield Row(name, "segments"), segment_means(values, self.segment_map), seconds

    def _timed(self) -> Iterator[tuple[str, np.ndarray, float]]:
        for name, rater in self._raters.items():
            start = time.perf_counter()
            yield name, on_host(rater.rate(self.frame)), time.perf_counter() - start
        for name, passes in self._case.passes.items():
            start = time.perf_counter()
            found, seconds = passes.disagreement(self.frame, self._case.source), time.perf_counter() - start
            yield f"{name}:std", on_host(found.std), seconds
            yield f"{name}:information", on_host(found.mutual_information), seconds
        for name, values in self.frame.heatmaps.items():
            yield name, on_host(values), np.nan


def _ranges(cases: Sequence[_Case], raters: Mapping[str, Rater]) -> dict[Row, tuple[float, float]]:
    """The least and the greatest value of each row's maps."""
    extremes: dict[Row, list[float]] = defaultdict(list)
    for case in track(cases, "Finding each method's range", len(cases)):
        rated = _RatedFrame(case, raters)
        for row, values, _ in rated.maps():
            known = values[rated.predicted >= 0]
            extremes[row] += [float(known.min()), float(known.max())] if len(known) else []
    return {row: (min(values, default=0), max(values, default=0)) for row, values in extremes.items()}


def _measure(
    cases: Sequence[_Case], raters: Mapping[str, Rater], ranges: Mapping[Row, tuple[float, float]], colours: np.ndarray
) -> PixelComparison:
    metrics = {row: (PixelMetrics(), PatchMetrics(*extent)) for row, extent in ranges.items()}
    times, pictures = defaultdict(list), []
    for number, case in enumerate(track(cases, "Comparing pixel scores", len(cases))):
        rated, shown = _RatedFrame(case, raters), {}
        labels = np.asarray(rated.frame.labels)
        labelled, wrong = labels != UNLABELLED, rated.predicted != labels
        view = _pictured_pixels(wrong & labelled)
        for row, values, seconds in rated.maps():
            for metric in metrics[row]:
                metric.add(values, wrong, labelled)
            times[row].append(seconds)
            if row.averaged == "segments" and row.method != "constant":
                scaled = np.interp(values[view], ranges[row], (0, 1))
                shown[row.method] = np.where(rated.predicted[view] < 0, np.nan, scaled)
        if number % math.ceil(len(cases) / _PICTURES) == 0:
            mistaken, known = (segment_means(mask, rated.segment_map)[view] for mask in (wrong & labelled, labelled))
            mostly_wrong = np.where(known > 0, mistaken >= known / 2, np.nan)
            pictures.append(Picture(case.source.name, colours[rated.predicted[view]], mostly_wrong, shown))

    rows, curves = [], []
    for row, (pixels, patches) in metrics.items():
        fit_seconds = raters[row.method].fit_seconds if row.method in raters else np.nan
        costs = {"ms": 1e3 * np.median(times[row]), "fit_seconds": fit_seconds}
        rows.append(row._asdict() | pixels.summary() | patches.summary() | costs)
        curves.append(pd.DataFrame(row._asdict() | {"t": SWEEP, "threshold": patches.thresholds} | patches.curves()))
    table = pd.DataFrame(rows).sort_values("averaged", kind="stable", ignore_index=True)
    return PixelComparison(table, pd.concat(curves, ignore_index=True), pictures)


def _pictured_pixels(wrong: np.ndarray) -> tuple[Any, ...]:
    """The index that makes a small 2D picture of a map. Of a volume, it takes the slice with the most mistakes."""
    depth = [wrong.sum((1, 2)).argmax()] if wrong.ndim == 3 else []
    return (*depth, *reduction(wrong.shape[-2:], _PICTURE_PIXELS))

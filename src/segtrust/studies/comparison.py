"""Several meta-models on the same graphs, over several seeds, as in the paper's tables 2 and 3."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from typing import Any

import numpy as np
import pandas as pd

from segtrust._learn.folds import last_fold
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.types import Classes, Groups, Model, Outputs, PerFrame
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset
from segtrust.estimator.examples import collect, read_examples, without_background
from segtrust.estimator.fit import extractor_for
from segtrust.inputs import Inputs, gather_inputs
from segtrust.metrics.breakdown import paper_f1
from segtrust.metrics.segments import auroc, r2
from segtrust.models.ensemble import Ensemble
from segtrust.models.factory import make_model, needs_of, new_model
from segtrust.models.paper.two_tasks import CollapseError, known_targets
from segtrust.models.protocol import Needs, View

MODELS = ("linear", "boosting", "LS:no-edges", "LS", "default")
METRICS = ("auroc", "f1", "r2")


@dataclass(frozen=True)
class _Split:
    """The graphs to train and to test on, for all models with the same needs."""

    training: list[View]
    groups: np.ndarray
    test: list[View]
    n_classes: int
    feature_groups: list[str]


def compare(
    outputs: Outputs | Inputs,
    labels: PerFrame | None = None,
    models: Sequence[Model] = MODELS,
    images: PerFrame | None = None,
    ignore: int | Sequence[int] | None = None,
    groups: Groups | None = None,
    *,
    test_outputs: Outputs | Inputs | None = None,
    test_labels: PerFrame | None = None,
    test_images: PerFrame | None = None,
    seeds: int = 5,
    classes: Classes | None = None,
    background: int | None = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    threshold: float | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Train several meta-models on the same frames, and score them side by side.

    Parameters
    ----------
    outputs, labels : as for `QualityEstimator.fit`
        The labelled frames.
    models : sequence
        Each is a `model` that `QualityEstimator` takes.
    images, ignore, groups : optional
        As for `QualityEstimator.fit`.
    test_outputs, test_labels, test_images : folder or sequence, optional
        The frames to score on. By default the last fifth of the frames or groups.
    seeds : int, default 5
        How often each model is trained.
    classes, background, layout, kind, size, threshold : optional
        How to read the frames; see `Conventions`.
    device : str, default "cpu"
        Where to train.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    pandas.DataFrame
        A row for each `model`: the mean and deviation over seeds of `auroc`, `f1` and `r2`, where higher is better.
        `collapsed` counts the training runs that were thrown away, and `failed` the seeds that gave no model at all.

    Examples
    --------
    >>> table = segtrust.compare("labelled/outputs", "labelled/labels", ["linear"], seeds=1)
    >>> scores = table[["model", "auroc", "r2"]]
    """
    options = Conventions(ignore, layout, kind, classes, background, size, threshold)
    inputs = gather_inputs(outputs, labels, images, groups=groups, conventions=options)
    datasets = open_sets(inputs, gather_test_inputs(test_outputs, test_labels, test_images))
    return compare_models(*datasets, models, seeds, device, scheduler)


def gather_test_inputs(outputs: Any, labels: Any, images: Any, **others: Any) -> Inputs | None:
    """The frames to score on, if any part of them is given."""
    if outputs is labels is images is None:
        return None
    inputs = gather_inputs(outputs, labels, images, **others)
    if inputs.outputs is None or inputs.labels is None:
        raise InputError("Test frames need both outputs and labels.")
    return inputs


def open_sets(fitting: Inputs, test: Inputs | None) -> tuple[Dataset, Dataset | None]:
    """The frames to fit on, and those to score on, which are read in the same way."""
    dataset = fitting._require_labels("A comparison")._open()
    return dataset, test._require_labels("A comparison")._open(dataset.spec) if test else None


def compare_models(
    dataset: Dataset,
    test: Dataset | None,
    models: Sequence[Any],
    seeds: int,
    device: str,
    scheduler: str | None,
) -> pd.DataFrame:
    """`compare` for open datasets."""
    if not isinstance(models, list | tuple) or not models or seeds < 1:
        raise InputError('Give a list of models, such as ["linear", "LS"], and at least one seed.')
    names = [new_model(model, 2).spec for model in models]
    # Models with the same needs share one set of graphs.
    kinds = {needs_of(model): model for model in models}
    splits = {kind: _split(dataset, test, model, scheduler) for kind, model in kinds.items()}
    jobs = list(product(models, range(seeds)))
    results = list(
        track(bounded_map(partial(_train_and_score, splits, device), jobs, scheduler), "Training", len(jobs))
    )

    runs = pd.DataFrame(results, columns=[*METRICS, "collapsed", "failed", "seconds"])
    by_model = runs.groupby(runs.index // seeds)
    table = pd.DataFrame({"model": names})
    for metric in METRICS:
        table[metric], table[f"{metric}_std"] = by_model[metric].mean(), by_model[metric].std(ddof=0)
    return table.join(by_model.agg({"collapsed": "sum", "failed": "sum", "seconds": "mean"}))


def _split(dataset: Dataset, test: Dataset | None, model: Any, scheduler: str | None) -> _Split:
    first = dataset[0].load()
    extractor, feature_groups = extractor_for(model, first)
    examples, units, _ = collect(dataset, extractor, perturb=needs_of(model).perturbed_copies, scheduler=scheduler)
    views = [part for example in examples for part in example.parts]
    if test is None:
        held = last_fold(units)
        views, units, test_views = list(compress(views, ~held)), units[~held], list(compress(views, held))
    else:
        test_views = [example.view for example in read_examples(test, extractor, scheduler=scheduler)]
    test_views = [without_background(view, dataset.spec.background) for view in test_views]
    if not units.any() or not all(known_targets(part, "iou")[1].any() for part in (views, test_views)):
        raise InputError("There are too few labelled segments to both train and test. Give more frames or groups.")
    return _Split(views, units, test_views, first.n_classes, feature_groups)


def _train_and_score(splits: Mapping[Needs, _Split], device: str, job: tuple[Any, int]) -> dict[str, float]:
    """Train one model with one seed, and score it."""
    spec, seed = job
    split, start = splits[needs_of(spec)], time.perf_counter()
    # In a fresh context, a model draws no progress bars of its own.
    estimates, collapsed = Context().run(_estimates, split, spec, seed, device)
    row = {"collapsed": collapsed, "failed": int(not estimates), "seconds": time.perf_counter() - start}
    if not estimates:
        return row
    iou, known = known_targets(split.test, "iou")
    p_false, estimate = np.concatenate(estimates, 1)[:, known]
    return row | {"auroc": auroc(iou == 0, p_false), "f1": paper_f1(iou, p_false), "r2": r2(iou, estimate)}


def _estimates(split: _Split, spec: Any, seed: int, device: str) -> tuple[list[Any], int]:
    """(p_false, IoU) for each test frame, or nothing if every run collapsed; and how many runs did."""
    if needs_of(spec).ensemble:
        new = partial(new_model, spec, split.n_classes, split.feature_groups)
        ensemble = Ensemble.fit(new, split.training, split.groups, seed, device)
        return [ensemble.rate(view)[:2] for view in split.test], 0
    model = make_model(spec)
    try:
        model.fit(split.training, split.groups, seed, device)
    except CollapseError:
        return [], sum(model.collapses.values())
    return [model.predict(view) for view in split.test], sum(model.collapses.values())

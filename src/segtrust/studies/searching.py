"""The architecture search, from a user's frames to a folder of results."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.types import Classes, Groups, Heatmaps, Outputs, PerFrame
from segtrust.data.conventions import Conventions
from segtrust.estimator.examples import paper_graphs
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import is_url
from segtrust.io.tables import write_table
from segtrust.models.paper.search import search_graphs
from segtrust.models.paper.specs import EPOCHS
from segtrust.models.paper.two_tasks import TASKS
from segtrust.report import plots

SCORE_NAMES = {"p_false": "AUROC", "iou": "R²"}


def search(
    outputs: Outputs | Inputs,
    labels: PerFrame | None,
    folder: str | os.PathLike[str],
    images: PerFrame | None = None,
    ignore: int | Sequence[int] | None = None,
    groups: Groups | None = None,
    *,
    task: str = "p_false",
    trials: int = 50,
    epochs: int = EPOCHS,
    seed: int = 0,
    heatmaps: Heatmaps | None = None,
    classes: Classes | None = None,
    background: int | None = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    threshold: float | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Search the graph paper's architectures for the best meta-model. It needs the extra `search`.

    Parameters
    ----------
    outputs, labels : as for `QualityEstimator.fit`
        The labelled frames. The last fifth of the frames or groups scores the trials.
    folder : path
        A local folder for the study. Called again, the search goes on from there.
    images, ignore, groups : optional
        As for `QualityEstimator.fit`.
    task : {"p_false", "iou"}, default "p_false"
        The first ranks trials by AUROC, and the second by R².
    trials : int, default 50
        Search until the folder holds so many.
    epochs : int, default 200
        The length of a trial that is not pruned.
    seed : int, default 0
        With the same number of workers, the same seed repeats a search.
    heatmaps : mapping, optional
        Further pixel scores by name, each a folder or a sequence.
    classes, background, layout, kind, size, threshold : optional
        How to read the frames; see `Conventions`.
    device : str, default "cpu"
        Where to train.
    scheduler : str, optional
        The address of a Dask cluster to run on.

    Returns
    -------
    pandas.DataFrame
        A row for each trial, the winner first. `QualityEstimator` takes any value of `spec` as its model.

    Examples
    --------
    >>> trials = segtrust.search("labelled/outputs", "labelled/labels", "search", trials=1, epochs=16)
    >>> winner = segtrust.QualityEstimator(trials.spec[0])
    """
    import_extra("optuna", "search")
    if task not in TASKS:
        raise InputError(f"task must be {' or '.join(TASKS)}, not {task!r}.")
    if trials < 1 or epochs < 1:
        raise InputError("A search needs at least one trial and one epoch.")
    if is_url(folder):
        raise InputError(f"{folder}: a search keeps an SQLite file, which needs a local folder.")
    options = Conventions(ignore, layout, kind, classes, background, size, threshold)
    inputs = gather_inputs(outputs, labels, images, groups=groups, heatmaps=heatmaps, conventions=options)
    graphs, units = paper_graphs(inputs._require_labels("A search")._open(), scheduler)
    table = search_graphs(graphs, units, Path(folder, "study.db"), task, trials, epochs, seed, device, scheduler)
    write_table(Path(folder, "trials.csv"), table)
    if table.outcome[0] != "complete":
        raise InputError(
            f"{folder}: all {len(table)} trials collapsed. Run more trials or epochs, or give more frames."
        )
    plots.save(plots.search_plot(table, SCORE_NAMES[task]), Path(folder, "search.png"))
    return table

"""The architecture search, from a user's frames to a folder of results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from segtrust._runtime.errors import InputError, import_extra
from segtrust.data.conventions import Conventions
from segtrust.estimator.examples import paper_graphs
from segtrust.inputs import gather_inputs
from segtrust.io.files import is_url
from segtrust.io.tables import write_table
from segtrust.models.paper.search import search_graphs
from segtrust.models.paper.specs import EPOCHS
from segtrust.models.paper.two_tasks import TASKS
from segtrust.report import plots

SCORE_NAMES = {"p_false": "AUROC", "iou": "R²"}


def search(
    outputs: Any,
    labels: Any,
    folder: str | os.PathLike[str],
    images: Any = None,
    ignore: int | Sequence[int] | None = None,
    groups: Any = None,
    *,
    task: str = "p_false",
    trials: int = 50,
    epochs: int = EPOCHS,
    seed: int = 0,
    heatmaps: Mapping[str, Any] | None = None,
    classes: Any = None,
    background: int | None = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    threshold: float | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Look for the best graph network, until `folder` holds `trials` trials. Returns them, the winner first.

    task: "p_false" ranks by AUROC and "iou" by R², on the last fifth of the frames or groups.
    The other arguments are those of `QualityEstimator.fit`, which takes any value of the column `spec` as its model.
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
    graphs, units = paper_graphs(inputs.require_labels("A search").open(), scheduler)
    table = search_graphs(graphs, units, Path(folder, "study.db"), task, trials, epochs, seed, device, scheduler)
    write_table(Path(folder, "trials.csv"), table)
    if table.outcome[0] != "complete":
        raise InputError(
            f"{folder}: all {len(table)} trials collapsed. Run more trials or epochs, or give more frames."
        )
    plots.save(plots.search_plot(table, SCORE_NAMES[task]), Path(folder, "search.png"))
    return table

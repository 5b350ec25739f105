"""Bayesian search over the paper's architectures, on Optuna with SQLite.

Only this process touches the study. A trial leaves with the scores that it has to reach and comes back with its
own, so that it can run on a thread or on a Dask worker alike.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from segtrust._learn.folds import last_fold
from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.metrics.segments import auroc, r2
from segtrust.models.paper.graph_networks import Trained, check_device
from segtrust.models.paper.specs import KINDS, Architecture, Layer
from segtrust.models.paper.training import Run
from segtrust.models.paper.two_tasks import Standardiser, Task, known_targets, varies
from segtrust.models.protocol import Graph

_TRIALS_BEFORE_PRUNING = 5
"""The median of fewer trials would prune by chance."""


class _Trial(NamedTuple):
    number: int
    architecture: Architecture
    least_scores: dict[int, float]
    """The validation score below which the trial is pruned, by epoch."""


class _Result(NamedTuple):
    number: int
    outcome: str
    scores: dict[int, float]


def search_graphs(
    graphs: Sequence[Graph],
    groups: np.ndarray,
    file: Path,
    task: Task,
    trials: int,
    epochs: int,
    seed: int,
    device: str,
    scheduler: str | None,
) -> pd.DataFrame:
    """Run trials until the study in `file` has `trials` of them. Returns a row for each, the winner first."""
    optuna = import_extra("optuna", "search")
    held = last_fold(groups)
    training, validation = list(compress(graphs, ~held)), list(compress(graphs, held))
    if not (varies(training, task) and varies(validation, task)):
        raise InputError(
            "A search needs right and false segments both in the first four fifths of the frames or groups, "
            "and in the last fifth. Give it more labelled frames."
        )
    standardise = Standardiser.fit(training)
    work = partial(_run, list(map(standardise, training)), list(map(standardise, validation)), task, seed, device)

    study = _open_study(optuna, file, {"task": task, "epochs": epochs, "data": _fingerprint(graphs, held)})
    # Seeded by the number of trials too, or a resumed search would draw its first trials again.
    sampler_seed = np.random.SeedSequence([seed, len(study.trials)]).generate_state(1)[0]
    study.sampler = optuna.samplers.TPESampler(seed=int(sampler_seed), constant_liar=True)
    left = max(trials - len(_finished(study)), 0)
    asked = {}

    def propose() -> Iterator[_Trial]:
        for _ in range(left):
            trial = study.ask()
            asked[trial.number] = trial
            yield _Trial(trial.number, _suggest(trial, epochs), _least_scores(study, epochs))

    for result in track(bounded_map(work, propose(), scheduler), "Trials", left):
        trial = asked.pop(result.number)
        for epoch, score in result.scores.items():
            trial.report(score, epoch)
        trial.set_user_attr("outcome", result.outcome)
        if result.outcome == "complete":
            study.tell(trial, result.scores[epochs])
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return _table(study, epochs)


def _open_study(optuna: Any, file: Path, settings: dict[str, Any]) -> Any:
    from sqlalchemy import URL
    from sqlalchemy.exc import DatabaseError

    file.parent.mkdir(parents=True, exist_ok=True)
    address = URL.create("sqlite", database=str(file.resolve())).render_as_string()
    try:
        study = optuna.create_study(storage=address, study_name="segtrust", direction="maximize", load_if_exists=True)
    except DatabaseError as error:
        raise InputError(f"{file}: cannot open this as a search ({error.orig}). Choose another folder.") from error
    stored = study.user_attrs.get("settings", settings)
    if changed := [name for name in settings if stored[name] != settings[name]]:
        raise InputError(f"{file}: the search there differs in its {' and '.join(changed)}. Choose another folder.")
    study.set_user_attr("settings", settings)
    for trial in study.trials:
        if trial.state.name == "RUNNING":  # Left by a search that was killed.
            study.enqueue_trial(trial.params)
            study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
    return study


def _fingerprint(graphs: Sequence[Graph], held: np.ndarray) -> str:
    """Tells data sets and splits apart, but not the last bits of features, in which machines may differ."""
    digest = hashlib.sha256(repr((held.tolist(), [graph.features.shape for graph in graphs])).encode())
    digest.update(known_targets(graphs, "iou")[0].tobytes())
    return digest.hexdigest()


def _suggest(trial: Any, epochs: int) -> Architecture:
    """A draw from the paper's space: 2 to 4 layers, widths from 10 to 400, and rates from 0.001 to 0.2."""
    hidden = [
        Layer(trial.suggest_categorical(f"kind_{i}", list(KINDS)), trial.suggest_int(f"width_{i}", 10, 400))
        for i in range(1, trial.suggest_int("depth", 2, 4))
    ]
    last = Layer(trial.suggest_categorical("kind_last", list(KINDS)), 1)
    rate = trial.suggest_float("rate", 0.001, 0.2, log=True)
    return Architecture((*hidden, last), float(f"{rate:.3g}"), epochs=epochs)


def _finished(study: Any) -> list[Any]:
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.name in ("COMPLETE", "PRUNED")]


def _least_scores(study: Any, epochs: int) -> dict[int, float]:
    """After an eighth, a quarter and half of its epochs, a trial must match the median of those that got so far."""
    least_scores = {}
    for epoch in {epochs // 8, epochs // 4, epochs // 2} - {0}:
        scores = [trial.intermediate_values[epoch] for trial in _finished(study) if epoch in trial.intermediate_values]
        least_scores[epoch] = float(np.median(scores)) if len(scores) >= _TRIALS_BEFORE_PRUNING else -np.inf
    return least_scores


def _run(training: list[Graph], validation: list[Graph], task: Task, seed: int, device: str, trial: _Trial) -> _Result:
    check_device(device)
    architecture = trial.architecture
    run = Run(architecture, task, training, validation, np.random.default_rng([seed, trial.number]), device)
    targets, known = known_targets(validation, task)
    scores: dict[int, float] = {}
    for epoch in range(1, architecture.epochs + 1):
        run.epoch()
        if run.stalled:
            break
        if epoch in trial.least_scores or epoch == architecture.epochs:
            if (weights := run.best_weights()) is not None:
                estimates = np.concatenate(list(map(Trained(architecture, weights).rate, validation)))[known]
                scores[epoch] = (auroc if task == "p_false" else r2)(targets, estimates)
            if scores.get(epoch, -np.inf) < trial.least_scores.get(epoch, -np.inf):
                return _Result(trial.number, "pruned", scores)
    if architecture.epochs in scores:
        return _Result(trial.number, "complete", scores)
    return _Result(trial.number, "collapsed", {})


def _table(study: Any, epochs: int) -> pd.DataFrame:
    rows = []
    for trial in _finished(study):
        architecture = _suggest(trial, epochs)  # A finished trial answers with the values that it had.
        layers = architecture.layers
        rows.append(
            {
                "trial": trial.number,
                "spec": str(architecture),
                "outcome": trial.user_attrs["outcome"],
                "score": trial.intermediate_values.get(trial.last_step, np.nan),
                "depth": len(layers),
                "graph_layers": sum(layer.kind != "L" for layer in layers),
                "rate": architecture.rate,
            }
            | {f"width_{i}": trial.params.get(f"width_{i}", np.nan) if i < len(layers) else np.nan for i in (1, 2, 3)}
        )
    table = pd.DataFrame(rows)
    return table.iloc[np.lexsort((-table.score, table.outcome != "complete"))].reset_index(drop=True)

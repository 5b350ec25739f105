"""Tables 2 and 3 of Heinert, Tilgner, Palm and Rottmann, with segtrust's default estimator as an extra row."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

import segtrust
from reproduce.data import UNLABELLED
from reproduce.jobs import Job
from reproduce.study import Study, Subject
from reproduce.tables import markdown

# With no ensembles to train, these can take longer.
SUBJECTS = (Subject("strong", "DeepLabV3+", length=4), Subject("weak", "DeepLabV3+", frames=50, length=2))
PARTS = ("fit", "test")

# On Cityscapes, with WideResNet38 and with ResNet-18. Table 2 holds AUROC and F1, and table 3 R².
TABLE_2 = {
    "linear": ("95.06 / 82.09", "83.22 / 65.11"),
    "boosting": ("95.95 / 83.54", "84.46 / 66.06"),
    "LLLL": ("95.87 / 83.46", "84.59 / 66.57"),
    "LS:no-edges": ("95.95 / 83.48", "84.69 / 66.73"),
    "LSS:no-edges": ("95.89 / 83.33", "84.65 / 66.08"),
    "LLSS:no-edges": ("95.93 / 83.51", "84.65 / 66.32"),
    "GSGL": ("87.95 / 64.06", "80.79 / 59.43"),
    "LLSG": ("95.20 / 82.48", "83.11 / 65.31"),
    "LS": ("96.10 / 83.72", "85.00 / 67.14"),
    "LSS": ("96.11 / 83.81", "84.94 / 66.69"),
    "SSS": ("96.04 / 83.65", "84.73 / 66.22"),
    "LLSS": ("96.10 / 83.77", "84.83 / 66.77"),
    "LLSL": ("96.05 / 83.69", "84.84 / 66.35"),
    "default": ("", ""),
}
TABLE_3 = {
    "linear": ("83.45", "74.59"),
    "boosting": ("85.05", "77.41"),
    "LL": ("85.71", "78.27"),
    "LS:no-edges": ("85.67", "78.25"),
    "LLSL:no-edges": ("85.32", "77.92"),
    "LS": ("85.58", "78.29"),
    "LLS": ("85.39", "77.97"),
    "LSS": ("85.33", "53.05"),
    "LLSL": ("85.47", "78.20"),
    "default": ("", ""),
}
# The slowest start first, so that several workers end together.
_SLOWEST = ("LSS", "SSS", "LLSL", "LSS:no-edges", "LLSL:no-edges", "default", "GSGL")
MODELS = sorted(TABLE_2 | TABLE_3, key=lambda model: model not in _SLOWEST)


def jobs(study: Study, subjects: Sequence[Subject]) -> list[Job]:
    found = []
    for model in MODELS:
        for subject in subjects:
            needs = [study.outputs(subject, part) for part in PARTS]
            found.append(Job(_result(study, subject, model), partial(_compare, study, subject, model), needs))
    return found


def report(study: Study, subjects: Sequence[Subject]) -> str:
    rows = {
        (subject.name, model): pd.read_csv(_result(study, subject, model)).iloc[0]
        for subject in subjects
        for model in MODELS
    }

    def table(published: dict[str, tuple[str, str]], metrics: Sequence[str]) -> str:
        measured = (
            [
                " / ".join(_mean_and_deviation(rows[subject.name, model], name) for name in metrics)
                for subject in subjects
            ]
            for model in published
        )
        return markdown(
            ["model", *(subject.name for subject in subjects), "paper, WRN38", "paper, RN18"],
            [[model, *ours, *theirs] for (model, theirs), ours in zip(published.items(), measured, strict=True)],
        )

    trouble = [
        [name, model, row["collapsed"], row["failed"]]
        for (name, model), row in rows.items()
        if row["collapsed"] or row["failed"]
    ]
    return "\n\n".join(
        [
            study.accuracies(subjects),
            "Table 2: AUROC / F1 of finding false positives (%)",
            table(TABLE_2, ("auroc", "f1")),
            "Table 3: R² of the adjusted IoU (%)",
            table(TABLE_3, ("r2",)),
            markdown(["network", "model", "trainings that collapsed", "seeds without a model"], trouble),
        ]
    )


def _mean_and_deviation(row: pd.Series, metric: str) -> str:
    return f"{100 * row[metric]:.2f} ± {100 * row[f'{metric}_std']:.2f}"


def _result(study: Study, subject: Subject, model: str) -> Path:
    return study.results(subject) / f"graph-{model.replace(':', '-')}.csv"


def _spec(model: str, epochs: int) -> str:
    """A spec has a network for each task. One that no table shows is a single neuron, which halves the time."""
    if model in ("linear", "boosting", "default"):
        return model
    name, *options = model.split(":")
    networks = "/".join(name if model in table else "L@0.01" for table in (TABLE_2, TABLE_3))
    return ":".join([networks, *options, f"epochs={epochs}"])


def _compare(study: Study, subject: Subject, model: str, target: Path) -> None:
    segtrust.compare(
        study.outputs(subject, "fit"),
        study.labels("fit"),
        [_spec(model, study.scale.epochs)],
        study.images("fit"),
        UNLABELLED,
        test_outputs=study.outputs(subject, "test"),
        test_labels=study.labels("test"),
        test_images=study.images("test"),
        seeds=study.scale.seeds,
    ).to_csv(target, index=False)

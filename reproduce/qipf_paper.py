"""Table 1 of Singh and Principe, with segtrust's p_error and the trivial constant score as extra rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import segtrust
from reproduce.architectures import ARCHITECTURES
from reproduce.data import UNLABELLED, files
from reproduce.jobs import Job
from reproduce.study import Study, Subject
from reproduce.tables import markdown

SUBJECTS = tuple(Subject(name, name) for name in ("FCN-8", "SegNet", "PSPNet", "U-Net"))
PARTS = ("fit", "test", "train")
ROWS = ("QIPF", "ensemble", "dropout", "softmax", "QIPF-learned", "p_error", "constant")
RANGE_FRAMES = 12  # Of `fit`. Passes are costly, and there they only set the thresholds' range and the dropout rate.

# Patch accuracy, patch uncertainty and PAvPU on CamVid, for the first four rows.
PUBLISHED = {
    "FCN-8": ("0.93 / 0.85 / 0.92", "0.86 / 0.69 / 0.81", "0.83 / 0.26 / 0.79", "0.89 / 0.73 / 0.85"),
    "SegNet": ("0.78 / 0.66 / 0.77", "0.66 / 0.65 / 0.69", "0.68 / 0.19 / 0.55", "0.62 / 0.24 / 0.51"),
    "PSPNet": ("0.92 / 0.83 / 0.89", "0.90 / 0.75 / 0.86", "0.82 / 0.65 / 0.77", "0.79 / 0.58 / 0.73"),
    "U-Net": ("0.96 / 0.90 / 0.94", "0.86 / 0.71 / 0.83", "0.62 / 0.05 / 0.46", "0.79 / 0.49 / 0.71"),
}


def jobs(study: Study, subjects: Sequence[Subject]) -> list[Job]:
    found = []
    for subject in subjects:
        outputs = [study.outputs(subject, part) for part in PARTS]
        for name in ("p_error", "QIPF", "QIPF-learned", "softmax"):
            found.append(Job(_result(study, subject, name), partial(_score_method, study, subject, name), outputs))
        training = study.training_jobs(subject, study.scale.members)
        found += training[1:]
        for name, make, needs in (
            ("dropout", _dropout_maps, outputs),
            ("ensemble", _ensemble_maps, [job.target for job in training]),
        ):
            # The user's network may have no layers to drop, and comes with as many members as they gave.
            if subject.architecture or name == "ensemble" and len(subject.own) > 1:
                maps = study.work / "maps" / subject.name / name
                score = partial(_score_maps, study, subject, maps)
                found.append(Job(maps, partial(make, study, subject), needs, runs_networks=True))
                found.append(Job(_result(study, subject, name), score, [maps, *outputs]))
    return found


def report(study: Study, subjects: Sequence[Subject]) -> str:
    rows = []
    for subject in subjects:
        results = [pd.read_csv(path) for name in ROWS if (path := _result(study, subject, name)).exists()]
        table = pd.concat(results).drop_duplicates(["method", "averaged"]).set_index(["method", "averaged"])
        published = dict(zip(ROWS, PUBLISHED.get(subject.architecture or "", ()), strict=False))
        for name in filter(table.index.unique("method").__contains__, ROWS):
            averaged, plain = table.loc[name, "segments"], table.loc[name, "pixels"]
            patches = " / ".join(f"{averaged[key]:.2f}" for key in ("patch_accuracy", "patch_uncertainty", "pavpu"))
            ranking = (f"{100 * score:.1f}" for score in (averaged.auroc, plain.auroc, plain.average_precision))
            rows.append([subject.name, name, patches, published.get(name, ""), *ranking])
    header = ["network", "method", "PA / PU / PAvPU", "paper, CamVid", "AUROC", "pixel AUROC", "pixel AP"]
    title = "Table 1. Maps are averaged over segments, as in the paper, except in the last two columns."
    return "\n\n".join([study.accuracies(subjects), title, markdown(header, rows)])


def _result(study: Study, subject: Subject, name: str) -> Path:
    return study.results(subject) / f"pixels-{name}.csv"


def _score_method(study: Study, subject: Subject, name: str, target: Path) -> None:
    qipfs = {
        "QIPF": segtrust.QIPF("pixel", study.scale.modes, "mode", megabytes=1024),
        "QIPF-learned": segtrust.QIPF("class", study.scale.modes, "learned"),
    }
    fit = study.outputs(subject, "fit"), study.labels("fit"), study.images("fit")
    _compare(study, subject, *fit, methods={name: qipfs.get(name, name)}).to_csv(target, index=False)


def _score_maps(study: Study, subject: Subject, maps: Path, target: Path) -> None:
    fit = (files(folder, RANGE_FRAMES) for folder in (study.outputs(subject, "fit"), study.labels("fit")))
    heatmaps = {"heatmaps": {maps.name: maps / "fit"}, "test_heatmaps": {maps.name: maps / "test"}}
    _compare(study, subject, *fit, methods=[], **heatmaps).to_csv(target, index=False)


def _compare(study: Study, subject: Subject, *fit: Any, **options: Any) -> pd.DataFrame:
    return segtrust.compare_pixels(
        *fit,
        ignore=UNLABELLED,
        test_outputs=study.outputs(subject, "test"),
        test_labels=study.labels("test"),
        test_images=study.images("test"),
        bank=study.outputs(subject, "train"),
        **options,
    ).table


def _dropout_maps(study: Study, subject: Subject, target: Path) -> None:
    network, layers = study.network(subject, batch_size=20), ARCHITECTURES[str(subject.architecture)].dropout_after
    labelled = (files(folder, RANGE_FRAMES) for folder in (study.labels("fit"), study.images("fit")))
    rate = segtrust.choose_dropout_rate(study.network(subject), *labelled, UNLABELLED, layers=layers)
    passes = partial(segtrust.dropout_passes, network, passes=study.scale.passes, rate=rate, layers=layers)
    _write_spreads(study, passes, target)
    (target / "rate.txt").write_text(f"{rate}\n")


def _ensemble_maps(study: Study, subject: Subject, target: Path) -> None:
    members = [study.network(subject, member) for member in range(len(subject.own) or study.scale.members)]
    _write_spreads(study, partial(segtrust.ensemble_passes, members), target)


def _write_spreads(study: Study, passes: Callable[[Path], Iterable[Any]], target: Path) -> None:
    """`segtrust.disagreement(passes).std` for each frame. All passes at once spare a shared GPU much waiting."""
    for part, most in (("fit", RANGE_FRAMES), ("test", None)):
        (target / part).mkdir(parents=True)
        for image in files(study.images(part), most):
            scores = torch.stack([torch.as_tensor(each) for each in passes(image)])
            probabilities = scores.softmax(1) if scores.min() < 0 else scores
            np.save(target / part / image.name, probabilities.var(0, correction=0).mean(0).sqrt().cpu().numpy())

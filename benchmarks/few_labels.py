"""Accuracy against the number of labelled frames: python -m benchmarks.few_labels WORKLOADS [NAME ...]

`check` picks the frames from the part `fit`, `fit --backbone dinov2` learns from them, and the other parts judge it.
With no frame the rater is `check` itself, on the part that is judged.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import segtrust
from benchmarks import workloads
from benchmarks.unlabelled import FAMILIAR, UNFAMILIAR, true_miou
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.metrics.segments import auroc
from segtrust.networks.backbone import Backbone
from segtrust.segments.graph import build_graph
from segtrust.unlabelled.learning import Lesson

Rater = Callable[[Frame], tuple[np.ndarray, float]]
"""From a frame to each segment's doubt, and the frame's score."""
_RESAMPLES = 100


def fitted_on(root: Path, name: str, frames: list[str], judged: segtrust.Inputs) -> segtrust.QualityEstimator:
    """As a user would fit: on a few outputs and their labels, and on the unlabelled frames that are to be rated."""
    given = workloads.inputs(root, name, "fit")
    files = {source.name: source.scores for source in given._open()}
    given = replace(given, outputs=[files[frame] for frame in sorted(frames)])
    unlabelled = {"unlabelled_outputs": judged.outputs, "unlabelled_images": judged.images}
    return segtrust.QualityEstimator().fit(given, backbone="dinov2", quiet=True, **unlabelled)


def compare(dataset: Dataset, raters: dict[int, Rater]) -> dict[int, np.ndarray]:
    """For each rater AUROC, Spearman, and the standard errors of their differences to the first rater's."""
    is_false, owner, truth = [], [], []
    doubts, scores = ({count: list[Any]() for count in raters} for _ in range(2))
    for position, source in enumerate(dataset):
        graph = build_graph(frame := source.load())
        known = ~np.isnan(graph.iou) & (graph.classes != dataset.spec.background)
        is_false.extend(graph.iou[known] == 0)
        owner.extend([position] * known.sum())
        truth.append(true_miou(graph, dataset.spec))
        for count, rate in raters.items():
            doubt, score = rate(replace(frame, labels=None))
            doubts[count].extend(doubt[known])
            scores[count].append(score)

    units = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    draws = np.random.default_rng(0).multinomial(
        units.max() + 1, np.ones(units.max() + 1) / (units.max() + 1), _RESAMPLES
    )

    def measured(count: int, times: np.ndarray) -> list[float]:
        segments = [np.repeat(each, times[owner]) for each in (is_false, doubts[count])]
        return [auroc(*segments), spearmanr(np.repeat(truth, times), np.repeat(scores[count], times))[0]]

    found = {
        count: 100 * np.array([measured(count, each) for each in [np.ones_like(units), *draws[:, units]]])
        for count in raters
    }
    return {count: np.append(each[0], (each - found[0])[1:].std(0)) for count, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--frames", type=int, nargs="+", default=[5, 10, 20, 50])
    arguments = parser.parse_args()
    print("workload      frames  AUROC  Spearman  (standard errors of the differences to 0 frames)")
    for name in arguments.names or dict(FAMILIAR + UNFAMILIAR):
        with tempfile.TemporaryDirectory() as folder:
            given = replace(workloads.inputs(arguments.root, name, "fit"), labels=None)
            # The choice needs no backbone, and a shorter list is the start of a longer one.
            chosen = segtrust.check(given, folder, backbone="none", pictures=0, label_next=max(arguments.frames))
        for part in workloads.parts(arguments.root, name):
            dataset = (judged := workloads.inputs(arguments.root, name, part))._open()
            models = {n: fitted_on(arguments.root, name, chosen.label_next[:n], judged) for n in arguments.frames}
            raters = {0: _checking(dataset)} | {count: _assessing(model) for count, model in models.items()}
            for count, figures in compare(dataset, raters).items():
                print(f"{name + '/' + part:14}{count:6}", *(f"{each:7.1f}" for each in figures), flush=True)


def _checking(dataset: Dataset) -> Rater:
    checker = Lesson(dataset, Backbone("dinov2")).learn()
    return lambda frame: ((found := checker.check_frame(frame)).segment_columns["suspicion"], found.score)


def _assessing(model: segtrust.QualityEstimator) -> Rater:
    return lambda frame: ((found := model._assess_frame(frame)).segment_columns["p_false"], found.miou)


if __name__ == "__main__":
    main()

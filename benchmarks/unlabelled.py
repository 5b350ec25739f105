"""How well `check` ranks without labels: python -m benchmarks.unlabelled WORKLOADS [--part fit] [NAME ...]

The labels only judge the results. Each row learns from the frames that it rates, as `check` does.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import workloads
from segtrust.data.dataset import Dataset
from segtrust.data.spec import InputSpec, MaskForm
from segtrust.models.heads.evidence import true_counts, true_iou
from segtrust.networks.backbone import Backbone
from segtrust.segments.graph import SegmentGraph, build_graph
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.learning import Lesson

FAMILIAR = [(name, "held") for name in ("strong", "aerial", "clothes", "defects", "heart", "polyps")]
UNFAMILIAR = [(name, "new") for name in ("drive", "aerial", "heart", "video")]
_FRAMES_FOR_PIXELS, _PIXEL_STEP = 30, 11


def as_masks(root: Path, name: str, part: str) -> Dataset:
    """The part with nothing but its predicted classes, which are read as a user's masks are."""
    dataset = workloads.inputs(root, name, part)._open()
    masks = [build_graph(source.load()).predicted for source in dataset]
    return replace(dataset, scores=masks.__getitem__, spec=replace(dataset.spec, masks=MaskForm(), layout="first"))


def true_miou(graph: SegmentGraph, spec: InputSpec) -> float:
    """1 where nothing is predicted and nothing is there."""
    iou = np.delete(true_iou(true_counts(graph, spec.n_classes)), [] if spec.background is None else spec.background)
    return 1.0 if np.isnan(iou).all() else float(np.nanmean(iou))


def measure(dataset: Dataset, checker: Checker, pixels: bool = True) -> dict[str, float]:
    """AUROC for false segments, Spearman with the true IoU of classes and frames, and AP for wrong pixels."""
    found: dict[str, list[np.ndarray]] = {name: [] for name in ("segments", "classes", "frames", "pixels")}
    rated = np.arange(dataset.spec.n_classes) != dataset.spec.background
    for position, source in enumerate(dataset):
        frame, with_pixels = source.load(), pixels and position % -(-len(dataset) // _FRAMES_FOR_PIXELS) == 0
        result, graph = checker.check_frame(replace(frame, labels=None), with_pixels), build_graph(frame)
        iou, known = true_iou(true_counts(graph, frame.n_classes)), ~np.isnan(graph.iou) & rated[graph.classes]
        found["segments"].append(np.stack([graph.iou == 0, result.segment_columns["suspicion"]])[:, known])
        found["classes"].append(np.stack([iou[result.class_columns["class"]], result.class_columns["score"]]))
        found["frames"].append(np.array([[true_miou(graph, dataset.spec)], [result.score]]))
        if with_pixels:
            pairs = np.stack([graph.predicted != frame.labels, result.pixel_suspicion])
            found["pixels"].append(pairs[:, frame.labels >= 0][:, ::_PIXEL_STEP])
    metrics = {"segments": roc_auc_score, "pixels": average_precision_score}
    return {name: 100 * metrics.get(name, _spearman)(*np.hstack(pairs)) for name, pairs in found.items() if pairs}


def _spearman(truth: np.ndarray, score: np.ndarray) -> float:
    return spearmanr(truth, score, nan_policy="omit")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--part", help="use this part of each workload, such as fit")
    arguments = parser.parse_args()
    rows = {}
    for name, part in dict.fromkeys((name, arguments.part or part) for name, part in FAMILIAR + UNFAMILIAR):
        if name in (arguments.names or [name]):
            scores, masks = workloads.inputs(arguments.root, name, part)._open(), as_masks(arguments.root, name, part)
            checker = Lesson(scores, Backbone("dinov2")).learn()  # It learns from classes alone, so it serves both.
            ways = {
                "scores, images": (scores, checker),
                "scores": (scores, Checker(scores.spec)),
                "masks, images": (masks, replace(checker, spec=masks.spec)),
                "masks": (masks, Checker(masks.spec)),
            }
            for way, (dataset, each) in ways.items():
                rows[way, part, name] = measure(dataset, each) | {"trust": each.trust}
    table = pd.DataFrame.from_dict(rows, orient="index").sort_index(level=[0, 1], sort_remaining=False)
    print(table.round(2).to_string(), table.groupby(level=[0, 1]).mean().round(1).to_string(), sep="\n\n")


if __name__ == "__main__":
    main()

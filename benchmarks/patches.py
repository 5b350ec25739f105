"""What `--patches` costs and gains: python -m benchmarks.patches WORKLOADS

On frames spread over each `fit` part, false segments are ranked by `check`'s formula: with the own read-out, and with
the taught one in its place. Both are out of fold, over two folds. Time is the CPU's, for reading and embedding a frame.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import segtrust
from benchmarks import workloads
from segtrust.data.dataset import Dataset, sample_positions
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advisor import OWN, TAUGHT
from segtrust.opinions.patches import Patching
from segtrust.opinions.teaching import Sampler, picture_of, teach
from segtrust.segments.graph import build_graph
from segtrust.unlabelled.checker import Checker

FRAMES = {"strong": 40, "aerial": 60, "clothes": 60, "defects": 80, "polyps": 80, "heart": 16, "video": 60}
PATCHES = (256, 512, 1024, 2048)


def measure(dataset: Dataset, patching: Patching) -> dict[str, float]:
    sampler = Sampler(Backbone("dinov2"), patching, dataset.spec.n_classes, len(dataset), seed=0)
    start = time.process_time()
    samples = sampler.samples(partial(picture_of, source) for source in dataset)
    milliseconds = 1e3 * (time.process_time() - start) / len(dataset)
    units = np.arange(len(dataset)) if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
    is_false, suspicion = [], {OWN: [], TAUGHT: []}
    for source, advisor in zip(dataset, teach(sampler, samples, units % 2).out_of_fold, strict=True):
        graph = build_graph(frame := source.load())
        counts = ~np.isnan(graph.iou) & (graph.classes != dataset.spec.background)
        is_false.append(graph.iou[counts] == 0)
        for name, found in suspicion.items():
            as_own = replace(advisor, readouts={OWN: advisor.readouts[name]})
            checker = Checker(dataset.spec, as_own, 1.0, sum(len(sample.weight) for sample in samples))
            found.append(checker.check_frame(replace(frame, labels=None)).segment_columns["suspicion"][counts])
    aurocs = {name: 100 * roc_auc_score(np.hstack(is_false), np.hstack(found)) for name, found in suspicion.items()}
    return {"ms": milliseconds} | aurocs


def main(root: Path) -> None:
    segtrust.set_threads(1)
    Backbone("dinov2").embed(np.random.default_rng().integers(0, 255, (1, 14, 14, 3), np.uint8), (1, 1))  # Loads it.
    rows = {}
    for name, count in FRAMES.items():
        dataset = workloads.inputs(root, name, "fit")._open()
        dataset, by_grid = dataset.subset(sorted(sample_positions(len(dataset), count))), {}
        for patches in PATCHES:
            patching = Patching.for_frame(first := dataset[0].load(), patches)
            if (grid := patching.grid(first.shape)) not in by_grid:  # Small frames have no room for more patches.
                with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, XDG_CACHE_HOME=cache):
                    by_grid[grid] = {"patches": np.prod(grid)} | measure(dataset, patching)
            rows[patches, name] = by_grid[grid]
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(1).to_string(), table.groupby(level=0).mean().round(1).to_string(), sep="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

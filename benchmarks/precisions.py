"""What the backbone's faster precision changes: python -m benchmarks.precisions WORKLOADS MODELS

Each model in the folder MODELS, as `benchmarks.accuracy` leaves them, rates some unseen frames in float32 and in this
processor's own precision. Figures are means over the workloads.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import segtrust
from benchmarks import workloads
from segtrust.data.dataset import sample_positions
from segtrust.networks import backbone
from segtrust.networks.embedding_cache import LIMIT_VARIABLE

FRAMES = {"strong": 15, "aerial": 20, "clothes": 20, "defects": 60, "polyps": 50, "heart": 10, "video": 50}


def rate(root: Path, name: str, models: Path, precision: torch.dtype) -> tuple[pd.DataFrame, np.ndarray]:
    """The labelled foreground segments, and the frames' mIoU."""
    estimator = segtrust.load(models / f"{name}.segtrust")
    dataset = estimator._open(workloads.inputs(root, name, workloads.parts(root, name)[0]))
    backbone._load_encoder.cache_clear()
    with patch.object(backbone, "fastest_precision", lambda device: precision):
        results = [estimator._assess_frame(dataset[i].load()) for i in sample_positions(len(dataset), FRAMES[name])]
    segments = pd.concat(result.segments for result in results).query("iou == iou and not background")
    return segments, np.array([result.miou for result in results])


def main(root: Path, models: Path) -> None:
    os.environ[LIMIT_VARIABLE] = "0"
    fastest, rows = backbone.fastest_precision(torch.device("cpu")), {}
    for name in FRAMES:
        (exact, exact_miou), (fast, fast_miou) = (rate(root, name, models, each) for each in (torch.float32, fastest))
        change = np.abs(fast.p_false.to_numpy() - exact.p_false.to_numpy())
        rows[name] = {
            "segments": len(exact),
            "AUROC in float32": 100 * roc_auc_score(exact.iou == 0, exact.p_false),
            f"in {fastest}": 100 * roc_auc_score(fast.iou == 0, fast.p_false),
            "change of p_false": change.mean(),
            "its 99th percentile": np.quantile(change, 0.99),
            "change of miou": np.abs(fast_miou - exact_miou).mean(),
        }
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(4).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

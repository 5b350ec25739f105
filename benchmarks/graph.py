"""`segment_graph` beside the NumPy reference, with labels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import interpolate

import segtrust
from benchmarks.timing import Row, side_by_side
from tests.reference.segments import describe
from tests.scenes import smooth_noise, softmax


def made_up(classes: int, shape: tuple[int, ...], noise: float = 0.25) -> tuple[np.ndarray, np.ndarray]:
    """Logits and labels: blobs some 50 pixels wide, with finer noise on the logits."""
    rng = np.random.default_rng(0)

    coarse = torch.from_numpy(smooth_noise(rng, classes, tuple(length // 4 for length in shape), 5))
    truth = 4 * interpolate(coarse[None], shape, mode="bilinear" if len(shape) == 2 else "trilinear")[0].numpy()
    return truth + noise * rng.standard_normal(truth.shape, np.float32), truth.argmax(0).astype(np.uint8)


def full_size(workloads: Path | None) -> tuple[np.ndarray, np.ndarray]:
    if workloads is None:
        logits, labels = made_up(19, (1024, 2048), 0.02)
        return softmax(logits), labels
    part = workloads / "fullsize" / "fit"
    return np.load(part / "outputs" / "mosaic_0.npy"), np.asarray(Image.open(part / "labels" / "mosaic_0.png"))


def inputs(workloads: Path | None) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    probabilities, labels = full_size(workloads)
    yield "19×1024×2048", probabilities, labels
    yield "the same, classes last", np.moveaxis(np.moveaxis(probabilities, 0, -1).copy(), -1, 0), labels
    yield "the same, float16 logits", np.log(probabilities + 1e-30).astype(np.float16) + 3, labels
    for top in (0, 520):
        tile = np.s_[..., top : top + 64, 700:764]
        yield "a tile of it, 19×64×64", probabilities[tile].copy(), labels[tile].copy()
    for name, classes, shape, noise in (
        ("2×1024×2048", 2, (1024, 2048), 0.05),
        ("150×512×512", 150, (512, 512), 0.05),
        ("noisy 19×1024×2048", 19, (1024, 2048), 0.68),
        ("4×256×256×256", 4, (256, 256, 256), 0.05),
    ):
        logits, labels = made_up(classes, shape, noise)
        yield name, softmax(logits), labels
        if classes == 2:
            yield "the same as one sigmoid channel", softmax(logits)[1:], labels


def reference(scores: np.ndarray, labels: np.ndarray | None = None) -> object:
    """The reference takes probabilities, so it pays for the softmax of logits."""
    scores = np.concatenate([1 - scores, scores]) if len(scores) == 1 else scores
    return describe(softmax(scores.astype(np.float32)) if scores[:, 0].max() > 1 else scores, labels)


def rows(workloads: Path | None) -> Iterator[Row]:
    for name, scores, labels in inputs(workloads):
        ours = partial(segtrust.segment_graph, scores, labels)
        name = f"`segment_graph`, {name}, {(count := len(ours())):,} segment{'s' * (count != 1)}"
        yield side_by_side(name, ours, "reference", partial(reference, scores, labels))

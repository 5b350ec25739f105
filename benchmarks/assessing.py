"""The default `assess`, with the image and up to the segment table, beside the reference's graph alone."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import segtrust
from benchmarks.graph import full_size, made_up, reference
from benchmarks.timing import Row, side_by_side
from tests.scenes import scene


def fitted_on(scores: np.ndarray, labels: np.ndarray) -> tuple[segtrust.QualityEstimator, np.ndarray, np.ndarray]:
    """An estimator for such frames, whose speed does not depend on what it learned; the scores; and an image."""
    image = np.random.default_rng(0).integers(0, 256, (*labels.shape, 3), np.uint8)
    return segtrust.QualityEstimator().fit([scores], [labels], [image], quiet=True), scores, image


def full_size_case(workloads: Path | None) -> tuple[segtrust.QualityEstimator, np.ndarray, np.ndarray]:
    return fitted_on(*full_size(workloads))


def _camvid(workloads: Path | None) -> tuple[np.ndarray, np.ndarray]:
    if workloads is None:
        logits, labels = made_up(11, (360, 480), 0.02)
        return logits.astype(np.float16), labels
    scores = min((workloads / "strong" / "held" / "outputs").iterdir())
    labels = np.asarray(Image.open(scores.parents[1] / "labels" / f"{scores.stem}.png"))
    return np.load(scores), np.where(labels == 11, 255, labels).astype(np.uint8)


def _table(estimator: segtrust.QualityEstimator, scores: np.ndarray, image: np.ndarray) -> object:
    return estimator.assess(scores, image).segments


def rows(workloads: Path | None) -> Iterator[Row]:
    cases = {
        "19×1024×2048": partial(full_size, workloads),
        "11×360×480 float16 logits": partial(_camvid, workloads),
        "150×512×512 logits": partial(made_up, 150, (512, 512), 0.05),
        "3×128×128×128 logits": partial(made_up, 3, (128, 128, 128), 0.05),
        "11×64×64 logits": lambda: scene(0, 11, (64, 64))[:2],
    }
    for name, case in cases.items():
        estimator, scores, image = fitted_on(*case())
        ours = partial(_table, estimator, scores, image)
        name = f"`assess`, {name}, {len(ours()):,} segments"
        yield side_by_side(name, ours, "the reference's graph", partial(reference, scores))

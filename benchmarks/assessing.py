"""The default `assess`, with the image and up to the segment table, beside the reference's graph alone; and batches."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import segtrust
from benchmarks.graph import full_size, made_up, reference
from benchmarks.timing import Row, side_by_side
from benchmarks.workloads import inputs
from tests.reference.segments import describe
from tests.scenes import scene, scenes, softmax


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


def _tiles(workloads: Path | None) -> tuple[segtrust.QualityEstimator, np.ndarray, np.ndarray]:
    """An estimator, and 256 tiles of 5×64×64 with their images."""
    if workloads is None:
        estimator = segtrust.QualityEstimator().fit(*scenes(20, classes=5, shape=(64, 64)), quiet=True)
        scores, _, images = map(np.stack, scenes(256, 20, classes=5, shape=(64, 64)))
        return estimator, scores, images
    estimator = segtrust.QualityEstimator().fit(inputs(workloads, "aerial", "fit"), quiet=True)
    outputs, pictures = (
        sorted((workloads / "aerial" / "held" / part).iterdir())[:16] for part in ("outputs", "images")
    )
    scores = np.stack([np.load(file) for file in outputs]).reshape(16, 5, 4, 64, 4, 64).transpose(0, 2, 4, 1, 3, 5)
    images = np.stack([np.asarray(Image.open(file)) for file in pictures]).reshape(16, 4, 64, 4, 64, 3).swapaxes(2, 3)
    return estimator, scores.reshape(256, 5, 64, 64), images.reshape(256, 64, 64, 3)


def _batch_rows(workloads: Path | None) -> Iterator[Row]:
    estimator, scores, images = _tiles(workloads)
    probabilities, name = [softmax(each.astype(np.float32)) for each in scores], "`assess_batch`, 256 tiles of 5×64×64"

    def batch() -> list[segtrust.Assessment]:
        return estimator.assess_batch(scores, images)

    def graphs() -> object:
        return [describe(each) for each in probabilities]

    yield side_by_side(name, batch, "the reference's graph for each", graphs)
    yield side_by_side(name, batch, "a loop of `assess`", lambda: list(map(estimator.assess, scores, images)))
    yield side_by_side(
        f"{name}, with each table as a DataFrame",
        lambda: [each.segments for each in batch()],
        "the reference's graph for each",
        graphs,
    )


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
    yield from _batch_rows(workloads)

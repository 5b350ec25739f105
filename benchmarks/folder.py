"""`assess` on a folder, tables only, beside reading the files and assessing them in memory."""

import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from distributed import LocalCluster
from PIL import Image

import segtrust
from benchmarks.timing import Row, median_seconds, peak_bytes
from segtrust.cli import app
from tests.scenes import scenes


def write_tiles(root: Path, count: int, shape: tuple[int, int], model: str = "default") -> segtrust.QualityEstimator:
    """Fill root/outputs and root/images with links to a few made-up tiles, and fit a model on those."""
    logits, labels, images = scenes(20, shape=shape)
    for part, suffix in (("outputs", "npy"), ("images", "png")):
        (root / part).mkdir(parents=True)
        for i in range(count):
            path = root / part / f"{i:06}.{suffix}"
            if i >= len(logits):
                path.hardlink_to(path.with_stem(f"{i % len(logits):06}"))
            elif part == "outputs":
                np.save(path, logits[i])
            else:
                Image.fromarray(images[i]).save(path)
    return segtrust.QualityEstimator(model).fit(logits, labels, images, quiet=True)


@contextlib.contextmanager
def two_workers() -> Iterator[LocalCluster]:
    # Dask sets OMP_NUM_THREADS=1 in this process too, which would slow all later timings.
    with (
        patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
    ):
        yield cluster


def compared(name: str, estimator: segtrust.QualityEstimator, root: Path, scratch: Path) -> Iterator[Row]:
    outputs, images = (sorted((root / part).iterdir()) for part in ("outputs", "images"))
    estimator.save(model := scratch / "model.segtrust")
    command = ["assess", model, root / "outputs", "--images", root / "images", "-o", scratch / "out", "--pictures", 0]

    def read() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((np.load(scores), np.asarray(Image.open(image))) for scores, image in zip(outputs, images, strict=True))

    def assess(frames: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        for scores, image in frames:
            estimator.assess(scores, image)

    def folder(*options: str) -> None:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            app([*map(str, command), *options], standalone_mode=False)

    loaded = list(read())
    # In turns, because a shared machine's speed drifts by more than these differ.
    works = folder, lambda: assess(read()), lambda: assess(loaded)
    ours, reading, alone = np.median([[median_seconds(work, 0, turn == 0) for work in works] for turn in range(5)], 0)
    title = f"`assess`, tables only, {len(outputs):,} {name}"
    yield Row(title, ours, "reading, then `assess` in memory", reading, peak_bytes(folder))
    yield Row(title, ours, "`assess` in memory alone", alone)
    with two_workers() as cluster:
        seconds = median_seconds(lambda: folder("--scheduler", cluster.scheduler_address), 2)
    yield Row(f"{title}, two Dask workers", seconds, "local threads", ours)


def rows(workloads: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        yield from compared(
            "tiles of 64×64", write_tiles(scratch / "tiles", 1000, (64, 64)), scratch / "tiles", scratch
        )
        if workloads is None:
            return
        # How long a frame takes does not depend on how many the model saw, so a few do for fitting.
        for name, part, ignore, title in (
            ("strong", "held", 11, "CamVid frames"),
            ("fullsize", "fit", None, "full-size frames"),
        ):
            few = (sorted((workloads / name / "fit" / each).iterdir())[:20] for each in ("outputs", "labels", "images"))
            estimator = segtrust.QualityEstimator().fit(*few, ignore=ignore, quiet=True)
            yield from compared(title, estimator, workloads / name / part, scratch)

"""The label audit beside cleanlab's segmentation module, on CamVid frames in memory and in files."""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import segtrust
from benchmarks.timing import Row, median_seconds
from tests.scenes import softmax

UNLABELLED = 11


def cleanlab(name):
    try:
        return importlib.import_module(f"cleanlab.segmentation.{name}")
    except ModuleNotFoundError:
        raise SystemExit("This benchmark needs cleanlab: pip install cleanlab") from None


def camvid(part: Path, count: int | None = None) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names, float32 probabilities, and labels with -1 for unlabelled."""
    files = sorted((part / "outputs").iterdir())[:count]
    probabilities = np.empty((len(files), *np.load(files[0]).shape), np.float32)
    for into, file in zip(probabilities, files, strict=True):
        into[:] = softmax(np.load(file).astype(np.float32))
    labels = np.stack([Image.open(part / "labels" / f"{file.stem}.png") for file in files]).astype(np.int16)
    return [file.stem for file in files], probabilities, np.where(labels == UNLABELLED, -1, labels)


def for_cleanlab(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """cleanlab knows no unlabelled pixels, so they get the predicted class."""
    return np.stack(
        [np.where(own < 0, scores.argmax(0), own) for scores, own in zip(probabilities, labels, strict=True)]
    )


def in_memory(part: Path) -> Iterator[Row]:
    rank, find = cleanlab("rank").get_label_quality_scores, cleanlab("filter").find_label_issues
    _, probabilities, labels = camvid(part)
    filled, name = for_cleanlab(probabilities, labels), f"label audit, {len(labels)} CamVid frames"
    ours = median_seconds(lambda: segtrust.audit(probabilities, labels, ignore=-1), 2)
    scores = median_seconds(lambda: rank(filled, probabilities, verbose=False), 2)
    yield Row(name, ours, "cleanlab, frame and pixel scores only", scores)
    regions = median_seconds(lambda: find(filled, probabilities, verbose=False), warm_up=False)
    yield Row(name, ours, "cleanlab, find_label_issues", regions)


def from_files(part: Path) -> Iterator[Row]:
    """Each side in a new process, with its imports."""

    def seconds(*arguments: object) -> float:
        command = [sys.executable, "-m", *map(str, arguments)]
        return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 4)

    theirs = seconds("benchmarks.audit", part)
    with tempfile.TemporaryDirectory() as folder:
        audit = "segtrust", "audit", part / "outputs", part / "labels", "--ignore", UNLABELLED, "-o", folder
        for name, options in (("--crops 0", ("--crops", 0)), ("--images", ("--images", part / "images"))):
            yield Row(f"`segtrust audit {name}`", seconds(*audit, *options), "a script for cleanlab's scores", theirs)


def rows(workloads: Path | None) -> Iterator[Row]:
    if workloads is not None:
        yield from in_memory(workloads / "strong" / "held")
        yield from from_files(workloads / "strong" / "held")


if __name__ == "__main__":  # The script that `from_files` times.
    _, probabilities, labels = camvid(Path(sys.argv[1]))
    cleanlab("rank").get_label_quality_scores(for_cleanlab(probabilities, labels), probabilities, verbose=False)

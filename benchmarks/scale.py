"""Time and peak memory of `assess` on very large .npy files: python -m benchmarks.scale. Needs Linux and 8 GB."""

import math
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import segtrust
from tests.scenes import scene, scenes

SHAPES = [(19, 1024, 2048), (19, 5120, 4096), (4, 10_000, 10_000), (26, 204, 512, 512)]
ZOOM = 8


def write_scores(path: Path, classes: int, shape: tuple[int, ...]) -> None:
    """One made-up scene, enlarged and repeated, so that segments grow in number with the pixels."""
    small = scene(0, classes, (64, 64) if len(shape) == 2 else (16, 32, 32))[0]
    places = np.ix_(
        *(np.arange(length) // ZOOM % period for length, period in zip(shape, small.shape[1:], strict=True))
    )
    with open(path, "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (classes, *shape)})
        for plane in small:
            plane[places].tofile(file)


def prepare(folder: Path, classes: int, shape: tuple[int, ...]) -> None:
    data = scenes(6, classes=classes, shape=(48, 64) if len(shape) == 2 else (16, 20, 24))
    segtrust.QualityEstimator().fit(*data[:2], quiet=True).save(folder / "model")
    np.save(folder / "small.npy", data[0][0])
    write_scores(folder / "large.npy", classes, shape)


def measure(folder: Path) -> tuple[int, float, int]:
    """Segments, CPU seconds, and the rise of peak resident memory: with the mapped file, without the maps returned."""
    estimator = segtrust.load(folder / "model")
    estimator.assess(folder / "small.npy")
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    result = estimator.assess(folder / "large.npy")
    seconds = time.process_time() - start
    peak = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return len(result.segments), seconds, peak - result.segment_map.nbytes - result.predicted.nbytes


if __name__ == "__main__":
    print("| scores | MB | segments | CPU s | peak MB | peak / input |\n| --- | ---: | ---: | ---: | ---: | ---: |")
    for classes, *shape in SHAPES:
        # A process for each step, so that no peak hides the next.
        pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as folder, pool:
            pool.submit(prepare, Path(folder), classes, tuple(shape)).result()
            segments, seconds, peak = pool.submit(measure, Path(folder)).result()
        size, name = 4 * classes * math.prod(shape), "×".join(map(str, (classes, *shape)))
        cells = f"{size / 1e6:,.0f} | {segments:,} | {seconds:.2f} | {peak / 1e6:,.0f} | {peak / size:.2f}"
        print(f"| {name} | {cells} |", flush=True)

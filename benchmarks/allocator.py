"""What the large block that segtrust frees on import saves: CPU time of `assess`, each side in new processes."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import zoom

import segtrust
from benchmarks.timing import Row
from tests.scenes import scene, scenes

_PROCESS = """
import resource, sys, time
from unittest import mock
import numba, numpy as np

model, scores, frees_block = sys.argv[1:]
with mock.patch("numpy.empty", np.empty if frees_block == "True" else mock.Mock()):
    import segtrust._kernels.jit
estimator, marks = segtrust.load(model), []
for frames in (3, 20):
    for _ in range(frames):
        estimator.assess(scores)
    marks.append((time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_minflt))
print(*np.diff(marks, axis=0)[0] / frames)
"""


def _per_frame(model: Path, scores: Path, frees_block: bool) -> list[float]:
    """CPU seconds and page faults."""
    command = [sys.executable, "-c", _PROCESS, model, scores, str(frees_block)]
    return list(map(float, subprocess.run(command, check=True, capture_output=True).stdout.split()))


def rows(workloads: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        model, scores = Path(folder, "model"), Path(folder, "scores.npy")
        segtrust.QualityEstimator().fit(*scenes(4, classes=19)[:2], quiet=True).save(model)
        for factor in (2, 4, 8):
            np.save(scores, zoom(scene(0, 19, (128, 256))[0], (1, factor, factor), order=1))
            runs = [_per_frame(model, scores, True) + _per_frame(model, scores, False) for _ in range(3)]
            ours, our_faults, plain, plain_faults = map(statistics.median, zip(*runs, strict=True))
            name = f"`assess`, 19×{128 * factor}×{256 * factor}, CPU time, {our_faults:,.0f} page faults"
            yield Row(name, ours, f"allocator left alone, {plain_faults:,.0f} page faults", plain)

"""`fit`, and an install's first `assess`, beside the first release. Each runs in a new process, as users run it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, median_seconds

RELEASE, ROOT = "bb9e956", Path(__file__).parents[1]
_FIT = "import segtrust, sys; segtrust.QualityEstimator().fit(*sys.argv[2:], ignore=11).save(sys.argv[1])"
_ASSESS = "import segtrust, sys; segtrust.load(sys.argv[1]).assess(*sys.argv[2:]).segments"


def _seconds(source: Path, cache: Path, *arguments: object) -> float:
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", *map(str, arguments)]
    return median_seconds(partial(subprocess.run, command, check=True, capture_output=True, env=environment), 0, False)


def _times(source: Path, part: Path, scratch: Path, turn: int) -> tuple[float, float]:
    folders, model = [part / name for name in ("outputs", "labels", "images")], scratch / "model.segtrust"
    scratch.mkdir(exist_ok=True)
    fit, frame = (
        _seconds(source, scratch / "warm", _FIT, model, *folders),
        (min(each.iterdir()) for each in folders[::2]),
    )
    return fit, _seconds(source, scratch / f"cold-{turn}", _ASSESS, model, *frame)


def rows(workloads: Path | None) -> Iterator[Row]:
    if workloads is None:
        return
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sources = {"ours": ROOT / "src", "theirs": scratch / "src"}
        part = workloads / "strong" / "fit"
        turns = [[_times(source, part, scratch / name, turn) for name, source in sources.items()] for turn in range(3)]
    fits, firsts = np.moveaxis(turns, 2, 0)
    # The first turn's fits compile their kernels.
    for name, times in (("`fit`, 220 street scenes", fits[1:]), ("an install's first `assess`", firsts)):
        ours, theirs = np.median(times, 0)
        yield Row(name, ours, f"commit {RELEASE}", theirs)

"""Starting up, each time in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import segtrust
from benchmarks.timing import Row, median_seconds
from tests.scenes import scenes

_FRAME = "import segtrust, numpy as np; x = np.random.default_rng(0).normal(size=(4, 48, 64)).astype('f4')"


def _python(*arguments: str, cache: str | None = None) -> None:
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment)


def rows(workloads: Path | None) -> Iterator[Row]:
    bare = median_seconds(partial(_python, "-c", "pass"))
    yield Row("`import segtrust`", median_seconds(partial(_python, "-c", "import segtrust")), "Python alone", bare)
    yield Row("`segtrust --help`", median_seconds(partial(_python, "-m", "segtrust", "--help")), "Python alone", bare)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        segtrust.QualityEstimator().fit(*scenes(4), quiet=True).save(model)
        assess = f"segtrust.load({str(model)!r}).assess(x, np.zeros((48, 64, 3), 'u1'))"
        for name, call in (("segment_graph", "segtrust.segment_graph(x, x.argmax(0))"), ("assess", assess)):
            run = partial(_python, "-c", f"{_FRAME}; {call}", cache=os.path.join(folder, name))
            compiling = median_seconds(run, 0, warm_up=False)
            yield Row(
                f"a process's first `{name}`", median_seconds(run, warm_up=False), "an install's first", compiling
            )

"""`fit`, and an install's first `assess`, beside the first release. Each runs in a new process, as users run it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Row, median_seconds

RELEASE, ROOT = "bb9e956", Path(__file__).parents[1]
_FIT = "import segtrust, sys; segtrust.QualityEstimator().fit(*sys.argv[2:], ignore=11).save(sys.argv[1])"
_ASSESS = "import segtrust, sys; segtrust.load(sys.argv[1]).assess(*sys.argv[2:]).segments"


def _seconds(source: Path, cache: Path, *arguments: object) -> float:
    environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", *map(str, arguments)]
    return median_seconds(partial(subprocess.run, command, check=True, capture_output=True, env=environment), 0, False)


def _times(source: Path, part: Path, scratch: Path) -> tuple[float, float]:
    folders, model = [part / name for name in ("outputs", "labels", "images")], scratch / "model.segtrust"
    few = [scratch / folder.name for folder in folders]
    for folder, links in zip(folders, few, strict=True):
        links.mkdir(parents=True)
        for file in sorted(folder.iterdir())[:3]:
            (links / file.name).symlink_to(file.resolve())
    _seconds(source, scratch / "warm", _FIT, model, *few)  # This compiles.
    fit = _seconds(source, scratch / "warm", _FIT, model, *folders)
    return fit, _seconds(source, scratch / "cold", _ASSESS, model, min(few[0].iterdir()), min(few[2].iterdir()))


def rows(workloads: Path | None) -> Iterator[Row]:
    if workloads is None:
        return
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sources = {"ours": ROOT / "src", "theirs": scratch / "src"}
        ours, theirs = (
            _times(source, workloads / "strong" / "fit", scratch / name) for name, source in sources.items()
        )
    for name, seconds, baseline in zip(
        ("`fit`, 220 street scenes", "an install's first `assess`"), ours, theirs, strict=True
    ):
        yield Row(name, seconds, f"commit {RELEASE}", baseline)

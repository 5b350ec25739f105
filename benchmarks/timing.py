"""Timing two callables side by side."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    seconds: float
    baseline: str
    baseline_seconds: float
    peak_bytes: int | None = None

    def __str__(self) -> str:
        peak = "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:,.1f}"
        times = f"{1e3 * self.seconds:,.2f} | {self.baseline} | {1e3 * self.baseline_seconds:,.2f}"
        return f"| {self.name} | {times} | {self.baseline_seconds / self.seconds:.2f}× | {peak} |"


HEADER = "| task | ms | baseline | ms | speed-up | peak MB |\n| --- | ---: | --- | ---: | ---: | ---: |"


def median_seconds(work: Callable[[], object], budget: float = 1.0, warm_up: bool = True) -> float:
    """The median of as many calls as fit in `budget` seconds, and of one at least."""
    if warm_up:
        work()
    times: list[float] = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that Python, NumPy and Numba hold at once during the call, its result included."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def side_by_side(name: str, ours: Callable[[], object], baseline: str, theirs: Callable[[], object]) -> Row:
    """In turns, because a shared machine's speed drifts."""
    turns = [[median_seconds(work, 0.3, warm_up=not turn) for work in (ours, theirs)] for turn in range(3)]
    seconds, baseline_seconds = map(statistics.median, zip(*turns, strict=True))
    return Row(name, seconds, baseline, baseline_seconds, peak_bytes(ours))

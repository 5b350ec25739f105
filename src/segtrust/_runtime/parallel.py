"""Threads within one frame, and one bounded map over many frames."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from segtrust._runtime.errors import InputError, import_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

_LEAST_COST = 200_000
"""Of a span. Handing less to a thread costs more than it saves."""
_limit: int | None = None
_thread = threading.local()


def set_threads(count: int | None) -> None:
    """Limit how many threads segtrust uses in this process.

    Parameters
    ----------
    count : int or None
        The limit. None restores the default: OMP_NUM_THREADS, or else every usable core.

    Examples
    --------
    >>> segtrust.set_threads(2)
    >>> segtrust.set_threads(None)
    """
    global _limit
    if count is not None and count < 1:
        raise InputError(f"The thread limit must be 1 or more, not {count}.")
    _limit = count


def threads() -> int:
    """How many threads the caller may use: one, if it is itself one of several workers."""
    if getattr(_thread, "is_worker", False):
        return 1
    if _limit:
        return _limit
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(wanted)) if wanted.isdecimal() and int(wanted) else cores


def _become_worker() -> None:
    _thread.is_worker = True


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "segtrust", _become_worker)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # A child inherits the pool without its threads.


def spans(length: int, cost: int) -> list[tuple[int, int]]:
    """Cut range(length) into a span per thread. `cost` counts the values touched: small jobs stay whole."""
    count = 1 if cost < 2 * _LEAST_COST else min(threads(), length, cost // _LEAST_COST)
    return [(length * i // count, length * (i + 1) // count) for i in range(count)]


def together(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on a few items at once, the first on the calling thread. For the parts of one frame."""
    if len(items) < 2 or (count := threads()) == 1:
        return [work(item) for item in items]
    others = [(item, _pool(count - 1).submit(work, item)) for item in items[1:]]
    # The caller takes back what has not started, rather than wait behind other callers' work.
    return [work(items[0]), *(work(item) if other.cancel() else other.result() for item, other in others)]


def bounded_map(
    work: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Generator[Result, None, None]:
    """`work` on each item, in order, with a few items in flight at a time. For frames, folds and seeds.

    With the address of a Dask `scheduler` the work runs on its workers. Each gets `work` once, so it may be large.
    """
    if scheduler is not None:
        import_extra("distributed", "cluster")
        from segtrust._runtime.cluster import cluster_map

        yield from cluster_map(work, items, scheduler, _become_worker)
        return
    count = threads()
    if count == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(count, "segtrust", _become_worker)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

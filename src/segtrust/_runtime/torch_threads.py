"""Limiting PyTorch's threads without touching its process-wide settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from threadpoolctl import ThreadpoolController

_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """At most so many threads, for the calling thread and inside the block only.

    OpenMP's limit belongs to the calling thread, whereas `torch.set_num_threads` also reaches threads yet to start.
    """
    count = min(count, torch.get_num_threads())  # A thread's first call sets its limit, and would undo ours.
    before = [library.num_threads for library in _OPENMP]
    for library in _OPENMP:
        library.set_num_threads(count)
    try:
        yield
    finally:
        for library, its_count in zip(_OPENMP, before, strict=True):
            library.set_num_threads(its_count)


def one_thread() -> AbstractContextManager[None]:
    """Sums then keep one order whatever the number of cores, and a forked child waits for no lost OpenMP threads."""
    return limited_threads(1)

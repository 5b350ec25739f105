"""PyTorch on the calling thread alone, without touching its process-wide settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController

_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then keep one order whatever the number of cores, and a forked child waits for no lost OpenMP threads.

    OpenMP's limit belongs to the calling thread, whereas `torch.set_num_threads` also reaches threads yet to start.
    """
    torch.get_num_threads()  # A thread's first call sets its limit, and would undo ours.
    before = [library.num_threads for library in _OPENMP]
    for library in _OPENMP:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in zip(_OPENMP, before, strict=True):
            library.set_num_threads(count)

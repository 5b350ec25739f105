"""Progress bars on standard error. Outside `showing()` the library only says when it has to compile."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_COMPILING = "Compiling, once per install"
_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)
_open_bars: list["Progress"] = []
"""For kernels, which compile on whichever thread needs them first."""


@contextmanager
def showing() -> Iterator[None]:
    """Draw a bar for each loop that is tracked inside the block."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as bars:
        token = _bars.set(bars)
        _open_bars.append(bars)
        try:
            yield
        finally:
            _open_bars.remove(bars)
            _bars.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """The same items, counted on a bar if bars are showing."""
    bars = _bars.get()
    return items if bars is None else bars.track(items, total, description=description)


def compiling() -> None:
    """A kernel starts to compile."""
    if not _open_bars:
        _announce_compiling()
    for bars in _open_bars:
        if not any(task.description == _COMPILING for task in bars.tasks):
            bars.add_task(_COMPILING, total=None)


def compiled() -> None:
    for bars in _open_bars:
        for task in bars.tasks:
            if task.description == _COMPILING:
                bars.advance(task.id)


@cache
def _announce_compiling() -> None:
    print("segtrust: compiling kernels for this processor. This takes about 10 s, once per install.", file=sys.stderr)

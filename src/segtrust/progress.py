"""Progress bars on standard error. The library is silent unless a caller opens `showing()`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def showing() -> Iterator[None]:
    """Draw a bar for each loop that is tracked inside the block."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """The same items, counted on a bar if bars are showing."""
    bars = _bars.get()
    return items if bars is None else bars.track(items, total, description=description)

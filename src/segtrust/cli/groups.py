"""Options that several commands take together."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass among a command's arguments, and hand the command the dataclass."""

    @wraps(command)
    def run(**given: Any) -> None:
        _call(command, given)

    run.__signature__ = Signature(list(_options(command)))  # type: ignore[attr-defined]
    return run


def _options(function: Any) -> Iterator[Parameter]:
    """A function's or dataclass's parameters, with each dataclass among them replaced by its own."""
    for each in signature(function).parameters.values():
        if is_dataclass(each.annotation):
            yield from _options(each.annotation)
        else:
            yield each.replace(kind=each.KEYWORD_ONLY)


def _call(function: Any, given: dict[str, Any]) -> Any:
    """Call it with its share of the flat options, and build the dataclasses among its parameters in the same way."""
    own = signature(function).parameters.items()
    return function(
        **{name: _call(p.annotation, given) if is_dataclass(p.annotation) else given[name] for name, p in own}
    )

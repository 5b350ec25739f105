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
    for each in signature(function).parameters.values():
        yield from (
            _options(each.annotation) if is_dataclass(each.annotation) else [each.replace(kind=each.KEYWORD_ONLY)]
        )


def _call(function: Any, given: dict[str, Any]) -> Any:
    own = signature(function).parameters.items()
    return function(
        **{name: _call(p.annotation, given) if is_dataclass(p.annotation) else given[name] for name, p in own}
    )

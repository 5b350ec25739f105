"""Options that several commands take together."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass among a command's arguments, and hand the command the dataclass."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    spread = (signature(groups[name]).parameters.values() if name in groups else [own[name]] for name in own)
    flat = [each.replace(kind=Parameter.KEYWORD_ONLY) for part in spread for each in part]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    return run

"""The one error that users can mend, and imports whose absence is such an error."""

from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Input that segtrust cannot use. It is a `ValueError`, whose message names the file, the cause and the remedy.

    Examples
    --------
    >>> try:
    ...     segtrust.load("absent.segtrust")
    ... except segtrust.InputError as error:
    ...     print("absent.segtrust" in str(error))
    True
    """


def nothing_labelled() -> InputError:
    return InputError("No pixel is labelled, so there is nothing to learn from. Is --ignore right?")


def import_extra(module: str, extra: str, package: str | None = None) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        raise InputError(
            f"This needs {package}, which is in segtrust's [{extra}] extra. Install it: pip install {package}"
        ) from error

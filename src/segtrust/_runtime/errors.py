"""The one error that users can mend, and imports whose absence is such an error."""

import re
import shlex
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


def import_extra(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that brings it, and all of that extra's packages."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        wanted = (each for each in requires("segtrust") or () if each.endswith(f'extra == "{extra}"'))
        packages = shlex.join(re.split(r"[<>=;]", each)[0] for each in wanted)
        raise InputError(
            f"This needs {module.partition('.')[0]}, which is in segtrust's [{extra}] extra. "
            f"Install it: pip install {packages}"
        ) from error

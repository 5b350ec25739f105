"""Writing a file so that it is whole or absent, whenever the process dies."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from segtrust._runtime.errors import InputError
from segtrust.io.files import Location, is_url, remote, split_suffix

PARTIAL_GLOB = ".segtrust-partial-*"
"""What a killed process may leave behind. Hidden, so that it is never taken for a frame."""


@contextmanager
def writing(path: Location) -> Iterator[Path]:
    """A temporary path with the same suffix, which replaces `path` (or is uploaded to it) if the block succeeds."""
    name = PARTIAL_GLOB.replace("*", secrets.token_hex(6) + split_suffix(os.fspath(path))[1])
    if is_url(path):
        system, inside = remote(path)
        with tempfile.TemporaryDirectory(prefix="segtrust-") as folder:
            yield Path(folder, name)
            system.makedirs(inside.rpartition("/")[0], exist_ok=True)
            system.put_file(os.path.join(folder, name), inside)
        return
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: this is a folder or a device. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(name)
    try:
        yield temporary
        os.replace(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)

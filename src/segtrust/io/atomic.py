"""Writing a file so that it is whole or absent, whenever the process dies."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    target = Path(os.path.realpath(path))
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


def check_writable(path: Location) -> None:
    """Refuse a place where `writing` would fail, before any work is done for it. Nothing is left there."""
    try:
        if is_url(path):
            system, inside = remote(path)
            probe = f"{inside.rpartition('/')[0]}/{PARTIAL_GLOB.replace('*', secrets.token_hex(6))}"
            system.makedirs(inside.rpartition("/")[0], exist_ok=True)
            system.pipe_file(probe, b"")
            with suppress(OSError):  # Some stores let a user add files, but not delete them.
                system.rm_file(probe)
            return
        target = Path(os.path.realpath(path))
        with suppress(FileNotFoundError):
            target.stat()  # Fails for a name that is too long, or that lies below a file.
        tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()
    except (OSError, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or str(error) or "it is read-only"
        raise InputError(f"{path}: this place cannot be written ({cause}). Name another with -o.") from error


def remove_partial_files(folder: Location) -> None:
    """Delete what a killed process left of the files that it was writing in this folder."""
    if not is_url(folder):
        for partial in Path(folder).glob(PARTIAL_GLOB):
            partial.unlink(missing_ok=True)

"""Writing a file so that it is whole or absent, whenever the process dies."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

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


def write_json_list(path: Location, items: Iterable[Any]) -> str:
    """Stream items into a JSON list, one on each line. Returns the path."""
    with writing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write("[")
        for number, item in enumerate(items):
            file.write((",\n" if number else "\n") + json.dumps(item, separators=(",", ":")))
        file.write("\n]\n")
    return os.fspath(path)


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


def remove_partial_files(folder: Location, subfolders: Sequence[str] = ()) -> None:
    """Delete what a killed process left of the files that it was writing: in the folder, and anywhere below these."""
    if is_url(folder):
        return
    for pattern in (PARTIAL_GLOB, *(f"{name}/**/{PARTIAL_GLOB}" for name in subfolders)):
        for partial in Path(folder).glob(pattern):
            partial.unlink(missing_ok=True)

"""Where files are: on a disk, or behind an fsspec URL. Paths are plain strings, which are light and pickle small."""

import logging
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.types import Location as Location

# pathlib folds the two slashes of "s3://bucket" into one, which would pass for a folder on this disk.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
# Links of a chained URL that pass the path on to the next.
_CACHES = ("simplecache", "filecache", "blockcache", "cached")


def is_url(path: Location) -> bool:
    return isinstance(path, str) and _URL.match(path) is not None


def remote(url: Location) -> tuple[Any, str]:
    """The fsspec file system of a URL, and the path inside it."""
    fsspec = import_extra("fsspec", "cluster")
    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError, OSError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"{url}: {error}") from error


def split_chain(path: str) -> tuple[str, str]:
    """("zip://a/b.npy", "::s3://c.zip") for a file in an archive. For any other path, the second part is empty."""
    if "::" not in path or not is_url(path) or "/" not in path:
        return path, ""
    links = path.split("::")
    inner = next((i for i, link in enumerate(links) if link.partition(":")[0] not in _CACHES), len(links) - 1)
    head, archive = "::".join(links[: inner + 1]), "".join(f"::{link}" for link in links[inner + 1 :])
    return head + "://" * (bool(archive) and "://" not in links[inner]), archive


def join(folder: Location, name: str) -> str:
    """The path of a file below a folder."""
    if not is_url(folder):
        return os.path.join(folder, name)
    inner, archive = split_chain(str(folder))
    return f"{inner.removesuffix('/')}/{name}{archive}"


def split_folder(path: str) -> tuple[str, str]:
    """The folder that a file or folder lies in, and its name. The top of a file system lies in itself."""
    if not is_url(path):
        return os.path.split(os.path.normpath(path))
    inner, archive = split_chain(path)
    protocol, separator, inside = inner.partition("://")
    folder, _, name = inside.rstrip("/").rpartition("/")
    return protocol + separator + folder + archive, name


def split_suffix(name: str) -> tuple[str, str]:
    """("a.b", ".nii.gz") for "a.b.NII.gz"."""
    name, archive = split_chain(name)
    stem, suffix = (name[:-7], name[-7:]) if name[-7:].lower() == ".nii.gz" else os.path.splitext(name)
    return stem + archive, suffix.lower()


def with_suffix(path: str, suffix: str) -> str:
    """The path of the file beside this one that differs only in its suffix."""
    inner, archive = split_chain(path)
    return split_suffix(inner)[0] + suffix + archive


def is_folder(path: Location) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    system, inside = remote(path)
    return system.isdir(inside)


def exists(path: Location) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    system, inside = remote(path)
    return system.exists(inside)


def stamp(path: Location) -> str:
    """A text that changes when the file does, without reading it."""
    if is_url(path):
        system, inside = remote(path)
        return str(system.ukey(inside))
    status = os.stat(path)
    # The change time also catches a replacement of the same size that kept its modification time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def delete(path: str, its_stamp: str | None) -> None:
    """Delete a file, unless it is gone or no longer has this stamp."""
    with suppress(FileNotFoundError):
        if its_stamp not in (None, stamp(path)):
            return
        if is_url(path):
            system, inside = remote(path)
            system.rm_file(inside)
        else:
            os.remove(path)


def files_below(folder: Location) -> Iterator[str]:
    """Every file that is not hidden, as a path below the folder with forward slashes, in no set order."""
    if not is_url(folder):
        yield from _walk(os.fspath(folder), "", frozenset())
        return
    system, inside = remote(folder)
    for path in system.find(inside):
        name = path.removeprefix(inside).lstrip("/")
        if not any(map(_is_hidden, name.split("/"))):
            yield name


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(folder: str, prefix: str, parents: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    # Links are followed, but not round in a circle, nor up to a folder that holds this one and its neighbours.
    if any(Path(parent).is_relative_to(real) for parent in parents):
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            if entry.is_symlink() and not os.path.exists(entry.path):
                logging.getLogger("segtrust").warning("%s: this link leads nowhere, and is passed over.", entry.path)
            elif entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", parents | {real})
            else:
                yield prefix + entry.name


@contextmanager
def on_disk(path: Location) -> Iterator[str]:
    """The file as a local path: itself, or a download that lasts as long as the block."""
    if not exists(path):
        raise InputError(f"{path}: there is no such file.")
    if not is_url(path):
        yield os.fspath(path)
        return
    system, inside = remote(path)
    with tempfile.TemporaryDirectory(prefix="segtrust-", ignore_cleanup_errors=True) as folder:
        copy = os.path.join(folder, "download" + split_suffix(inside)[1])
        system.get_file(inside, copy)
        yield copy


def read_bytes(path: Location) -> bytes:
    """The content of a small file."""
    with on_disk(path) as local:
        return Path(local).read_bytes()


def not_ours(path: Location) -> InputError:
    """The error for somebody else's file in the place of a result."""
    return InputError(f"{path}: segtrust did not write this file. Move it, or choose another folder.")


def move(source: str, target: str) -> None:
    """Move a file within one file system, and make the target's folder."""
    if is_url(source):
        (system, inside), (_, new) = remote(source), remote(target)
        system.makedirs(new.rpartition("/")[0], exist_ok=True)
        system.mv(inside, new)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.move(source, target)


def delete_folder(folder: str) -> None:
    """Delete a folder with all that is in it, if it is there."""
    if not is_folder(folder):
        return
    if is_url(folder):
        system, inside = remote(folder)
        system.rm(inside, recursive=True)
    else:
        shutil.rmtree(folder)


def check_apart(folder: str, written: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse results among the inputs, where the next run would take them for frames, and inputs among the results."""

    def place(path: str) -> Path:
        if archive := split_chain(path)[1]:
            return place(archive.removeprefix("::"))
        return Path(os.path.realpath(remote(path)[1] if is_url(path) else path))

    if exists(folder) and not is_folder(folder):
        raise InputError(f"{folder}: this is a file. Name a folder for the results.")
    ours = [place(join(folder, name)) for name in written]
    for given in inputs:
        theirs = place(given)
        if any(each.is_relative_to(theirs) or theirs.is_relative_to(each) for each in ours):
            raise InputError(f"{folder}: results there would mix with the input {given}. Choose another folder.")

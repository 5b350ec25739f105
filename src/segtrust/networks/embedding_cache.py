"""Embeddings on disk, so that an image costs one pass of the backbone however often it is used."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.atomic import writing

LIMIT_VARIABLE, DEFAULT_GIGABYTES = "SEGTRUST_CACHE_GB", 4.0
_HEADROOM = 0.1
"""The share of the limit that a clean-up frees, so that the folder is not listed for every image."""

_unchecked: dict[Path, float] = {}
"""The bytes written to each folder since it was last measured."""
_lock = threading.Lock()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "segtrust", "embeddings")


def cached(key_parts: Iterable[Any], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The array under these bytes, or else `compute()`, which is then kept. The least recently used ones make room."""
    if not (limit := _limit()):
        return compute()
    digest = hashlib.sha256()
    for part in key_parts:
        digest.update(part)
    path = cache_folder() / f"{digest.hexdigest()[:40]}.npy"
    with suppress(OSError, ValueError, EOFError):  # Absent, damaged, or removed by another process just now.
        values = np.load(path)
        path.touch()
        return values
    values = compute()
    with suppress(OSError):  # A full or read-only disk costs only time.
        path.parent.mkdir(0o700, parents=True, exist_ok=True)  # Embeddings tell much about their images.
        with writing(path) as temporary:
            np.save(temporary, values)
        _keep_within(limit, path.parent, values.nbytes)
    return values


def _limit() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES
    try:
        return max(float(given), 0) * 1e9
    except ValueError:
        raise InputError(f"{LIMIT_VARIABLE} is a number of gigabytes, or 0 for no cache, not {given!r}.") from None


def _keep_within(limit: float, folder: Path, written: int) -> None:
    with _lock:
        _unchecked[folder] = _unchecked.get(folder, limit) + written
        if _unchecked[folder] < _HEADROOM * limit:
            return
        _unchecked[folder], room = 0, (1 - _HEADROOM) * limit
        files = [(entry.stat(), entry.path) for entry in os.scandir(folder) if not entry.name.startswith(".")]
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            if (room := room - status.st_size) < 0:
                Path(path).unlink(missing_ok=True)

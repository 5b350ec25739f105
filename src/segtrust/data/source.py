"""One frame before it is read."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_tensor, on_host
from segtrust.data.conventions import Conventions
from segtrust.data.frame import Frame
from segtrust.data.pairing import Unpaired
from segtrust.data.reading import UNSAID, Seen, read_frame
from segtrust.io.files import stamp


@dataclass(frozen=True, eq=False)
class Item:
    """An item of a lazy sequence, not yet fetched."""

    items: Any
    index: int

    def __call__(self) -> Any:
        return self.items[self.index]


@dataclass(frozen=True, eq=False)
class Source:
    """Each part is a path, an array, a tensor, or a function that gives one."""

    name: str
    scores: Any
    labels: Any = None
    image: Any = None
    heatmaps: Mapping[str, Any] = field(default_factory=dict)
    conventions: Conventions = UNSAID
    network: Any = None
    """The network that `scores` runs, if it does."""

    def load(self) -> Frame:
        return self.read()[0]

    def read(self) -> tuple[Frame, Seen]:
        """The frame, and how it was read."""
        origin = self.scores if isinstance(self.scores, str) else f"frame {self.name}"
        for part in self._parts:
            if isinstance(part, Unpaired):
                raise InputError(f"{origin}: {part.problem}")
        scores, labels, image, *heatmaps = (part() if callable(part) else part for part in self._parts)
        try:
            maps = dict(zip(self.heatmaps, heatmaps, strict=True))
            return read_frame(scores, labels, image, None, maps, self.conventions, origin)
        except MemoryError:
            raise InputError(f"{origin}: there is not enough memory for this frame. Cut it into tiles.") from None

    @property
    def paths(self) -> list[str]:
        """The files that `load` reads."""
        groups = [part if type(part) is tuple else (part,) for part in self._parts]
        return [os.fspath(path) for group in groups for path in group if isinstance(path, str | os.PathLike)]

    def fingerprint(self) -> str:
        """Changes when an input or the way to read it does. Files are not read, and a network is not run."""
        network = self.network and self.network.fingerprint
        digest = hashlib.sha256(repr((self.name, self.conventions.text, list(self.heatmaps), network)).encode())
        for path in self.paths:
            try:
                digest.update(stamp(path).encode())
            except OSError:  # `load` will say what is wrong.
                digest.update(b"unreadable")
        for part in self._parts:
            if isinstance(part, Item):
                part = part()
            if isinstance(part, np.ndarray) or is_tensor(part):
                values = np.ascontiguousarray(on_host(part))
                digest.update(f"{values.dtype} {values.shape}".encode())
                digest.update(values.data)
            else:
                digest.update(repr(part is None or isinstance(part, Unpaired) and part).encode())
        return digest.hexdigest()[:32]

    @property
    def _parts(self) -> tuple[Any, ...]:
        return (self.scores, self.labels, self.image, *self.heatmaps.values())

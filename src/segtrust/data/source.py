"""One frame before it is read."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import is_tensor, on_host
from segtrust.data.arranging import Parts, read_parts
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.drawn import Drawn
from segtrust.data.frame import Frame
from segtrust.data.labels.agreement import check_frame
from segtrust.data.pairing import Unpaired, same_file
from segtrust.data.reading import frame_of
from segtrust.data.spec import InputSpec
from segtrust.io.files import stamp
from segtrust.io.geometry import Raster


@dataclass(frozen=True, eq=False)
class Item:
    """An item of a lazy sequence, not yet fetched."""

    items: Any
    index: int

    def __call__(self) -> Any:
        return self.items[self.index]


class SideInput(Protocol):
    """Something that is added to one frame once it is read, such as the disagreement of an ensemble."""

    def attach(self, frame: Frame, source: "Source") -> Frame:
        """The frame with this input."""

    def fingerprint(self, source: "Source") -> str:
        """Changes when what `attach` adds does."""


@dataclass(frozen=True, eq=False)
class Source:
    """Each part is a path, an array, a tensor, or a function that gives one."""

    name: str
    scores: Any
    labels: Any = None
    image: Any = None
    heatmaps: Mapping[str, Any] = field(default_factory=dict)
    spec: InputSpec | Conventions = NO_OPTIONS
    network: Any = None
    """The network that `scores` runs, if it does."""
    side_inputs: Mapping[str, SideInput] = field(default_factory=dict)
    previous: "Source | None" = None
    """In a video, the frame before, without labels or side inputs."""
    checks_labels: bool = False
    """Whether labels that are evidently flipped, turned or shifted are refused."""

    def load(self) -> Frame:
        try:
            frame = frame_of(self.parts(), self.spec)
            if self.checks_labels and frame.labels is not None:
                check_frame(frame, self.labels if isinstance(self.labels, str) else f"the label of {frame.origin}")
            for side_input in self.side_inputs.values():
                frame = side_input.attach(frame, self)
        except MemoryError:
            raise InputError(f"{self.origin}: there is not enough memory for this frame. Cut it into tiles.") from None
        return frame

    def parts(self) -> Parts:
        """The files read, and the network run."""
        for part in (*self._given, same_file(self.labels, self.image)):
            if isinstance(part, Unpaired):
                raise InputError(f"{self.origin}: {part.problem}")
        scores, labels, image, *heatmaps = (part() if callable(part) else part for part in self._given)
        scores = Raster(scores, self.origin, "first") if self.network else scores
        maps = dict(zip(self.heatmaps, heatmaps, strict=True))
        return read_parts(scores, labels, image, None, maps, self.origin, self.spec)

    def with_scores(self, scores: Any, network: Any = None) -> "Source":
        """Other scores for the same frame. Beside its label and image, they are turned and placed as its own are."""
        return Source(self.name, scores, self.labels, self.image, spec=self.spec, network=network)

    @property
    def options(self) -> Conventions:
        return self.spec.options if isinstance(self.spec, InputSpec) else self.spec

    @property
    def origin(self) -> str:
        return self.scores if isinstance(self.scores, str) else f"frame {self.name}"

    @property
    def paths(self) -> list[str]:
        """The frame's own files."""
        groups = [part if type(part) is tuple else (part,) for part in self._given]
        return [os.fspath(path) for group in groups for path in group if isinstance(path, str | os.PathLike)]

    @property
    def image_file(self) -> str | None:
        """Where each band has its own, the first."""
        image = self.image[0] if type(self.image) is tuple else self.image
        return image if isinstance(image, str) else None

    def fingerprint(self) -> str:
        """Changes when an input or the way to read it does. Files are not read, and a network is not run."""
        others = [each.fingerprint(self) for each in self.side_inputs.values()]
        others += [self.previous.fingerprint()] if self.previous else []
        spec = self.spec.text if isinstance(self.spec, InputSpec) else self.spec
        network = self.network and self.network._fingerprint
        digest = hashlib.sha256(repr((self.name, spec, list(self.heatmaps), network, others)).encode())
        for path in self.paths:
            try:
                digest.update(stamp(path).encode())
            except OSError:  # `load` will say what is wrong.
                digest.update(b"unreadable")
        for part in self._given:
            if isinstance(part, Item):
                part = part()
            if isinstance(part, Drawn):
                digest.update(part.fingerprint())
            elif isinstance(part, np.ndarray) or is_tensor(part):
                values = np.ascontiguousarray(on_host(part))
                digest.update(f"{values.dtype} {values.shape}".encode())
                digest.update(values.data)
            else:
                digest.update(repr(part is None or isinstance(part, Unpaired) and part).encode())
        return digest.hexdigest()[:32]

    @property
    def _given(self) -> tuple[Any, ...]:
        return (self.scores, self.labels, self.image, *self.heatmaps.values())

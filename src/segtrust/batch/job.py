"""The work on one frame, the same on a local thread and on a cluster's worker: read, rate, write its files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.batch.exports import Exports, Extent, Result
from segtrust.batch.record import Layout, Record
from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.io.files import join, stamp
from segtrust.io.names import readable
from segtrust.report.review import PICTURES
from segtrust.report.scene import Scene, frame_key


class Rated(NamedTuple):
    result: Result
    fields: dict[str, Any]
    """Those of the frame's `Record` that depend on how it was rated."""
    segments: dict[str, Any]
    missed: dict[str, Any] | None
    pixels: np.ndarray | None
    reasons: Callable[[np.ndarray], Any] | None = None
    """These four are for the review page."""


class Rater(Protocol):
    @property
    def layout(self) -> Layout:
        """That of the rows in its records."""

    @property
    def is_slow(self) -> bool:
        """Whether it runs a network, so that threads pay even on small frames."""

    def __call__(self, frame: Frame, pixels: bool) -> Rated:
        """With `pixels`, each pixel is rated too."""


class Task(NamedTuple):
    source: Source
    exported: Extent
    pictured: bool
    finished: str | None
    """The fingerprint under which the journal has all that is asked for, if it does."""


class Outcome(NamedTuple):
    """With neither a record nor a failure, the journal's record still holds."""

    name: str
    record: Record | None = None
    files: tuple[tuple[str, str], ...] = ()
    """(path below the folder, stamp) of each file written."""
    failure: str | None = None
    values: int = 0
    """How many scores were read."""


@dataclass(frozen=True)
class Job:
    rater: Rater
    folder: str
    run: str
    """A fingerprint of what all frames share."""
    exports: Exports

    def __call__(self, task: Task) -> Outcome:
        name = readable(task.source.name)
        # Only reading and rating may fail for one frame alone. A failed write, as on a full disk, ends the run.
        try:
            fingerprint = self.run + task.source.fingerprint()
            if fingerprint == task.finished:
                return Outcome(name)
            frame = task.source.load()
            rated = self.rater(frame, task.pictured or task.exported == Extent.ALL and self.exports.needs_pixels)
        except InputError as error:
            return Outcome(name, failure=readable(str(error)))
        except (OSError, MemoryError) as error:
            return Outcome(name, failure=readable(f"{name}: {error}"))
        source, result, segments = task.source, rated.result, rated.segments
        key = frame_key(name, segments)
        paths, parts = self.exports.write(self.folder, source, frame, result, task.exported)
        if task.pictured:
            scene = Scene(
                source, frame, result.segment_map, segments, result.edges, rated.reasons, rated.pixels, rated.missed
            )
            paths += scene.write(self.folder, PICTURES, key)
        record = Record(
            name=name,
            fingerprint=fingerprint,
            key=key,
            exported=int(task.exported),
            pictured=task.pictured,
            segments=int(np.count_nonzero(~segments["background"])),
            voxel_mm3=frame.geometry and frame.geometry.voxel_volume,
            image=source.image_file and readable(source.image_file),
            parts=parts,
            descriptor=result.descriptor.astype("<f4").tobytes(),
            **rated.fields,
        )
        files = tuple((path, stamp(join(self.folder, path))) for path in paths)
        return Outcome(name, record, files, values=frame.n_classes * result.segment_map.size)

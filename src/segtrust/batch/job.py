"""The work on one frame, the same on a local thread and on a cluster's worker: read, rate, write its files."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.batch.exports import Exports, Result
from segtrust.batch.record import Record
from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.io.atomic import writing
from segtrust.io.files import join, stamp
from segtrust.io.names import readable
from segtrust.report.review import PICTURES
from segtrust.report.scene import scene_script, thumbnail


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
    def is_slow(self) -> bool:
        """Whether it runs a network, so that threads pay even on small frames."""

    def __call__(self, frame: Frame, pixels: bool) -> Rated:
        """With `pixels`, each pixel is rated too."""


class Task(NamedTuple):
    source: Source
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
            rated = self.rater(frame, task.pictured or self.exports.needs_pixels)
        except InputError as error:
            return Outcome(name, failure=readable(str(error)))
        except (OSError, MemoryError) as error:
            return Outcome(name, failure=readable(f"{name}: {error}"))
        result, segments = rated.result, rated.segments
        identity = name.encode() + segments["class"].astype("<i4").tobytes() + segments["size"].astype("<i8").tobytes()
        key = hashlib.sha256(identity).hexdigest()[:20]
        record = Record(
            name=name,
            fingerprint=fingerprint,
            key=key,
            exported=bool(self.exports.kinds),
            pictured=task.pictured,
            segments=int(np.count_nonzero(~segments["background"])),
            voxel_mm3=frame.geometry and frame.geometry.voxel_volume,
            descriptor=result.descriptor.astype("<f4").tobytes(),
            **rated.fields,
        )
        paths = self.exports.write(self.folder, name, result, frame.geometry, task.source.image)
        paths += self._pictures(key, frame, rated) if task.pictured else []
        files = tuple((path, stamp(join(self.folder, path))) for path in paths)
        return Outcome(name, record, files, values=frame.n_classes * result.segment_map.size)

    def _pictures(self, key: str, frame: Frame, rated: Rated) -> Iterator[str]:
        result, segments = rated.result, rated.segments
        script = scene_script(
            key,
            result.segment_map,
            segments,
            edges=result.edges,
            centres=result.centres,
            reasons=rated.reasons,
            image=frame.image,
            p_error=rated.pixels,
            labels=frame.labels,
            missed=rated.missed,
        )
        for suffix, content in (("js", script), ("jpg", thumbnail(result.segment_map, segments, frame.image))):
            with writing(join(self.folder, path := f"{PICTURES}/{key}.{suffix}")) as temporary:
                temporary.write_bytes(content)
            yield path

"""The work on a few frames, the same on a local thread and on a cluster's worker: read, rate, write their files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.batch.exports import Exports, Extent, Result
from segtrust.batch.record import Layout, Record
from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.data.stack import stacks
from segtrust.io.files import join, stamp
from segtrust.io.names import readable
from segtrust.report.review import PICTURES
from segtrust.report.scene import Scene, frame_key

_FRAME_ERRORS = (InputError, OSError, MemoryError)
"""Only reading and rating may fail for one frame alone. A failed write, as on a full disk, ends the run."""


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

    def __call__(self, frames: Sequence[Frame], pixels: bool) -> list[Rated]:
        """Frames that can be one `Stack`. With `pixels`, each pixel is rated too."""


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


class _Started(NamedTuple):
    task: Task
    fingerprint: str
    frame: Frame


@dataclass(frozen=True)
class Job:
    rater: Rater
    folder: str
    run: str
    """A fingerprint of what all frames share."""
    exports: Exports

    def __call__(self, tasks: Sequence[Task]) -> list[Outcome]:
        return list(self.outcomes(tasks))

    def outcomes(self, tasks: Sequence[Task]) -> Iterator[Outcome]:
        """One for each task, in any order. Small frames are rated in stacks, and only a stack is in memory."""
        unrated: list[Outcome] = []
        started: dict[Frame, _Started] = {}

        def read() -> Iterator[Frame]:
            for task in tasks:
                try:
                    if (fingerprint := self.run + task.source.fingerprint()) == task.finished:
                        unrated.append(Outcome(readable(task.source.name)))
                        continue
                    frame = task.source.load()
                except _FRAME_ERRORS as error:
                    unrated.append(_failure(task, error))
                    continue
                started[frame] = _Started(task, fingerprint, frame)
                yield frame

        for frames in stacks(read(), singly=self.rater.is_slow):
            yield from self._rate([started.pop(frame) for frame in frames])
        yield from unrated

    def _rate(self, stack: Sequence[_Started]) -> Iterable[Outcome]:
        pixels = any(task.pictured or task.exported == Extent.ALL and self.exports.needs_pixels for task, *_ in stack)
        try:
            rated = self.rater([each.frame for each in stack], pixels)
        except _FRAME_ERRORS as error:
            if len(stack) == 1:
                return [_failure(stack[0].task, error)]
            return (outcome for each in stack for outcome in self._rate([each]))
        return (self._finish(*each, its) for each, its in zip(stack, rated, strict=True))

    def _finish(self, task: Task, fingerprint: str, frame: Frame, rated: Rated) -> Outcome:
        name, source, result, segments = readable(task.source.name), task.source, rated.result, rated.segments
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


def _failure(task: Task, error: Exception) -> Outcome:
    name = readable(task.source.name)
    return Outcome(name, failure=readable(str(error) if isinstance(error, InputError) else f"{name}: {error}"))

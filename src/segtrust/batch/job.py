"""The work on one frame, the same on a local thread and on a cluster's worker: read, assess, write its files."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.batch.exports import Exports
from segtrust.batch.record import CLASS, LIKELY_FALSE, MISSED, SEGMENT, Record, pack
from segtrust.data.frame import Frame
from segtrust.data.source import Source
from segtrust.decisions.sizes import UNITS
from segtrust.estimator.assessment import Assessment
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.io.atomic import writing
from segtrust.io.files import join, stamp
from segtrust.io.names import readable
from segtrust.report.review import PICTURES
from segtrust.report.scene import scene_script, thumbnail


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
    estimator: QualityEstimator
    folder: str
    run: str
    """A fingerprint of what all frames share."""
    exports: Exports

    def __call__(self, task: Task) -> Outcome:
        name = readable(task.source.name)
        # Only reading and assessing may fail for one frame alone. A failed write, as on a full disk, ends the run.
        try:
            fingerprint = self.run + task.source.fingerprint()
            if fingerprint == task.finished:
                return Outcome(name)
            frame = task.source.load()
            result = self.estimator.assess_frame(frame, pixels=task.pictured or "p_error" in self.exports.kinds)
        except InputError as error:
            return Outcome(name, failure=readable(str(error)))
        except (OSError, MemoryError) as error:
            return Outcome(name, failure=readable(f"{name}: {error}"))
        voxel = frame.geometry and frame.geometry.voxel_volume
        segments, classes = (_with_volumes(each, voxel) for each in (result.segment_columns, result.class_columns))
        rated, missed = ~segments["background"], result.missed_objects
        identity = name.encode() + segments["class"].astype("<i4").tobytes() + segments["size"].astype("<i8").tobytes()
        key = hashlib.sha256(identity).hexdigest()[:20]
        record = Record(
            name=name,
            fingerprint=fingerprint,
            key=key,
            exported=bool(self.exports.kinds),
            pictured=task.pictured,
            drifted=result.drifted,
            drift=result.drift,
            miou=result.miou,
            dice=result.dice,
            p_nothing=result.p_nothing,
            soft_iou=result.soft_iou,
            expected_error=result.expected_error,
            segments=int(np.count_nonzero(rated)),
            likely_false=int(np.count_nonzero(segments["p_false"][rated] > LIKELY_FALSE)),
            true_miou=result.true_miou,
            true_dice=result.true_dice,
            voxel_mm3=voxel,
            descriptor=result.descriptor.astype("<f4").tobytes(),
            size_unit=next((unit for unit in UNITS if f"size_estimate_{unit}" in classes), None),
            trait_offsets=result.trait_offsets.astype("<f4").tobytes(),
            blank=result.blank,
            true_counts=None if result.true_counts is None else result.true_counts.astype("<f8").tobytes(),
            class_rows=pack(classes, CLASS),
            segment_rows=pack(segments, SEGMENT),
            missed_rows=pack(missed.columns(), MISSED) if missed else b"",
            expected_missed=missed.expected().astype("<f4").tobytes() if missed else b"",
        )
        paths = self.exports.write(self.folder, name, result, frame.geometry, task.source.image)
        paths += self._pictures(key, frame, result, segments) if task.pictured else []
        files = tuple((path, stamp(join(self.folder, path))) for path in paths)
        return Outcome(name, record, files, values=frame.n_classes * result.segment_map.size)

    def _pictures(self, key: str, frame: Frame, result: Assessment, segments: dict[str, Any]) -> Iterator[str]:
        script = scene_script(
            key,
            result.segment_map,
            segments,
            edges=result.edges,
            centres=result.centres,
            reasons=result.reasons,
            image=frame.image,
            p_error=result.p_error,
            labels=frame.labels,
            missed=result.missed_objects.columns() if result.missed_objects else None,
        )
        for suffix, content in (("js", script), ("jpg", thumbnail(result.segment_map, segments, frame.image))):
            with writing(join(self.folder, path := f"{PICTURES}/{key}.{suffix}")) as temporary:
                temporary.write_bytes(content)
            yield path


def _with_volumes(columns: dict[str, Any], voxel: float | None) -> dict[str, Any]:
    return columns if voxel is None else {**columns, "size_mm3": columns["size"] * voxel}

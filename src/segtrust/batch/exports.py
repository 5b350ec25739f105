"""The files that a user can ask for: of each frame, and joined for the folder."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.batch.journal import Journal
from segtrust.data.dataset import Dataset
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.data.source import Source
from segtrust.decisions.focus import EVERYTHING, Focus
from segtrust.decisions.guarantee import Threshold
from segtrust.estimator.assessment import Assessment
from segtrust.io.exports import write_coco, write_geojson, write_map
from segtrust.io.exports.coco import merge_coco, read_coco
from segtrust.io.exports.coco_results import write_coco_results
from segtrust.io.exports.rated import Legend, RatedFrame
from segtrust.io.exports.tools import TOOL_FILES, checked_kinds, own_files, tool_part, write_tool_files
from segtrust.io.files import join, split_suffix
from segtrust.io.names import readable
from segtrust.report.labelling import rated_frame
from segtrust.unlabelled.findings import Findings

Result = Assessment | Findings
_SHAPES = ("geojson", "coco", *TOOL_FILES)
CHECK_KINDS = ("suspicion", "pixel_suspicion", "segment_map", *_SHAPES)
KINDS = ("quality", "p_error", "segment_map", "repaired", *_SHAPES)
CLEANED, PENDING = "cleaned", ".segtrust-pending"
"""The subfolder of the cleaned masks, and where they wait for the folder's drift test."""
_JOINED = TOOL_FILES | {"coco": ("coco.json", "coco_results.json")}
_ONLY_JOINED = ("cvat", "label-studio", "gpkg")


class Extent(IntEnum):
    """How much of the exports a frame gets. One that is out of focus still gets its cleaned mask."""

    NOTHING, MASK, ALL = range(3)


@dataclass(frozen=True)
class Exports:
    """Which files a run writes besides its tables and its page."""

    kinds: tuple[str, ...]
    """Some of KINDS or CHECK_KINDS."""
    focus: Focus
    threshold: Threshold | None
    """With one, cleaned masks are written too."""
    fill: str
    despite_drift: bool

    @classmethod
    def checked(
        cls,
        kinds: Sequence[str],
        dataset: Dataset,
        offered: Sequence[str] = KINDS,
        focus: Focus = EVERYTHING,
        threshold: Threshold | None = None,
        fill: str = "unlabelled",
        despite_drift: bool = False,
    ) -> "Exports":
        kinds = checked_kinds(kinds, offered, dataset.spec.dimensions, dataset.images and dataset.images(0))
        if threshold is None and fill != "unlabelled":
            raise InputError("fill is for cleaned masks. Give a threshold too, or --max-false-rate.")
        if focus.worst is not None and not kinds:
            raise InputError("--worst chooses the frames to export. Give --export too.")
        return cls(kinds, focus._checked(dataset.spec), threshold, fill, despite_drift)

    @property
    def subfolders(self) -> list[str]:
        """Those with a file for each frame."""
        cleaned = [] if self.threshold is None else [CLEANED]
        return [kind for kind in self.kinds if kind not in _ONLY_JOINED] + cleaned

    @property
    def joined_files(self) -> list[str]:
        return [name for kind in self.kinds for name in _JOINED.get(kind, ())]

    @property
    def extent(self) -> Extent:
        """What every frame gets."""
        if self.kinds and not self.focus._narrows_frames:
            return Extent.ALL
        return Extent.NOTHING if self.threshold is None else Extent.MASK

    @property
    def needs_pixels(self) -> bool:
        return not {"p_error", "pixel_suspicion", "slicer"}.isdisjoint(self.kinds)

    def write(
        self, folder: str, source: Source, frame: Frame, result: Result, extent: Extent
    ) -> tuple[list[str], bytes]:
        """Write one frame's files. Gives their paths below the folder, and its parts of the joined files."""
        name, paths, parts = readable(source.name), [], {}
        kinds = list(self.kinds) if extent == Extent.ALL else []
        rated = self._rated(source, frame, result) if set(kinds) & set(_SHAPES) else None
        if self.threshold is not None and isinstance(result, Assessment) and (self.despite_drift or not result.drifted):
            kinds.append(CLEANED)
        for kind in kinds:
            stem = join(folder, below := f"{PENDING if kind == CLEANED else kind}/{name}")
            if rated and kind in TOOL_FILES:
                parts[kind] = tool_part(kind, rated, folder)
                paths += own_files(kind, name)
                continue
            if rated and kind == "geojson":
                path = write_geojson(f"{stem}.geojson", rated.finding_map, rated.findings, frame.geometry)
            elif rated and kind == "coco":
                path = write_coco(
                    f"{stem}.json", [(rated.file_name, rated.finding_map, rated.findings)], result.class_names
                )
            else:
                path = write_map(self._map(kind, result), stem, frame.geometry)
            paths.append(below + split_suffix(path)[1])
        return paths, zlib.compress(json.dumps(parts).encode(), 1) if parts else b""

    def join(self, folder: str, journal: Journal, legend: Legend) -> None:
        """Write the `joined_files`, from the frames that the journal has as chosen."""

        def parts(kind: str) -> Iterator[Any]:
            found = journal.execute("SELECT parts FROM chosen JOIN frames USING (name) ORDER BY chosen.rowid")
            return (json.loads(zlib.decompress(packed))[kind] for (packed,) in found)

        def coco_files() -> Iterator[str]:
            names = journal.execute("SELECT name FROM chosen JOIN frames USING (name) ORDER BY name")
            return (join(folder, f"coco/{name}.json") for (name,) in names)

        for kind in self.kinds:
            if kind in TOOL_FILES:
                write_tool_files(kind, folder, parts(kind), legend)
            elif kind == "coco":
                merge_coco(join(folder, "coco.json"), coco_files())
                write_coco_results(join(folder, "coco_results.json"), map(read_coco, coco_files()))

    def _rated(self, source: Source, frame: Frame, result: Result) -> RatedFrame:
        columns, ids = result.segment_columns, result.segment_map
        score, pixels = (
            (result.score, result.pixel_suspicion) if isinstance(result, Findings) else (result.miou, result.p_error)
        )
        mask = np.append(columns["class"], UNLABELLED).astype(np.int16)[ids]
        return rated_frame(source, frame, mask, ids, columns, self.focus._chooses(columns), score, pixels)

    def _map(self, kind: str, result: Result) -> np.ndarray:
        """The value of each pixel in an export that is a map."""
        if column := {"quality": "iou_estimate", "suspicion": "suspicion"}.get(kind):
            return np.append(result.segment_columns[column], np.float32("nan"))[result.segment_map]
        if isinstance(result, Findings):
            return getattr(result, kind)
        if kind == CLEANED:
            assert self.threshold is not None
            return result.cleaned(self.threshold, self.fill, despite_drift=self.despite_drift)
        return result.repaired() if kind == "repaired" else getattr(result, kind)

"""An audit's files: its tables, crops, review page and exports."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.pairing import absolute
from segtrust.decisions.focus import Focus
from segtrust.io.atomic import remove_partial_files, writing
from segtrust.io.exports.tools import TOOL_FILES, checked_kinds, own_files, tool_part, write_tool_files
from segtrust.io.files import check_apart, join
from segtrust.io.names import readable
from segtrust.io.owned import owning
from segtrust.io.tables import with_box_columns, write_table
from segtrust.report.crops import crop
from segtrust.report.labelling import legend_of, rated_frame
from segtrust.report.review import class_entries, write_page
from segtrust.report.scene import Scene, frame_key
from segtrust.report.tally import PageFrame
from segtrust.report.views import DOUBTFUL_ABOVE

REGIONS, FRAMES, PAGE = "audit_regions.csv", "audit_frames.csv", "audit.html"
CROPS, PICTURES = "audit_crops", "audit_files"
_OWNED = ".segtrust-audit.json"  # It lists the files of the last run, which the next may replace.
_CROPS_PER_FRAME = 3  # So that one bad frame does not take all the crops.
_ADVICE = "In each region, either the label or the network is wrong. A higher score speaks against the label."


@dataclass(frozen=True, eq=False)
class AuditFiles:
    """Writes an `Audit` to a folder."""

    regions: pd.DataFrame
    frames: pd.DataFrame
    dataset: Dataset
    read: Callable[[str], tuple[Frame, np.ndarray, np.ndarray]]
    """From a frame's name to the frame, its prediction, and each pixel's row in `regions`."""
    summary: str
    pixels: dict[str, int]
    """Each frame's size."""

    def write(self, folder: str, crops: int, exports: Sequence[str], focus: Focus) -> str:
        """Gives the page's path."""
        spec, first = self.dataset.spec, self.dataset[0]
        kinds, focus = checked_kinds(exports, list(TOOL_FILES), spec.dimensions, first.image), focus._checked(spec)
        if focus != Focus() and not kinds:
            raise InputError("--worst and --only-class choose what to export. Give --export too.")
        cropped = self.regions.groupby("frame").head(_CROPS_PER_FRAME).head(crops)
        cropped = cropped.assign(crop=[f"{CROPS}/{row}.png" for row in cropped.index])
        pictured = self.regions["frame"].unique()[:crops].tolist()
        exported = self._exported(focus) if kinds else {}
        if kinds and not exported:
            logging.getLogger("segtrust").warning("No region is suspect, so the exports are empty. Try --worst 20.")
        names = [f"{PICTURES}/{self._key(name)}.{suffix}" for name in pictured for suffix in ("js", "jpg")]
        for kind in kinds:
            names += [*TOOL_FILES[kind], *(file for name in exported for file in own_files(kind, name))]
        input_folders = {os.path.dirname(absolute(path)) for path in first.paths}
        check_apart(folder, [REGIONS, FRAMES, PAGE, CROPS, *names], input_folders)
        with owning(folder, _OWNED, names):
            remove_partial_files(join(folder, CROPS))
            for stale in Path(folder, CROPS).glob("*.png"):
                if stale.stem.isdecimal():
                    stale.unlink()
            crop_files = {name: cropped["crop"][cropped["frame"] == name].to_dict() for name in pictured}
            drawn = bounded_map(lambda name: self._draw(folder, name, crop_files[name]), pictured)
            list(track(drawn, "Drawing", len(pictured)))
            for kind in kinds:
                parts = (self._part(kind, folder, name, rows) for name, rows in exported.items())
                tracked = track(parts, f"Exporting {kind}", len(exported))
                write_tool_files(kind, folder, tracked, legend_of(spec, "score"))
            table = self.regions.assign(crop=cropped["crop"], id=self.regions.groupby("frame").cumcount())
            write_table(join(folder, REGIONS), with_box_columns(table, spec.dimensions).assign(box=table["box"]))
            write_table(join(folder, FRAMES), self.frames)
            write_page(join(folder, PAGE), "audit", spec, self._facts(), self._page_frames(set(pictured)))
        return join(folder, PAGE)

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        """Each frame's rows in `regions`."""
        return self.regions.groupby("frame").indices

    @cached_property
    def _table(self) -> np.ndarray:
        """The regions as the page and the exports take segments, and a last one for all the pixels outside them."""
        integers = [(name, "<i8") for name in ("id", "class", "predicted", "size")]
        box = ("box", "<i4", 2 * self.dataset.spec.dimensions)
        table = np.zeros(len(self.regions) + 1, [*integers, box, ("score", "<f4"), ("background", "?")])
        for name, column in self.regions.rename(columns={"label": "class"}).items():
            if name in (table.dtype.names or ()) and len(column):
                table[name][:-1] = column.tolist()
        table["background"][-1] = True
        return table

    def _segments(self, name: str) -> np.ndarray:
        """One frame's part of `_table`, with ids from 0."""
        rows = self._table[[*self._rows.get(name, ()), -1]]
        rows["id"] = range(len(rows))
        return rows

    def _key(self, name: str) -> str:
        """What the page and its files call the frame."""
        return frame_key(f"audit of {name}", self._segments(name))

    def _opened(self, name: str) -> tuple[Any, Frame, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """The frame's source, the frame, its prediction, each pixel's id, and the columns by id."""
        (frame, predicted, regions), rows = self.read(name), self._segments(name)
        ids = np.where(regions < 0, len(rows) - 1, np.searchsorted(self._rows[name], regions)).astype(np.int32)
        columns = {column: rows[column] for column in rows.dtype.names or ()}
        return self.dataset[self._places[name]], frame, predicted, ids, columns

    @cached_property
    def _places(self) -> dict[str, int]:
        return {readable(name): place for place, name in enumerate(self.dataset.names)}

    def _draw(self, folder: str, name: str, crops: Mapping[int, str]) -> None:
        """Write a frame's pictures for the page, and the crops of some rows."""
        source, frame, predicted, ids, columns = self._opened(name)
        Scene(source, frame, ids, columns, predicted=predicted).write(folder, PICTURES, self._key(name))
        for row, file in crops.items():
            inside = ids == np.searchsorted(self._rows[name], row)
            with writing(join(folder, file)) as temporary:
                crop(inside, frame.image, frame.labels, predicted, self.dataset.spec).save(temporary)

    def _exported(self, focus: Focus) -> dict[str, np.ndarray]:
        """The frames to export, worst first, each with the rows of its suspect regions, or else of its worst one."""
        regions = self.regions[self.regions["size"] >= focus.min_size]
        regions = regions[focus._has_class(regions["label"]) | focus._has_class(regions["predicted"])]
        is_worst_of_frame = ~regions["frame"].duplicated() & bool(focus.worst)
        regions = regions[(regions["score"] > DOUBTFUL_ABOVE) | is_worst_of_frame]
        groups = list(regions.groupby("frame", sort=False).groups.items())
        return {name: rows.to_numpy() for name, rows in groups[: focus.worst]}

    def _part(self, kind: str, folder: str, name: str, rows: np.ndarray) -> Any:
        """One frame's part of an export: its labels, with these rows as the findings."""
        source, frame, _, ids, columns = self._opened(name)
        chosen = np.append(np.isin(self._rows[name], rows), False)
        assert frame.labels is not None
        rated = rated_frame(source, frame, frame.labels, ids, columns, chosen, 1 - columns["score"][chosen].max())
        return tool_part(kind, rated, folder)

    def _facts(self) -> dict[str, Any]:
        """What the page says of the whole audit. There a higher score is better, so it gets 1 - score."""
        worst = self.regions.groupby("label")["score"].max()
        classes = [{"index": int(index), "score": 1 - float(score)} for index, score in worst.items()]
        return {
            "title": "Label audit",
            "notice": [f"{self.summary}.", _ADVICE],
            "pictures": PICTURES,
            "classes": classes,
        }

    def _page_frames(self, pictured: set[str]) -> Iterator[PageFrame]:
        for name, score in zip(self.frames["frame"], self.frames["score"], strict=True):
            rows = self._segments(name)
            classes, firsts = np.unique(rows["class"][:-1], return_index=True)
            fields = {"name": name, "key": self._key(name), "pictured": name in pictured, "score": round(1 - score, 6)}
            fields["classes"] = class_entries(classes, 1 - rows["score"][firsts])
            yield PageFrame(fields, rows, self.pixels[name])

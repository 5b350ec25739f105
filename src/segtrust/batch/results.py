"""The folder's tables and its review page, streamed from the journal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from segtrust.assessment import pool_classes
from segtrust.batch.journal import WORST_FIRST, Journal
from segtrust.batch.record import CLASS, SEGMENT
from segtrust.decisions.cleaning import Threshold, kept
from segtrust.io.atomic import writing
from segtrust.io.conventions import Conventions
from segtrust.io.files import join
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import write_page

TABLES = ("segments.parquet", "frame_classes.parquet", "frames.csv", "classes.csv", "report.html")
MOST_FAILURES_ON_PAGE = 100
_CHUNK_FRAMES, _CHUNK_BYTES = 1000, 2**23


@dataclass(frozen=True)
class Results:
    folder: str
    journal: Journal
    conventions: Conventions
    threshold: Threshold | None

    def write_segments(self) -> dict[str, list[float]]:
        """Write segments.parquet, and give the count and the sum of p_false in each hundredth, for the page."""
        totals = np.zeros((2, 101))
        for rows in self._write_parquet("segments.parquet", "segment_rows", SEGMENT):
            p_false = rows["p_false"][~rows["background"]]
            bins = np.ceil(100 * p_false).astype(int)
            totals += np.bincount(bins, minlength=101), np.bincount(bins, p_false, 101)
        return {"counts": totals[0].tolist(), "sums": totals[1].round(3).tolist()}

    def write_classes(self) -> pd.DataFrame:
        """Write each frame's classes and the folder's, and give the folder's."""
        pooled: list[Any] = []
        for rows in self._write_parquet("frame_classes.parquet", "class_rows", CLASS):
            pooled = [pool_classes([*pooled, pd.DataFrame(rows)])]
        table = pooled[0]
        table.insert(1, "class_name", np.take(self.conventions.class_names, table["class"]))
        write_table(join(self.folder, "classes.csv"), table)
        return table

    def write_frames(self) -> None:
        columns = ["drifted", "drift", "miou", "dice", "expected_error", "segments", "likely_false"]
        columns += ["true_miou", "true_dice"] * self._has("true_miou")
        rows = self.journal.execute(f"SELECT name, {', '.join(columns)} FROM frames {WORST_FIRST}")
        write_csv(join(self.folder, "frames.csv"), ["frame", *columns], ((a, bool(b), *rest) for a, b, *rest in rows))

    def write_page(self, classes: pd.DataFrame, failed: Mapping[str, str], facts: Mapping[str, Any]) -> None:
        estimates = classes[["class", "iou_estimate", "dice_estimate"]].set_axis(["index", "iou", "dice"], axis=1)
        folder = {
            "classNames": self.conventions.class_names,
            "classColours": self.conventions.class_colours.tolist(),
            "background": self.conventions.background,
            "classes": estimates.to_dict("records"),
            "failures": len(failed),
            "failed": list(failed.values())[:MOST_FAILURES_ON_PAGE],
        }
        write_page(join(self.folder, "report.html"), folder | dict(facts), self._page_rows())

    def _page_rows(self) -> Iterator[Sequence[Any]]:
        numbers = "round(miou, 4), round(drift, 3), drifted, round(expected_error, 4), segments, likely_false"
        query = f"SELECT name, key, pictured, {numbers}, round(true_miou, 4), class_rows FROM frames {WORST_FIRST}"
        for *row, packed in self.journal.execute(query):
            classes = np.frombuffer(packed, CLASS)
            pairs = zip(classes["class"].tolist(), classes["iou_estimate"].tolist(), strict=True)
            yield *row, [value for index, iou in pairs for value in (index, round(100 * iou))]

    def _has(self, column: str) -> bool:
        return bool(self.journal.value(f"SELECT 1 FROM frames WHERE {column} IS NOT NULL"))

    def _write_parquet(self, file: str, column: str, layout: np.dtype) -> Iterator[np.ndarray]:
        """Write the frames' rows in the order of their names, and hand on each chunk."""
        optional = {"iou": "true_miou", "dice": "true_miou", "size_mm3": "voxel_mm3"}
        fields = [name for name in layout.names or () if name not in optional or self._has(optional[name])]
        schema = self._table([], np.zeros(0, layout), fields).schema
        with writing(join(self.folder, file)) as temporary, pq.ParquetWriter(temporary, schema) as writer:
            for names, blobs in self._chunks(column):
                rows = np.frombuffer(b"".join(blobs), layout)
                frames = pa.array(names).take(np.repeat(range(len(names)), [len(b) // layout.itemsize for b in blobs]))
                writer.write_table(self._table(frames, rows, fields))
                yield rows

    def _chunks(self, column: str) -> Iterator[tuple[list[str], list[bytes]]]:
        names, blobs, size = [], [], 0
        for name, blob in self.journal.execute(f"SELECT name, {column} FROM frames ORDER BY name"):
            if len(names) == _CHUNK_FRAMES or size > _CHUNK_BYTES:
                yield names, blobs
                names, blobs, size = [], [], 0
            names.append(name)
            blobs.append(blob)
            size += len(blob)
        yield names, blobs

    def _table(self, frames: Any, rows: np.ndarray, fields: Sequence[str]) -> pa.Table:
        columns = {"frame": pa.array(frames, pa.string())}
        for name in fields:
            if name == "box":
                width = 2 * (self.conventions.dimensions or 0)
                columns[name] = pa.FixedSizeListArray.from_arrays(rows[name][:, :width].ravel(), width)
            else:
                columns[name] = pa.array(np.ascontiguousarray(rows[name]))
            if name == "class":
                columns["class_name"] = pa.array(self.conventions.class_names).take(columns[name])
        if self.threshold is not None and "p_false" in fields:
            columns["kept"] = pa.array(kept(rows, len(self.conventions.class_names), self.threshold))
        return pa.table(columns)

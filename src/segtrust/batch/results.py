"""The folder's tables and its review page, streamed from the journal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from segtrust.batch.exports import Exports
from segtrust.batch.journal import WORST_FIRST, Journal
from segtrust.batch.parquet import ParquetTable
from segtrust.batch.record import CLASS, LIKELY_FALSE, SEGMENT
from segtrust.batch.summary import FolderSummary
from segtrust.data.labels.schemes import distinct_colours
from segtrust.data.spec import InputSpec
from segtrust.decisions.cleaning import kept
from segtrust.decisions.selection import label_next
from segtrust.estimator.assessment import pool_classes
from segtrust.io.exports.coco import merge_coco
from segtrust.io.files import join
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import write_page

MOST_FAILURES_ON_PAGE = 100
MOST_CANDIDATES = 10_000
"""The frames to label next come from so many with the most expected error, or from ten times as many as are asked."""


@dataclass(frozen=True)
class Results:
    folder: str
    journal: Journal
    spec: InputSpec
    exports: Exports

    @staticmethod
    def files(exports: Exports, to_label: int) -> list[str]:
        """The files that `write` may write."""
        always = ["segments.parquet", "frame_classes.parquet", "frames.csv", "classes.csv", "failed.csv", "report.html"]
        return always + ["coco.json"] * ("coco" in exports.kinds) + ["label_next.csv"] * bool(to_label)

    def write(self, title: str, validation: Mapping[str, Any], to_label: int, reused: int) -> FolderSummary:
        query = self.journal.execute
        (doubt, passed), classes = self._write_segments(), self._write_classes()
        self._write_frames()
        if failed := dict(query("SELECT name, reason FROM failures ORDER BY name")):
            write_csv(self._path("failed.csv"), ["frame", "reason"], failed.items())
        if "coco" in self.exports.kinds:
            names = query("SELECT name FROM frames ORDER BY name")
            merge_coco(self._path("coco.json"), (self._path(f"coco/{name}.json") for (name,) in names))
        totals = "SELECT count(*), sum(drifted), sum(segments), sum(likely_false) FROM frames"
        frames, drifted, segments, likely_false = query(totals).fetchone()
        summary = FolderSummary(
            report=self._path("report.html"),
            frames=frames,
            reused=reused,
            drifted=drifted,
            miou=float(classes["iou_estimate"].mean()),
            classes=classes,
            segments=segments,
            likely_false=likely_false,
            kept=passed,
            worst=query(f"SELECT name, miou FROM frames {WORST_FIRST} LIMIT 3").fetchall(),
            label_next=self._write_label_next(to_label) if to_label else [],
            failed=failed,
        )
        self._write_page(summary, {"title": title, "validation": validation, "doubt": doubt})
        return summary

    def _write_segments(self) -> tuple[dict[str, list[float]], int | None]:
        """Also gives the count and the sum of p_false in each hundredth, for the page, and how many are kept."""
        threshold, classes = self.exports.threshold, len(self.spec.class_names)
        table = ParquetTable(SEGMENT, self._absent(), self.spec, threshold)
        frames = self.journal.execute("SELECT name, segment_rows FROM frames ORDER BY name")
        totals, passed = np.zeros((2, 101)), 0
        for rows in table.write(self._path("segments.parquet"), frames):
            rows = rows[~rows["background"]]
            bins = np.ceil(100 * rows["p_false"]).astype(int)
            totals += np.bincount(bins, minlength=101), np.bincount(bins, rows["p_false"], 101)
            if threshold is not None:
                passed += int(kept(rows, classes, threshold).sum())
        return {
            "counts": totals[0].tolist(),
            "sums": totals[1].round(3).tolist(),
        }, None if threshold is None else passed

    def _write_classes(self) -> pd.DataFrame:
        """Write each frame's classes and the folder's, and give the folder's."""
        table, pooled = ParquetTable(CLASS, self._absent(), self.spec), None
        frames = self.journal.execute("SELECT name, class_rows FROM frames ORDER BY name")
        for rows in table.write(self._path("frame_classes.parquet"), frames):
            pooled = pool_classes([pooled, pd.DataFrame(rows)])
        assert pooled is not None
        pooled.insert(1, "class_name", np.take(self.spec.class_names, pooled["class"]))
        write_table(self._path("classes.csv"), pooled)
        return pooled

    def _write_frames(self) -> None:
        columns = ["drifted", "drift", "miou", "dice", "expected_error", "segments", "likely_false"]
        columns += ["true_miou", "true_dice"] * self._has("true_miou")
        found = self.journal.execute(f"SELECT name, {', '.join(columns)} FROM frames {WORST_FIRST}")
        rows = ((name, bool(drifted), *rest) for name, drifted, *rest in found)
        write_csv(self._path("frames.csv"), ["frame", *columns], rows)

    def _write_label_next(self, count: int) -> list[str]:
        query = "SELECT name, expected_error, drift, descriptor FROM frames ORDER BY expected_error DESC, name LIMIT ?"
        rows = self.journal.execute(query, (max(MOST_CANDIDATES, 10 * count),)).fetchall()
        descriptors = np.stack([np.frombuffer(row[-1], "<f4") for row in rows])
        chosen = [rows[index][:-1] for index in label_next(descriptors, np.array([row[1] for row in rows]), count)]
        write_csv(self._path("label_next.csv"), ["frame", "expected_error", "drift"], chosen)
        return [name for name, *_ in chosen]

    def _write_page(self, summary: FolderSummary, facts: dict[str, Any]) -> None:
        classes = summary.classes[["class", "iou_estimate", "dice_estimate"]].set_axis(["index", "iou", "dice"], axis=1)
        threshold = self.exports.threshold
        folder = facts | {
            "classNames": self.spec.class_names,
            "safeColours": distinct_colours(len(self.spec.class_names)).tolist(),
            "schemeColours": self.spec.class_colours.tolist(),
            "background": self.spec.background,
            "classes": classes.to_dict("records"),
            "miou": summary.miou,
            "threshold": float(threshold) if isinstance(threshold, Real) else LIKELY_FALSE,
            "labelNext": summary.label_next,
            "failures": len(summary.failed),
            "failed": list(summary.failed.values())[:MOST_FAILURES_ON_PAGE],
        }
        write_page(summary.report, folder, self._page_rows())

    def _page_rows(self) -> Iterator[Sequence[Any]]:
        rounded = ", ".join(f"round({name}, 5)" for name in ("miou", "dice", "true_miou", "drift", "expected_error"))
        query = f"SELECT name, key, pictured, drifted, segments, likely_false, {rounded}, class_rows FROM frames"
        for *row, packed in self.journal.execute(f"{query} {WORST_FIRST}"):
            classes = np.frombuffer(packed, CLASS)
            pairs = zip(classes["class"].tolist(), classes["iou_estimate"].tolist(), strict=True)
            yield *row, [value for index, iou in pairs for value in (index, round(100 * iou))]

    def _absent(self) -> list[str]:
        """The columns that no frame fills."""
        return ["iou", "dice"] * (not self._has("true_miou")) + ["size_mm3"] * (not self._has("voxel_mm3"))

    def _has(self, column: str) -> bool:
        return bool(self.journal.value(f"SELECT 1 FROM frames WHERE {column} IS NOT NULL"))

    def _path(self, name: str) -> str:
        return join(self.folder, name)

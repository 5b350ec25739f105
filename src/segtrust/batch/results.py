"""The folder's tables and its review page, streamed from the journal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import starmap
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from segtrust.batch.exports import Exports
from segtrust.batch.journal import WORST_FIRST, Journal
from segtrust.batch.parquet import Decide, ParquetTable
from segtrust.batch.pooling import pool_folder
from segtrust.batch.record import CLASS, LIKELY_FALSE, MISSED, SEGMENT
from segtrust.batch.summary import FolderSummary
from segtrust.data.labels.schemes import distinct_colours
from segtrust.data.spec import InputSpec
from segtrust.decisions.cleaning import kept
from segtrust.decisions.selection import label_next
from segtrust.decisions.sizes import SIZES, UNITS
from segtrust.decisions.verdicts import PASS, REVIEW, PassMark
from segtrust.estimator.assessment import pool_classes
from segtrust.estimator.fit import Fitted
from segtrust.estimator.stages import sources_of
from segtrust.io.exports.coco import merge_coco
from segtrust.io.files import join
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import write_page

MOST_FAILURES_ON_PAGE = 100
MOST_CANDIDATES = 10_000
"""The frames to label next come from so many with the most expected error, or from ten times as many as are asked."""


def write_shared(folder: str, journal: Journal, exports: Exports) -> dict[str, str]:
    """The files that are the same however frames were rated. Gives the frames that failed, and why."""
    if failed := journal.failures():
        write_csv(join(folder, "failed.csv"), ["frame", "reason"], failed.items())
    if "coco" in exports.kinds:
        names = journal.execute("SELECT name FROM frames ORDER BY name")
        merge_coco(join(folder, "coco.json"), (join(folder, f"coco/{name}.json") for (name,) in names))
    return failed


def page_basics(spec: InputSpec, to_label: list[str], failed: dict[str, str]) -> dict[str, Any]:
    """What every review page is told of its folder."""
    return {
        "classNames": spec.class_names,
        "safeColours": distinct_colours(len(spec.class_names)).tolist(),
        "schemeColours": spec.class_colours.tolist(),
        "background": spec.background,
        "labelNext": to_label,
        "failures": len(failed),
        "failed": list(failed.values())[:MOST_FAILURES_ON_PAGE],
    }


@dataclass(frozen=True)
class Results:
    folder: str
    journal: Journal
    fitted: Fitted
    exports: Exports
    pass_mark: PassMark | None
    drift_reasons: list[str]
    """Why the folder has drifted, if it has."""
    is_video: bool

    @staticmethod
    def files(exports: Exports, to_label: int, fitted: Fitted) -> list[str]:
        """The files that `write` may write."""
        always = ["segments.parquet", "frame_classes.parquet", "frames.csv", "classes.csv", "failed.csv", "report.html"]
        always += ["missed.parquet"] * bool(fitted.missed)
        return always + ["coco.json"] * ("coco" in exports.kinds) + ["label_next.csv"] * bool(to_label)

    def write(self, title: str, to_label: int, reused: int) -> FolderSummary:
        query = self.journal.execute
        (doubt, passed), (classes, structures) = self._write_segments(), self._write_classes()
        classes, means = pool_folder(classes, self.journal, self.fitted)
        missed = self._write_missed() if self.fitted.missed else None
        if missed is not None:
            classes["missed_estimate"] = missed[classes["class"].to_numpy(int)]
        write_table(self._path("classes.csv"), classes)
        verdicts: dict[str, Counter[Any]] = {"cases": self._write_frames(), "structures": structures}
        failed = write_shared(self.folder, self.journal, self.exports)
        totals = "SELECT count(*), sum(drifted), sum(segments), sum(likely_false) FROM frames"
        frames, drifted, segments, likely_false = query(totals).fetchone()
        is_promised = self.exports.threshold is not None or self.pass_mark is not None
        affected, mark = is_promised * (frames if self.drift_reasons else drifted), self._mark
        if self.drift_reasons:
            means |= {"miou_low": None, "miou_high": None}
        summary = FolderSummary(
            report=self._path("report.html"),
            frames=frames,
            reused=reused,
            drifted=drifted,
            drift_reasons=self.drift_reasons,
            **means,
            classes=classes,
            segments=segments,
            likely_false=likely_false,
            expected_missed=None if missed is None else float(missed.sum()),
            opinions=sources_of(self.fitted),
            kept=passed,
            verdicts=mark
            and {
                "min_dice": mark.min_dice,
                "risk": mark.risk,
                **{name: {each: counts[each] for each in (PASS, REVIEW)} for name, counts in verdicts.items()},
            },
            withheld=0 if self.exports.despite_drift else affected,
            promise_void=self.exports.despite_drift and bool(affected),
            worst=query(f"SELECT name, miou FROM frames {WORST_FIRST} LIMIT 3").fetchall(),
            label_next=self._write_label_next(to_label) if to_label else [],
            failed=failed,
        )
        self._write_page(summary, {"title": title, "validation": self.fitted.heads.validation, "doubt": doubt})
        return summary

    @property
    def _withholds_all(self) -> bool:
        return bool(self.drift_reasons) and not self.exports.despite_drift

    @property
    def _mark(self) -> PassMark | None:
        return None if self._withholds_all else self.pass_mark

    def _is_withheld(self, drifted: bool) -> bool:
        return bool(drifted) and not self.exports.despite_drift

    def _packed(self, column: str) -> Iterator[tuple[str, bytes, bool]]:
        rows = self.journal.execute(f"SELECT name, {column}, drifted FROM frames ORDER BY name")
        return ((name, packed, self._is_withheld(drifted)) for name, packed, drifted in rows)

    def _write_segments(self) -> tuple[dict[str, list[float]], int | None]:
        """Also gives the count and the sum of p_false in each hundredth, for the page, and how many are kept."""
        spec, threshold, decisions = self.fitted.spec, self.exports.threshold, dict[str, Decide]()
        if threshold is not None and not self._withholds_all:
            decisions["kept"] = lambda rows, withheld: pa.array(kept(rows, spec.n_classes, threshold) & ~withheld)
        table, totals, passed = ParquetTable(SEGMENT, self._absent(), spec, decisions), np.zeros((2, 101)), 0
        for rows, written in table.write(self._path("segments.parquet"), self._packed("segment_rows")):
            p_false = rows["p_false"][~rows["background"]]
            bins = np.ceil(100 * p_false).astype(int)
            totals += np.bincount(bins, minlength=101), np.bincount(bins, p_false, 101)
            if decisions:
                passed += int((written["kept"].to_numpy() & ~rows["background"]).sum())
        return {"counts": totals[0].tolist(), "sums": totals[1].round(3).tolist()}, passed if decisions else None

    def _write_missed(self) -> np.ndarray:
        """Also gives the missed objects that are expected of each class."""
        table, spec = ParquetTable(MISSED, (), self.fitted.spec, {}), self.fitted.spec
        for _ in table.write(self._path("missed.parquet"), self._packed("missed_rows")):
            pass
        rows = self.journal.execute("SELECT expected_missed FROM frames ORDER BY name")
        return sum((np.frombuffer(each, "<f4") for (each,) in rows), np.zeros(spec.n_classes))

    def _write_classes(self) -> tuple[pd.DataFrame, Counter[str]]:
        """Write each frame's classes. Give their pool, and how many got each verdict."""
        decisions, left_out = dict[str, Decide](), self._absent()
        if mark := self._mark:
            decisions["verdict"] = lambda rows, withheld: pa.array(mark.of_structures(rows), pa.string(), withheld)
        if self.fitted.heads.class_intervals is None:
            left_out += ["iou_low", "iou_high", "dice_low", "dice_high", "recall_estimate", *SIZES]
        table, pooled, verdicts = ParquetTable(CLASS, left_out, self.fitted.spec, decisions), None, Counter[str]()
        for rows, written in table.write(self._path("frame_classes.parquet"), self._packed("class_rows")):
            pooled = pool_classes([pooled, pd.DataFrame(rows)])
            verdicts.update(written["verdict"].to_pylist() if decisions else ())
        return pooled, verdicts

    def _write_frames(self) -> Counter[str | None]:
        """Also gives how many frames got each verdict."""
        columns = ["drift", "miou", "dice", "expected_error", "segments", "likely_false", "soft_iou"]
        columns += ["p_nothing"] * (self.fitted.spec.background is not None)
        columns += ["true_miou", "true_dice"] * self._has("true_miou")
        verdicts, judged = Counter[str | None](), self._mark is not None

        def row(name: str, drifted: bool, dice: float, *rest: Any) -> Sequence[Any]:
            verdicts[verdict := self._verdict(drifted, dice)] += 1
            return name, bool(drifted), *rest, *[verdict] * judged

        found = self.journal.execute(f"SELECT name, drifted, dice, {', '.join(columns)} FROM frames {WORST_FIRST}")
        write_csv(self._path("frames.csv"), ["frame", "drifted", *columns, *["verdict"] * judged], starmap(row, found))
        return verdicts

    def _verdict(self, drifted: bool, dice: float) -> str | None:
        return self._mark.of_case(dice) if self._mark and not self._is_withheld(drifted) else None

    def _write_label_next(self, count: int) -> list[str]:
        query = "SELECT name, expected_error, drift, descriptor FROM frames ORDER BY expected_error DESC, name LIMIT ?"
        rows = self.journal.execute(query, (max(MOST_CANDIDATES, 10 * count),)).fetchall()
        descriptors = np.stack([np.frombuffer(row[-1], "<f4") for row in rows])
        chosen = [rows[index][:-1] for index in label_next(descriptors, np.array([row[1] for row in rows]), count)]
        write_csv(self._path("label_next.csv"), ["frame", "expected_error", "drift"], chosen)
        return [name for name, *_ in chosen]

    def _write_page(self, summary: FolderSummary, facts: dict[str, Any]) -> None:
        classes = summary.classes[["class", "iou_estimate", "dice_estimate"]].set_axis(["index", "iou", "dice"], axis=1)
        spec, threshold = self.fitted.spec, self.exports.threshold
        folder = (
            facts
            | page_basics(spec, summary.label_next, summary.failed)
            | {
                "classes": classes.to_dict("records"),
                "miou": summary.miou,
                "interval": None if summary.miou_low is None else [summary.miou_low, summary.miou_high],
                "trueMiou": summary.true_miou,
                "drifted": summary.folder_drifted,
                "driftNotice": summary.drift_notice(),
                "verdicts": summary.verdicts_notice(),
                "threshold": float(threshold) if isinstance(threshold, Real) else LIKELY_FALSE,
            }
        )
        write_page(summary.report, folder, self._page_rows())

    def _page_rows(self) -> Iterator[Sequence[Any]]:
        names = ("miou", "dice", "true_miou", "drift", "expected_error", "soft_iou", "p_nothing")
        rounded = ", ".join(f"round({name}, 5)" for name in names)
        query = f"SELECT name, key, pictured, drifted, segments, likely_false, {rounded}, dice, class_rows FROM frames"
        for *row, dice, packed in self.journal.execute(f"{query} {WORST_FIRST}"):
            classes, verdict = np.frombuffer(packed, CLASS), self._verdict(row[3], dice)
            shares = np.nan_to_num([classes[name] for name in ("iou_estimate", "iou_low", "iou_high")], nan=-0.01)
            passed = self._mark.of_structures(classes) == PASS if self._mark else np.zeros(len(classes))
            yield (
                *row,
                verdict,
                np.vstack([classes["class"], (100 * shares).round(), passed]).T.astype(int).ravel().tolist(),
            )

    def _absent(self) -> list[str]:
        """The columns that no frame fills."""
        units = [unit for (unit,) in self.journal.execute("SELECT DISTINCT size_unit FROM frames")]
        sizes = [f"{name}_{unit}" for unit in UNITS if unit not in units for name in SIZES]
        return (
            ["iou", "dice", "true_size"] * (not self._has("true_miou"))
            + ["size_mm3"] * (not self._has("voxel_mm3"))
            + sizes
            + ["continues"]
            + ["track", "age"] * (not self.is_video)
        )

    def _has(self, column: str) -> bool:
        return bool(self.journal.value(f"SELECT 1 FROM frames WHERE {column} IS NOT NULL"))

    def _path(self, name: str) -> str:
        return join(self.folder, name)

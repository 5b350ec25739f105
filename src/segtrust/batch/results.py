"""The folder's tables and its review page, streamed from the journal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from segtrust.batch.choosing import class_rows
from segtrust.batch.exports import Exports
from segtrust.batch.journal import WORST_FIRST, Journal
from segtrust.batch.parquet import Decide, ParquetTable
from segtrust.batch.pooling import pool_folder
from segtrust.batch.promise import Guarantee
from segtrust.batch.record import CLASS, MISSED, SEGMENT
from segtrust.batch.run import Run
from segtrust.batch.shared import page_facts, page_frames, write_shared
from segtrust.batch.summary import FolderSummary
from segtrust.decisions.cleaning import kept
from segtrust.decisions.selection import label_next
from segtrust.decisions.sizes import SIZE_COLUMNS, UNITS
from segtrust.decisions.verdicts import PASS, REVIEW, PassMark
from segtrust.estimator.assessment import pool_classes
from segtrust.estimator.fit import Fitted
from segtrust.estimator.stages import sources_of
from segtrust.io.files import join
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import class_entries, write_page
from segtrust.report.scene import plain
from segtrust.report.tally import PageFrame, Promise

MOST_CANDIDATES = 10_000
"""The frames to label next come from so many with the most expected error, or from ten times as many as are asked."""


@dataclass(frozen=True)
class Results:
    run: Run
    fitted: Fitted
    guarantee: Guarantee | None
    pass_mark: PassMark | None
    drift_reasons: list[str]
    """Why the folder has drifted, if it has."""
    is_video: bool

    @property
    def journal(self) -> Journal:
        return self.run.destination.journal

    @property
    def exports(self) -> Exports:
        return self.run.exports

    @staticmethod
    def files(to_label: int, fitted: Fitted) -> list[str]:
        """The files that `write` may write."""
        always = ["segments.parquet", "frame_classes.parquet", "frames.csv", "classes.csv", "failed.csv", "report.html"]
        always += ["missed.parquet"] * bool(fitted.missed)
        return always + ["label_next.csv"] * bool(to_label)

    def write(self, to_label: int, reused: int) -> FolderSummary:
        query = self.journal.execute
        passed, (classes, structures) = self._write_segments(), self._write_classes()
        classes, means = pool_folder(classes, self.journal, self.fitted)
        missed = self._write_missed() if self.fitted.missed else None
        if missed is not None:
            classes["missed_estimate"] = missed[classes["class"].to_numpy(int)]
        write_table(self._path("classes.csv"), classes)
        verdicts: dict[str, Counter[Any]] = {"cases": self._write_frames(), "structures": structures}
        failed = write_shared(self.run)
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
        self._write_page(summary)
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

    def _write_segments(self) -> int | None:
        """Also gives how many are kept."""
        spec, threshold, decisions = self.fitted.spec, self.exports.threshold, dict[str, Decide]()
        if threshold is not None and not self._withholds_all:
            decisions["kept"] = lambda rows, withheld: pa.array(kept(rows, spec.n_classes, threshold) & ~withheld)
        table, passed = ParquetTable(SEGMENT, self._absent(), spec, decisions), 0
        for rows, written in table.write(self._path("segments.parquet"), self._packed("segment_rows")):
            if decisions:
                passed += int((written["kept"].to_numpy() & ~rows["background"]).sum())
        return passed if decisions else None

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
            left_out += ["iou_low", "iou_high", "dice_low", "dice_high", "recall_estimate", *SIZE_COLUMNS]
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
        errors: Iterable[tuple[str, float]] = self.journal.execute(
            "SELECT name, expected_error FROM frames ORDER BY name"
        )
        if is_aimed := bool(self.exports.focus.classes):
            rows = class_rows(self.journal, self.run.layout, self.exports.focus)
            errors = ((name, float(each["union_estimate"] @ (1 - each["iou_estimate"]))) for name, each in rows)
        worst = nlargest(max(MOST_CANDIDATES, 10 * count), errors, key=lambda row: row[1])
        query = "SELECT descriptor, name, expected_error, drift, image FROM frames WHERE name = ?"
        found: list[Any] = [
            (*self.journal.execute(query, (name,)).fetchone(), *[error] * is_aimed) for name, error in worst
        ]
        descriptors = np.array([np.frombuffer(row[0], "<f4") for row in found])
        chosen = [found[index][1:] for index in label_next(descriptors, np.array([row[1] for row in worst]), count)]
        header = ["frame", "expected_error", "drift", "image", *["wrong_pixels"] * is_aimed]
        write_csv(self._path("label_next.csv"), header, chosen)
        return [name for name, *_ in chosen]

    def _write_page(self, summary: FolderSummary) -> None:
        names = {"index": "class", "score": "iou_estimate", "dice": "dice_estimate", "truth": "iou"}
        columns = {
            name: plain(summary.classes[own].to_numpy()) for name, own in names.items() if own in summary.classes
        }
        facts = page_facts(self.run, summary.label_next, summary.failed) | {
            "validation": self.fitted.heads.validation,
            "classes": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            "score": summary.miou,
            "interval": None if summary.miou_low is None else [summary.miou_low, summary.miou_high],
            "truth": summary.true_miou,
            "drifted": summary.folder_drifted,
            "notice": summary.drift_notice(),
            "verdicts": summary.verdicts_notice(),
        }
        write_page(summary.report, "assess", self.fitted.spec, facts, self._page_frames(), self._promise(summary))

    def _promise(self, summary: FolderSummary) -> Promise | None:
        if self.exports.threshold is None:
            return None
        flagged = f"It does not cover the {summary.drifted:,} frames that have drifted." if summary.drifted else None
        caveat = "This folder has drifted, so it is void." if summary.folder_drifted else flagged
        given = self.guarantee
        rate, confidence, min_iou = (given.max_false_rate, given.confidence, given.min_iou) if given else (None,) * 3
        return Promise(self.exports.threshold, self.fitted.spec.n_classes, rate, confidence, min_iou, caveat)

    def _page_frames(self) -> Iterator[PageFrame]:
        rounded = {"drift": "drift", "error": "expected_error", "softIou": "soft_iou", "pNothing": "p_nothing"}
        rounded |= {"truth": "true_miou", "trueDice": "true_dice"}
        columns = {name: f"round({own}, 5)" for name, own in rounded.items()}
        for frame, classes in page_frames(
            self.run, columns | {"drifted": "drifted", "dice": "dice", "counts": "true_counts"}
        ):
            fields, true_error = frame.fields, None
            if fields["counts"] is not None:
                hits, labelled, _ = np.frombuffer(fields["counts"], "<f8").reshape(3, -1).sum(1)
                true_error = round(1 - hits / labelled, 5) if labelled else None
            passed = self._mark.of_structures(classes) == PASS if self._mark else np.zeros(len(classes))
            estimates = (classes[name] for name in ("class", "iou_estimate", "iou_low", "iou_high", "iou"))
            fields |= {"verdict": self._verdict(fields["drifted"], fields["dice"]), "dice": round(fields["dice"], 5)}
            fields |= {"trueError": true_error, "classes": class_entries(*estimates, passed)}
            yield frame

    def _absent(self) -> list[str]:
        """The columns that no frame fills."""
        units = [unit for (unit,) in self.journal.execute("SELECT DISTINCT size_unit FROM frames")]
        sizes = [f"{name}_{unit}" for unit in UNITS if unit not in units for name in SIZE_COLUMNS]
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
        return join(self.run.destination.folder, name)

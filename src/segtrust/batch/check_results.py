"""The tables, the review page and the summary of `check`, streamed from the journal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from segtrust.batch.choosing import class_rows
from segtrust.batch.journal import WORST_FIRST
from segtrust.batch.parquet import ParquetTable
from segtrust.batch.record import CHECKED_CLASS, CHECKED_MISSED, CHECKED_SEGMENT
from segtrust.batch.run import Run
from segtrust.batch.shared import page_facts, page_frames, write_shared
from segtrust.batch.summary import listed
from segtrust.io.files import join
from segtrust.io.names import printable
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import class_entries, write_page
from segtrust.report.tally import PageFrame
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.selection import label_first

TABLES = (
    *("segments.parquet", "frame_classes.parquet", "missed.parquet"),
    *("frames.csv", "classes.csv", "failed.csv", "report.html"),
)
_MOST_CANDIDATES = 3000
"""The frames to label come from so many, spread over the set. Choosing takes time with their square."""
_NOTICE = "Rankings without labels: they say where to look first, not how likely a mistake is."


@dataclass(frozen=True, repr=False)
class CheckSummary:
    """The result of `check`. Printing it gives what `segtrust check` prints."""

    report: str
    """The path of report.html. The tables lie beside it."""
    reading: str
    """How the outputs were read."""
    evidence: str
    """What the rankings rest on, in a sentence."""
    backbone_weight: float
    """From 0 to 1: how much the backbone counted."""
    frames: int
    reused: int
    """Frames that an earlier run had finished."""
    segments: int
    classes: Any
    """classes.csv as a pandas table."""
    worst: list[tuple[str, float]]
    """The few frames with the lowest score."""
    label_next: list[str]
    """The frames to label first."""
    failed: dict[str, str]
    """Each frame that could not be read, and why."""

    def as_dict(self) -> dict[str, Any]:
        """All fields as plain values, which `segtrust check --json` prints."""
        return vars(self) | {"classes": self.classes.to_dict("records")}

    def next_step(self) -> str:
        """What leads from rankings to calibrated results."""
        count = len(self.label_next)
        frames = f"the {count} frame{'s' * (count > 1)} in label_next.csv" if count else "ten frames or more"
        return f"label {frames}, then run `segtrust fit` on them for calibrated results."

    def __repr__(self) -> str:
        lowest = self.classes.nsmallest(3, "score")[["class_name", "score"]].to_numpy()
        lines = [
            self.reading,
            _NOTICE,
            f"Evidence:        {self.evidence}",
            f"Frames:          {self.frames:,}" + f" ({self.reused:,} from an earlier run)" * bool(self.reused),
            f"Segments:        {self.segments:,}, each with its suspicion in segments.parquet",
            len(lowest) and f"Worst classes:   {listed(lowest)}",
            f"Worst frames:    {listed(self.worst)}",
            f"Review page:     {self.report}",
            f"Next:            {self.next_step()}",
        ]
        return "\n".join(printable(line) for line in lines if isinstance(line, str))


def write_results(run: Run, checker: Checker, to_label: int, reused: int) -> CheckSummary:
    """Write all `TABLES`."""
    folder, journal, spec = run.destination.folder, run.destination.journal, checker.spec
    left_out = [] if journal.value("SELECT 1 FROM frames WHERE voxel_mm3 IS NOT NULL") else ["size_mm3"]

    def chunks(name: str, layout: np.dtype, column: str) -> Iterator[np.ndarray]:
        frames = journal.execute(f"SELECT name, {column}, 0 FROM frames ORDER BY name")
        return (rows for rows, _ in ParquetTable(layout, left_out, spec, {}).write(join(folder, name), frames))

    totals = np.zeros((3, spec.n_classes))
    for _ in chunks("segments.parquet", CHECKED_SEGMENT, "segment_rows"):
        pass
    for rows in chunks("frame_classes.parquet", CHECKED_CLASS, "class_rows"):
        totals += [
            np.bincount(rows["class"], each, spec.n_classes)
            for each in (None, rows["size"], rows["size"] * rows["score"])
        ]
    for _ in chunks("missed.parquet", CHECKED_MISSED, "missed_rows"):
        pass
    there = np.flatnonzero(totals[0])
    frames, size, weighted = totals[:, there]
    classes = pd.DataFrame({"class": there, "class_name": [spec.class_names[c] for c in there]})
    classes = classes.assign(frames=frames.astype(int), size=size.astype(int), score=weighted / size)
    write_table(join(folder, "classes.csv"), classes)
    ranked = f"SELECT name, score, segments FROM frames {WORST_FIRST}"
    write_csv(join(folder, "frames.csv"), ["frame", "score", "segments"], journal.execute(ranked))
    count, segments = journal.execute("SELECT count(*), sum(segments) FROM frames").fetchone()
    summary = CheckSummary(
        report=join(folder, "report.html"),
        reading=spec.describe().partition("\n")[0],
        evidence=_evidence(checker),
        backbone_weight=checker.trust,
        frames=count,
        reused=reused,
        segments=segments,
        classes=classes,
        worst=[(name, score) for name, score, _ in journal.execute(f"{ranked} LIMIT 3")],
        label_next=_write_label_next(run, count, to_label) if to_label else [],
        failed=write_shared(run),
    )
    facts = page_facts(run, summary.label_next, summary.failed) | {
        "notice": [_NOTICE, f"Evidence: {summary.evidence}", f"Next: {summary.next_step()}"],
        "classes": [{"index": c, "score": score} for c, score in zip(there.tolist(), classes["score"], strict=True)],
    }
    write_page(summary.report, "check", spec, facts, _page_frames(run))
    return summary


def _evidence(checker: Checker) -> str:
    alone = "the masks' shapes" if checker.spec.masks else "the network's scores"
    if checker.advisor is None:
        return f"{alone} alone. With images, a backbone gives a second opinion and better rankings."
    if checker.trust == 1:
        return f"{alone}, and a second opinion from the backbone."
    cause = "The backbone can hardly reproduce these classes; they may be finer than its patches."
    return (
        f"{alone}{f', and the backbone at {checker.trust:.0%} of its weight' if checker.trust else ' alone'}. {cause}"
    )


def _write_label_next(run: Run, frames: int, count: int) -> list[str]:
    journal, focus = run.destination.journal, run.exports.focus
    found: Iterable[Any] = journal.execute(
        "SELECT name, score, image, segments, group_number, descriptor FROM frames JOIN wanted USING (name) "
        "ORDER BY name"
    )
    if focus.classes:
        names = {name for name, _ in class_rows(journal, run.layout, focus)}
        found, frames = (row for row in found if row[0] in names), len(names)
    step, chosen = -(-frames // max(_MOST_CANDIDATES, count)), []
    if rows := [row for position, row in enumerate(found) if position % step == 0]:
        descriptors = np.stack([np.frombuffer(row[-1], "<f4") for row in rows])
        segments, groups = np.array([row[3:5] for row in rows]).T
        chosen = [rows[index][:3] for index in label_first(descriptors, segments, groups, count)]
    write_csv(join(run.destination.folder, "label_next.csv"), ["frame", "score", "image"], chosen)
    return [name for name, *_ in chosen]


def _page_frames(run: Run) -> Iterator[PageFrame]:
    for frame, classes in page_frames(run, {}):
        frame.fields["classes"] = class_entries(classes["class"], classes["score"])
        yield frame

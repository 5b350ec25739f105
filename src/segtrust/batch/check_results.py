"""The tables, the review page and the summary of `check`, streamed from the journal."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from segtrust.batch.choosing import class_rows
from segtrust.batch.journal import WORST_FIRST
from segtrust.batch.parquet import ParquetTable
from segtrust.batch.record import CHECKED_CLASS, CHECKED_MISSED, CHECKED_SEGMENT
from segtrust.batch.run import Run
from segtrust.batch.shared import page_facts, page_frames, write_shared
from segtrust.batch.summary import spell_scores
from segtrust.data.spec import InputSpec
from segtrust.io.files import join
from segtrust.io.names import printable
from segtrust.io.tables import write_csv, write_table
from segtrust.report.review import class_entries, write_page
from segtrust.report.tally import PageFrame
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.selection import label_first

TABLES = (
    "segments.parquet",
    "frame_classes.parquet",
    "missed.parquet",
    "frames.csv",
    "classes.csv",
    "failed.csv",
    "report.html",
)
_MOST_CANDIDATES = 3000
"""The frames to label come from so many, spread over the set. Choosing takes time with their square."""
_WORST = 3
"""So many classes and frames are named in the summary."""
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
        lowest = self.classes.nsmallest(_WORST, "score")[["class_name", "score"]].to_numpy()
        earlier = f" ({self.reused:,} from an earlier run)" if self.reused else ""
        lines = [
            self.reading,
            _NOTICE,
            f"Evidence:        {self.evidence}",
            f"Frames:          {self.frames:,}{earlier}",
            f"Segments:        {self.segments:,}, each with its suspicion in segments.parquet",
            *([f"Worst classes:   {spell_scores(lowest)}"] if len(lowest) else []),
            f"Worst frames:    {spell_scores(self.worst)}",
            f"Review page:     {self.report}",
            f"Next:            {self.next_step()}",
        ]
        return "\n".join(map(printable, lines))


def write_results(run: Run, checker: Checker, to_label: int, reused: int) -> CheckSummary:
    """Write all `TABLES`."""
    folder, journal, spec = run.destination.folder, run.destination.journal, checker.spec
    classes = _write_parquet_tables(run, spec)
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
        worst=[(name, score) for name, score, _ in journal.execute(f"{ranked} LIMIT {_WORST}")],
        label_next=_write_label_next(run, count, to_label) if to_label else [],
        failed=write_shared(run),
    )
    facts = page_facts(run, summary.label_next, summary.failed) | {
        "notice": [_NOTICE, f"Evidence: {summary.evidence}", f"Next: {summary.next_step()}"],
        "classes": [{"index": c, "score": score} for c, score in zip(classes["class"], classes["score"], strict=True)],
    }
    write_page(summary.report, "check", spec, facts, _page_frames(run))
    return summary


def _write_parquet_tables(run: Run, spec: InputSpec) -> pd.DataFrame:
    """Returns the table of classes, which is summed up on the way."""
    folder, journal = run.destination.folder, run.destination.journal
    left_out = [] if journal.value("SELECT 1 FROM frames WHERE voxel_mm3 IS NOT NULL") else ["size_mm3"]

    def write(name: str, layout: np.dtype, column: str) -> Iterator[np.ndarray]:
        """Each chunk of rows is written as it is taken from this iterator."""
        packed = journal.execute(f"SELECT name, {column}, 0 FROM frames ORDER BY name")
        return (rows for rows, _ in ParquetTable(layout, left_out, spec, {}).write(join(folder, name), packed))

    for _ in write("segments.parquet", CHECKED_SEGMENT, "segment_rows"):
        pass
    for _ in write("missed.parquet", CHECKED_MISSED, "missed_rows"):
        pass
    frames, size, weighted_score = np.zeros((3, spec.n_classes))
    for rows in write("frame_classes.parquet", CHECKED_CLASS, "class_rows"):
        frames += np.bincount(rows["class"], minlength=spec.n_classes)
        size += np.bincount(rows["class"], rows["size"], spec.n_classes)
        weighted_score += np.bincount(rows["class"], rows["size"] * rows["score"], spec.n_classes)
    predicted = np.flatnonzero(frames)
    return pd.DataFrame(
        {
            "class": predicted,
            "class_name": [spec.class_names[c] for c in predicted],
            "frames": frames[predicted].astype(int),
            "size": size[predicted].astype(int),
            "score": weighted_score[predicted] / size[predicted],
        }
    )


def _evidence(checker: Checker) -> str:
    source = "the masks' shapes" if checker.spec.masks else "the network's scores"
    if checker.advisor is None:
        return f"{source} alone. With images, a backbone gives a second opinion and better rankings."
    if checker.trust == 1:
        return f"{source}, and a second opinion from the backbone."
    cause = "The backbone can hardly reproduce these classes; they may be finer than its patches."
    if checker.trust:
        return f"{source}, and the backbone at {checker.trust:.0%} of its weight. {cause}"
    return f"{source} alone. {cause}"


def _write_label_next(run: Run, n_frames: int, count: int) -> list[str]:
    """Choose up to `count` frames to label, and return their names."""
    journal, focus = run.destination.journal, run.exports.focus
    rows: Iterable[Any] = journal.execute(
        "SELECT name, score, image, segments, group_number, descriptor FROM frames JOIN wanted USING (name) "
        "ORDER BY name"
    )
    if focus.classes:
        in_focus = {name for name, _ in class_rows(journal, run.layout, focus)}
        rows, n_frames = (row for row in rows if row[0] in in_focus), len(in_focus)
    step, chosen = max(math.ceil(n_frames / max(_MOST_CANDIDATES, count)), 1), []
    if candidates := list(islice(rows, 0, None, step)):
        names, scores, images, segments, groups, packed = zip(*candidates, strict=True)
        descriptors = np.stack([np.frombuffer(each, "<f4") for each in packed])
        best = label_first(descriptors, np.array(segments), np.array(groups), count)
        chosen = [(names[i], scores[i], images[i]) for i in best]
    write_csv(join(run.destination.folder, "label_next.csv"), ["frame", "score", "image"], chosen)
    return [name for name, *_ in chosen]


def _page_frames(run: Run) -> Iterator[PageFrame]:
    for frame, classes in page_frames(run, {}):
        frame.fields["classes"] = class_entries(classes["class"], classes["score"])
        yield frame

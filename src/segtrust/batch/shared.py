"""The files that are the same however frames were rated, and what every review page is told."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from segtrust.batch.journal import WORST_FIRST
from segtrust.batch.run import ROUND, Run
from segtrust.io.atomic import writing
from segtrust.io.files import join
from segtrust.io.tables import write_csv
from segtrust.report.labelling import legend_of
from segtrust.report.tally import PageFrame, segment_records

MOST_FAILURES_ON_PAGE = 100


def write_shared(run: Run) -> dict[str, str]:
    """Write failed.csv, the joined exports and the round. Gives the frames that failed, and why."""
    folder, journal, focus = run.destination.folder, run.destination.journal, run.exports.focus
    if failed := journal.failures():
        write_csv(join(folder, "failed.csv"), ["frame", "reason"], failed.items())
    run.exports.join(folder, journal, legend_of(run.dataset.spec, run.layout.doubt))
    if drawn := run.round:
        rows = zip(drawn.names, drawn.keys, drawn.segments[["id", run.layout.doubt]].tolist(), strict=True)
        content = {"population": drawn.population, "classes": focus.classes, "min_size": focus.min_size}
        content["draws"] = [{"frame": name, "key": key, "segment": row[0], "score": row[1]} for name, key, row in rows]
        with writing(join(folder, ROUND)) as temporary:
            temporary.write_text(json.dumps(content, indent=1), "utf-8")
    return failed


def page_facts(run: Run, to_label: list[str], failed: Mapping[str, str]) -> dict[str, Any]:
    facts = {"title": run.title, "labelNext": to_label, "failures": len(failed)}
    if drawn := run.round:
        draws = {(each["key"], each["id"]): each for each in segment_records(drawn.segments, drawn.keys)}
        facts["round"] = {"population": drawn.population, "draws": list(draws.values())}
    return facts | {"failed": list(failed.values())[:MOST_FAILURES_ON_PAGE]}


def page_frames(run: Run, columns: Mapping[str, str]) -> Iterator[tuple[PageFrame, np.ndarray]]:
    """Each frame, worst first, with its classes. `columns` gives further fields as SQL."""
    columns = {"name": "name", "key": "key", "pictured": "pictured", "score": "round(score, 6)", **columns}
    query = f"SELECT segment_rows, class_rows, {', '.join(columns.values())} FROM frames {WORST_FIRST}"
    for segments, classes, *values in run.destination.journal.execute(query):
        rows, fields = np.frombuffer(segments, run.layout.segments), dict(zip(columns, values, strict=True))
        yield PageFrame(fields, rows, int(rows["size"].sum())), np.frombuffer(classes, run.layout.classes)

"""What can be chosen only once all frames are rated: those in focus, and the segments of the round of marks."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from segtrust.batch.journal import WORST_FIRST, Journal
from segtrust.batch.record import Layout
from segtrust.decisions.focus import Focus
from segtrust.decisions.rounds import draw_ranks


class Round(NamedTuple):
    """The segments that the page shows for marking."""

    population: int
    """How many they were drawn from."""
    names: list[str]
    keys: list[str]
    segments: np.ndarray
    """These three have an entry for each draw, in the order in which they are shown."""


def class_rows(journal: Journal, layout: Layout, focus: Focus) -> Iterator[tuple[str, np.ndarray]]:
    """Each frame that has a class in focus, with the rows of those classes."""
    for name, packed in journal.execute("SELECT name, class_rows FROM frames ORDER BY name"):
        rows = np.frombuffer(packed, layout.classes)
        if len(rows := rows[focus._has_class(rows["class"])]):
            yield name, rows


def frames_in_focus(journal: Journal, layout: Layout, focus: Focus) -> list[str]:
    """The names of the frames to export, worst first."""
    if not focus.classes:
        limit = focus.worst or -1  # To SQLite, -1 is no limit.
        return [name for (name,) in journal.execute(f"SELECT name FROM frames {WORST_FIRST} LIMIT ?", (limit,))]
    scored = sorted((float(rows[layout.class_score].min()), name) for name, rows in class_rows(journal, layout, focus))
    return [name for _, name in scored[: focus.worst]]


def draw_round(journal: Journal, layout: Layout, focus: Focus, size: int) -> Round | None:
    """The same frames give the same round, so that marks outlast a second run. None if there is nothing to draw."""

    def in_focus(packed: bytes) -> np.ndarray:
        rows = np.frombuffer(packed, layout.segments)
        return rows[focus._chooses(rows)]

    names, doubts = [], list[Any]()
    for name, packed in journal.execute("SELECT name, segment_rows FROM frames ORDER BY name") if size else ():
        names.append(name)
        doubts.append(in_focus(packed)[layout.doubt].copy())
    starts = np.cumsum([0, *map(len, doubts)])
    if not (population := int(starts[-1])):
        return None
    rng = np.random.default_rng(list(hashlib.sha256(repr((names, population)).encode()).digest()))
    drawn = np.argsort(np.concatenate(doubts), kind="stable")[draw_ranks(population, size, rng)]
    found = Round(population, [], [], np.zeros(len(drawn), layout.segments))
    for place, (index, owner) in enumerate(zip(drawn, np.searchsorted(starts, drawn, "right") - 1, strict=True)):
        key, packed = journal.execute("SELECT key, segment_rows FROM frames WHERE name = ?", (names[owner],)).fetchone()
        found.names.append(names[owner])
        found.keys.append(key)
        found.segments[place] = in_focus(packed)[index - starts[owner]]
    return found

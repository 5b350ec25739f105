"""`estimate_from_marks`: what a round of marks on the review page says about the whole folder."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from segtrust._runtime.errors import InputError
from segtrust.batch.run import ROUND
from segtrust.data.pairing import absolute
from segtrust.decisions.focus import Focus
from segtrust.decisions.rounds import calibrated, false_rate, reached
from segtrust.io.atomic import writing
from segtrust.io.files import Location, exists, join, not_ours, on_disk, read_bytes
from segtrust.io.tables import read_table
from segtrust.report.views import doubt_column

FILE = "marked_segments.parquet"
_SIGNATURE = {b"written by": b"segtrust marks"}
_IS_FALSE = {"accept": 0.0, "reject": 1.0}
_PRINTED_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True, repr=False)
class MarksSummary:
    """The result of `estimate_from_marks`. Printing it gives what `segtrust marks` prints."""

    false_rate: float
    low: float
    high: float
    """The share of the segments that is false, and its interval."""
    confidence: float
    population: int
    """How many segments the round was drawn from. The figures are about these."""
    drawn: int
    marked: int
    skipped: int
    ignored: int
    """Marks that do not count, because their segments were chosen and not drawn."""
    segments: Any
    """A pandas table of the population: frame, id, class_name, size, its score, and `p_false_marked`."""
    file: str
    """Where that table was written."""

    def as_dict(self) -> dict[str, Any]:
        """The fields but the table, which `segtrust marks --json` prints."""
        return {name: value for name, value in vars(self).items() if name != "segments"}

    def __repr__(self) -> str:
        score = doubt_column(self.segments)
        points = self.segments[[score, "p_false_marked"]].quantile(list(_PRINTED_QUANTILES)).to_numpy()
        counts = [round(share * self.population) for share in (self.false_rate, self.low, self.high)]
        interval = f"{100 * self.confidence:g}% interval {self.low:.1%} to {self.high:.1%}"
        lines = [
            f"False segments:  {self.false_rate:.1%}, {interval}",
            "                 about {:,} ({:,} to {:,}) of {:,}".format(*counts, self.population),
            f"Marks:           {self.marked} of {self.drawn} drawn segments"
            + f"; {self.skipped} were skipped, which widens the interval" * bool(self.skipped),
            self.ignored and f"Not counted:     {self.ignored} marks outside the round",
            f"From {score} to the probability of being false: " + ", ".join(f"{x:.2f} → {p:.2f}" for x, p in points),
            f"Each segment's:  p_false_marked in {self.file}",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))


def estimate_from_marks(folder: Location, marks: Location, confidence: float = 0.9) -> MarksSummary:
    """Estimate a folder's share of false segments from a round of marks, and give each segment a probability.

    Only the segments that the round drew count. Those that a reader chose are no fair sample.

    Parameters
    ----------
    folder : path
        Where `check` or `assess_folder` wrote the review page. marked_segments.parquet is written there.
    marks : path
        The marks.csv that the page exported.
    confidence : float
        That of the interval.

    Returns
    -------
    MarksSummary
        The `false_rate`, where lower is better, with its interval from `low` to `high`; and the table `segments`,
        whose `p_false_marked` is each one's probability of being false.

    Examples
    --------
    >>> found = segtrust.estimate_from_marks("marked", "marks.csv")
    >>> found.low < found.false_rate < found.high
    True
    """
    if not exists(path := join(folder := absolute(folder), ROUND)):
        raise InputError(f"{folder}: no round was drawn here. Run check or assess with --round 100, and mark it.")
    try:
        content = json.loads(read_bytes(path))
        draws = pd.DataFrame(content["draws"])[["frame", "key", "segment", "score"]]
        focus, population = Focus(None, content["classes"], content["min_size"]), content["population"]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: the file is damaged ({error!r}). Run check or assess again.") from error
    is_false, given = _marks_of(draws, absolute(marks))
    found = false_rate(is_false, population, confidence)
    with on_disk(join(folder, "segments.parquet")) as local:
        score = doubt_column(pq.read_schema(local).names)
        table = pd.read_parquet(local, columns=["frame", "id", "class", "class_name", "size", score, "background"])
    table = table[focus._chooses(table)].drop(columns="background").reset_index(drop=True)
    table["p_false_marked"] = calibrated(table[score].to_numpy(), draws["score"].to_numpy(), is_false)
    _write(file := join(folder, FILE), table)
    counted = draws[["frame", "segment"]].iloc[np.flatnonzero(~np.isnan(reached(is_false)))].drop_duplicates()
    rate, low, high, marked, skipped = found
    return MarksSummary(
        rate, low, high, confidence, population, len(draws), marked, skipped, given - len(counted), table, file
    )


def _marks_of(draws: pd.DataFrame, path: str) -> tuple[np.ndarray, int]:
    """Whether each draw was rejected, or NaN; and how many marks the file has."""
    marks = read_table(path, ["frame", "segment", "mark"], as_text=True)
    if strays := set(marks["mark"]) - {"", *_IS_FALSE}:
        raise InputError(f"{path}: a mark is accept or reject, not {min(strays)!r}.")
    if "key" in marks:
        keys = marks["frame"].map(dict(zip(draws["frame"], draws["key"], strict=True)))
        if (keys.notna() & (keys != marks["key"])).any():
            raise InputError(
                f"{path}: these marks were made on other predictions. Export them from this folder's page."
            )
    numbers = pd.to_numeric(marks["segment"], errors="coerce")
    given = dict(zip(zip(marks["frame"], numbers, strict=True), marks["mark"].map(_IS_FALSE), strict=True))
    wanted = zip(draws["frame"], draws["segment"], strict=True)
    return np.array([given.get(each, np.nan) for each in wanted], float), int((marks["mark"] != "").sum())


def _write(path: str, table: pd.DataFrame) -> None:
    if exists(path) and not _is_ours(path):
        raise not_ours(path)
    with writing(path) as temporary:
        pq.write_table(pa.Table.from_pandas(table).replace_schema_metadata(_SIGNATURE), temporary)


def _is_ours(path: str) -> bool:
    with on_disk(path) as local:
        try:
            return pq.read_schema(local).metadata == _SIGNATURE
        except pa.ArrowInvalid:
            return False

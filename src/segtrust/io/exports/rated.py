"""One frame as the labelling tools get it, whether `check`, `assess` or `audit` rated it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from segtrust.io.exports.segments import records
from segtrust.io.geometry import Geometry

if TYPE_CHECKING:
    import pandas as pd

DOUBTFUL = "doubtful (segtrust)"
"""The label of what only points at a place. It is passed over when the labels come back."""
DOUBTFUL_COLOUR = (255, 0, 255)
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Legend(NamedTuple):
    """What all frames of an export share."""

    names: Sequence[str]
    colours: np.ndarray
    """(classes, 3) uint8."""
    background: int | None
    doubt: str
    """The column that rates a finding, from 0 to 1. Higher is worse."""

    def labels(self) -> dict[int, str]:
        """The name of each class that is drawn. Tools need names that differ, so one that repeats gets its number."""
        names = [plain_text(name) for name in self.names]
        counts = Counter(names)
        unique = [name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(names)]
        return {index: name for index, name in enumerate(unique) if index != self.background}

    def palette(self) -> dict[str, tuple[int, ...]]:
        """The colour of each label, and last that of `DOUBTFUL`."""
        colours = {name: tuple(self.colours[index].tolist()) for index, name in self.labels().items()}
        return colours | {DOUBTFUL: DOUBTFUL_COLOUR}


class Piece(NamedTuple):
    """Pixels of one class, cut to their box."""

    label: int | None
    """None for a finding where nothing is drawn."""
    top: int
    left: int
    inside: np.ndarray
    finding: dict[str, Any] | None
    """Its row of the findings, or None for the rest of a class."""


@dataclass(frozen=True, eq=False)
class RatedFrame:
    """A mask that is to be corrected, and the findings in it: segments of a prediction, or regions of a label."""

    name: str
    mask: np.ndarray
    """Each pixel's class, or -1."""
    finding_map: np.ndarray
    """Each pixel's `id` in `findings`, or any other number."""
    findings: "pd.DataFrame"
    """id, class, class_name, size, box, and the legend's `doubt`."""
    weights: np.ndarray
    """How much each finding matters."""
    doubtful: np.ndarray
    """Whether each pixel is likely to be wrong."""
    score: float
    """Of the whole frame. Higher is better."""
    legend: Legend
    image: str | None = None
    """The path or URL of the frame's image."""
    geometry: Geometry | None = None
    pixel_m2: float | None = None
    """A pixel's area, where it is the same all over the frame."""

    @property
    def file_name(self) -> str:
        """What the tools call the frame: its image's file, in the frame's subfolder."""
        if self.image is None:
            return self.name
        subfolder, slash, _ = self.name.rpartition("/")
        return subfolder + slash + self.image.partition("::")[0].replace("\\", "/").rpartition("/")[2]

    def pieces(self, most: int | None = None) -> Iterator[Piece]:
        """The whole 2D mask: the `most` weightiest findings one by one, and then what is left of each class."""
        rest, drawn = self.mask.copy(), self.legend.labels()
        for finding in records(self.findings.iloc[np.argsort(-self.weights, kind="stable")[:most]]):
            top, left, bottom, right = finding["box"]
            inside, classes = self.finding_map[top:bottom, left:right] == finding["id"], rest[top:bottom, left:right]
            # An audit's region may span several labels, or none.
            labels = [label for label in np.unique(classes[inside]).tolist() if label in drawn]
            for label in labels:
                yield _cut(label, inside & (classes == label), top, left, finding)
            if not labels:
                yield Piece(None, top, left, inside, finding)
            classes[inside] = -1
        for label in np.unique(rest).tolist():
            if label in drawn:
                yield _cut(label, rest == label, 0, 0, None)


def plain_text(text: str) -> str:
    """Without the characters that XML and line-based headers cannot hold."""
    return _NOT_IN_XML.sub("\ufffd", text)


def hex_colour(rgb: Sequence[int]) -> str:
    return f"#{bytes(rgb).hex()}"


def run_lengths(flat: np.ndarray) -> np.ndarray:
    """The lengths of the runs of False and True in turn. The first is of False, and may be 0."""
    return np.diff(np.flatnonzero(np.diff(flat, prepend=False)), prepend=0, append=len(flat))


def _cut(label: int, inside: np.ndarray, top: int, left: int, finding: dict[str, Any] | None) -> Piece:
    rows, columns = np.flatnonzero(inside.any(1)), np.flatnonzero(inside.any(0))
    window = inside[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Piece(label, top + int(rows[0]), left + int(columns[0]), window, finding)

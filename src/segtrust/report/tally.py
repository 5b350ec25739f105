"""What the review page says of a folder's segments, gathered a bounded chunk of frames at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from segtrust.decisions.cleaning import kept
from segtrust.decisions.guarantee import KEEP_NONE, IouAtLeast, Threshold
from segtrust.report.scene import plain
from segtrust.report.views import DOUBTFUL_ABOVE, doubt_column, weight

STEPS = 1000
"""Of the threshold's slider."""
LARGE = 0.001
"""Of its frame's pixels. A smaller segment is a speck: in a frame of 360×480, under 13×13."""
_WORST, _WORST_OF_CLASS = 200, 20
"""So many segments are listed, and so many of each class."""
_CHUNK = 500
"""Frames whose segments are in memory at once."""
_SHOWN = ("id", "class", "predicted", "size", "size_mm3", "p_false", "suspicion", "score", "iou_estimate", "iou")
# Of a frame: its segments; the doubtful ones, the large among them, and their area; the last two by the labels.
FIELDS = ("segments", "doubtful", "large", "area", "trueLarge", "trueArea")


class PageFrame(NamedTuple):
    """One frame of the page's list."""

    fields: dict[str, Any]
    """key, pictured, and whatever else page/parts.js is to know of the frame."""
    segments: np.ndarray
    """A structured array."""
    pixels: int


class Promise(NamedTuple):
    """The threshold of the cleaned masks, and what is known of it."""

    threshold: Threshold
    n_classes: int
    rate: float | None = None
    confidence: float | None = None
    min_iou: float | None = None
    caveat: str | None = None

    @property
    def limits(self) -> list[Any]:
        """The threshold of each class."""
        given: Any = self.threshold
        return [given.get(c, KEEP_NONE) if hasattr(given, "get") else given for c in range(self.n_classes)]

    @property
    def by_iou(self) -> bool:
        return any(isinstance(limit, IouAtLeast) for limit in self.limits)


class Tally:
    """Sums by threshold, and the worst segments of the frames that have pictures."""

    def __init__(self, promise: Promise | None = None) -> None:
        self._promise = promise
        self._totals: dict[str, np.ndarray] = {"counts": np.zeros(STEPS + 1), "areas": np.zeros(STEPS + 1)}
        self._kept: dict[str, float] = {}
        self._worst: np.ndarray | None = None
        self._keys = np.zeros(0, object)

    def counted(self, frames: Iterable[PageFrame]) -> Iterator[dict[str, Any]]:
        """Each frame's fields, with the `FIELDS` that come from its segments."""
        frames = iter(frames)
        while chunk := list(islice(frames, _CHUNK)):
            for frame, values in zip(chunk, self._add(chunk).T.tolist(), strict=True):
                yield frame.fields | dict(zip(FIELDS, values, strict=True))

    def facts(self) -> dict[str, Any]:
        """For the page, once all frames are counted."""
        found = {"totals": {name: values.round(3).tolist() for name, values in self._totals.items()}, "large": LARGE}
        found["worst"] = [] if self._worst is None else segment_records(self._worst, self._keys)
        if promise := self._promise:
            found["promise"] = {
                "limits": [None if limit == KEEP_NONE else float(np.ravel(limit)[0]) for limit in promise.limits],
                "perClass": hasattr(promise.threshold, "get"),
                "byIou": promise.by_iou,
                "kept": self._kept,
                "minIou": promise.min_iou,
                **{name: getattr(promise, name) for name in ("rate", "confidence", "caveat")},
            }
        return found

    def _add(self, chunk: list[PageFrame]) -> np.ndarray:
        """Count a chunk in, and give its `FIELDS` as (fields, frames)."""
        rows = np.frombuffer(b"".join(frame.segments.tobytes() for frame in chunk), chunk[0].segments.dtype)
        owner = np.repeat(np.arange(len(chunk)), [len(frame.segments) for frame in chunk])
        rows, owner = rows[~rows["background"]], owner[~rows["background"]]
        iou = rows["iou"] if "iou" in (rows.dtype.names or ()) else np.full(len(rows), np.nan)
        self._add_totals(rows, iou)
        keys, pictured = (np.array([frame.fields[name] for frame in chunk], object) for name in ("key", "pictured"))
        self._add_worst(rows[shown := pictured.astype(bool)[owner]], keys[owner[shown]])
        size, doubtful, false = rows["size"], rows[doubt_column(rows)] > DOUBTFUL_ABOVE, iou <= 0
        large = size >= LARGE * np.array([frame.pixels for frame in chunk])[owner]
        values = (None, doubtful, doubtful & large, doubtful * size, false & large, false * size)
        return np.array([np.bincount(owner, each, len(chunk)) for each in values], int)

    def _add_totals(self, rows: np.ndarray, iou: np.ndarray) -> None:
        """Add each segment to the first step of the slider that keeps it, and to what the promise keeps."""
        promise, doubt = self._promise, rows[doubt_column(rows)].astype(float)
        by_iou = promise is not None and promise.by_iou
        steps = STEPS - np.floor(STEPS * rows["iou_estimate"].astype(float)) if by_iou else np.ceil(STEPS * doubt)
        false = iou < np.float32(promise.min_iou) if promise and promise.min_iou else iou <= 0
        values = {"counts": np.ones(len(rows)), "areas": rows["size"], "expected": doubt}
        is_kept = kept(rows, promise.n_classes, promise.threshold) if promise else np.zeros(len(rows), bool)
        for name, each in (values | {"labelled": ~np.isnan(iou), "false": false}).items():
            self._totals[name] = self._totals.get(name, 0) + np.bincount(steps.astype(int), each, STEPS + 1)
            self._kept[name] = self._kept.get(name, 0) + float(each[is_kept].sum())

    def _add_worst(self, rows: np.ndarray, keys: np.ndarray) -> None:
        if self._worst is not None:
            rows, keys = np.append(self._worst, rows), np.append(self._keys, keys)
        order = np.argsort(-weight(rows), kind="stable")
        classes, listed = rows["class"][order], np.arange(len(rows)) < _WORST
        for index in np.unique(classes):
            listed[np.flatnonzero(classes == index)[:_WORST_OF_CLASS]] = True
        self._worst, self._keys = rows[order[listed]], keys[order[listed]]


def segment_records(rows: np.ndarray, keys: Iterable[str]) -> list[dict[str, Any]]:
    """Segments as the page lists them, each with its frame's key."""
    columns = {name: plain(rows[name]) for name in _SHOWN if name in (rows.dtype.names or ())}
    columns |= {"weight": plain(weight(rows)), "key": list(keys)}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

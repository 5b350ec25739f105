"""What is kept of an assessed frame. Tables travel and rest as the bytes of structured arrays, which costs little."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from segtrust.decisions.sizes import SIZE_COLUMNS, UNITS

# A column that a frame lacks is NaN, and a 2D box fills four of the six places.
SEGMENT = np.dtype(
    [("id", "<i4"), ("class", "<i4"), ("size", "<i8"), ("size_mm3", "<f8"), ("box", "<i4", 6)]
    + [(name, "<f4") for name in ("p_false", "iou_estimate", "iou_low", "iou_high")]
    + [("runner_up", "<i4"), ("background", "?"), ("iou", "<f4")]
    + [("continues", "<i4"), ("track", "<i8"), ("age", "<i4")]
)
MISSED = np.dtype([("class", "<i4"), ("size", "<i8"), ("box", "<i4", 6), ("p_missed", "<f4")])
_CLASS_FLOATS = (
    *("iou_estimate", "dice_estimate", "union_estimate", "iou_low", "iou_high", "dice_low", "dice_high"),
    *(
        "recall_estimate",
        *SIZE_COLUMNS,
        *(f"{name}_{unit}" for unit in UNITS for name in SIZE_COLUMNS),
        "iou",
        "dice",
        "true_size",
    ),
)
CLASS = np.dtype([("class", "<i4"), ("size", "<i8"), ("size_mm3", "<f8")] + [(name, "<f4") for name in _CLASS_FLOATS])
_SIZED = [("class", "<i4"), ("size", "<i8"), ("size_mm3", "<f8")]
CHECKED_SEGMENT = np.dtype([("id", "<i4"), *_SIZED, ("box", "<i4", 6), ("suspicion", "<f4"), ("background", "?")])
CHECKED_MISSED = np.dtype([*_SIZED[:2], ("box", "<i4", 6), ("suspicion", "<f4")])
CHECKED_CLASS = np.dtype([*_SIZED, ("score", "<f4")])


class Layout(NamedTuple):
    """The tables of one way to rate frames."""

    segments: np.dtype
    classes: np.dtype
    doubt: str
    class_score: str


ASSESSED = Layout(SEGMENT, CLASS, "p_false", "iou_estimate")
CHECKED = Layout(CHECKED_SEGMENT, CHECKED_CLASS, "suspicion", "score")


class Record(NamedTuple):
    name: str
    fingerprint: str
    """Of the model and the inputs."""
    key: str
    """Of the name and the segments. It names the frame's pictures, and its marks in the browser."""
    exported: int
    """An `exports.Extent`."""
    pictured: bool
    score: float
    """Frames are ranked by it: `miou`, or the score of `check`."""
    segments: int
    likely_false: int
    voxel_mm3: float | None
    image: str | None
    descriptor: bytes
    class_rows: bytes
    segment_rows: bytes
    missed_rows: bytes
    # `check` fills none of the following.
    drifted: bool = False
    drift: float | None = None
    miou: float | None = None
    dice: float | None = None
    p_nothing: float | None = None
    soft_iou: float | None = None
    expected_error: float | None = None
    true_miou: float | None = None
    true_dice: float | None = None
    size_unit: str | None = None
    """Which of `UNITS` the class rows have sizes in."""
    trait_offsets: bytes = b""
    blank: bool = False
    true_counts: bytes | None = None
    expected_missed: bytes = b""
    """Float32, for each class. It and `missed_rows` are empty for a model that cannot find missed objects."""
    # Last, because it may be long, and SQLite reads a row from its start.
    parts: bytes = b""
    """Its share of the exports that join all frames."""


def pack(columns: Mapping[str, np.ndarray], layout: np.dtype) -> bytes:
    rows = np.zeros(len(columns["class"]), layout)
    for name in layout.names or ():
        if name == "box":
            rows[name][:, : columns[name].shape[1]] = columns[name]
        elif name in columns or layout[name].kind == "f":
            rows[name] = columns.get(name, np.nan)
    return rows.tobytes()

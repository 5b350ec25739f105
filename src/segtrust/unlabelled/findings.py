"""Findings: what `check` says of one frame."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Findings:
    """Rankings for one frame, all from 0 to 1. A higher `suspicion` is worse, and a higher `score` better.

    None of them is a probability or an IoU.
    """

    segment_map: np.ndarray
    """Each pixel's row in `segment_columns`, or -1 where there is no data."""
    segment_columns: dict[str, np.ndarray]
    """id, class, size, box, suspicion and background."""
    class_columns: dict[str, np.ndarray]
    """class, size and score, of the predicted classes but the background."""
    missed_columns: dict[str, np.ndarray]
    """class, size, box and suspicion of places where an object may have been missed, the most suspicious first."""
    score: float
    """Of the whole frame."""
    pixel_suspicion: np.ndarray | None
    """Only if it was asked for. NaN where there is no data."""
    descriptor: np.ndarray
    """What the frame looks like, for choosing frames that differ."""
    edges: np.ndarray
    centres: np.ndarray
    """These two are the segment graph's, for the review page and the exports."""
    class_names: list[str]

"""How well missed objects are found, and how much repaired masks gain."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class FrameMisses(NamedTuple):
    """One frame's proposals for missed objects, beside the truth."""

    p_missed: np.ndarray
    found: np.ndarray
    """For each proposal, the frame's missed object that it overlaps, from 0, or -1."""
    objects: int
    expected: float
    """How many objects were missed, and how many were expected to be."""


def missed_summary(frames: Sequence[FrameMisses]) -> dict[str, Any]:
    """`found` is the share of the missed objects that as many of the likeliest proposals overlap."""
    starts = np.cumsum([0, *(frame.objects for frame in frames)])
    count, expected = int(starts[-1]), sum(frame.expected for frame in frames)
    if not count:
        return {"objects": 0, "expected": expected, "found": None, "hits": 0, "expected_hits": 0.0}
    p_missed = np.concatenate([frame.p_missed for frame in frames])
    # The objects of all frames are numbered through.
    found = np.concatenate(
        [np.where(each.found < 0, -1, each.found + at) for each, at in zip(frames, starts, strict=False)]
    )
    likeliest = np.argsort(-p_missed, kind="stable")[:count]
    hits = len(np.setdiff1d(found[likeliest], [-1]))
    return {
        "objects": count,
        "expected": expected,
        "found": hits / count,
        "hits": hits,
        "expected_hits": float(p_missed[likeliest].sum()),
    }


def class_counts(mask: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """(3, classes): the labelled pixels that are hits, that the mask gives to each class, and that belong to it."""
    known = (labels >= 0) & (mask >= 0)
    predicted, true = mask[known], labels[known]
    return np.stack([np.bincount(each, minlength=n_classes) for each in (true[predicted == true], predicted, true)])


def pooled_miou(counts: np.ndarray) -> np.ndarray:
    """From (..., 3, classes) counts, over the classes that are there. Otherwise erasing a class would be rewarded."""
    hits, predicted, present = np.moveaxis(counts, -2, 0)
    there = present > 0
    return (there * hits / (predicted + present - hits).clip(1)).sum(-1) / there.sum(-1).clip(1)


def repair_summary(frames: Sequence[np.ndarray], rated: np.ndarray) -> dict[str, float | None]:
    """From each frame's `class_counts` of the network's mask and of the repaired one."""
    if not len(frames):
        return dict.fromkeys(("miou", "repaired_miou"))
    return dict(zip(("miou", "repaired_miou"), pooled_miou(np.sum(frames, 0)[..., rated]).tolist(), strict=True))

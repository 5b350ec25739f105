"""Estimates beside the truth, for labelled frames that the model which made them never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from segtrust._learn.stored import checked

_FRAMES = {"unit": np.int32, "empty": np.bool_} | dict.fromkeys(
    ("miou_estimate", "miou", "dice_estimate", "dice"), np.float32
)
_CLASSES = {"frame": np.int32, "class": np.int32, "predicted": np.bool_, "listed": np.bool_} | dict.fromkeys(
    ("iou_estimate", "iou", "union_estimate", "union", "size_estimate", "true_size"), np.float32
)


@dataclass(frozen=True, eq=False)
class History:
    """Verdicts and the intervals of classes and folders are calibrated on it."""

    frames: dict[str, np.ndarray]
    """A row for each frame whose truth is known: its `unit`, whether its prediction is `empty`, and its means."""
    classes: dict[str, np.ndarray]
    """A row for each of their classes that is `listed` in the class table or truly there. None is background."""

    @classmethod
    def of(cls, frames: Sequence[Mapping[str, Any]], classes: Sequence[Mapping[str, np.ndarray]]) -> "History":
        """From each frame's row, and its class rows without the column `frame`."""
        tables = [{**table, "frame": np.full(len(table["class"]), row)} for row, table in enumerate(classes)]
        return cls(
            {name: np.array([frame[name] for frame in frames], kind) for name, kind in _FRAMES.items()},
            {
                name: np.concatenate([[], *(each[name] for each in tables)]).astype(kind)
                for name, kind in _CLASSES.items()
            },
        )

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int) -> "History":
        def table(stored: Mapping[str, Any], kinds: Mapping[str, type], first: str) -> dict[str, np.ndarray]:
            return {name: checked(stored[name], kind, len(stored[first])) for name, kind in kinds.items()}

        frames, classes = table(state["frames"], _FRAMES, "unit"), table(state["classes"], _CLASSES, "frame")
        if any((column < 0).any() for column in (*frames.values(), *classes.values())) or (
            (classes["frame"] >= len(frames["unit"])).any() or (classes["class"] >= n_classes).any()
        ):
            raise ValueError("a value of the history is out of range")
        return cls(frames, classes)

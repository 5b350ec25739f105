"""Stack: frames of one form, joined so that each kernel and each array operation runs once for all of them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from segtrust.data.frame import Frame

_LARGEST_STACKED, _MOST_VALUES, _MOST_FRAMES = 2**19, 2**22, 128
"""In scores, of a frame and of a stack. On larger frames Python's share of the time is small, and joining is a copy."""


class Stack:
    """Frames that follow each other along their first spatial axis. A single frame is not copied.

    Kernels take slices of (height, width). A 2D frame is one slice, and a volume is `depth` of them.
    """

    def __init__(self, frames: Sequence[Frame]) -> None:
        """Several frames must be such as `stacks` puts together."""
        self.frames, first = frames, frames[0]
        self.shape, self.n_classes = first.shape, first.n_classes
        self.depth = self.shape[0] if len(self.shape) == 3 else 1
        self.joined = first if len(frames) == 1 else _joined(frames)
        """All of them as one tall frame."""
        self.true_runs: Any = None
        """The labels' components once they are found, for the perturbed copies of a frame."""

    def __len__(self) -> int:
        return len(self.frames)

    def slices(self, planes: Any) -> Any:
        """A view of (planes, *joined.shape) as (planes, slices, height, width)."""
        return planes.reshape(len(planes), -1, *self.shape[-2:])

    @cached_property
    def bands(self) -> np.ndarray | None:
        """The images as (bands, slices, height, width)."""
        image = self.joined.image
        return None if image is None else self.slices(image.transpose(-1, *range(image.ndim - 1)))


def stacks(frames: Iterable[Frame], singly: bool = False) -> Iterator[list[Frame]]:
    """The frames in their order, in groups that can be one `Stack`. With `singly`, those with an image go alone."""
    group: list[Frame] = []
    group_form, room = None, 0
    for frame in frames:
        form = None if singly and frame.image is not None else _form(frame)
        if group and form != group_form:
            yield group
            group = []
        if not group:
            group_form, room = form, 1 if form is None else stack_length(frame.scores.size)
        group.append(frame)
        if len(group) == room:
            yield group
            group = []
    if group:
        yield group


def stack_length(values: int) -> int:
    """How many frames of so many scores make a stack."""
    return 1 if values > _LARGEST_STACKED else min(_MOST_VALUES // values, _MOST_FRAMES)


def _form(frame: Frame) -> Hashable:
    """What the frames of a stack share, or None for one that goes alone. Opinions and labels are one frame's."""
    scores, image = frame.scores, frame.image
    if frame.on_device or frame.opinions or frame.labels is not None:
        return None
    return scores.shape, scores.dtype, frame.kind, image is None or (image.shape, image.dtype), tuple(frame.heatmaps)


def _joined(frames: Sequence[Frame]) -> Frame:
    first, valid = frames[0], None
    if any(frame.valid is not None for frame in frames):
        valid = np.concatenate([np.ones(first.shape, bool) if each.valid is None else each.valid for each in frames])
    return Frame(
        np.concatenate([frame.scores for frame in frames], 1),
        first.kind,
        image=None if first.image is None else np.concatenate([np.asarray(frame.image) for frame in frames]),
        valid=valid,
        heatmaps={name: np.concatenate([frame.heatmaps[name] for frame in frames]) for name in first.heatmaps},
        origin=f"{first.origin} and the {len(frames) - 1} frames after it",
    )

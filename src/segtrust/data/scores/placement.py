"""Where scores of another size lie in their frame: by a stride, a resize, padding, a letterbox or a crop."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library, on_host
from segtrust.data.conventions import MAPPINGS, Conventions
from segtrust.data.frame import Shape
from segtrust.data.scores.resize import resized
from segtrust.data.spec import STRIDE, Resizing
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size, spell_shape

_POINTS = 20_000
"""Pixels of a frame's labels that are compared with its prediction."""
_CLEAR_LEAD = 0.97
"""A mapping is evident if it leaves at most this share of what its best rival leaves unexplained."""
_LEAD_OVER_EXPECTED = 0.9
"""The same for displacing the expected mapping, which takes more."""
_UNRELATED = 0.9
"""Labels that leave this share of the prediction's entropy unexplained show another frame."""
_SAY_MAPPING = "--mapping (mapping= in Python)"


class Placement(NamedTuple):
    """The scores are resized to `size`, and their first pixel then lies at `start` in the frame."""

    size: Shape
    start: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Placement":
        return cls(shape, (0,) * len(shape))


def strides(score_size: Shape, shape: Shape) -> tuple[int, ...] | None:
    """The whole factors by which a network shrank the frame, if there are such. In a plane, both are equal."""
    steps = tuple(max(round(length / own), 1) for length, own in zip(shape, score_size, strict=True))
    fits = all(abs(own * step - length) < step for own, step, length in zip(score_size, steps, shape, strict=True))
    return steps if fits and (len(shape) == 3 or steps[0] == steps[1]) else None


def by_mapping(mapping: str, score_size: Shape, shape: Shape) -> Placement | None:
    """Where this mapping puts the scores. None if it cannot lead from such a frame to such scores."""
    zoom, own = np.divide(shape, score_size), np.array(score_size)
    if mapping in (STRIDE, "resize"):
        return Placement.whole(shape) if mapping == "resize" or strides(score_size, shape) else None
    if mapping.startswith("pad"):  # The network may have a stride too.
        step = 2.0 ** max(math.ceil(math.log2(zoom.max())), 0)
    elif mapping.startswith("crop"):
        step = 2.0 ** math.floor(math.log2(zoom.min()))
        if step < 1:
            return None
    else:
        step = zoom.max() if mapping.startswith("letterbox") else zoom.min()
    size = np.rint(own * step).astype(int)
    if mapping == "pad" or mapping.endswith("corner"):
        start = 0 * size
    elif mapping == "letterbox":  # Its bars are whole pixels of the network's input.
        start = -np.rint((own - np.rint(np.divide(shape, step))) // 2 * step).astype(int)
    else:
        start = np.trunc((shape - size) / 2).astype(int)
    return Placement(tuple(size.tolist()), tuple(start.tolist()))


def placement_of(scores: Raster, shape: Shape, partner: str, known: Resizing | None, options: Conventions) -> Placement:
    """By the mapping that the user names, or else the one decided, or else a stride, which the sizes show."""
    score_size = tuple(scores.values.shape[1:])
    if score_size == shape and not (options.mapping or "").startswith(("pad", "crop")):
        return Placement.whole(shape)
    mapping = options.mapping or (known.mapping if known else None)
    if mapping in (None, STRIDE) and options.size == shape:
        mapping = "resize"
    placement = by_mapping(mapping or STRIDE, score_size, shape)
    # Padding and crops keep the network's stride, or else these scores were made in another way.
    fixed = known.zoom if known and mapping not in (STRIDE, "resize") else None
    if placement and (fixed is None or placement.size[-1] == score_size[-1] * fixed[-1]):
        return placement
    problem = f"{partner} is {spell_shape(shape)}, but the scores of {scores.origin} are {spell_shape(score_size)}."
    if scores.producer == "nnunet":
        raise InputError(f"{problem} Put nnU-Net's mask of the case beside them, which shows where they lie.")
    if sorted(score_size) == sorted(shape):
        raise InputError(f"{problem} One of them is transposed: save both with the same order of axes.")
    raise InputError(
        f"{problem} If they show the same frame, say how it became the network's input with {_SAY_MAPPING}: "
        f"{', '.join(MAPPINGS)}."
    )


def size_without_partner(scores: Raster, known: Resizing | None, options: Conventions) -> Shape:
    """The frame's size, where no label or image tells it."""
    own = tuple(scores.values.shape[1:])
    size = options.size
    if size is None and known:
        if known.frame_size and (known.score_size is None or own in (known.score_size, known.frame_size)):
            size = known.frame_size
        elif known.zoom and known.mapping in (STRIDE, "resize"):
            size = tuple(max(1, round(length * zoom)) for length, zoom in zip(own, known.zoom, strict=False))
        else:
            raise InputError(
                f"{scores.origin}: the fitting frames had other sizes than their scores, and nothing tells this "
                "frame's. Give its image, or its size with --size (size= in Python)."
            )
    if size is not None and len(size) != len(own):
        raise InputError(
            f"{scores.origin}: the scores are {spell_shape(own)}, which cannot be resized to {spell_shape(size)}."
        )
    return own if size is None else size


def placed(values: Any, placement: Placement, shape: Shape, origin: str, outside: float) -> Any:
    """(channels, *shape) from (channels, *any size). What the values do not cover gets `outside`."""
    if tuple(values.shape[1:]) != placement.size:
        values = resized(values, placement.size, origin)
    if placement == Placement.whole(shape):
        return values
    covered, own = overlap(placement, shape)
    if all(part.stop - part.start == length for part, length in zip(covered, shape, strict=True)):
        return values[:, *own]
    check_size((len(values), *shape), 4, origin)
    xp = library(values)
    whole = xp.full((len(values), *shape), outside, dtype=xp.float32, device=values.device)
    whole[:, *covered] = values[:, *own]
    return whole


def overlap(placement: Placement, shape: Shape) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The part of the frame that the placed scores cover, and the part of them that lies in it."""
    ends = [(max(at, 0), min(at + own, length), at) for own, at, length in zip(*placement, shape, strict=True)]
    return tuple(slice(low, high) for low, high, _ in ends), tuple(slice(low - at, high - at) for low, high, at in ends)


class Trial(NamedTuple):
    """How one frame's labels fit its prediction under one mapping."""

    placement: Placement
    unexplained: float
    """The prediction's entropy given the labels. It needs no class table, since it does not matter what values mean."""
    entropy: float


def try_mappings(scores: Any, labels: np.ndarray) -> dict[str, Trial]:
    """A trial of each mapping that the sizes allow. `labels` are (*spatial) values that differ between classes."""
    score_size = tuple(scores.shape[1:])
    points = np.random.default_rng(0).integers(0, labels.shape, (_POINTS, labels.ndim))
    truth = np.unique(labels[tuple(points.T)], return_inverse=True)[1]
    trials = {}
    for mapping in (STRIDE, *MAPPINGS):
        if placement := by_mapping(mapping, score_size, labels.shape):
            at = np.floor((points - placement.start + 0.5) * score_size / placement.size).astype(int)
            inside = ((at >= 0) & (at < score_size)).all(1)
            values = np.nan_to_num(on_host(scores[(slice(None), *at[inside].T)]).astype(np.float32))
            middle = 0 if values.min(initial=0) < 0 else values.max(initial=0) / 2
            predicted = values.argmax(0) if len(values) > 1 else values[0] > middle
            # The conditional entropy is that of the pairs, less that of the labels.
            both = truth[inside] * (len(values) + 1) + predicted
            trials[mapping] = Trial(placement, _entropy(both) - _entropy(truth[inside]), _entropy(predicted))
    return trials


def best_mapping(frames: Sequence[Mapping[str, Trial]], example: str, expected: str) -> str:
    """The mapping under which the labels clearly explain the predictions best.

    The `expected` one stands unless it is far behind. `example` starts a refusal.
    """
    names = [name for name in frames[0] if all(name in trials for trials in frames)]
    unexplained_share = {
        name: sum(trials[name].unexplained for trials in frames) / (sum(t[name].entropy for t in frames) + 1e-9)
        for name in names
    }

    def alike(one: str, other: str) -> bool:
        return all(np.abs(np.subtract(t[one].placement, t[other].placement)).max() <= 1 for t in frames)

    best = min(names, key=unexplained_share.__getitem__)
    if expected in names and unexplained_share[best] >= _LEAD_OVER_EXPECTED * unexplained_share[expected]:
        return expected
    rival = min((name for name in names if not alike(name, best)), key=unexplained_share.__getitem__, default=None)
    if rival and unexplained_share[best] < min(_CLEAR_LEAD * unexplained_share[rival], _UNRELATED):
        return best
    raise InputError(
        f"{example} The labels do not show how the frame became the network's input. If both show the same frame, "
        f"say how with {_SAY_MAPPING}: {', '.join(MAPPINGS)}."
    )


def _entropy(values: np.ndarray) -> float:
    shares = np.unique(values, return_counts=True)[1] / max(len(values), 1)
    return float(-(shares * np.log(shares)).sum())

"""Refusing labels that hardly agree with the predictions, with the likely cause: in a whole set, or in one frame."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame

_PIXELS, _QUICK_PIXELS = 20_000, 1000
"""Sampled from a frame: to find a mishap, and to see that there is none to look for."""
_DOUBTFUL_KAPPA = 0.6
"""Only a frame whose kappa is lower gets a closer look."""
_FEWEST_LABELLED, _FEWEST_FOREGROUND = 100, 50
"""Sampled pixels below which nothing is concluded: of a set, and of a frame outside its largest class."""
_CHANCE_KAPPA, _HIGHEST_CHANCE = 0.1, 0.8
"""A set under this kappa is refused, unless one class fills so much that a poor network would score no more."""
_SET_GAIN = 0.15
"""What mending must add to a set's kappa."""
_MATCHING_HANDICAP = 0.03
"""Any matching of ids can fit a little better than the plainer cause that it contains, such as a shift by one."""
_LEAST_CLASS_SHARE, _FEW_CLASSES = 0.02, 3
"""A frame has few classes if no more than so many each fill this share of it."""


class _Bar(NamedTuple):
    """What labels must reach once mended, for the mishap to count as proven."""

    kappa: float
    disagreement_left: float
    """As a share of that before."""

    def is_met(self, mended: float, as_given: float) -> bool:
        return mended > max(self.kappa, 1 - self.disagreement_left * (1 - as_given))


# One object can match another's mirror image by chance, so a frame with few classes needs the strongest evidence.
_SET_BAR, _FRAME_BAR, _FEW_CLASSES_BAR = _Bar(0.3, 0.7), _Bar(0.6, 0.45), _Bar(0.85, 0.2)

Points = list[np.ndarray]
"""Pixels' indices along each axis."""
Move = Callable[[Points, tuple[int, ...]], Points | None]
"""Where the pixels of a frame of this shape go, or None if the shape rules the move out."""


def check_set(frames: Iterable[Frame], files: Sequence[str]) -> None:
    """Raise if the labels agree with the predictions no better than chance, or far better once they are mended."""
    samples = [(frame.n_classes, len(frame.shape), _sampled(frame, _PIXELS)) for frame in frames]
    if not samples:
        return
    (count, axes, _), rows = samples[0], np.concatenate([rows for _, _, rows in samples], axis=1)
    predicted, labels = rows[:2]
    if (labels >= 0).sum() < _FEWEST_LABELLED:
        return
    (as_given, chance), kappas = _kappa(predicted, labels, count), _mended_kappas(rows, count, axes)
    matching = _best_matching(predicted, labels, count)
    examples = [
        f"{c} for class {matching[c]}" for c in np.argsort(-np.bincount(labels[labels >= 0])) if matching[c] != c
    ]
    cause = f"use other ids than the network ({', '.join(examples[:3])}). Map them with --classes"
    kappas[cause] = _kappa(predicted, np.where(labels >= 0, matching[labels], -1), count)[0] - _MATCHING_HANDICAP
    cause = max(kappas, key=kappas.__getitem__)
    right = np.mean((predicted == labels)[labels >= 0])
    start = f"Labels and predictions hardly agree: on {right:.0%} of the pixels, where chance gives {chance:.0%}."
    example = f" See {' and '.join(files)}." if files else ""
    if kappas[cause] > as_given + _SET_GAIN and _SET_BAR.is_met(kappas[cause], as_given):
        raise InputError(f"{start} The labels probably {cause}.{example}")
    if as_given < _CHANCE_KAPPA and chance < _HIGHEST_CHANCE:
        raise InputError(
            f"{start} Check that the labels belong to these frames, and use the network's class ids (--classes)."
            + example
        )


def check_frame(frame: Frame, origin: str) -> None:
    """Raise if this one frame's labels are evidently flipped, turned or shifted. A poor prediction is no such thing."""
    count = frame.n_classes
    predicted, labels = _sampled(frame, _QUICK_PIXELS, moved=False)
    if _kappa(predicted, labels, count)[0] > _DOUBTFUL_KAPPA or len(np.unique(predicted)) < 2:
        return
    rows = _sampled(frame, _PIXELS)
    sizes = np.bincount(rows[1][rows[1] >= 0], minlength=count)
    if sizes.sum() - sizes.max() < _FEWEST_FOREGROUND:
        return
    as_given, kappas = _kappa(rows[0], rows[1], count)[0], _mended_kappas(rows, count, len(frame.shape))
    cause = max(kappas, key=kappas.__getitem__)
    has_few_classes = (sizes > _LEAST_CLASS_SHARE * sizes.sum()).sum() <= _FEW_CLASSES
    if (_FEW_CLASSES_BAR if has_few_classes else _FRAME_BAR).is_met(kappas[cause], as_given):
        raise InputError(
            f"{origin}: these labels hardly agree with the prediction, and would agree well once mended. "
            f"They probably {cause}, or take the frame out."
        )


def _mended_kappas(rows: np.ndarray, count: int, axes: int) -> dict[str, float]:
    """For each likely mishap, the agreement once it is undone."""
    predicted, labels, *moved = rows
    mended = dict(zip(_moves(axes), moved, strict=True))
    for step, way in ((1, "higher"), (-1, "lower")):
        cause = f"are shifted by one: each is one {way} than its class. Map their ids with --classes (as ade20k does)"
        mended[cause] = np.where(labels >= 0, (labels - step) % count, -1)
    return {cause: _kappa(predicted, other, count)[0] for cause, other in mended.items()}


@cache
def _moves(axes: int) -> dict[str, Move]:
    """For each likely mishap, where a pixel's label would then be found."""

    def flip(*flipped: int) -> Move:
        return lambda points, shape: [shape[a] - 1 - p if a in flipped else p for a, p in enumerate(points)]

    def turn(*order: int) -> Move:
        return lambda points, shape: [points[a] for a in order] if shape == tuple(shape[a] for a in order) else None

    def quarter(axis: int) -> Move:
        return lambda points, shape: flip(axis)(points[::-1], shape) if shape[0] == shape[1] else None

    if axes == 2:
        moves = {"flipped upside down": flip(0), "flipped left to right": flip(1), "flipped both ways": flip(0, 1)}
        moves |= {"transposed": turn(1, 0), "rotated to the left": quarter(0), "rotated to the right": quarter(1)}
    else:
        moves = {f"flipped along axis {a}": flip(a) for a in range(3)}
        moves |= {f"flipped along axes {a} and {b}": flip(a, b) for a, b in ((0, 1), (0, 2), (1, 2))}
        orders = ((2, 1, 0), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1))
        moves |= {f"transposed, with the axes {order}": turn(*order) for order in orders}
    return {f"are {name}. Save them as the outputs lie": move for name, move in moves.items()}


def _sampled(frame: Frame, count: int, moved: bool = True) -> np.ndarray:
    """Rows for some pixels: the prediction, the label, and the label after each move."""
    labels = frame.labels
    assert labels is not None
    moves = _moves(labels.ndim) if moved else {}
    chosen = np.arange(labels.size) if labels.size <= count else _spread_pixels(labels.size, count)
    if frame.valid is not None:
        chosen = chosen[frame.valid.ravel()[chosen]]
    points = list(np.unravel_index(chosen, frame.shape))
    scores = on_host(frame.scores[(slice(None), *points)])
    if not np.isfinite(scores).all():
        raise frame.bad_scores()
    places = [points, *(move(points, frame.shape) or points for move in moves.values())]
    return np.array([scores.argmax(0), *(labels[tuple(place)] for place in places)])


@lru_cache(8)
def _spread_pixels(pixels: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(pixels, count, replace=False))


def _kappa(predicted: np.ndarray, labels: np.ndarray, count: int) -> tuple[float, float]:
    """Cohen's kappa over the labelled pixels, which a large background does not inflate, and the chance agreement."""
    predicted, labels = predicted[labels >= 0], labels[labels >= 0]
    pixels = max(len(labels), 1)
    chance = float(np.bincount(predicted, minlength=count) @ np.bincount(labels, minlength=count)) / pixels**2
    return (np.count_nonzero(predicted == labels) / pixels - chance) / max(1 - chance, 1e-9), chance


def _best_matching(predicted: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The class for each label, one to one, under which most pixels are right."""
    from scipy.optimize import linear_sum_assignment

    known = labels >= 0
    confusion = np.bincount(labels[known] * count + predicted[known], minlength=count**2).reshape(count, count)
    # Half a pixel on the diagonal breaks ties in favour of leaving a label as it is.
    return linear_sum_assignment(confusion + 0.5 * np.eye(count), maximize=True)[1]

"""Telling from their content which frames are related, and which ones a model has already seen.

A fingerprint is three coarse maps of a frame: the network's *doubt* (the log-probability of the second likeliest
class), its *faint doubt* (the same with a far lower floor), and the image's brightness. Frames are compared after the
set's mean map is taken away, so that what all scans of an organ share relates none of them.
"""

from collections.abc import Iterator

import numpy as np

from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.pixels.softmax import logits_at

SHAPE = (3, 256)
"""Maps and cells."""
_DOUBT, _FAINT_DOUBT = 0, 1
_CELLS = {2: ((16, 4), (16, 4)), 3: ((4, 2), (8, 4), (8, 4))}
"""For each axis of a picture or a volume: its cells, and the pixels that are read in each."""
_FLOORS = (0.004, 1e-6)
"""Of the two doubts. The first is uint8's step, so any format gives that map. The second tells empty frames apart."""
_FLAT = 0.02
"""A map of log-probabilities that varies less shows rounding, and no content."""
_RELATED, _COPY = 0.65, 0.98
"""Correlations. Scans of different patients stay below the first, and most neighbours in a video below the second."""
_RELATED_UNITS = (1 + _RELATED) / 2
"""Stricter, because the means of units resemble each other more than their frames do."""
_LONGEST_CHAIN = 50
"""Frames. A longer chain of neighbours, such as a drive, is cut where its parts no longer resemble each other."""
_NEIGHBOURS = 32
"""Each frame is linked to at most so many others, so that the links do not grow with the square of the frames."""
_SIMILARITIES_AT_ONCE = 2**22


def fingerprint(frame: Frame) -> np.ndarray:
    """Maps of `SHAPE` in float16, each with mean 0 and length 1. One that is flat or missing is all 0."""
    cells = _CELLS[len(frame.shape)]
    steps = [(np.arange(count * each) + 0.5) / (count * each) for count, each in cells]
    places = np.ix_(*((step * length).astype(int) for step, length in zip(steps, frame.shape, strict=True)))
    logits = on_host(logits_at(frame, np.ravel_multi_index(places, frame.shape).ravel()))
    valid = np.ones(len(logits), bool) if frame.valid is None else frame.valid[places].ravel()
    if not valid.any():
        return np.zeros(SHAPE, np.float16)
    odds = np.exp(logits[valid] - logits[valid].max(1, keepdims=True))
    runner_up = np.partition(odds, -2, axis=1)[:, -2] / odds.sum(1)

    def pooled(values: np.ndarray, flat: float) -> np.ndarray:
        """The means over cells, normalised; or 0 if they vary by less than `flat`."""
        filled = np.zeros(len(valid))
        filled[valid] = values - values.mean()
        means = filled.reshape(np.ravel(cells)).mean(tuple(range(1, 2 * len(cells), 2))).ravel()
        return _normalised(means) * (means.std() > flat)

    grey = np.zeros_like(runner_up) if frame.image is None else frame.image[places].mean(-1, float).ravel()[valid]
    maps = [pooled(np.log(runner_up + floor), _FLAT) for floor in _FLOORS]
    return np.array([*maps, pooled(grey, 1e-6 * np.abs(grey).max())], np.float16)


def independent_units(fingerprints: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Each frame's unit, numbered from 0 in order of appearance. Related frames share one, in whatever order they come.

    The user's `groups` are kept whole and trusted: only near copies join two of them.
    """
    count = len(fingerprints)
    copies = _join_similar(np.arange(count), _doubt(fingerprints), _COPY, count)
    # One scene in many copies must not become the mean, or all other frames would differ from it alike.
    centred = _without_mean(fingerprints, fingerprints[np.unique(copies, return_index=True)[1]])
    if groups is not None:
        units = _join_similar(np.unique(groups, return_inverse=True)[1], _doubt(fingerprints), _COPY, count)
        return _join_similar(units, centred[:, _FAINT_DOUBT], _COPY, count)
    units = _join_similar(copies, centred[:, _FAINT_DOUBT], _COPY, count)
    points = _normalised(centred.reshape(count, -1))
    units = _join_similar(units, points, _RELATED, _LONGEST_CHAIN)
    # A frame's nearest neighbours may all be its own copies, so whole units are compared once more.
    centres = _normalised(_sums(units, points))
    return _join_similar(np.arange(len(centres)), centres, _RELATED_UNITS, 0)[units]


def seen_before(fingerprints: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which frames are among the `known` ones, or are near copies of one."""
    seen = np.zeros(len(fingerprints), bool)
    faint = [_without_mean(each, known)[:, _FAINT_DOUBT] for each in (fingerprints, known)]
    for these, those in ([_doubt(fingerprints), _doubt(known)], faint):
        seen |= np.concatenate([block.max(1) > _COPY for _, block in _similarities(these, those)])
    return seen


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def _without_mean(fingerprints: np.ndarray, among: np.ndarray) -> np.ndarray:
    """What sets each map apart from the mean of `among`. Flat maps stay 0."""
    mean = among.sum(0, np.float32) / among.any(2).sum(0, np.float32).clip(1)[:, None]
    return _normalised(fingerprints - mean) * fingerprints.any(2, keepdims=True)


def _doubt(fingerprints: np.ndarray) -> np.ndarray:
    """This map shows a copy with the mean left in, which is all there is where every frame shows one scene."""
    return fingerprints[:, _DOUBT].astype(np.float32)


def _similarities(these: np.ndarray, those: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    step = max(_SIMILARITIES_AT_ONCE // len(those), 1)
    return ((start, these[start : start + step] @ those.T) for start in range(0, len(these), step))


def _sums(units: np.ndarray, points: np.ndarray) -> np.ndarray:
    sums = np.zeros((units.max() + 1, points.shape[1]), np.float32)
    np.add.at(sums, units, points)
    return sums


def _join_similar(units: np.ndarray, points: np.ndarray, least: float, longest: int) -> np.ndarray:
    """Single linkage: join the units of points that correlate by more than `least`, the most similar first.

    A unit grows past `longest` points only if the means of its two parts correlate as much.
    """
    links: list[tuple[float, int, int]] = []
    for start, block in _similarities(points, points):
        block[units[start : start + len(block), None] == units] = 0
        nearest = np.argpartition(-block, min(_NEIGHBOURS, len(points) - 1), axis=1)[:, :_NEIGHBOURS]
        similarity = np.take_along_axis(block, nearest, 1)
        row, column = np.nonzero(similarity > least)
        links += zip(similarity[row, column], units[start + row], units[nearest[row, column]], strict=True)
    parents, sizes, sums = list(range(units.max() + 1)), np.bincount(units), _sums(units, points)

    def root(unit: int) -> int:
        while parents[unit] != unit:
            parents[unit] = parents[parents[unit]]
            unit = parents[unit]
        return unit

    for _, *pair in sorted(links, reverse=True):
        a, b = sorted(map(root, pair))
        if a != b and (sizes[a] + sizes[b] <= longest or _normalised(sums[a]) @ _normalised(sums[b]) > least):
            parents[b], sizes[a], sums[a] = a, sizes[a] + sizes[b], sums[a] + sums[b]
    return np.unique([root(unit) for unit in units], return_inverse=True)[1]

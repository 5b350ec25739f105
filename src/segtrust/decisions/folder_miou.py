"""A folder's mIoU: which classes count in it, and an interval from the errors on folders made of labelled frames."""

import numpy as np

from segtrust.decisions.history import History
from segtrust.models.heads.intervals import COVERAGE

_DRAWS = 400
"""Made-up folders. Twenty of them then lie beyond each end of a 90% interval."""
_LEAST_UNION = 1e-3
"""A class with a smaller union in a folder is absent from it. Running sums leave a rounding error, not a zero."""
_BLOCKS = 12
"""Labelled frames are drawn in runs of up to a twelfth of them, as neighbours err alike even if they are no copies."""
_FEWEST_UNITS = 5
"""With fewer labelled units, the interval is 0 to 1."""
_UNSEEN_HITS = 0.25
"""The share of its true hits that the largest labelled frame keeps in the made-up unit."""
_ABSENT = 0.05
"""Before its frames are seen, the chance that a folder lacks a class which the labelled frames have."""
_UNSEEN_MISSES = 1
"""Added to each missed class's count for the interval. It stands for classes too rare for the labelled frames."""
_TRUE_HITS, _TRUE_UNION = 2, 3
"""Their rows in `_hits_and_unions`."""


def hidden_classes(history: History, frames: int, n_classes: int) -> np.ndarray:
    """Which classes are probably there in a folder of so many frames, although none of these predicts them.

    That is so for a class that the network always overlooks, and not for one that it would surely have found.
    """
    return _chance_if_unpredicted(history, frames, n_classes) > 0.5


def _chance_if_unpredicted(history: History, frames: int, n_classes: int, more_misses: float = 0) -> np.ndarray:
    """For each class, by Bayes' rule: that it is there, given that none of the frames predicts it."""
    rows, count = history.classes, max(len(history.frames["unit"]), 1)
    predicted, missed = (
        np.bincount(rows["class"], among, n_classes) / count
        for among in (rows["predicted"], ~rows["predicted"] & (rows["true_size"] > 0))
    )
    missed = missed + (missed > 0) * more_misses / count
    never_predicted = (1 - _ABSENT) * (1 - predicted) ** frames
    never_there = (1 - _ABSENT) * (1 - predicted - missed).clip(0) ** frames
    return (never_predicted - never_there) / (never_predicted + _ABSENT)


def miou_interval(
    history: History, estimate: float, frames: int, groups: int, classes: np.ndarray
) -> tuple[float, float]:
    """Where the true mIoU lies, for a folder with this estimate, which predicts these `classes`, or none.

    The estimate also counts the `hidden_classes`. The folder's frames fall into so many `groups`, which are as many as
    they if the user named none.
    """
    from scipy.special import ndtri, stdtrit

    # A folder in which nothing is predicted is compared with the labelled frames of that kind alone.
    usable = history.frames["empty"] | bool(len(classes))
    order = np.flatnonzero(usable)[np.argsort(history.frames["unit"][usable], kind="stable")]
    units = len(np.unique(history.frames["unit"][order]))
    if units < _FEWEST_UNITS:
        return 0.0, 1.0
    table, random = _hits_and_unions(history, classes)[order], np.random.default_rng(0)
    unit = history.frames["unit"][order]
    # A run is never shorter than the unit of a typical frame.
    sizes = np.unique(unit, return_counts=True)[1]
    run = max(len(order) // _BLOCKS, round(float(np.median(np.repeat(sizes, sizes)))))
    run = min(run, len(order) // _FEWEST_UNITS)
    table = _with_unseen_unit(table, round(float(np.median(sizes))))
    folder_errors, sample_errors = (
        _errors(_bootstrap_sums(table, count, run, random)) for count in (min(frames, groups * run), len(order))
    )
    if np.isnan(folder_errors).all():
        return 0.0, 1.0
    # The labelled frames are a sample too, so their own bias is known only as well as such a sample tells it.
    errors = folder_errors + np.nan_to_num(sample_errors - np.nanmean(sample_errors))
    if count := len(classes):
        # Classes that are not predicted have an IoU of 0. The estimate counts the likely ones, and the truth any.
        hidden = np.delete(hidden_classes(history, frames, classes.max() + 1), classes).sum()
        chance = np.delete(_chance_if_unpredicted(history, frames, classes.max() + 1, _UNSEEN_MISSES), classes)
        there = (random.random((_DRAWS, len(chance))) < chance).sum(1)
        errors = (estimate * (count + hidden) + errors * count) / (count + there) - estimate
    low, middle, high = np.nanquantile(errors, [(1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2])
    runs = len(order) // run
    # Percentiles of few runs are too narrow, by the ratio of Student's quantile to the normal one.
    widening = stdtrit(runs - 1, (1 + COVERAGE) / 2) / ndtri((1 + COVERAGE) / 2) * (runs / (runs - 1)) ** 0.5
    low, high = (estimate + middle + widening * (end - middle) for end in (low, high))
    return float(np.clip(low, 0, estimate)), float(np.clip(high, estimate, 1))


def _hits_and_unions(history: History, classes: np.ndarray) -> np.ndarray:
    """(frames, 4, classes): the hits and the union, as the class tables estimate them and as they are."""
    frames, rows = history.frames, history.classes
    if not len(classes):
        ones = np.ones(len(frames["miou"]))
        return np.column_stack([frames["miou_estimate"], ones, frames["miou"], ones])[..., None]
    table, at = np.zeros((len(frames["miou"]), 4, len(classes))), np.isin(rows["class"], classes)
    union = rows["union_estimate"] * rows["listed"]
    values = np.column_stack([rows["iou_estimate"] * union, union, rows["iou"] * rows["union"], rows["union"]])
    table[rows["frame"][at], :, np.searchsorted(classes, rows["class"][at])] = values[at]
    return table


def _with_unseen_unit(table: np.ndarray, length: int) -> np.ndarray:
    """Pooling lets one large failure move a folder, and the labelled frames may lack one. So one is made up."""
    unseen = table[table[:, _TRUE_UNION].sum(1).argmax()].copy()
    unseen[_TRUE_HITS] *= _UNSEEN_HITS
    return np.concatenate([table, [unseen] * length])


def _bootstrap_sums(table: np.ndarray, count: int, run: int, random: np.random.Generator) -> np.ndarray:
    """The sums over `_DRAWS` folders of about `count` frames, each made of runs that start anywhere."""
    runs, size = -(-count // run), len(table)
    # A run may wrap round the end. Its sum is the difference of two running sums.
    running = np.cumsum(np.concatenate([0 * table[:1], table, table[:run]]), 0)
    sums = running[round(count / runs) :][:size] - running[:size]
    return np.tensordot(random.multinomial(runs, np.full(size, 1 / size), _DRAWS), sums, 1)


def _errors(sums: np.ndarray) -> np.ndarray:
    """Each folder's true IoU minus the estimated one, as a mean over the classes. NaN if it predicts none."""
    hits, union = sums[:, ::2], sums[:, 1::2]
    iou, is_predicted = hits / union.clip(_LEAST_UNION), union[:, 0] > _LEAST_UNION
    # The real folder predicts all the classes. For those that a made-up one does not, its rare classes stand in.
    errors, rarity = iou[:, 1] - iou[:, 0], is_predicted * (1 - is_predicted.mean(0) + 1 / _DRAWS)
    of_rare = (errors * rarity).sum(1) / np.where(is_predicted.any(1), rarity.sum(1), np.nan)
    return np.where(is_predicted, errors, of_rare[:, None]).mean(1)

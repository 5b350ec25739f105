"""Scoring disagreements as mistakes in the labels.

Nearly all disagreements with the given labels are the network's fault. A logistic regression that tells planted
mistakes from those learns where this network can be trusted against a label. A region's evidence is the
log-likelihood ratio of a wrong label to a wrong prediction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import fit_logistic, sigmoid
from segtrust._runtime.parallel import together
from segtrust.auditing.cells import components, cut
from segtrust.auditing.features import features_of, measure
from segtrust.auditing.planting import draw_stencils, plant
from segtrust.auditing.regions import Search, commonest, find_regions
from segtrust.data.frame import Frame

_PRIOR_SLOPES, _PRIOR_INTERCEPT = (1.5, 0.75), -4.5
"""The evidence without examples: the more surprising the label and the larger the region, the likelier a mistake."""
_L2_PENALTY, _LEAST_L2_PENALTY = 30.0, 0.01  # Towards that prior, on standardised features and on constant ones.
_MOST_ROWS, _DRAWN_ROWS = 12_000, 1000  # The given regions that a regression draws from, and about how many it draws.
_MAY_BE_A_MISTAKE = 2.5  # The evidence above which a given region is no example of a wrong prediction.
_SAME_MISTAKE = 3.5  # The evidence above which touching regions are joined.
_EVEN_ODDS = 5.0  # The evidence that scores 0.5, as if one region in 150 were a mistake.
_LARGEST_EVIDENCE = 200  # Its exponential stays finite.


class Findings(NamedTuple):
    """What the audit keeps of a frame: a row for each region, and the planted examples."""

    labels: np.ndarray
    predicted: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    measurements: np.ndarray
    touching: np.ndarray
    """Pairs of regions."""
    planted: np.ndarray
    """The measurements of planted mistakes."""


def examine(frame: Frame, search: Search, rounds: int, rng: np.random.Generator) -> Findings:
    """Find the frame's regions, and plant so many rounds of mistakes."""
    stencils, stencil_classes = draw_stencils(frame, search, rng) if rounds else (None, np.zeros(0, int))
    cells = cut(frame, stencils)
    regions = find_regions(cells, cells.labels, search)
    of_cell, count = regions.of_cell, len(regions.sizes)
    labels, predicted = (commonest(of_cell, each, cells.sizes, count) for each in (cells.labels, cells.predicted))
    pairs = of_cell[cells.edges]
    touching = pairs[(pairs[:, 0] >= 0) & (pairs[:, 1] >= 0) & (pairs[:, 0] != pairs[:, 1])]
    given = measure(cells, cells.labels, regions, np.arange(count))
    planted = plant(cells, regions.objects, stencil_classes, search, rounds, rng) if len(stencil_classes) else given[:0]
    boxes = _bounding_boxes(of_cell, cells.boxes, count)
    # These stay in memory for all frames, so they are made small.
    sizes, given, planted = regions.sizes.copy(), given.astype(np.float32), planted.astype(np.float32)
    return Findings(labels, predicted, sizes, boxes, given, touching, planted)


def _bounding_boxes(groups: np.ndarray, boxes: np.ndarray, count: int) -> np.ndarray:
    """The box round each group's boxes. Group -1 is left out."""
    joined = np.zeros((count + 1, *boxes.shape[1:]), boxes.dtype)
    joined[groups] = boxes
    for axis in range(boxes.shape[2]):  # `at` is many times as fast on one axis.
        np.minimum.at(joined[:, 0, axis], groups, boxes[:, 0, axis])
        np.maximum.at(joined[:, 1, axis], groups, boxes[:, 1, axis])
    return joined[:count]


def rank_mistakes(frames: Sequence[Findings], folds: np.ndarray) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The columns of a table of likely mistakes, likeliest first, and for each frame its regions' rows in it."""
    counts = [len(frame.sizes) for frame in frames]
    starts, frame_of_region = np.cumsum([0, *counts]), np.repeat(np.arange(len(frames)), counts)
    found = Findings(*map(np.concatenate, zip(*frames, strict=True)))
    planted_folds = np.repeat(folds, [len(frame.planted) for frame in frames])
    given, planted = features_of(found.measurements), features_of(found.planted)
    evidence = _out_of_fold(given, folds[frame_of_region], planted, planted_folds)

    touching = found.touching + np.repeat(starts[:-1], [len(frame.touching) for frame in frames])[:, None]
    # Only suspect regions share a value, so only they are joined.
    groups = components(touching, np.where(evidence > _SAME_MISTAKE, -1, np.arange(len(evidence))))
    pooled = np.log(np.bincount(groups, np.exp(evidence.clip(-_LARGEST_EVIDENCE, _LARGEST_EVIDENCE))))
    order = np.argsort(-pooled, kind="stable")
    rows = np.argsort(order)[groups]
    by_size = np.argsort(-found.sizes, kind="stable")
    largest = by_size[np.unique(rows[by_size], return_index=True)[1]]  # Each row is named after its largest region.
    columns = {
        "frame": frame_of_region[largest],
        "score": sigmoid(pooled[order] - _EVEN_ODDS),
        "label": found.labels[largest],
        "predicted": found.predicted[largest],
        "size": np.bincount(rows, found.sizes).astype(np.int64),
        "box": _bounding_boxes(rows, found.boxes, len(order)),
    }
    return columns, np.split(rows, starts[1:-1])


def _out_of_fold(given: np.ndarray, folds: np.ndarray, planted: np.ndarray, planted_folds: np.ndarray) -> np.ndarray:
    """Each given region's evidence, from a regression that saw nothing of its fold."""
    evidence = np.zeros(len(given))

    def score(fold: int) -> None:
        others = np.flatnonzero(folds != fold)
        slopes, intercept = _fit(given[others[:: len(others) // _MOST_ROWS + 1]], planted[planted_folds != fold])
        evidence[folds == fold] = np.einsum("ij,j", given[folds == fold], slopes) + intercept

    together(score, np.unique(folds).tolist())
    return evidence


def _fit(given: np.ndarray, planted: np.ndarray) -> tuple[np.ndarray, float]:
    """The slopes and the intercept that give the evidence, from the features of both kinds of examples."""
    slopes = np.zeros(given.shape[1])
    slopes[:2] = _PRIOR_SLOPES
    if not len(given) or not len(planted):
        return slopes, _PRIOR_INTERCEPT
    base_log_odds = np.log(len(planted) / len(given))
    prior = np.append(slopes, _PRIOR_INTERCEPT + base_log_odds)
    l2_penalty = _L2_PENALTY * np.append(np.concatenate([given, planted]).var(0), 0) + _LEAST_L2_PENALTY
    coefficients, draws = prior, np.random.default_rng(0).random(len(given))
    # The second pass leaves out what the first suspects: real mistakes would teach the model to excuse their like.
    for most_evidence in (np.inf, _MAY_BE_A_MISTAKE):
        log_odds = np.einsum("ij,j", given, coefficients[:-1]) + coefficients[-1]
        chances = _chances(log_odds)
        drawn = (draws < chances) & (log_odds - base_log_odds < most_evidence)
        weights = np.concatenate([1 / chances[drawn], np.ones(len(planted))])
        rows = np.ones((len(weights), len(prior)), order="F")  # Sums over rows are fastest in this order.
        rows[:, :-1] = np.concatenate([given[drawn], planted])
        coefficients = fit_logistic(rows, np.arange(len(rows)) >= drawn.sum(), prior, l2_penalty, weights)
    return coefficients[:-1], coefficients[-1] - base_log_odds


def _chances(log_odds: np.ndarray) -> np.ndarray:
    """Each given region's chance to be drawn for a regression. Those that look least like a mistake teach it little."""
    if len(log_odds) <= _DRAWN_ROWS:
        return np.ones(len(log_odds))
    importance = np.sqrt(sigmoid(log_odds))  # The root keeps weights moderate where the first guess is poor.
    return (_DRAWN_ROWS * importance / importance.sum()).clip(max=1)

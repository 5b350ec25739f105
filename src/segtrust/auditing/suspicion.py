"""Scoring disagreements as mistakes in the labels.

Nearly all disagreements with the given labels are the network's fault. A logistic regression that tells planted
mistakes from those learns where this network can be trusted against a label.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import fit_logistic, sigmoid
from segtrust.auditing.cells import cut, merge
from segtrust.auditing.planting import Search, draw_stencils, plant
from segtrust.auditing.regions import commonest, find_regions
from segtrust.data.frame import Frame

_PRIOR_SLOPES, _PRIOR_CONSTANT, _L2_PENALTY = (1.5, 0.75), -4.5, 30.0
"""What is believed without examples: the more surprising the label and the larger the region, the likelier."""
_MOST_ROWS = 12_000
_DOUBTFUL, _SUSPECT, _EVEN = 2.5, 3.5, 5.0
"""Log-likelihood ratios: a given region is no safe example; touching regions are one mistake; the score is 0.5."""


class Findings(NamedTuple):
    """What the audit keeps of a frame: a row for each region, and the planted examples."""

    labels: np.ndarray
    predicted: np.ndarray
    sizes: np.ndarray
    boxes: np.ndarray
    features: np.ndarray
    touching: np.ndarray
    """Pairs of regions."""
    planted: list[np.ndarray]


def examine(frame: Frame, search: Search, rounds: int, rng: np.random.Generator) -> Findings:
    """Find the frame's regions, and plant so many rounds of mistakes."""
    stencils, copies = draw_stencils(frame, search, rng) if rounds else (None, np.zeros(0, int))
    cells = cut(frame, stencils)
    of_cell, sizes, features = find_regions(cells, cells.labels, search.min_size, search.unlabelled)
    labels, predicted = (commonest(of_cell, each, cells.sizes, len(sizes)) for each in (cells.labels, cells.predicted))
    pairs = of_cell[cells.edges]
    touching = pairs[(pairs.min(1) >= 0) & (pairs[:, 0] != pairs[:, 1])]
    planted = plant(cells, copies, search, rounds, rng) if len(copies) else []
    return Findings(labels, predicted, sizes, _boxes(of_cell, cells.boxes, len(sizes)), features, touching, planted)


def _boxes(group: np.ndarray, boxes: np.ndarray, count: int) -> np.ndarray:
    """The box round each group's boxes. Group -1 is left out."""
    joined = np.zeros((count + 1, *boxes.shape[1:]), boxes.dtype)
    joined[group] = boxes
    np.minimum.at(joined[:, 0], group, boxes[:, 0])
    np.maximum.at(joined[:, 1], group, boxes[:, 1])
    return joined[:count]


def mistakes(frames: Sequence[Findings], folds: np.ndarray) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The columns of a table of likely mistakes, likeliest first, and for each frame its regions' rows in it."""
    counts = [len(frame.sizes) for frame in frames]
    starts, place = np.cumsum([0, *counts]), np.repeat(np.arange(len(frames)), counts)
    labels, predicted, sizes, boxes, features = map(np.concatenate, zip(*(frame[:5] for frame in frames), strict=True))
    evidence = np.zeros(len(sizes))
    for fold in np.unique(folds[place]):
        planted = [rows for frame, its in zip(frames, folds, strict=True) if its != fold for rows in frame.planted]
        held = folds[place] == fold
        evidence[held] = _evidence(features[held], features[~held], np.concatenate([features[:0], *planted]))

    touching = np.concatenate([frame.touching + start for frame, start in zip(frames, starts, strict=False)])
    group = merge(len(sizes), touching, evidence[touching].min(1) > _SUSPECT)
    pooled = np.log(np.bincount(group, np.exp(evidence.clip(-200, 200))))
    order = np.argsort(-pooled, kind="stable")
    row = np.argsort(order)[group]
    by_size = np.argsort(-sizes, kind="stable")
    largest = by_size[np.unique(row[by_size], return_index=True)[1]]
    columns = {"frame": place[largest], "score": sigmoid(pooled[order] - _EVEN)}
    columns |= {"label": labels[largest], "predicted": predicted[largest]}
    columns |= {"size": np.bincount(row, sizes).astype(np.int64), "box": _boxes(row, boxes, len(order))}
    return columns, np.split(row, starts[1:-1])


def _evidence(rated: np.ndarray, given: np.ndarray, planted: np.ndarray) -> np.ndarray:
    """For each rated region, the log-likelihood ratio of a wrong label to a wrong prediction."""
    slopes = np.zeros(rated.shape[1])
    slopes[:2] = _PRIOR_SLOPES
    if not len(given) or not len(planted):
        return rated @ slopes + _PRIOR_CONSTANT
    rows = np.concatenate([given[:: len(given) // _MOST_ROWS + 1], planted])
    is_planted = np.arange(len(rows)) >= len(rows) - len(planted)
    rows, odds = np.insert(rows, len(slopes), 1, 1), np.log(is_planted.sum() / (~is_planted).sum())
    prior, l2_penalty = np.append(slopes, _PRIOR_CONSTANT + odds), _L2_PENALTY * rows.var(0) + 0.01
    first = fit_logistic(rows, is_planted, prior, l2_penalty)
    # Real mistakes among the given labels would teach the model to excuse their like.
    safe = is_planted | (rows @ first - odds < _DOUBTFUL)
    found = fit_logistic(rows[safe], is_planted[safe], prior, l2_penalty)
    return rated @ found[:-1] + found[-1] - odds

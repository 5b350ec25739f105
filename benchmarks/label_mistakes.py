"""Mistakes made in label maps on purpose, pixel by pixel, and how well a ranking finds them."""

import numpy as np
from scipy import ndimage

KINDS = ("swap", "drop")
UNPLANTED_KINDS = ("part", "shift")
"""The audit does not train on these."""
SMALLEST = 100


def corrupt(labels, classes, kind, rng, background=None):
    """The labels with one mistake in an object of 100 pixels or more, each as likely. Unlabelled pixels are -1."""
    touching = np.ones((3,) * labels.ndim)
    found = []
    for c in set(np.unique(labels).tolist()) - {-1, background}:
        components = ndimage.label(labels == c, touching)[0]
        sizes = np.bincount(components.ravel())
        found += [(c, components, i) for i in np.flatnonzero(sizes >= SMALLEST) if i]
    c, components, i = found[rng.integers(len(found))]
    inside, wrong = components == i, labels.copy()
    if kind == "part":
        axis = rng.integers(labels.ndim)
        position = np.indices(labels.shape)[axis]
        inside &= position <= np.median(position[inside])
    if kind in ("swap", "part"):
        wrong[inside] = (c + rng.integers(1, classes)) % classes
        return wrong
    nearest = ndimage.distance_transform_edt(inside | (labels < 0), return_distances=False, return_indices=True)
    wrong[inside] = labels[tuple(nearest)][inside]
    if kind == "shift":
        extent = np.ptp(np.nonzero(inside), axis=1) + 1
        moved = ndimage.shift(inside, np.ceil(extent / 3) * rng.choice((-1, 1), labels.ndim), order=0)
        wrong[moved & (labels >= 0)] = c
    return wrong


def region_precision(candidates, mistakes):
    """Average precision of (score, frame, hits) rows, with `mistakes` to find. A mistake is found only once."""
    seen, precisions = set(), []
    for rank, (_, frame, hits) in enumerate(sorted(candidates, key=lambda row: -row[0]), 1):
        if hits and frame not in seen:
            seen.add(frame)
            precisions.append(len(seen) / rank)
    return sum(precisions) / mistakes


def candidates(frame, region_map, scores, changed):
    """A row for each region of a map that is -1 elsewhere. It hits if most of its pixels were changed."""
    sizes, wrong = (np.bincount(region_map.ravel() + 1, w, len(scores) + 1)[1:] for w in (None, changed.ravel()))
    return [(scores[i], frame, wrong[i] > sizes[i] / 2) for i in np.flatnonzero(sizes)]

"""How unlike the fitting frames a frame is: the Mahalanobis distance of its traits, over a limit set out of fold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.folds import assign_folds
from segtrust._learn.stored import checked
from segtrust.decisions.descriptor import IMAGE, PREDICTION, SKETCH

_BLOCKS = 10
"""The folds on which the limit is set."""
_QUANTILE, _MARGIN = 0.98, 1.15
"""The limit is this quantile of the distances out of fold, times the margin, so that few usual frames are flagged."""
_LEAST_LIMIT = 2.5
"""Where the frames are copies of one, their distances are near 0, and would flag every other frame."""
_LEAST_SHRINKAGE, _SHRINKAGE_PER_TRAIT = 0.02, 0.5
"""Few frames do not show how traits go together, so the covariance leans to its diagonal."""
_LEAST_DEVIATION, _UNSEEN_RANGE, _UNSEEN_SKETCH_RANGE = 0.01, 0.3, 2
"""Nor do they show how far a trait ranges, and they lie too close to their own mean sketch."""


class _Gaussian(NamedTuple):
    """The frames that count as usual: a ball of radius 1, once centred and multiplied by `whitening`."""

    sketch: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray

    def distance(self, descriptors: np.ndarray) -> np.ndarray:
        offsets = _traits(descriptors, len(self.centre) - 1, self.sketch) - self.centre
        return np.sqrt(np.square(np.einsum("ft,tw", offsets, self.whitening)).sum(1))


def _traits(descriptors: np.ndarray, n_traits: int, usual_sketch: np.ndarray) -> np.ndarray:
    """The first `n_traits` traits, and how far the classes are from their usual places."""
    misplaced = np.square(descriptors[:, SKETCH] - usual_sketch).sum(1)
    return np.column_stack([descriptors[:, :n_traits], np.log(misplaced + 0.1)])


def _fit_gaussian(descriptors: np.ndarray, n_traits: int) -> _Gaussian:
    sketch, frames = descriptors[:, SKETCH].mean(0, float), len(descriptors)
    traits = _traits(descriptors, n_traits, sketch)
    covariance = np.cov(traits.T, bias=True)
    shrinkage = _LEAST_SHRINKAGE + (_SHRINKAGE_PER_TRAIT * n_traits / frames) ** 2
    ridge = covariance.diagonal() * shrinkage + _LEAST_DEVIATION**2 + (_UNSEEN_RANGE / frames) ** 2
    ridge[-1] += (_UNSEEN_SKETCH_RANGE / frames) ** 2
    return _Gaussian(sketch, traits.mean(0), np.linalg.cholesky(np.linalg.inv(covariance + np.diag(ridge))))


def _fit_with_limit(descriptors: np.ndarray, groups: np.ndarray, n_traits: int) -> _Gaussian:
    # With a few groups, such as three drives, the oddest would set a limit that lets everything pass.
    folds = assign_folds(groups if len(np.unique(groups)) >= _BLOCKS else np.arange(len(groups)), _BLOCKS)
    limit = _LEAST_LIMIT
    if folds.any():
        unseen = [
            _fit_gaussian(descriptors[folds != k], n_traits).distance(descriptors[folds == k]) for k in np.unique(folds)
        ]
        limit = max(limit, np.quantile(np.concatenate(unseen), _QUANTILE))
    usual = _fit_gaussian(descriptors, n_traits)
    return usual._replace(whitening=usual.whitening / (limit * (_MARGIN + 1 / len(groups))))


@dataclass(frozen=True, eq=False)
class Drift:
    without_image: _Gaussian
    with_image: _Gaussian | None

    @classmethod
    def fit(cls, descriptors: np.ndarray, groups: np.ndarray) -> "Drift":
        """Learn from what `describe` gave for each frame, in the frames' order, and from each frame's group."""
        has_image = ~np.isnan(descriptors[:, IMAGE.start])
        with_image = _fit_with_limit(descriptors[has_image], groups[has_image], IMAGE.stop) if has_image.any() else None
        return cls(_fit_with_limit(descriptors, groups, PREDICTION.stop), with_image)

    def score(self, descriptors: np.ndarray) -> np.ndarray:
        """For one frame, or for rows that all have an image or all lack one. Above 1, a frame is flagged."""
        rows = np.atleast_2d(descriptors)
        usual = self.without_image if self.with_image is None or np.isnan(rows[0, IMAGE.start]) else self.with_image
        return usual.distance(rows).reshape(descriptors.shape[:-1])

    def state(self) -> dict[str, Any]:
        return {name: usual and usual._asdict() for name, usual in vars(self).items()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Drift":
        def usual(stored: Mapping[str, Any], n_traits: int) -> _Gaussian:
            shapes = {
                "sketch": (SKETCH.stop - SKETCH.start,),
                "centre": (n_traits + 1,),
                "whitening": (n_traits + 1,) * 2,
            }
            return _Gaussian(*(checked(stored[name], np.float64, *shape) for name, shape in shapes.items()))

        with_image = None if state["with_image"] is None else usual(state["with_image"], IMAGE.stop)
        return cls(usual(state["without_image"], PREDICTION.stop), with_image)

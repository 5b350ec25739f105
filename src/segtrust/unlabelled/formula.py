"""The whole formula of `check`. Its constants were chosen on the fitting parts of all workloads together.

Each result is a weighted mean over three *voices*: the network, the read-out that imitates it, and the look-alikes.
"""

from typing import NamedTuple

import numpy as np

from segtrust._learn.logistic import sigmoid

_BACKBONE_IN_SEGMENTS, _BACKBONE_IN_CLASSES, _BACKBONE_IN_PIXELS = 0.8, 2 / 3, 0.5
"""The backbone's share where it is fully trusted. It knows best whether a thing is there, and least where it ends."""
_MASK_WEIGHT = 0.3
"""A mask's shapes know less than scores do, so beside the backbone they count for this much of those."""
_HALFWAY_PATCHES = 4000
"""A read-out that learned from so many patches, about four frames, does no better than the look-alikes."""
_EVEN_SIZE, _SIZE_SLOPE = 30, 0.8
"""A mask's only evidence on a segment is its size. These put its logarithm on the scale of the others' log-odds."""
_TEMPERATURE = 2.0
"""Log-odds are divided by it, so that suspicion fills the range from 0 to 1. It changes no order."""
_FRINGE_PENALTY = 3.0
"""In log-odds, against a proposal that touches a segment of its class: that is a border, not a missed object."""
_EMPTY_PENALTY = 0.75
"""An empty prediction loses this share of its strongest proposal's suspicion. Most are right, and then perfect."""
_RESOLVED_KAPPAS, _REPRODUCED_KAPPAS = (0.55, 0.93), (0.2, 0.5)
"""The kappas between which trust rises from 0 to 1. See `trust_in_backbone`."""

SHARPNESS = 4.0
"""On the read-out's logits, for classes. Dropout leaves it unsure everywhere, which would count against small ones."""


class Weights(NamedTuple):
    """Of the network, the read-out and the look-alikes. Each sums to 1."""

    segments: np.ndarray
    classes: np.ndarray
    pixels: np.ndarray

    @classmethod
    def for_evidence(cls, trust: float, n_patches: int, from_masks: bool) -> "Weights":
        """`n_patches` is how many the read-out learned from. The fewer, the more the look-alikes count."""
        lookalikes = _HALFWAY_PATCHES / (_HALFWAY_PATCHES + n_patches)

        def split(backbone_share: float) -> np.ndarray:
            backbone = trust * backbone_share
            network = (1 - backbone) * (_MASK_WEIGHT if from_masks else 1)
            return np.array([network, backbone * (1 - lookalikes), backbone * lookalikes]) / (network + backbone)

        return cls(split(_BACKBONE_IN_SEGMENTS), split(_BACKBONE_IN_CLASSES), split(_BACKBONE_IN_PIXELS))


def trust_in_backbone(resolved: float, reproduced: float) -> float:
    """From 0 to 1, by two of Cohen's kappas with the network's prediction.

    `resolved` is the best that any map on the read-out's grid could reach. It is low where objects are finer than a
    cell. `reproduced` is what the read-out does reach. It is low where the backbone does not see the classes at all.
    """
    by_grid = np.interp(resolved, _RESOLVED_KAPPAS, (0, 1)) ** 2
    return float(min(by_grid, np.interp(reproduced, _REPRODUCED_KAPPAS, (0, 1))))


def size_support(sizes: np.ndarray) -> np.ndarray:
    """What stands for the network's log-odds of a segment, where there is only its mask."""
    return _SIZE_SLOPE * np.log(sizes / _EVEN_SIZE)


def segment_suspicion(supports: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`supports` are (voices, segments): the log-odds of the highest probability of each segment's class in it."""
    return sigmoid(-(weights @ supports) / _TEMPERATURE)


def missed_suspicion(peaks: np.ndarray, is_fringe: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`peaks` are (voices, proposals): the log-odds of the highest probability of each proposal's class in it."""
    return sigmoid(weights @ peaks - _FRINGE_PENALTY * is_fringe)


def frame_score(class_scores: np.ndarray, missed: np.ndarray) -> float:
    """The mean over the predicted classes. Without any, all depends on whether something was missed."""
    return float(class_scores.mean() if len(class_scores) else 1 - _EMPTY_PENALTY * missed.max(initial=0))

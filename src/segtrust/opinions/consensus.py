"""The network and its second opinions as one: a weighted sum of their logits. Each of them is a *voice*."""

from collections.abc import Sequence

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._runtime.arrays import beside
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.pixels.softmax import logits_at

_LOWEST_LOGIT = -9.0
"""Relative to the top class. Without a floor, one overconfident voice would overrule all others."""


def voices(frame: Frame, names: Sequence[str], pixels: np.ndarray) -> np.ndarray:
    """(1 + opinions, pixels, classes): the logits of the network, then of each opinion, with the top one at 0.

    The network's logits stand in for an opinion that the frame lacks.
    """
    network = on_host(logits_at(frame, beside(pixels, frame.scores)))
    others = (network if (opinion := frame.opinions[name]) is None else opinion.logits_at(pixels) for name in names)
    logits = np.stack([network, *others])
    _shift_and_clip(logits.reshape(-1, frame.n_classes))
    return logits


def weighted(logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of `voices`. `weights` are (2 + opinions, classes), and their last row is a bias."""
    return np.einsum("vpc,vc->pc", logits, weights[:-1]) + weights[-1]


@kernel
def _shift_and_clip(logits: np.ndarray) -> None:
    for row in logits:
        top = -np.inf
        for value in row:
            top = max(top, value)
        for c in range(len(row)):
            row[c] = row[c] - top if row[c] - top > _LOWEST_LOGIT else _LOWEST_LOGIT  # NaN gets the floor too.

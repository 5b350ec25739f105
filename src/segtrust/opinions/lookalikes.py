"""An opinion that needs no learning: what the network predicts on the patches of the same picture that look alike."""

from functools import lru_cache

import numpy as np
import torch

from segtrust._runtime.parallel import threads
from segtrust._runtime.torch_threads import limited_threads
from segtrust.networks.onednn import linear

_TEMPERATURE = 0.15
"""Of the softmax over the cosines between patches. Validation found little difference from 0.07 to 0.2."""
_LEAST_VOTE = 1e-4
"""Keeps the logarithm finite for a class that gets no vote."""
_NO_VOTE = -1e4
"""A logit whose softmax is 0. It is finite, since in a tiny grid all patches are neighbours."""


def lookalike_logits(features: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(slices, rows, columns, classes), from the patches' features and the shares of their predicted classes.

    A patch's direct neighbours have no vote, because they share its mistake.
    """
    depth, rows, columns, width = features.shape
    with torch.inference_mode(), limited_threads(threads()):
        last_layer = torch.from_numpy(features[..., width // 2 :]).reshape(depth, rows * columns, -1).float()
        directions = torch.nn.functional.normalize(last_layer - last_layer.mean((0, 1)), dim=-1)
        cosines = torch.stack([linear(of_slice, of_slice) for of_slice in directions])
        weights = cosines.div_(_TEMPERATURE).add_(_neighbour_mask(rows, columns)).softmax(-1)
        votes = (weights @ torch.from_numpy(shares).reshape(depth, rows * columns, -1)).numpy()
    return np.log(votes + _LEAST_VOTE).reshape(depth, rows, columns, -1)


@lru_cache(4)
def _neighbour_mask(rows: int, columns: int) -> torch.Tensor:
    """(patches, patches): `_NO_VOTE` for a patch with itself and with its eight neighbours, and 0 otherwise."""
    y, x = np.divmod(np.arange(rows * columns, dtype=np.int32), columns)
    is_near = (np.abs(y[:, None] - y) <= 1) & (np.abs(x[:, None] - x) <= 1)
    return torch.from_numpy(np.float32(_NO_VOTE) * is_near)

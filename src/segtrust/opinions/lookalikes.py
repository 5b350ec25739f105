"""An opinion that needs no learning: what the network predicts on the patches of the same picture that look alike."""

from functools import lru_cache

import numpy as np
import torch

from segtrust._runtime.parallel import threads
from segtrust._runtime.torch_threads import limited_threads

_TEMPERATURE = 0.15
"""Of the cosine between two patches. Validation found little difference from 0.07 to 0.2."""
_FLOOR = 1e-4


def lookalike_logits(features: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(slices, rows, columns, classes), from the patches' features and the shares of their predicted classes.

    A patch's direct neighbours have no vote, because they share its mistake.
    """
    depth, rows, columns, width = features.shape
    with torch.inference_mode(), limited_threads(threads()):
        x = torch.from_numpy(features[..., width // 2 :]).reshape(depth, rows * columns, -1).float()  # The last layer.
        x = torch.nn.functional.normalize(x - x.mean((0, 1)), dim=-1)
        weights = _apart(rows, columns).baddbmm(x, x.mT, alpha=1 / _TEMPERATURE).softmax(-1)
        votes = (weights @ torch.from_numpy(shares).reshape(depth, rows * columns, -1)).numpy()
    return np.log(votes + _FLOOR).reshape(depth, rows, columns, -1)


@lru_cache(4)
def _apart(rows: int, columns: int) -> torch.Tensor:
    """What is added to the logit of each pair of patches: much less than nothing for neighbours."""
    y, x = np.divmod(np.arange(rows * columns, dtype=np.int32), columns)
    near = (np.abs(y[:, None] - y) <= 1) & (np.abs(x[:, None] - x) <= 1)
    return torch.from_numpy(np.float32(-1e4) * near)[None]

"""Finding images that are copies of others, also re-encoded, resized, brightened, mirrored or turned."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import interpolate

from segtrust._runtime.torch_threads import one_thread

_THUMBNAIL = {2: (32, 32), 3: (4, 16, 16)}
_BLUR = 2.0
"""In cells. What is smoother than this, such as sky above road, is shared by unrelated images and is taken away."""
_SAME, _NEAR = 0.99, 0.7
"""Correlations: of two thumbnails, and of what sets them apart from the mean.

Other patients and other places stay below both. Another exposure of one object, or a shift by 2%, exceeds the second.
"""
_IMAGES_AT_ONCE = 1024


def thumbnail(image: np.ndarray) -> np.ndarray:
    """The detail of a (*spatial, bands) image in grey, on a small grid of fixed size, with length 1. All 0 if flat."""
    grey = torch.from_numpy(np.einsum("...b->...", image, dtype=np.float32, casting="unsafe"))
    with one_thread():
        cells = interpolate(grey[None, None], _THUMBNAIL[grey.ndim], mode="area")[0, 0].numpy()
    cells = cells - cells.flat[0]
    return _unit_length((cells - gaussian_filter(cells, _BLUR))[None])[0]


def find_copies(thumbnails: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """For each of the `thumbnails`, whether it shows nearly the same as one of the `originals`."""
    # Without the mean, a fixed camera's background or an organ's usual shape makes no two images alike.
    mean = (thumbnails.sum(0) + originals.sum(0)) / (len(thumbnails) + len(originals))
    is_copy = np.zeros(len(thumbnails), bool)
    for centre, least in ((0 * mean, _SAME), (mean, _NEAR)):
        these = _unit_length(thumbnails - centre).reshape(len(thumbnails), -1)
        for those in _orientations(originals):
            those = _unit_length(those - centre).reshape(len(those), -1)
            for start in range(0, len(these), _IMAGES_AT_ONCE):
                rows = slice(start, start + _IMAGES_AT_ONCE)
                is_copy[rows] |= (these[rows] @ those.T).max(1) > least
    return is_copy


def _orientations(thumbnails: np.ndarray) -> Iterator[np.ndarray]:
    """All thumbnails in each way that mirroring and quarter turns can give."""
    for turned, steps in product(
        (thumbnails, thumbnails.swapaxes(-1, -2)), product((1, -1), repeat=thumbnails.ndim - 1)
    ):
        yield turned[:, *(slice(None, None, step) for step in steps)]


def _unit_length(thumbnails: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.square(thumbnails).sum(tuple(range(1, thumbnails.ndim)), keepdims=True))
    return thumbnails / lengths.clip(np.finfo(np.float32).tiny)

"""Pictures of suspect regions of the labels."""

from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

from segtrust.data.spec import InputSpec
from segtrust.report.views import displayable

_SIDE, _GAP = 256, 4
"""Of a panel, and between two, in the picture's pixels."""
_CONTEXT, _LEAST_CONTEXT = 1.5, 48
"""A panel spans so many times the region's longer side, and so many of the frame's pixels at least."""
_OPACITY, _UNLABELLED_BRIGHTNESS = 0.65, 0.3


def crop(region: np.ndarray, image: np.ndarray | None, labels: Any, predicted: np.ndarray, spec: InputSpec) -> Any:
    """Image, labels and prediction side by side, with the region outlined. Of a volume, the slice with most of it."""
    plane = (int(region.sum((1, 2)).argmax()),) if region.ndim == 3 else ()
    window = (*plane, *_window(region[plane]))
    inside = region[window]
    rgb = displayable(None if image is None else image[window], inside.shape, region.ndim)
    grey = rgb.mean(-1, keepdims=True)
    tinted = (
        np.select(
            [classes[..., None] < 0, classes[..., None] == spec.background],
            [_UNLABELLED_BRIGHTNESS * grey, grey],
            (1 - _OPACITY) * grey + _OPACITY * spec.class_colours[classes],
        )
        for classes in (labels[window], predicted[window])
    )
    # A white outline within a black one shows on any picture.
    inner = binary_dilation(inside, iterations=2) & ~inside
    outer = binary_dilation(inner) & ~inside
    strip = Image.new("RGB", (3 * _SIDE + 2 * _GAP, _SIDE), "white")
    for number, panel in enumerate((rgb.copy(), *tinted)):
        panel[outer], panel[inner] = 0, 255
        corner = number * (_SIDE + _GAP) + (_SIDE - inside.shape[1]) // 2, (_SIDE - inside.shape[0]) // 2
        strip.paste(Image.fromarray(panel.astype(np.uint8)), corner)
    return strip


def _window(region: np.ndarray) -> tuple[np.ndarray, ...]:
    """An index that resamples a square round the region, as far as it lies in the frame, to a panel."""
    spans = [np.flatnonzero(region.any(axis))[[0, -1]] for axis in (1, 0)]
    side = max(_CONTEXT * max(last - first + 1 for first, last in spans), _LEAST_CONTEXT)
    scale, indices = _SIDE / min(side, max(region.shape)), []
    for span, length in zip(spans, region.shape, strict=True):
        extent = min(side, length)
        start = np.clip((span.sum() + 1 - extent) / 2, 0, length - extent)
        count = max(int(extent * scale), 1)
        indices.append((start + (np.arange(count) + 0.5) * extent / count).astype(int))
    return np.ix_(*indices)

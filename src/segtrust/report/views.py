"""Frames as 8-bit pictures: what the notebook figure, the thumbnails and the review page share."""

from typing import Any

import numpy as np

from segtrust.data.images import STRETCH_PERCENTILES
from segtrust.report.colours import QUALITY, as_bytes, ramp

Columns = Any
"""A table: a pandas DataFrame, a dict of arrays, or a structured array."""
DOUBTFUL_ABOVE = 0.5
"""Where a probability says "more likely wrong than right". For a mere ranking it is only a place to start."""
_STEEPNESS = 5
"""With it, a half-missed organ ranks before specks, and a false object before a huge wall with an IoU of 0.75."""
_NO_IMAGE_GREY, _OPACITY = 96, 0.6
_PIXELS_FOR_PERCENTILES = 100_000


def reduction(shape: tuple[int, ...], most: int) -> tuple[slice, ...]:
    """An index that takes every n-th pixel, so that about `most` at most are left."""
    step = 1
    while np.prod([-(-length // step) for length in shape]) > most:
        step += 1
    return (slice(None, None, step),) * len(shape)


def displayable(image: np.ndarray | None, shape: tuple[int, ...], dimensions: int) -> np.ndarray:
    """(*shape, 3) uint8: the first three bands, or the first as grey. Other types than uint8 are stretched."""
    if image is None:
        return np.full((*shape, 3), _NO_IMAGE_GREY, np.uint8)
    # The bands of a volume are modalities, not colours.
    bands = image[..., :3] if image.shape[-1] >= 3 and dimensions == 2 else image[..., :1]
    if bands.dtype != np.uint8:
        low, high = np.percentile(bands[reduction(shape, _PIXELS_FOR_PERCENTILES)], STRETCH_PERCENTILES)
        bands = as_bytes(((bands - low) / (high - low or 1)).clip(0, 1))
    return np.broadcast_to(bands, (*shape, 3))


def foreground(segments: Columns) -> np.ndarray:
    """Which segments are not of the background class."""
    return ~np.asarray(segments["background"])


def _names(segments: Any) -> Any:
    return segments.dtype.names if isinstance(segments, np.ndarray) else segments


def doubt_column(segments: Any) -> str:
    """The column that rates a segment, or an audit's region. Higher is worse."""
    return next(name for name in ("p_false", "suspicion", "score") if name in _names(segments))


def quality(segments: Columns) -> np.ndarray:
    """From 0 to 1: the estimated IoU, or without one the reverse of the doubt."""
    has_iou = "iou_estimate" in _names(segments)
    return np.asarray(segments["iou_estimate"] if has_iou else 1 - segments[doubt_column(segments)])


def weight(segments: Columns) -> np.ndarray:
    """How much each segment matters: its size, times a power of 1 minus its quality.

    An audit's score has weighed the size already.
    """
    if doubt_column(segments) == "score":
        return np.asarray(segments["score"], float)
    return (1 - quality(segments).astype(float)) ** _STEEPNESS * np.asarray(segments["size"])


def per_pixel(values: np.ndarray, segment_map: np.ndarray) -> np.ndarray:
    """Each segment's value at its pixels, and zero where there is no data."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[segment_map]


def most_doubtful_slice(segment_map: np.ndarray, segments: Columns) -> int:
    """The slice of a volume that shows most of the doubtful foreground."""
    # A little above 1, so that among perfect segments the slice with most of them wins.
    doubt = (1.01 - quality(segments).astype(np.float32)) * foreground(segments)
    totals = [per_pixel(doubt, plane).sum() for plane in segment_map]
    return int(np.argmax(totals)) if any(totals) else len(totals) // 2


def plane(segment_map: np.ndarray, segments: Columns, slice_index: int | None, most: int) -> tuple[Any, ...]:
    """An index that gives a 2D picture of at most `most` pixels: of a volume, by default, the most doubtful slice."""
    index = reduction(segment_map.shape[-2:], most)
    if segment_map.ndim == 2:
        return index
    return (most_doubtful_slice(segment_map, segments) if slice_index is None else slice_index, *index)


def tinted(rgb: np.ndarray, segment_map: np.ndarray, segments: Columns, colours: np.ndarray) -> np.ndarray:
    """The picture in grey, with each foreground segment in its colour."""
    grey = rgb.mean(-1, keepdims=True, dtype=np.float32)
    opacity = per_pixel(np.float32(_OPACITY) * foreground(segments), segment_map)[..., None]
    return (grey + opacity * (per_pixel(colours, segment_map) - grey)).astype(np.uint8)


def quality_view(rgb: np.ndarray, segment_map: np.ndarray, segments: Columns) -> np.ndarray:
    """The picture with each segment in the colour of its quality."""
    return tinted(rgb, segment_map, segments, ramp(QUALITY)[as_bytes(quality(segments))])

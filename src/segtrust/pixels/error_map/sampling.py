"""The labelled pixels that the error map learns from."""

from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.arrays import beside
from segtrust._runtime.tensors import library, on_host
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.pixels.error_map.surroundings import Surroundings
from segtrust.segments.graph import SegmentGraph

_PIXELS_PER_FRAME, _EXTRA_PIXELS, _MOST_PIXELS = 8000, 40_000, 500_000
"""The sample grows with the frames up to a bound. The extra pixels keep that of a few frames large enough."""


class PixelSample(NamedTuple):
    """Some labelled pixels of one frame."""

    features: np.ndarray
    predicted: np.ndarray
    runner_up: np.ndarray
    wrong: np.ndarray
    weight: np.ndarray
    """How many of the frame's pixels each one stands for."""
    segment: np.ndarray
    sizes: np.ndarray
    """The size of each pixel's segment."""
    n_classes: int
    dimensions: int
    heatmaps: tuple[str, ...]
    has_image: bool
    opinions: tuple[str, ...]


def pixels_per_frame(frames: int) -> int:
    """How many pixels to sample from each frame, so that memory and training time are bounded."""
    return max(min(_PIXELS_PER_FRAME * frames + _EXTRA_PIXELS, _MOST_PIXELS) // frames, 1)


def draw_pixels(doubt: np.ndarray, labels: np.ndarray, count: int, seed: Any) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of at most `count` labelled pixels, doubtful ones more often, and how many each stands for."""
    labelled = np.flatnonzero(labels != UNLABELLED)
    if len(labelled) <= count:
        return labelled, np.ones(len(labelled), np.float32)
    doubt = doubt.reshape(-1)[labelled]
    # Systematic sampling: a third by doubt, a third by its root, and a third uniformly.
    root = np.sqrt(doubt)
    chance = count / 3 * (doubt / doubt.sum() + root / root.sum() + 1 / len(doubt))
    running = chance.cumsum(dtype=np.float64)
    marks = (np.arange(count) + np.random.default_rng(seed).random()) * (running[-1] / count)
    chosen = np.unique(np.searchsorted(running, marks))
    return labelled[chosen], 1 / np.minimum(chance[chosen], 1)


def sample_pixels(
    frame: Frame, graph: SegmentGraph, count: int, seed: Any, opinions: tuple[str, ...] = ()
) -> PixelSample:
    """What `ErrorMap.fit` needs of a labelled frame. Give each frame a seed of its own."""
    assert frame.labels is not None
    surroundings = Surroundings(frame, opinions)
    pixels, weight = draw_pixels(on_host(surroundings.doubt), frame.labels, count, seed)
    on_device = beside(pixels, surroundings.doubt)
    features = on_host(library(on_device).concatenate(surroundings.describe(on_device), 1)).astype(np.float16)
    predicted, runner_up = on_host(surroundings.predicted[on_device]), on_host(surroundings.runner_up[on_device])
    wrong, segment = predicted != frame.labels.reshape(-1)[pixels], graph.segment_map.reshape(-1)[pixels]
    about = frame.n_classes, len(frame.shape), tuple(frame.heatmaps), frame.image is not None, opinions
    return PixelSample(features, predicted, runner_up, wrong, weight, segment, graph.sizes[segment], *about)

"""The error map: a calibrated probability that each pixel is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from segtrust._learn.logistic import log_odds, sigmoid
from segtrust._learn.perceptron import Perceptron
from segtrust._runtime.arrays import beside, rows_of
from segtrust._runtime.errors import InputError, nothing_labelled
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import library, on_host
from segtrust.data.frame import Frame
from segtrust.pixels.error_map.sampling import PixelSample
from segtrust.pixels.error_map.surroundings import Surroundings, column_kinds
from segtrust.segments.graph import SegmentGraph

Estimates = tuple[np.ndarray, np.ndarray]
"""Each segment's p_false and IoU."""

_NOISE = 0.7  # In deviations, on the features that many pixels share.
_WIDTHS = (64, 32)
_SEGMENT_COLUMNS = 3
_STRIDE = 3  # The side of the blocks whose middle pixel is rated first.
_SMALL_FRAME = 256 * 256  # Up to this size, every pixel is rated.
_SURE, _FADE = -1.0, 0.1  # Below these log-odds a pixel keeps its block's guess; its own rating fades in above.
_MOST_DOUBTFUL = 0.18  # The share of the pixels above that, which bounds the time.
_FOLLOW = 0.6  # How much of a change in the softmax's log-odds the perceptron's tend to follow.
_HOST_CHUNK, _DEVICE_CHUNK = 2048, 2**19


class FrameSegments(NamedTuple):
    """All that the map needs of a frame's graph."""

    segment_map: np.ndarray
    sizes: np.ndarray


def _kinds(n_classes: int, dimensions: int, heatmaps: int, opinions: int) -> list[str]:
    return column_kinds(n_classes, dimensions, heatmaps, opinions) + ["wide"] * _SEGMENT_COLUMNS


def _segment_columns(p_false: np.ndarray, iou: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.stack([log_odds(p_false, 0.02), iou, np.log(sizes)], axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """A perceptron on each pixel's surroundings and its segment's estimates."""

    plain: Perceptron
    with_image: Perceptron | None
    dimensions: int
    heatmaps: tuple[str, ...]
    opinions: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, samples: Sequence[PixelSample], estimates: Sequence[Estimates], seed: int, device: str = "cpu"
    ) -> "ErrorMap":
        """Learn from each frame's sample, and estimates of its segments by a model that has not seen the frame."""
        from segtrust._learn.perceptron_training import Examples, train

        if not any(len(sample.wrong) for sample in samples):
            raise nothing_labelled()
        first, ends = samples[0], np.cumsum([len(sample.wrong) for sample in samples])
        features = np.empty((ends[-1], first.features.shape[1] + _SEGMENT_COLUMNS), np.float16)
        for rows, sample, (p_false, iou) in zip(np.split(features, ends[:-1]), samples, estimates, strict=True):
            rows[:, :-_SEGMENT_COLUMNS] = sample.features
            rows[:, -_SEGMENT_COLUMNS:] = _segment_columns(p_false[sample.segment], iou[sample.segment], sample.sizes)
        examples = Examples(features, *map(np.concatenate, zip(*(sample[1:5] for sample in samples), strict=True)))
        kinds = np.array(_kinds(first.n_classes, first.dimensions, len(first.heatmaps), len(first.opinions)))
        hidden_columns = (
            [kinds == "image", False] if all(sample.has_image for sample in samples) else [kinds == "image"]
        )
        # A frame has few wide features for its many pixels, so without noise they would be learned by heart.
        plain, *with_image = train(
            examples, first.n_classes, _WIDTHS, seed, _NOISE * (kinds == "wide"), hidden_columns, device
        )
        return cls(plain, with_image[0] if with_image else None, first.dimensions, first.heatmaps, first.opinions)

    def predict(self, frame: Frame, graph: SegmentGraph | FrameSegments, estimates: Estimates) -> np.ndarray:
        """The map, float32 on the host. It is 0 where there is no data.

        In a large frame the perceptron first rates the middle pixel of each block of 3 a side. The others move its
        answer by their own softmax, and are rated themselves if they then seem doubtful or lie in another segment.
        """
        self._check(frame)
        if not len(graph.sizes):
            return np.zeros(frame.shape, np.float32)
        net = self.plain if frame.image is None or self.with_image is None else self.with_image
        surroundings = Surroundings(frame, self.opinions)
        xp, segments = library(surroundings.prior), beside(graph.segment_map.reshape(-1), surroundings.prior)
        table, has_data = beside(_segment_columns(*estimates, graph.sizes), surroundings.prior), segments >= 0
        rated, step = xp.zeros_like(surroundings.prior), _DEVICE_CHUNK if frame.on_device else _HOST_CHUNK

        def rate(pixels: Any) -> None:
            def rate_span(span: tuple[int, int]) -> None:
                for start in range(*span, step):
                    some = pixels[start : min(start + step, span[1])]
                    features = xp.concatenate([*surroundings.describe(some), rows_of(table, segments[some])], 1)
                    rated[some] = net.log_odds(features, surroundings.predicted[some], surroundings.runner_up[some])

            together(rate_span, spans(len(pixels), 0 if frame.on_device else 200 * len(pixels)))

        if len(rated) <= _SMALL_FRAME or self.opinions:  # An opinion changes where the softmax does not.
            rate(xp.where(has_data)[0])
            return on_host(sigmoid(rated) * has_data).reshape(frame.shape)
        middles, middle_of = _middles(frame.shape, rated)
        rate(middles[has_data[middles]])
        guess = _FOLLOW * surroundings.prior + rows_of(rated - _FOLLOW * surroundings.prior, middle_of)
        doubt = xp.maximum(guess, surroundings.prior)
        sure = max(_SURE, float(np.quantile(on_host(doubt[:: len(doubt) // 5000 | 1]), 1 - _MOST_DOUBTFUL)))
        # The rating fades in, so that a rounding error in the scores cannot make the map jump.
        own_weight = ((doubt - sure) / _FADE).clip(0, 1)
        own_weight[segments != rows_of(segments, middle_of)] = 1
        own_weight[middles] = 0
        rate(xp.where((own_weight > 0) & has_data)[0])
        return on_host(sigmoid(guess + own_weight * (rated - guess)) * has_data).reshape(frame.shape)

    def _check(self, frame: Frame) -> None:
        fitted = len(self.plain.predicted), self.dimensions, self.heatmaps
        if (given := (frame.n_classes, len(frame.shape), tuple(frame.heatmaps))) != fitted:
            raise InputError(
                f"{frame.origin}: the error map was fitted for (classes, dimensions, heatmaps) = {fitted}, not {given}."
            )

    def state(self) -> dict[str, Any]:
        with_image = self.with_image and self.with_image._asdict()
        return vars(self) | {"plain": self.plain._asdict(), "with_image": with_image, "heatmaps": list(self.heatmaps)}

    @classmethod
    def restore(cls, state: Mapping[str, Any], n_classes: int, opinions: tuple[str, ...] = ()) -> "ErrorMap":
        """Take back a `state()` that may be hostile."""
        dimensions, heatmaps = state["dimensions"], tuple(map(str, state["heatmaps"]))
        if dimensions not in (2, 3):
            raise ValueError("bad error map")
        count = len(_kinds(n_classes, dimensions, len(heatmaps), len(opinions)))
        with_image = None if state["with_image"] is None else Perceptron.restore(state["with_image"], count, n_classes)
        return cls(Perceptron.restore(state["plain"], count, n_classes), with_image, dimensions, heatmaps, opinions)


def _middles(shape: tuple[int, ...], other: Any) -> tuple[Any, Any]:
    """The flat indices of the blocks' middle pixels, and that of each pixel's own block."""
    xp = library(other)
    middles = middle_of = xp.zeros(1, dtype=xp.int64, device=other.device)
    for length in shape:
        nearest = (xp.arange(length, device=other.device) // _STRIDE * _STRIDE + _STRIDE // 2).clip(max=length - 1)
        middles = (middles[:, None] * length + nearest[::_STRIDE]).reshape(-1)
        middle_of = (middle_of[:, None] * length + nearest).reshape(-1)
    return middles, middle_of

"""What a frame looks like, in a few numbers: traits of its prediction, traits of its image, and a sketch of both."""

import numpy as np

from segtrust.frame import Frame
from segtrust.jit import kernel
from segtrust.segments.appearance import read_band
from segtrust.segments.graph import SegmentGraph
from segtrust.strided import Strided, strided

PREDICTION, IMAGE, SKETCH = slice(0, 7), slice(7, 18), slice(18, 82)
"""The sketch tells frames apart; the traits tell kinds of frames apart."""

_POINTS = 768
# Multiples of the powers of 1 / 1.2207 (the root of x⁴ = x + 1) fill a cube evenly, and follow no pattern in it.
_PLACES = (0.5 + np.arange(_POINTS)[:, None] * 1.2207440846 ** -np.arange(1.0, 4)) % 1
_DRAWS = np.random.RandomState(0).randint(2**30, size=(2, _POINTS), dtype=np.int32)  # This stream is frozen for good.


def describe(frame: Frame, graph: SegmentGraph) -> np.ndarray:
    """A float32 vector, from the graph's tables and a few pixels. The image's traits are NaN if there is no image."""
    descriptor = np.zeros(SKETCH.stop, np.float32)
    predicted = graph.predicted.reshape(-1, *frame.shape[-2:])
    first, heat = graph.columns.index("cprob_0"), graph.columns.index("E")
    _prediction_traits(graph.sizes, graph.boundary, graph.matrix, first, heat, descriptor[PREDICTION])
    _sketch(predicted, descriptor[SKETCH])
    if frame.image is None:
        descriptor[IMAGE] = np.nan
    else:
        _image_traits(strided(np.moveaxis(frame.image, -1, 0)), predicted, descriptor[IMAGE])
    return descriptor


@kernel
def _prediction_traits(
    sizes: np.ndarray, boundary: np.ndarray, matrix: np.ndarray, first: int, heat: int, into: np.ndarray
) -> None:
    """How fragmented the prediction is; its doubt overall, inside, on boundaries and typically; its variety of classes.

    The graph's `matrix` has the class probabilities from column `first`, and entropy's statistics from `heat`.
    """
    entropy, classes = matrix[:, heat:], np.full(heat - first, 1e-20)
    area, outline, doubt, inside, on_outline, typical = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0
    for segment, size in enumerate(sizes):
        area, outline, doubt = area + size, outline + boundary[segment], doubt + size * entropy[segment, 0]
        inside += (size - boundary[segment]) * entropy[segment, 2]
        on_outline += boundary[segment] * entropy[segment, 4]
        typical += size * np.log(entropy[segment, 0] + 0.005)
        for c in range(len(classes)):
            classes[c] += size * max(matrix[segment, first + c], 0)
    into[0], into[1] = np.log((len(sizes) + 3) / area), np.log((outline + 1) / area)
    into[2], into[3] = np.log(doubt / area + 0.005), np.log(inside / (area - outline) + 0.005)
    into[4], into[5] = np.log(on_outline / (outline + 1) + 0.05), typical / area
    into[6] = -(classes * np.log(classes / area)).sum() / area


@kernel
def _sketch(predicted: np.ndarray, into: np.ndarray) -> None:
    """Hashed classes at fixed places. Two sketches' squared distance is about twice the share that differs."""
    depth, height, width = predicted.shape
    for point, (z, y, x) in enumerate(_PLACES):
        value = predicted[int(z * depth), int(y * height), int(x * width)]
        code = (_DRAWS[0, point] + np.int64(value + 1) * _DRAWS[1, point]) >> 16
        into[(code >> 1) % len(into)] += (2 * (code & 1) - 1) / np.sqrt(_POINTS)


@kernel
def _image_traits(image: Strided, predicted: np.ndarray, into: np.ndarray) -> None:
    """Contrast, level, darkest value and skew; colour; and the mean and typical roughness over 1 and 4 pixels."""
    bands = min(image.planes, 3)
    grey, bends, colour, count = np.empty(_POINTS), np.zeros((_POINTS, 2)), np.zeros(3), 0
    for place in _PLACES:
        z, y, x = int(place[0] * image.depth), int(place[1] * image.height), int(place[2] * image.width)
        if predicted[z, y, x] < 0:
            continue
        first, last, here = read_band(image, 0, z, y, x), read_band(image, image.planes - 1, z, y, x), 0.0
        for band in range(bands):
            here += read_band(image, band * image.planes // bands, z, y, x) / bands
        colour[0] += first - here
        colour[1] += last - here
        colour[2] += abs(first - here) + abs(last - here)
        middle = read_band(image, image.planes // 2, z, y, x)
        for scale, step in enumerate((1, 4)):
            for dy, dx in ((0, step), (step, 0)):
                in_frame = dy <= y < image.height - dy and dx <= x < image.width - dx
                if in_frame and min(predicted[z, y - dy, x - dx], predicted[z, y + dy, x + dx]) >= 0:
                    before = read_band(image, image.planes // 2, z, y - dy, x - dx)
                    after = read_band(image, image.planes // 2, z, y + dy, x + dx)
                    bends[count, scale] += abs(before + after - 2 * middle)
        grey[count], count = here, count + 1
    if count == 0:
        return
    grey, bends = grey[:count], bends[:count]
    mean, spread = grey.mean(), grey.std()
    spread = max(spread, 1e-4 * abs(mean), 1e-12)
    into[0], into[1], into[2] = np.log(spread), np.arcsinh(mean / spread), np.arcsinh(grey.min() / spread)
    into[3] = np.arcsinh((((grey - mean) / spread) ** 3).mean())
    into[4], into[5], into[6] = (
        colour[0] / count / spread,
        colour[1] / count / spread,
        np.log(colour[2] / count / spread + 0.02),
    )
    for scale in range(2):
        into[7 + scale] = np.log(bends[:, scale].mean() / spread + 0.002)
        into[9 + scale] = np.log(bends[:, scale] / spread + 0.02).mean()

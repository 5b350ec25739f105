"""What a frame looks like, in a few numbers: traits of its prediction, traits of its image, and a sketch of both."""

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust._kernels.strided import Strided, strided
from segtrust.data.frame import Frame
from segtrust.segments.appearance import read_band
from segtrust.segments.graph import SegmentGraph

PREDICTION, IMAGE, SKETCH = slice(0, 7), slice(7, 18), slice(18, 82)
"""The descriptor's parts.

The traits tell kinds of frames apart. The sketch, a hash of where classes lie, tells single frames.
"""

_POINTS = 768
# Multiples of the powers of 1 / 1.2207 (the root of x⁴ = x + 1) fill a cube evenly, and follow no pattern in it.
_PLACES = (0.5 + np.arange(_POINTS)[:, None] * 1.2207440846 ** -np.arange(1.0, 4)) % 1
_DRAWS = np.random.RandomState(0).randint(2**30, size=(2, _POINTS), dtype=np.int32)  # This stream is frozen for good.


def describe(frame: Frame, graph: SegmentGraph) -> np.ndarray:
    """A float32 vector, from the graph's tables and a few pixels. The image's traits are NaN if there is no image."""
    descriptor = np.zeros(SKETCH.stop, np.float32)
    predicted = graph.predicted.reshape(-1, *frame.shape[-2:])
    columns = tuple(map(graph.columns.index, ("E", "E_in", "E_bd", "cprob_0")))
    _prediction_traits(graph.sizes, graph.boundary, graph.matrix, columns, frame.n_classes, descriptor[PREDICTION])
    _sketch(predicted, descriptor[SKETCH])
    descriptor[IMAGE] = np.nan if frame.image is None else _image_traits(frame.image, predicted)
    return descriptor


@kernel
def _prediction_traits(
    sizes: np.ndarray,
    boundary: np.ndarray,
    matrix: np.ndarray,
    columns: tuple[int, ...],
    n_classes: int,
    into: np.ndarray,
) -> None:
    """How fragmented the prediction is; its doubt overall, inside, on boundaries and typically; its class variety."""
    entropy, inside, on_boundary, first_class = columns
    area, outline, doubt, doubt_inside, doubt_on_outline, log_doubt, variety = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    mass = np.zeros(n_classes)
    for segment in range(len(sizes)):
        size, edge, row = sizes[segment], boundary[segment], matrix[segment]
        area, outline = area + size, outline + edge
        doubt += size * row[entropy]
        doubt_inside += (size - edge) * row[inside]
        doubt_on_outline += edge * row[on_boundary]
        log_doubt += size * np.log(row[entropy] + 0.005)
        for c in range(n_classes):
            mass[c] += size * max(row[first_class + c], 0)
    for each in mass:
        variety -= (each + 1e-20) / area * np.log((each + 1e-20) / area)
    into[0], into[1] = np.log((len(sizes) + 3) / area), np.log((outline + 1) / area)
    into[2], into[3] = np.log(doubt / area + 0.005), np.log(doubt_inside / (area - outline) + 0.005)
    into[4], into[5], into[6] = np.log(doubt_on_outline / (outline + 1) + 0.05), log_doubt / area, variety


@kernel
def _sketch(predicted: np.ndarray, into: np.ndarray) -> None:
    """Hashed classes at fixed places. Two sketches' squared distance is about twice the share that differs."""
    depth, height, width = predicted.shape
    for point, (z, y, x) in enumerate(_PLACES):
        value = predicted[int(z * depth), int(y * height), int(x * width)]
        code = (_DRAWS[0, point] + np.int64(value + 1) * _DRAWS[1, point]) >> 16
        into[(code >> 1) % len(into)] += (2 * (code & 1) - 1) / np.sqrt(_POINTS)


def _image_traits(image: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Contrast, level, darkest value and skew; colour; and the mean and typical roughness over 1 and 4 pixels."""
    grey, curvature, colour = np.empty(_POINTS), np.zeros((_POINTS, 2)), np.zeros(3)
    count = _sample(strided(np.moveaxis(image, -1, 0)), predicted, grey, curvature, colour)
    if not count:
        return np.zeros(1)
    # Sums and dot products, because on so few values `mean` and `std` take several times as long.
    grey, weights = grey[:count], np.full(count, 1 / count)
    mean = weights @ grey
    deviation = grey - mean
    spread = max(np.sqrt(deviation @ deviation / count), 1e-4 * abs(mean), 1e-12)
    standard, curvature, colour = deviation / spread, curvature[:count] / spread, colour / count / spread
    tones = np.arcsinh([mean / spread, grey.min() / spread, standard**2 @ standard / count])
    roughness = np.log(weights @ curvature + 0.002), weights @ np.log(curvature + 0.02)
    return np.concatenate([[np.log(spread)], tones, colour[:2], np.log(colour[2:] + 0.02), *roughness])


@kernel
def _sample(image: Strided, predicted: np.ndarray, grey: np.ndarray, curvature: np.ndarray, colour: np.ndarray) -> int:
    """Read the image at the fixed places that have data, and count them.

    `curvature` gets the absolute second differences over 1 and 4 pixels.
    """
    bands, count = min(image.planes, 3), 0
    for place in _PLACES:
        z, y, x = int(place[0] * image.depth), int(place[1] * image.height), int(place[2] * image.width)
        if predicted[z, y, x] < 0:
            continue
        first, last, here = read_band(image, np.int64(0), z, y, x), read_band(image, image.planes - 1, z, y, x), 0.0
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
                    curvature[count, scale] += abs(before + after - 2 * middle)
        grey[count], count = here, count + 1
    return count

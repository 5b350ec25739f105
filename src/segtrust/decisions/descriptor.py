"""What a frame looks like, in a few numbers: traits of its prediction, traits of its image, and a sketch of both."""

import math
from functools import lru_cache

import numpy as np

from segtrust._kernels.arrays import Array3, Array4, Matrix, Vector
from segtrust._kernels.jit import filling_kernel
from segtrust._kernels.strided import Strided, strided
from segtrust.data.frame import Frame
from segtrust.data.stack import Stack
from segtrust.segments.appearance import read_band
from segtrust.segments.graph import SegmentGraph

PREDICTION, IMAGE, SKETCH = slice(0, 7), slice(7, 18), slice(18, 82)
"""The descriptor's parts.

The traits tell kinds of frames apart. The sketch, a hash of where classes lie, tells single frames.
"""

_SKETCH_START, _SKETCH_LENGTH = SKETCH.start, SKETCH.stop - SKETCH.start
_POINTS = 768
# Multiples of the powers of 1 / 1.2207 (the root of x⁴ = x + 1) fill a cube evenly, and follow no pattern in it.
_PLACES = (0.5 + np.arange(_POINTS)[:, None] * 1.2207440846 ** -np.arange(1.0, 4)) % 1
_DRAWS = np.random.RandomState(0).randint(2**30, size=(2, _POINTS), dtype=np.int32)  # This stream is frozen for good.


def describe(frame: Frame, graph: SegmentGraph) -> np.ndarray:
    """A float32 vector, from the graph's tables and a few pixels. The image's traits are NaN if there is no image."""
    return describe_stack(Stack([frame]), graph)[0]


def describe_stack(stack: Stack, graph: SegmentGraph) -> np.ndarray:
    """A row of `describe` for each frame."""
    descriptors = np.zeros((len(stack), SKETCH.stop), np.float32)
    predicted, places = graph.predicted.reshape(len(stack), -1, *stack.shape[-2:]), _places(stack.shape)
    columns = tuple(map(graph.columns.index, ("E", "E_in", "E_bd", "cprob_0")))
    mass = np.zeros((len(stack), stack.n_classes))
    _prediction_traits(graph.starts, graph.sizes, graph.boundary, graph.matrix, columns, mass, descriptors)
    _sketch(predicted, places, descriptors)
    descriptors[:, IMAGE] = np.nan if stack.bands is None else _image_traits(stack.bands, predicted, places)
    return descriptors


@lru_cache(16)
def _places(shape: tuple[int, ...]) -> np.ndarray:
    """(points, 3): z, y and x."""
    return (_PLACES * (1, *shape)[-3:]).astype(np.int64)


@filling_kernel
def _prediction_traits(
    starts: Vector[np.int64],
    sizes: Vector[np.int64],
    boundary: Vector[np.int64],
    matrix: Matrix[np.float32],
    columns: tuple[int, int, int, int],
    mass: Matrix[np.float64],
    descriptors: Matrix[np.float32],
) -> None:
    """How fragmented the prediction is; its doubt overall, inside, on boundaries and typically; its class variety.

    `mass` is (frames, classes) of zeros, for the sums of probabilities.
    """
    entropy, inside, on_boundary, first_class = columns
    for frame in range(len(descriptors)):
        area, outline, doubt, doubt_inside, doubt_on_outline, log_doubt, variety = 1e-9, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for segment in range(starts[frame], starts[frame + 1]):
            size, edge = sizes[segment], boundary[segment]
            area, outline = area + size, outline + edge
            doubt += size * matrix[segment, entropy]
            doubt_inside += (size - edge) * matrix[segment, inside]
            doubt_on_outline += edge * matrix[segment, on_boundary]
            log_doubt += size * math.log(matrix[segment, entropy] + 0.005)
            for c in range(mass.shape[1]):
                mass[frame, c] += size * max(matrix[segment, first_class + c], 0)
        for c in range(mass.shape[1]):
            share = (mass[frame, c] + 1e-20) / area
            variety -= share * math.log(share)
        into, count = descriptors[frame], starts[frame + 1] - starts[frame]
        into[0], into[1] = math.log((count + 3) / area), math.log((outline + 1) / area)
        into[2], into[3] = math.log(doubt / area + 0.005), math.log(doubt_inside / (area - outline) + 0.005)
        into[4], into[5], into[6] = math.log(doubt_on_outline / (outline + 1) + 0.05), log_doubt / area, variety


@filling_kernel
def _sketch(predicted: Array4[np.int16], places: Matrix[np.int64], descriptors: Matrix[np.float32]) -> None:
    """Hashed classes at fixed places. Two sketches' squared distance is about twice the share that differs."""
    for frame in range(len(predicted)):
        for point in range(_POINTS):
            value = predicted[frame, places[point, 0], places[point, 1], places[point, 2]]
            code = (_DRAWS[0, point] + np.int64(value + 1) * _DRAWS[1, point]) >> 16
            descriptors[frame, _SKETCH_START + (code >> 1) % _SKETCH_LENGTH] += (2 * (code & 1) - 1) / _POINTS**0.5


def _image_traits(bands: np.ndarray, predicted: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Contrast, level, darkest value and skew; colour; and the mean and typical roughness over 1 and 4 pixels."""
    frames = len(predicted)
    has_data, grey = np.zeros((2, frames, _POINTS))
    curvature, colour = np.zeros((frames, 2, _POINTS), np.float32), np.zeros((frames, 3))
    _sample(strided(bands), predicted, places, has_data, grey, curvature, colour)
    count = has_data.sum(1, keepdims=True)
    weights = has_data / count.clip(1)
    mean = np.vecdot(weights, grey)[:, None]
    grey -= mean
    squares = grey * grey
    spread = np.maximum(np.sqrt(np.vecdot(weights, squares))[:, None], np.maximum(1e-4 * abs(mean), 1e-12))
    darkest = mean + (grey * has_data).min(1, keepdims=True)
    skew = np.vecdot(weights, squares * grey)[:, None] / spread**3
    colour /= count.clip(1) * spread
    curvature /= spread[..., None].astype(np.float32)
    traits = [
        np.log(spread),
        np.arcsinh(np.hstack([mean / spread, darkest / spread, skew])),
        colour[:, :2],
        np.log(colour[:, 2:] + 0.02),
        np.log(np.vecdot(weights[:, None], curvature) + 0.002),
        np.vecdot(weights[:, None], np.log(curvature + 0.02)),
    ]
    return np.hstack(traits) * (count > 0)


@filling_kernel
def _sample(
    image: Strided,
    predicted: Array4[np.int16],
    places: Matrix[np.int64],
    has_data: Matrix[np.float64],
    grey: Matrix[np.float64],
    curvature: Array3[np.float32],
    colour: Matrix[np.float64],
) -> None:
    """Read each frame's image at the places that have data. `curvature` is that over 1 and 4 pixels."""
    bands, middle_band = min(image.planes, 3), image.planes // 2
    for frame in range(len(predicted)):
        for point in range(_POINTS):
            classes, y, x = predicted[frame, places[point, 0]], places[point, 1], places[point, 2]
            if classes[y, x] < 0:
                continue
            z, here = frame * predicted.shape[1] + places[point, 0], 0.0
            first, last = read_band(image, np.int64(0), z, y, x), read_band(image, image.planes - 1, z, y, x)
            for band in range(bands):
                here += read_band(image, band * image.planes // bands if image.planes > 3 else band, z, y, x)
            here /= bands
            has_data[frame, point], grey[frame, point] = 1, here
            colour[frame, 0] += first - here
            colour[frame, 1] += last - here
            colour[frame, 2] += abs(first - here) + abs(last - here)
            middle = read_band(image, middle_band, z, y, x)
            for turn in range(4):
                scale, step = turn // 2, 1 if turn < 2 else 4
                dy, dx = step * (turn % 2), step * (1 - turn % 2)
                in_frame = dy <= y < image.height - dy and dx <= x < image.width - dx
                if in_frame and min(classes[y - dy, x - dx], classes[y + dy, x + dx]) >= 0:
                    before = read_band(image, middle_band, z, y - dy, x - dx)
                    after = read_band(image, middle_band, z, y + dy, x + dx)
                    curvature[frame, scale, point] += abs(before + after - 2 * middle)

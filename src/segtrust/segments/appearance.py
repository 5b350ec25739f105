"""How the image looks at a few pixels of each segment: colour, and contrast at several distances."""

from functools import partial

import numpy as np

from segtrust._kernels.arrays import Array3, Matrix
from segtrust._kernels.jit import filling_kernel, inner
from segtrust._kernels.strided import Strided, prefetch, read_uint8, read_value, strided
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import spread
from segtrust.data.stack import Stack

_MOST_BANDS = 12
_DISTANCES = (1, 2, 4, 8)
_GRID_POINTS = 48
"""Over all axes together, for an image's mean and deviation."""
_ROUNDING = 1e-12


class Appearance:
    """Each frame's image in units of its own spread, so that exposure and scanner units do not matter."""

    def __init__(self, stack: Stack, bands: int) -> None:
        """`bands` are those of the fitting images. Frames without an image give NaN for every feature."""
        step = -(-bands // _MOST_BANDS)
        self._stack, self._bands = stack, -(-bands // step)
        self._image = None if stack.bands is None else stack.bands[::step]
        if self._image is not None:
            self._mean, deviation = _band_statistics(stack, self._image)
            self._scale = 1 / np.where(deviation > 0, deviation, 1)

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        """Features from (segments, count, 3) pixels. The first is 1, and tells a model that there is an image."""
        dimensions, valid = len(self._stack.shape), self._stack.joined.valid
        shape = len(pixels), 3 + self._bands + 3 * dimensions * len(_DISTANCES)
        if self._image is None:
            return np.full(shape, np.nan, np.float32)
        features, mask = np.zeros(shape, np.float32), 0 if valid is None else valid.ctypes.data
        describe = partial(_describe, strided(self._image), mask, self._mean, self._scale, dimensions)
        parts = [slice(*span) for span in spans(len(pixels), 2 * features.size)]
        together(lambda part: describe(pixels[part], features[part]), parts)
        return features


def _band_statistics(stack: Stack, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frames, bands): means and deviations on a grid of pixels. Those without data count only if all are so."""
    side, valid = _GRID_POINTS // len(stack.shape), stack.joined.valid
    by_frame = image.reshape(len(image), len(stack), *stack.shape).swapaxes(0, 1)
    sample = spread(by_frame, side, skip=2).astype(float, order="C").reshape(len(stack), len(image), -1)
    counted = np.ones((len(stack), sample.shape[2]))
    if valid is not None:
        has_data = spread(valid.reshape(len(stack), *stack.shape), side).reshape(counted.shape)
        counted *= has_data | ~has_data.any(1, keepdims=True)
    weights = (counted / counted.sum(1, keepdims=True))[:, None]
    mean = np.vecdot(sample, weights)
    sample -= mean[..., None]
    # Rounding leaves a constant band a trace of deviation, which must not become its unit.
    deviation = np.sqrt(np.vecdot(sample * sample, weights))
    return mean, deviation * (deviation > _ROUNDING * abs(mean))


@inner
def read_band(image: Strided, band: int, z: int, y: int, x: int) -> float:
    address = image.address + band * image.plane_stride + z * image.z_stride + y * image.y_stride + x * image.x_stride
    return float(read_uint8(address, 0)) if image.itemsize == 1 else read_value(address, image.itemsize)


@inner
def _grey(image: Strided, valid: int, scale: np.ndarray, z: int, y: int, x: int, outside: float) -> float:
    if not (0 <= y < image.height and 0 <= x < image.width):
        return outside
    if valid and not read_uint8(valid, (z * image.height + y) * image.width + x):
        return outside
    total = 0.0
    for band in range(image.planes):
        total += read_band(image, band, z, y, x) * scale[band]
    return total / image.planes


@inner
def _prefetch_columns(image: Strided, pixels: np.ndarray) -> None:
    """The scan has pushed the image out of the cache, and each line above and below a pixel is a miss of its own."""
    for pixel in range(len(pixels)):
        z, y, x = pixels[pixel, 0], pixels[pixel, 1], pixels[pixel, 2]
        address = image.address + z * image.z_stride + y * image.y_stride + x * image.x_stride
        prefetch(address - _DISTANCES[-1] * image.x_stride)
        prefetch(address + _DISTANCES[-1] * image.x_stride)
        for distance in _DISTANCES:
            prefetch(address - distance * image.y_stride)
            prefetch(address + distance * image.y_stride)


@filling_kernel
def _describe(
    image: Strided,
    valid: int,
    means: Matrix[np.float64],
    scales: Matrix[np.float64],
    dimensions: int,
    pixels: Array3[np.int64],
    into: Matrix[np.float32],
) -> None:
    """Mean grey, its variance, and each band against grey. Then by axis and distance: ridge, slope and contrast."""
    share, bands, depth = 1 / pixels.shape[1], image.planes, image.depth // len(means)
    for segment in range(len(pixels)):
        _prefetch_columns(image, pixels[min(segment + 2, len(pixels) - 1)])
        frame = pixels[segment, 0, 0] // depth
        row, mean, scale, level = into[segment], means[frame], scales[frame], 0.0
        for band in range(bands):
            level += mean[band] * scale[band] / bands
        for pixel in range(pixels.shape[1]):
            z, y, x = pixels[segment, pixel, 0], pixels[segment, pixel, 1], pixels[segment, pixel, 2]
            here, at = _grey(image, valid, scale, z, y, x, 0.0), 3 + bands
            row[1] += (here - level) * share
            row[2] += (here - level) ** 2 * share
            for band in range(bands):
                row[3 + band] += ((read_band(image, band, z, y, x) - mean[band]) * scale[band] - here + level) * share
            for axis in range(3 - dimensions, 3):
                for distance in _DISTANCES:
                    dz, dy, dx = distance * (axis == 0), distance * (axis == 1), distance * (axis == 2)
                    before = after = 0.0
                    if z - dz >= frame * depth:
                        before = _grey(image, valid, scale, z - dz, y - dy, x - dx, here) - here
                    if z + dz < (frame + 1) * depth:
                        after = _grey(image, valid, scale, z + dz, y + dy, x + dx, here) - here
                    row[at] += (before + after) * share
                    row[at + 1] += (after - before) * share
                    row[at + 2] += (abs(before) + abs(after)) * share
                    at += 3
        row[0], row[2] = 1, max(row[2] - row[1] ** 2, 0)

"""How the image looks at a few pixels of each segment: colour, and contrast at several distances."""

from functools import partial

import numpy as np

from segtrust._kernels.jit import inner, kernel
from segtrust._kernels.strided import Strided, read_uint8, read_value, strided
from segtrust._runtime.parallel import spans, together
from segtrust._runtime.tensors import spread
from segtrust.data.frame import Frame

_MOST_BANDS = 12
_DISTANCES = (1, 2, 4, 8)


class Appearance:
    """A frame's image in units of its own spread, so that exposure and scanner units do not matter."""

    def __init__(self, frame: Frame, bands: int) -> None:
        """`bands` are those of the fitting images. A frame without an image gives NaN for every feature."""
        self._dimensions, self._step = len(frame.shape), -(-bands // _MOST_BANDS)
        self._bands = -(-bands // self._step)
        self._image = None if frame.image is None else np.moveaxis(frame.image, -1, 0)[:: self._step]
        self._valid = frame.valid
        if self._image is not None:
            sample = spread(self._image, 48 // self._dimensions).reshape(self._bands, -1)
            if frame.valid is not None and (has_data := spread(frame.valid, 48 // self._dimensions, 0)).any():
                sample = sample[:, has_data.reshape(-1)]
            self._mean, deviation = sample.mean(1, float), sample.std(1, float)
            self._scale = 1 / np.where(deviation > 0, deviation, 1)

    def describe(self, pixels: np.ndarray) -> np.ndarray:
        """Features from (segments, count, 3) pixels. The first is 1, and tells a model that there is an image."""
        shape = len(pixels), 3 + self._bands + 3 * self._dimensions * len(_DISTANCES)
        if self._image is None:
            return np.full(shape, np.nan, np.float32)
        features, valid = np.zeros(shape, np.float32), 0 if self._valid is None else self._valid.ctypes.data
        describe = partial(_describe, strided(self._image), valid, self._mean, self._scale, self._dimensions)
        parts = [slice(*span) for span in spans(len(pixels), 50 * features.size)]
        together(lambda part: describe(pixels[part], features[part]), parts)
        return features


@inner
def read_band(image: Strided, band: int, z: int, y: int, x: int) -> float:
    address = image.address + band * image.plane_stride + z * image.z_stride + y * image.y_stride + x * image.x_stride
    return float(read_uint8(address, 0)) if image.itemsize == 1 else read_value(address, image.itemsize)


@inner
def _grey(image: Strided, valid: int, scale: np.ndarray, z: int, y: int, x: int, outside: float) -> float:
    if not (0 <= z < image.depth and 0 <= y < image.height and 0 <= x < image.width):
        return outside
    if valid and not read_uint8(valid, (z * image.height + y) * image.width + x):
        return outside
    total = 0.0
    for band in range(image.planes):
        total += read_band(image, band, z, y, x) * scale[band]
    return total / image.planes


@kernel
def _describe(
    image: Strided,
    valid: int,
    mean: np.ndarray,
    scale: np.ndarray,
    dimensions: int,
    pixels: np.ndarray,
    into: np.ndarray,
) -> None:
    """Mean grey, its variance, and each band against grey. Then by axis and distance: ridge, slope and contrast."""
    count, bands, level = pixels.shape[1], image.planes, 0.0
    for band in range(bands):
        level += mean[band] * scale[band] / bands
    for segment in range(len(pixels)):
        row = into[segment]
        for pixel in range(count):
            z, y, x = pixels[segment, pixel, 0], pixels[segment, pixel, 1], pixels[segment, pixel, 2]
            here, at = _grey(image, valid, scale, z, y, x, 0.0), 3 + bands
            row[1] += (here - level) / count
            row[2] += (here - level) ** 2 / count
            for band in range(bands):
                row[3 + band] += ((read_band(image, band, z, y, x) - mean[band]) * scale[band] - here + level) / count
            for axis in range(3 - dimensions, 3):
                for distance in _DISTANCES:
                    dz, dy, dx = distance * (axis == 0), distance * (axis == 1), distance * (axis == 2)
                    before = _grey(image, valid, scale, z - dz, y - dy, x - dx, here) - here
                    after = _grey(image, valid, scale, z + dz, y + dy, x + dx, here) - here
                    row[at] += (before + after) / count
                    row[at + 1] += (after - before) / count
                    row[at + 2] += (abs(before) + abs(after)) / count
                    at += 3
        row[0], row[2] = 1, max(row[2] - row[1] ** 2, 0)

"""A frame as the backbone sees it: slices of a volume, tiles of a large slice, and a grid of patches on each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from segtrust.data.frame import Frame
from segtrust.data.images import as_rgb
from segtrust.networks.backbone import Backbone

PATCHES = 1024
"""The patches of one pass. Attention grows with their square, and accuracy hardly any more."""
PATCH_LIMITS = 16, 4096
"""What a user or a model file may ask for in its place."""
_FEWEST_PATCHES = 196
_FINEST, _COARSEST = 7, 20
"""A patch's side in the frame's pixels. Finer ones only enlarge blur, and coarser ones lose small objects."""
_PATCHES_AT_ONCE = 4096
_ANISOTROPIC = 1.2
_POINTS = 4
"""Along each side of a cell, at which a map is read."""
SUBCELLS = 2
"""A patch's features also tell where in it things lie, so read-outs give so many cells along each of its sides."""


class Piece(NamedTuple):
    """The same tile of some slices."""

    slices: slice
    rows: slice
    columns: slice
    """In patches of the whole slice."""
    features: np.ndarray
    """(slices, rows, columns, features), float16."""


@dataclass(frozen=True)
class Patching:
    """How frames are cut. It is fixed in `fit`, so that a read-out sees all frames alike."""

    slice_axis: int = 0
    patches: int = PATCHES

    @classmethod
    def for_frame(cls, frame: Frame, patches: int = PATCHES) -> "Patching":
        """Volumes are sliced as they were acquired, across their coarsest axis; else across their shortest."""
        if len(frame.shape) == 2:
            return cls(0, patches)
        spacing = frame.geometry.spacing if frame.geometry else (1,)
        is_stack = max(spacing) > _ANISOTROPIC * min(spacing)
        return cls(int(np.argmax(spacing) if is_stack else np.argmin(frame.shape)), patches)

    def slices_first(self, values: np.ndarray, dimensions: int) -> np.ndarray:
        return values[None] if dimensions == 2 else np.moveaxis(values, self.slice_axis, 0)

    def as_frame_axes(self, values: np.ndarray, dimensions: int) -> np.ndarray:
        return values[0] if dimensions == 2 else np.moveaxis(values, 0, self.slice_axis)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """The slices, and each one's rows and columns of patches."""
        depth, (height, width) = 1, shape[-2:]
        if len(shape) == 3:
            depth, (height, width) = shape[self.slice_axis], np.delete(shape, self.slice_axis).tolist()
        count = min(max(height * width / _FINEST**2, _FEWEST_PATCHES), self.patches)
        side = min(math.sqrt(height * width / count), _COARSEST * math.sqrt(PATCHES / self.patches))
        return depth, max(round(height / side), 1), max(round(width / side), 1)

    def pieces(self, backbone: Backbone, image: np.ndarray, valid: np.ndarray | None) -> Iterator[Piece]:
        """The features of all patches, a bounded number at a time."""
        pictures = self.slices_first(as_rgb(image, valid), image.ndim - 1)
        (depth, rows, columns), (height, width) = self.grid(image.shape[:-1]), pictures.shape[1:3]
        is_whole = rows * columns <= 1.25 * self.patches
        cuts = [
            np.linspace(0, length, 1 + (1 if is_whole else math.ceil(length / math.sqrt(self.patches)))).astype(int)
            for length in (rows, columns)
        ]
        for (top, bottom), (left, right) in product(*(pairwise(each.tolist()) for each in cuts)):
            tiles = pictures[:, top * height // rows : bottom * height // rows]
            tiles = tiles[:, :, left * width // columns : right * width // columns]
            grid = bottom - top, right - left
            step = max(_PATCHES_AT_ONCE // math.prod(grid), 1)
            for first in range(0, depth, step):
                slices = slice(first, first + step)
                yield Piece(slices, slice(top, bottom), slice(left, right), backbone.embed(tiles[slices], grid))

    def class_shares(self, classes: np.ndarray, piece: Piece, n_classes: int) -> np.ndarray:
        """(slices, rows, columns, SUBCELLS², classes): how much of each cell a map gives to each class. -1 is none."""
        _, rows, columns = self.grid(classes.shape)
        planes, steps = self.slices_first(classes, classes.ndim)[piece.slices], SUBCELLS * _POINTS
        y, x = (
            ((np.arange(part.start * steps, part.stop * steps) + 0.5) * length / (count * steps)).astype(int)
            for part, length, count in zip(piece[1:3], planes.shape[1:], (rows, columns), strict=True)
        )
        depth, height, width = piece.features.shape[:3]
        points = planes[:, y][:, :, x].reshape(depth, height, SUBCELLS, _POINTS, width, SUBCELLS, _POINTS)
        points = points.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, _POINTS**2) + 1
        cells = np.arange(len(points))[:, None] * (n_classes + 1) + points
        counts = np.bincount(cells.ravel(), minlength=len(points) * (n_classes + 1))
        return (counts.reshape(depth, height, width, SUBCELLS**2, -1)[..., 1:] / _POINTS**2).astype(np.float32)

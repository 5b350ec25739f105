"""A frame as the backbone sees it: slices of a volume, tiles of a large slice, and a grid of patches on each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, TypeVar

import numpy as np

from segtrust._runtime.parallel import bounded_map
from segtrust.data.frame import Frame
from segtrust.data.images import as_rgb
from segtrust.networks.backbone import Backbone

Result = TypeVar("Result")

PATCHES = 1024
"""The patches of one pass. Attention's cost grows with their square, and accuracy hardly any more."""
PATCH_LIMITS = 16, 4096
"""What a user or a model file may ask for in its place."""
SUBCELLS = 2
"""A patch's features also tell where in it things lie, so read-outs give so many cells along each of its sides."""
_FEWEST_PATCHES = 196
"""14×14. Smaller images are enlarged, because backbones were not trained on fewer."""
_FINEST, _COARSEST = 7, 20
"""A patch's side in the frame's pixels. Finer ones only enlarge blur, and coarser ones lose small objects."""
_TILING_SLACK = 1.25
"""A slice is cut into tiles only beyond this multiple of the patches, so that rounding alone never cuts one."""
_PATCHES_IN_PIECE = 4096
"""This bounds the memory that a volume needs."""
_ANISOTROPIC = 1.2
"""A volume whose spacings differ by more than this factor was acquired as a stack of slices."""
_POINTS = 4
"""Along each side of a cell, at which a class map is sampled."""


class Piece(NamedTuple):
    """The same tile of some slices. Rows and columns count the patches of the whole slice."""

    slices: slice
    rows: slice
    columns: slice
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
        """A view as (slices, height, width, ...). A 2D frame is one slice."""
        return values[None] if dimensions == 2 else np.moveaxis(values, self.slice_axis, 0)

    def as_frame_axes(self, values: np.ndarray, dimensions: int) -> np.ndarray:
        """The inverse of `slices_first`."""
        return values[0] if dimensions == 2 else np.moveaxis(values, 0, self.slice_axis)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """The number of slices, and each one's rows and columns of patches."""
        depth, (height, width) = 1, shape[-2:]
        if len(shape) == 3:
            depth, (height, width) = shape[self.slice_axis], np.delete(shape, self.slice_axis).tolist()
        count = min(max(height * width / _FINEST**2, _FEWEST_PATCHES), self.patches)
        side = min(math.sqrt(height * width / count), _COARSEST * math.sqrt(PATCHES / self.patches))
        return depth, max(round(height / side), 1), max(round(width / side), 1)

    def pieces(self, backbone: Backbone, image: np.ndarray, valid: np.ndarray | None) -> Iterator[Piece]:
        """The features of all patches, a bounded number at a time."""
        return self.map_pieces(lambda piece: piece, backbone, image, valid)

    def map_pieces(
        self, work: Callable[[Piece], Result], backbone: Backbone, image: np.ndarray, valid: np.ndarray | None
    ) -> Iterator[Result]:
        """`work` on each of the `pieces`, on the thread that embedded it."""
        pictures = self.slices_first(as_rgb(image, valid), image.ndim - 1)
        (depth, n_rows, n_columns), (height, width) = self.grid(image.shape[:-1]), pictures.shape[1:3]

        def run(place: tuple[slice, slice, slice]) -> Result:
            slices, rows, columns = place
            y = slice(rows.start * height // n_rows, rows.stop * height // n_rows)
            x = slice(columns.start * width // n_columns, columns.stop * width // n_columns)
            return work(Piece(*place, backbone.embed(pictures[slices, y, x], (_length(rows), _length(columns)))))

        places = list(self._places(depth, n_rows, n_columns))
        # A thread for each piece is faster than all threads on one piece after another.
        return bounded_map(run, places) if len(places) > 1 else map(run, places)

    def _places(self, depth: int, n_rows: int, n_columns: int) -> Iterator[tuple[slice, slice, slice]]:
        """Each piece's slices, rows and columns."""
        is_tiled = n_rows * n_columns > _TILING_SLACK * self.patches

        def cut(length: int) -> list[slice]:
            count = math.ceil(length / math.sqrt(self.patches)) if is_tiled else 1
            return [slice(*ends) for ends in pairwise(np.linspace(0, length, count + 1).astype(int).tolist())]

        for rows, columns in product(cut(n_rows), cut(n_columns)):
            step = max(_PATCHES_IN_PIECE // (_length(rows) * _length(columns)), 1)
            for first in range(0, depth, step):
                yield slice(first, first + step), rows, columns

    def class_shares(self, classes: np.ndarray, piece: Piece, n_classes: int) -> np.ndarray:
        """(slices, rows, columns, SUBCELLS², classes): the share of each cell that a class map gives to each class.

        Pixels of -1 count for none.
        """
        _, n_rows, n_columns = self.grid(classes.shape)
        planes = self.slices_first(classes, classes.ndim)[piece.slices]
        y, x = _points(piece.rows, n_rows, planes.shape[1]), _points(piece.columns, n_columns, planes.shape[2])
        depth, rows, columns = piece.features.shape[:3]
        sampled = planes[:, y[:, None], x].reshape(depth, rows, SUBCELLS, _POINTS, columns, SUBCELLS, _POINTS)
        by_cell = sampled.transpose(0, 1, 4, 2, 5, 3, 6).reshape(-1, _POINTS**2)
        bins = np.arange(len(by_cell))[:, None] * (n_classes + 1) + by_cell + 1  # A cell's first bin is for -1.
        counts = np.bincount(bins.ravel(), minlength=len(by_cell) * (n_classes + 1))
        return (counts.reshape(depth, rows, columns, SUBCELLS**2, -1)[..., 1:] / _POINTS**2).astype(np.float32)


def _length(span: slice) -> int:
    return span.stop - span.start


def _points(patches: slice, n_patches: int, n_pixels: int) -> np.ndarray:
    """The pixels at which these patches are sampled, along an axis of `n_patches` and `n_pixels`."""
    in_patch = SUBCELLS * _POINTS
    centres = np.arange(patches.start * in_patch, patches.stop * in_patch) + 0.5
    return (centres * n_pixels / (n_patches * in_patch)).astype(int)

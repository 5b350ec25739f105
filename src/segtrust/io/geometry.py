"""Where a frame's pixels lie in the world, and what a reader hands on."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Geometry:
    format: Literal["nifti", "geotiff"]
    affine: np.ndarray
    """NIfTI: 4×4, from the voxel (x, y, z). GeoTIFF: 3×3, from the pixel corner (column, row)."""
    shape: tuple[int, ...]
    """The grid that the affine belongs to, in the frame's order of axes."""
    crs: str | None = None
    """GeoTIFF: the coordinate reference system, as WKT."""
    header: Any = None
    """NIfTI: the source's header."""
    reversed: bool = True
    """NIfTI: whether the frame's axes are (z, y, x), the reverse of the file's."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """A pixel's extent along each axis of the frame: in mm for NIfTI, in the CRS's units for GeoTIFF."""
        steps = np.linalg.norm(self.affine[:-1, : len(self.shape)], axis=0) * self._unit
        return tuple(steps[::-1].tolist() if self.reversed else steps.tolist())

    @property
    def voxel_volume(self) -> float | None:
        """One voxel in mm³, for NIfTI."""
        return float(abs(np.linalg.det(self.affine[:3, :3] * self._unit))) if self.format == "nifti" else None

    @property
    def _unit(self) -> float:
        # NIfTI's codes for metres and micrometres. Files that name no unit are in millimetres.
        return {1: 1e3, 3: 1e-3}.get(int(self.header["xyzt_units"]) & 7, 1.0) if self.header is not None else 1.0

    def resized(self, shape: tuple[int, ...]) -> "Geometry":
        """The same stretch of the world on another grid."""
        grid = self.shape[-len(shape) :] if self.reversed else self.shape[: len(shape)]  # A slice is a 2D frame.
        zoom = np.divide(grid, shape)[:: -1 if self.reversed else 1]
        step = np.eye(len(self.affine))
        step[range(len(zoom)), range(len(zoom))] = zoom
        if self.format == "nifti":  # Its affine points at centres, not corners.
            step[: len(zoom), -1] = (zoom - 1) / 2
        return Geometry(self.format, self.affine @ step, shape, self.crs, self.header, self.reversed)


class Raster(NamedTuple):
    """An array as it was given, with what its file said about it."""

    values: Any
    origin: str
    layout: str | None = None
    """Where the format puts classes or bands: "first", "last", or "single" if there is no such axis."""
    valid: np.ndarray | None = None
    geometry: Geometry | None = None
    producer: str | None = None
    """One of "nnunet", "metaseg", "nifti" and "picture", whose habits differ from those of plain arrays."""
    nodata: float | None = None
    """A label file's nodata value. It is not applied to `valid`, because tools also put a class's value there."""
    palette: np.ndarray | None = None
    """(entries, 3) uint8: the colours of a label file whose values are indices into a palette."""

    @property
    def is_nifti(self) -> bool:
        return self.producer == "nifti"


def common_geometry(*rasters: Raster | None) -> Geometry | None:
    """The first geometry that says something. The others must agree with it."""
    known = [(raster.origin, raster.geometry) for raster in rasters if raster and raster.geometry]
    placed = [(origin, g) for origin, g in known if not np.array_equal(g.affine, np.eye(len(g.affine)))]
    for origin, other in placed[1:]:
        if not _same_place(placed[0][1], other):
            raise InputError(
                f"{origin} lies elsewhere in the world than {placed[0][0]}, or is turned against it. "
                "Resample one onto the other's grid."
            )
    return (placed or known)[0][1] if known else None


def _same_place(one: Geometry, other: Geometry) -> bool:
    if one.format != other.format:
        return True
    if one.format == "nifti":  # Tools are careless with a scan's origin, so only the directions of its axes count.
        return bool(((one.affine[:3, :3] * other.affine[:3, :3]).sum(0) >= 0).all()) and np.array_equal(
            *(np.abs(g.affine[:3, :3]).argmax(0) for g in (one, other))
        )
    corners = [g.affine @ [[0, g.shape[1]], [0, g.shape[0]], [1, 1]] for g in (one, other)]
    return bool(np.abs(corners[0] - corners[1]).max() <= max(*one.spacing, *other.spacing))

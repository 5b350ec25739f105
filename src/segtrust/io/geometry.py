"""Where a frame's pixels lie in the world, and what a reader hands on."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From NIfTI's world axes to those of ITK and NRRD. It is its own inverse."""
_MILLIMETRES = {1: 1e3, 3: 1e-3}
"""By NIfTI's codes for metres and micrometres. Files that name no unit are in millimetres."""
_SPACE_BITS = 7


@dataclass(frozen=True, eq=False)
class Geometry:
    """The place of a scan or a map, as its file's header gives it."""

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
    to_file: Any = None
    """NIfTI: if the voxels were reoriented after reading, nibabel's orientation that turns them back."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """A pixel's extent along each axis of the frame: in mm for NIfTI, in the CRS's units for GeoTIFF."""
        steps = np.linalg.norm(self.affine[:-1, : len(self.shape)], axis=0) * self._unit
        return tuple(steps[::-1].tolist() if self.reversed else steps.tolist())

    @property
    def is_placed(self) -> bool:
        """Whether the affine says anything. Tools that know nothing of the world write the identity."""
        return not np.array_equal(self.affine, np.eye(len(self.affine)))

    @property
    def voxel_volume(self) -> float | None:
        """One voxel in mm³, for NIfTI."""
        return float(abs(np.linalg.det(self.affine[:3, :3] * self._unit))) if self.format == "nifti" else None

    @property
    def metric_affine(self) -> np.ndarray:
        """The affine, for NIfTI in millimetres."""
        return np.vstack([self.affine[:-1] * self._unit, self.affine[-1]])

    @property
    def _unit(self) -> float:
        return 1.0 if self.header is None else _MILLIMETRES.get(int(self.header["xyzt_units"]) & _SPACE_BITS, 1.0)

    def resized(self, shape: tuple[int, ...]) -> "Geometry":
        """The same stretch of the world on another grid."""
        grid = self.shape[-len(shape) :] if self.reversed else self.shape[: len(shape)]  # A slice is a 2D frame.
        zoom = np.divide(grid, shape)[:: -1 if self.reversed else 1]
        step = np.eye(len(self.affine))
        step[range(len(zoom)), range(len(zoom))] = zoom
        if self.format == "nifti":  # Its affine points at centres, not corners.
            step[: len(zoom), -1] = (zoom - 1) / 2
        return replace(self, affine=self.affine @ step, shape=shape)


class Raster(NamedTuple):
    """An array as it was given, with what its file said about it."""

    values: Any
    origin: str
    """What messages call it: its file, if it has one."""
    layout: str | None = None
    """Where the format puts classes or bands: "first", "last", or "single" if there is no such axis."""
    valid: np.ndarray | None = None
    """False where the file has no data."""
    geometry: Geometry | None = None
    producer: str | None = None
    """One of "nnunet", "metaseg", "nifti" and "picture", whose habits differ from those of plain arrays."""
    nodata: float | None = None
    """A label file's nodata value. It is not applied to `valid`, because tools also put a class's value there."""
    palette: np.ndarray | None = None
    """(entries, 3) uint8: the colours of a label file whose values are indices into a palette."""
    names: tuple[str, ...] | None = None
    """Of a labelling tool's mask: value i + 1 has the i-th name, and 0 was not painted."""

    @property
    def is_nifti(self) -> bool:
        return self.producer == "nifti"

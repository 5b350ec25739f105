"""NIfTI, with nibabel."""

import math
import os
from typing import Any

import numpy as np

from segtrust._runtime.errors import import_extra
from segtrust.io.geometry import Geometry, Raster
from segtrust.io.limits import check_size

_BEST_COMPRESSION = 1032
"""gzip shrinks nothing by more than this factor."""
_VALUES_AT_ONCE = 2**22


def _geometry(image: Any) -> Geometry:
    """The geometry of a nibabel image, in the file's order of axes."""
    return Geometry("nifti", image.affine, image.shape[:3], header=image.header, reversed=False)


def read_nifti(path: str, origin: str, role: str) -> Raster:
    """A scan as (x, y, z), with any channels last."""
    nibabel = import_extra("nibabel", "nifti")
    image = nibabel.load(path)
    stored = image.get_data_dtype()
    dtype = stored if (image.dataobj.slope, image.dataobj.inter) == (1, 0) else np.dtype(np.float32)
    check_size(image.shape, dtype.itemsize, origin)
    # nibabel fills its whole buffer before it reads a byte, so a header that lies is caught here.
    if math.prod(image.shape) * stored.itemsize > _BEST_COMPRESSION * os.path.getsize(path):
        raise ValueError("it is shorter than its header says")
    values = np.empty(image.shape, dtype, "F")
    step = max(1, image.shape[-1] * _VALUES_AT_ONCE // values.size)
    with nibabel.openers.ImageOpener(path) as file:
        data = type(image).from_stream(file.fobj).dataobj
        for start in range(0, image.shape[-1], step):  # In parts, because gzip holds a second copy of what it reads.
            values[..., start : start + step] = data[..., start : start + step]
        file.read(1)  # Only at the very end does gzip check its checksum.
    return scan_raster(values, _geometry(image), origin, role)


def read_nifti_geometry(path: str, origin: str) -> Geometry:
    """The geometry in a file's header."""
    return _geometry(import_extra("nibabel", "nifti").load(path))


def scan_raster(values: np.ndarray, geometry: Geometry, origin: str, role: str) -> Raster:
    """The Raster of a scan whose axes are (x, y, z, ...), whatever its format."""
    if values.ndim > 3:  # ITK keeps channels on a fifth axis, behind a time axis of one.
        values = values.reshape(*values.shape[:3], *(length for length in values.shape[3:] if length > 1))
    layout = None if role == "scores" else "last" if values.ndim > 3 else "single"
    return Raster(values, origin, layout, geometry=geometry, producer="nifti")

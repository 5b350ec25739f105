"""Which reader takes a file, and what a user is told if it fails. Readers check the limits before they allocate."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import as_numbers
from segtrust.io.array_files import read_hdf5, read_npy, read_npz, read_safetensors, read_torch
from segtrust.io.files import Location, on_disk, split_suffix
from segtrust.io.geometry import Geometry, Raster
from segtrust.io.itk import read_itk, read_itk_geometry
from segtrust.io.nifti import read_nifti, read_nifti_geometry
from segtrust.io.pictures import read_picture
from segtrust.io.tiff import read_tiff

_ARRAYS: dict[str, Callable[[str, str, str], Raster]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".pt": read_torch,
    ".pth": read_torch,
    ".safetensors": read_safetensors,
    ".h5": read_hdf5,
    ".hdf5": read_hdf5,
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".nii": read_nifti,
    ".nii.gz": read_nifti,
    ".nrrd": read_itk,
    ".mha": read_itk,
}
_READERS = _ARRAYS | dict.fromkeys((".png", ".bmp", ".jpg", ".jpeg", ".webp"), read_picture)
_HEADERS = {
    ".nii.gz": read_nifti_geometry,
    ".nii": read_nifti_geometry,
    ".nrrd": read_itk_geometry,
    ".mha": read_itk_geometry,
}
MASK_PICTURES = (".png", ".bmp")
SUFFIXES = {
    "scores": tuple(_ARRAYS),
    "labels": (*MASK_PICTURES, *_ARRAYS),
    "masks": (*MASK_PICTURES, *_ARRAYS),
    "image": tuple(_READERS),
    "heatmap": (".png", *_ARRAYS),
}
SCAN_SUFFIXES = tuple(_HEADERS)
"""The formats that `read_geometry` takes."""


def read_raster(path: Location, role: str) -> Raster:
    """Read the array in a file.

    Parameters
    ----------
    path : str or path
        A file, or an fsspec URL.
    role : {"scores", "masks", "labels", "image", "heatmap"}
        What the file is for.

    Returns
    -------
    Raster
        The values on the host, with what the file says about them.
    """
    origin = os.fspath(path)
    suffix = split_suffix(origin)[1]
    if role == "scores" and suffix in MASK_PICTURES:
        role = "masks"
    if suffix not in SUFFIXES[role]:
        raise InputError(f"{origin}: {role} are read from {', '.join(SUFFIXES[role])} files, and this is none.")
    if role == "masks":  # An archive may hold the prediction beside its labels.
        role = "labels" if suffix in (*MASK_PICTURES, ".tif", ".tiff", *SCAN_SUFFIXES) else "scores"
    with _reading(path, suffix) as local:
        raster = _READERS[suffix](local, origin, role)
    return raster._replace(values=as_numbers(raster.values, origin))


def read_geometry(path: Location) -> Geometry:
    """Read where a scan lies, from its header alone.

    Parameters
    ----------
    path : str or path
        A NIfTI, NRRD or MetaImage file, or its fsspec URL.

    Returns
    -------
    Geometry
        The affine into RAS, and the shape as (x, y, z).
    """
    origin = os.fspath(path)
    suffix = split_suffix(origin)[1]
    if suffix not in _HEADERS:
        raise InputError(f"{origin}: a scan's geometry is read from {', '.join(_HEADERS)} files, and this is none.")
    with _reading(path, suffix) as local:
        return _HEADERS[suffix](local, origin)


@contextmanager
def _reading(path: Location, suffix: str) -> Iterator[str]:
    """The file on this disk. Whatever a library raises in the block becomes an error that names it."""
    with on_disk(path) as local:
        if not os.path.isfile(local):
            raise InputError(f"{path}: this is not a regular file.")
        try:
            yield local
        except InputError:
            raise
        except PermissionError:
            raise InputError(f"{path}: there is no permission to read this file.") from None
        except Exception as error:  # Each library has errors of its own for a damaged file.
            if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
                raise InputError(f"{path}: there is not enough memory for this. Cut the frame into tiles.") from None
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            raise InputError(f"{path}: the file is damaged, or is not {suffix} ({cause}).") from error

"""NRRD and MetaImage, with SimpleITK. They come out as the same scan in NIfTI would."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.files import split_suffix
from segtrust.io.geometry import RAS_TO_LPS, Geometry, Raster
from segtrust.io.limits import check_size
from segtrust.io.nifti import scan_raster

_NRRD_HEADER_END = re.compile(rb"\n\r?\n")
_NRRD_DATA_FILE = re.compile(rb"[\r\n]\s*data ?file\s*:(?!=)", re.IGNORECASE)
_META_DATA_FILE = re.compile(rb"ElementDataFile(?![ \t]*=[ \t]*(?:LOCAL|Local|local)[ \t]*\r?\n)")


def read_itk(path: str, origin: str, role: str) -> Raster:
    """A scan as (x, y, z), with any channels last."""
    sitk = import_extra("SimpleITK", "itk")
    with _opened(path, origin) as reader:
        size, channels = reader.GetSize(), reader.GetNumberOfComponents()
        item_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        check_size((*size, channels) if channels > 1 else size, item_bytes, origin)
        values = sitk.GetArrayFromImage(reader.Execute())
    # NumPy gets (z, y, x, channels).
    values = values.reshape(*(1,) * (3 - len(size)), *size[::-1], channels)
    values = np.moveaxis(values.T, 0, -1) if channels > 1 else values.T.reshape(size)
    return scan_raster(values, _geometry(reader), origin, role)


def read_itk_geometry(path: str, origin: str) -> Geometry:
    """The geometry in a file's header."""
    with _opened(path, origin) as reader:
        return _geometry(reader)


@contextmanager
def _opened(path: str, origin: str) -> Iterator[Any]:
    """A reader that has read the header."""
    is_nrrd = split_suffix(path)[1] == ".nrrd"
    if _names_other_files(path, is_nrrd):
        raise InputError(
            f"{origin}: its header points to other files, which are never opened. "
            "Save header and voxels as one file, as SimpleITK.WriteImage does for .nrrd and .mha."
        )
    reader = import_extra("SimpleITK", "itk").ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(path)
    try:
        reader.ReadImageInformation()
        yield reader
    except RuntimeError as error:  # ITK begins with the line of its own source, and ends with the cause.
        cause = str(error).strip().splitlines()[-1]
        raise (MemoryError if "allocate" in cause else ValueError)(cause) from error


def _names_other_files(path: str, is_nrrd: bool) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if not is_nrrd:  # Only ITK's parser knows where this header ends, so the whole file is searched.
            return _META_DATA_FILE.search(content) is not None
        end = _NRRD_HEADER_END.search(content)
        return _NRRD_DATA_FILE.search(content, 0, end.start() if end else len(content)) is not None


def _geometry(reader: Any) -> Geometry:
    axes = min(reader.GetDimension(), 3)
    steps = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:axes, :axes], affine[:axes, 3] = steps[:axes, :axes], reader.GetOrigin()[:axes]
    # In NIfTI, a slice with channels is a volume of depth one.
    shape = (*reader.GetSize(), 1) if reader.GetNumberOfComponents() > 1 else reader.GetSize()
    return Geometry("nifti", RAS_TO_LPS @ affine, shape[:3], reversed=False)

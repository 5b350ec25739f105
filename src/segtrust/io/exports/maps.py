"""A value for each pixel, as PNG, TIFF, NIfTI or GeoTIFF."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.atomic import writing
from segtrust.io.files import Location
from segtrust.io.geometry import Geometry


def _suffix(axes: int, geometry: Geometry | None) -> str:
    if geometry is not None:
        return ".nii.gz" if geometry.format == "nifti" else ".tif"
    return ".png" if axes == 2 else ".tif"


def write_map(values: np.ndarray, stem: Location, geometry: Geometry | None = None) -> str:
    """Write floats in 0..1 (NaN: no data) or whole numbers (-1: none), and return the path: `stem` and a suffix.

    Whole numbers take the smallest unsigned type, whose largest value stands for -1. PNG holds floats as 0..255.
    """
    if values.dtype.kind == "f":
        values, nodata = values.astype(np.float32, copy=False), np.nan
    else:
        values = values.astype(np.min_scalar_type(max(int(values.max()), 0) + 1))
        nodata = np.iinfo(values.dtype).max
    path = os.fspath(stem) + _suffix(values.ndim, geometry)
    with writing(path) as temporary:
        if geometry is None:
            (_write_png if values.ndim == 2 else _write_stack)(values, temporary)
        elif geometry.format == "nifti":
            _write_nifti(values, temporary, geometry)
        else:
            _write_geotiff(values, temporary, geometry, nodata)
    return path


def _write_png(values: np.ndarray, path: Path) -> None:
    from PIL import Image

    if values.dtype.kind == "f":
        missing = np.isnan(values)
        values = np.rint(np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8)
        if missing.any():
            values = np.dstack([values, np.uint8(255) * ~missing])
    elif values.dtype.itemsize > 2:
        raise InputError("A PNG holds whole numbers only up to 65,534.")
    Image.fromarray(values).save(path, compress_level=1)


def _write_stack(values: np.ndarray, path: Path) -> None:
    import tifffile

    tifffile.imwrite(path, values, photometric="minisblack", compression="zlib")


def _write_nifti(values: np.ndarray, path: Path, geometry: Geometry) -> None:
    nibabel = import_extra("nibabel", "nifti")
    source, values = geometry.header, values.T if geometry.reversed else values
    is_volume = source is None or source["dim"][0] > 2
    image = nibabel.Nifti1Image(values.reshape(*values.shape[:2], -1) if is_volume else values, geometry.affine)
    if geometry.to_file is not None:
        image = image.as_reoriented(geometry.to_file)
    if source is None:
        image.set_qform(image.affine, "scanner")
        image.header.set_xyzt_units("mm")
    else:
        # Only where the voxels lie carries over: the source's scaling, window and intent would misdescribe these.
        # Viewers differ in which of its two affines they believe, so each is kept.
        step = np.linalg.pinv(source.get_best_affine()) @ image.affine
        image = nibabel.Nifti1Image(image.dataobj, None)
        image.header["xyzt_units"] = source["xyzt_units"]
        image.header.set_sform(source.get_sform() @ step, int(source["sform_code"]))
        qform = source.get_qform() if source["qform_code"] else source.get_best_affine()
        image.header.set_qform(qform @ step, int(source["qform_code"]))
    image.to_filename(path)


def _write_geotiff(values: np.ndarray, path: Path, geometry: Geometry, nodata: float) -> None:
    rasterio = import_extra("rasterio", "geo")
    grid = {
        "height": values.shape[0],
        "width": values.shape[1],
        "crs": geometry.crs,
        "transform": gdal_transform(geometry),
    }
    # Through memory, because GDAL only logs a full disk where Python raises.
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", count=1, dtype=values.dtype, nodata=nodata, compress="deflate", **grid) as file:
            file.write(values, 1)
        path.write_bytes(memory.getbuffer())


def gdal_transform(geometry: Geometry) -> Any:
    """A GeoTIFF's affine as rasterio takes it."""
    return import_extra("rasterio", "geo").Affine(*geometry.affine[:2].ravel())

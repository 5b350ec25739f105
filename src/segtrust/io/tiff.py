"""TIFF with tifffile, and GeoTIFF with rasterio."""

import warnings

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.geometry import Geometry, Raster
from segtrust.io.limits import check_size

_GEO_TAGS = ("ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag", "GeoKeyDirectoryTag")
# What tifffile decodes without imagecodecs: none, Deflate and PackBits.
_PLAIN_COMPRESSIONS = (1, 8, 32946, 32773)


def read_tiff(path: str, origin: str, role: str) -> Raster:
    import tifffile

    with tifffile.TiffFile(path) as file:
        # After a page that is cut off, tifffile would carry on with fewer classes or slices.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError("its last page is missing")
        series = file.series[0]
        page = series.keyframe
        check_size(series.shape, series.dtype.itemsize, origin)
        if len(file.series) > 1 and file.series[1].shape == series.shape:
            raise InputError(f"{origin}: the file holds {len(file.series)} separate images. Save them as one array.")
        undecodable = page.compression not in _PLAIN_COMPRESSIONS or page.predictor > 2
        located = any(tag in page.tags for tag in _GEO_TAGS)
        if (located or undecodable) and len(series) == 1:
            return _read_with_gdal(path, origin, role)
        values, nodata = series.asarray(), page.tags.valueof("GDAL_NODATA")
        if role == "image" and page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            return Raster((page.colormap.T >> 8).astype(np.uint8)[values], origin, "last")
    layout = {"YXS": "last", "SYX": "first", "YX": "single"}.get(series.axes)
    if role != "image" and series.kind == "shaped" and nodata is None:
        layout = None  # tifffile calls any axis of length three or four "samples", whatever the array meant.
    bands = -1 if layout == "last" else 0 if layout == "first" or role == "scores" and values.ndim > 2 else None
    return Raster(values, origin, layout, _has_data(values, None if nodata is None else float(nodata), bands))


def _read_with_gdal(path: str, origin: str, role: str) -> Raster:
    rasterio = import_extra("rasterio", "geo")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # One driver only: others, such as VRT, open whatever the file names.
        with rasterio.Env(GDAL_CACHEMAX=64), rasterio.open(path, driver="GTiff") as file:
            values = file.read()
            valid = _has_data(values, file.nodata, 0)
            flags, mask_flags = file.mask_flag_enums[0], rasterio.enums.MaskFlags
            # GDAL calls any fourth band of bytes alpha by default, be it infrared or a class.
            if mask_flags.alpha in flags and role == "image" and np.isin(values[-1], (0, 255)).all():
                values, valid = values[:-1], values[-1] > 0
            elif mask_flags.per_dataset in flags and mask_flags.alpha not in flags:
                valid = file.read_masks(1) > 0
            geometry = None
            if file.crs or not file.transform.is_identity:
                affine = np.reshape(tuple(file.transform), (3, 3))
                geometry = Geometry("geotiff", affine, file.shape, file.crs.to_wkt() if file.crs else None)
    return Raster(values, origin, "first", valid, geometry)


def _has_data(values: np.ndarray, nodata: float | None, band_axis: int | None) -> np.ndarray | None:
    """False where every band holds the nodata value: one band alone may do so by chance."""
    if nodata is None:
        return None
    planes = [values] if band_axis is None else np.moveaxis(values, band_axis, 0)
    valid = np.zeros(planes[0].shape, bool)
    for plane in planes:
        valid |= ~np.isnan(plane) if np.isnan(nodata) else plane != nodata
    return None if valid.all() else valid

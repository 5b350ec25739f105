"""TIFF with tifffile, and what GDAL adds to it (place, masks, scales) with rasterio."""

import warnings
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.geometry import Geometry, Raster
from segtrust.io.limits import check_size
from segtrust.io.pictures import upright

_GEO_TAGS = ("ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag", "GeoKeyDirectoryTag")
_GDAL_CACHE_MB = 64
"""The whole file is read once, so GDAL's cache of blocks would only hold a second copy."""
_LAYOUTS = {"YXS": "last", "SYX": "first", "YX": "single"}


def read_tiff(path: str, origin: str, role: str) -> Raster:
    """A TIFF's bands or pages. Scores and heat maps come in their real units, labels and images as stored."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        # After a page that is cut off, tifffile would carry on with fewer classes or slices.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError("its last page is missing")
        series, *others = (each for each in file.series if not each.keyframe.is_mask)
        page = series.keyframe
        check_size(series.shape, series.dtype.itemsize, origin)
        if others and others[0].shape == series.shape:
            raise InputError(f"{origin}: the file holds {len(others) + 1} separate images. Save them as one array.")
        has_mask = len(file.series) > len(others) + 1
        has_scale = 'role="scale"' in page.tags.valueof("GDAL_METADATA", "") and role in ("scores", "heatmap")
        if len(series) == 1 and (has_mask or has_scale or any(tag in page.tags for tag in _GEO_TAGS)):
            raster = _read_with_gdal(path, origin, role)
        else:
            raster = _read_plain(series, origin, role)
        colormap = page.colormap if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    return raster if colormap is None else _with_palette(raster, colormap, role)


def _read_plain(series: Any, origin: str, role: str) -> Raster:
    values, page, layout = series.asarray(), series.keyframe, _LAYOUTS.get(series.axes)
    if layout and (orientation := page.tags.valueof("Orientation", 1)) != 1:
        values = upright(np.moveaxis(values, 0, -1) if layout == "first" else values, orientation)
        layout = "last" if layout == "first" else layout
    nodata = page.tags.valueof("GDAL_NODATA")
    if role != "image" and series.kind == "shaped" and nodata is None:
        layout = None  # tifffile calls any axis of length three or four "samples", whatever the array meant.
    raster = Raster(values, origin, layout)
    if role == "image" and series.kind != "shaped" and layout in ("first", "last") and any(page.extrasamples[-1:]):
        raster = _without_alpha(raster)
    return _with_nodata(raster, None if nodata is None else float(nodata), role)


def _read_with_gdal(path: str, origin: str, role: str) -> Raster:
    rasterio = import_extra("rasterio", "geo")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # One driver only: others, such as VRT, open whatever the file names.
        with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_MB), rasterio.open(path, driver="GTiff") as file:
            raster = Raster(file.read(), origin, "first")
            if file.mask_flag_enums[0] == [rasterio.enums.MaskFlags.per_dataset]:
                raster = _valid_only_in(raster, file.read_masks(1) > 0)
            # Four bands of integers may be four classes, of which the last looks just like alpha, or a label's RGBA.
            may_be_alpha = role == "image" or file.count != 4 or raster.values.dtype.kind == "f"
            if file.count > 1 and file.colorinterp[-1] == rasterio.enums.ColorInterp.alpha and may_be_alpha:
                raster = _without_alpha(raster)
            raster = _with_nodata(raster, file.nodata, role)
            # Networks are trained on an image's stored numbers, so only scores are scaled.
            if role in ("scores", "heatmap"):
                raster = raster._replace(values=_scaled(raster.values, file.scales, file.offsets, origin))
            if not file.crs and file.transform.is_identity:
                return raster
            affine, crs = np.reshape(tuple(file.transform), (3, 3)), file.crs.to_wkt() if file.crs else None
            return raster._replace(geometry=Geometry("geotiff", affine, file.shape, crs))


def _scaled(values: np.ndarray, scales: tuple[float, ...], offsets: tuple[float, ...], origin: str) -> np.ndarray:
    scale, offset = (np.array(each[: len(values)], np.float32)[:, None, None] for each in (scales, offsets))
    # Probabilities that fill their type stay integers, which tells later checks how coarsely they were rounded.
    is_quantised = values.dtype in (np.uint8, np.uint16) and np.allclose(scale * np.iinfo(values.dtype).max, 1, 1e-3)
    if not offset.any() and (is_quantised or (scale == 1).all()):
        return values
    check_size(values.shape, 4, origin)
    values = np.multiply(values, scale, dtype=np.float32)
    values += offset
    return values


def _without_alpha(raster: Raster) -> Raster:
    """The last band as a mask, if it looks like one: GDAL calls any fourth band alpha, infrared too."""
    bands = np.moveaxis(raster.values, 0 if raster.layout == "first" else -1, 0)
    alpha = bands[-1]
    peak, shown = alpha.max(), alpha > 0
    opaque = (255, np.iinfo(alpha.dtype).max) if alpha.dtype.kind in "iu" else (255,)
    if shown.any() and (peak not in opaque or 2 * np.count_nonzero(alpha == peak) <= np.count_nonzero(shown)):
        return raster
    # No infrared at all is a band of zeros too, but then the other bands hold something.
    if not shown.any() and (bands[:-1] != bands[:-1, :1, :1]).any():
        return raster
    values = bands[:-1] if raster.layout == "first" else np.ascontiguousarray(raster.values[..., :-1])
    return _valid_only_in(raster._replace(values=values), shown)


def _with_nodata(raster: Raster, nodata: float | None, role: str) -> Raster:
    """No data is where every band holds the nodata value: one band alone may do so by chance."""
    if nodata is None or role == "labels":
        return raster._replace(nodata=nodata)
    values, layout = raster.values, raster.layout
    has_bands = layout in ("first", "last") or (role == "scores" and values.ndim > 2)
    planes = np.moveaxis(values, -1 if layout == "last" else 0, 0) if has_bands else values[None]
    # Tools copy nodata=0 from the image. In one band of probabilities it is the surest background, and no gap.
    if role != "image" and len(planes) == 1 and nodata == 0 and not (values < 0).any():
        return raster
    valid = np.zeros(planes[0].shape, bool)
    for plane in planes:
        valid |= ~np.isnan(plane) if np.isnan(nodata) else plane != nodata
    return _valid_only_in(raster, valid)


def _valid_only_in(raster: Raster, valid: np.ndarray) -> Raster:
    return raster if valid.all() else raster._replace(valid=valid if raster.valid is None else valid & raster.valid)


def _with_palette(raster: Raster, colormap: np.ndarray, role: str) -> Raster:
    """An image in its colours, and anything else as indices. A label keeps the palette beside them."""
    # TIFF's colours have 16 bits, but some writers store 8.
    palette = (colormap.T >> 8 if colormap.max() > 255 else colormap.T).astype(np.uint8)
    indices = raster.values.view(np.uint8) if raster.values.dtype == bool else raster.values
    if role != "image":
        return raster._replace(values=indices, palette=palette if role == "labels" else None)
    indices = indices[0] if raster.layout == "first" else indices[..., 0] if raster.layout == "last" else indices
    return raster._replace(values=palette[indices], layout="last")

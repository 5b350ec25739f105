"""Results in the formats that the frames came in: maps as PNG, NIfTI or GeoTIFF, segments as GeoJSON or COCO."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust.errors import InputError, import_extra
from segtrust.io.atomic import writing
from segtrust.io.files import Location
from segtrust.io.geometry import Geometry

if TYPE_CHECKING:
    import pandas as pd


def map_suffix(axes: int, geometry: Geometry | None) -> str:
    """The format that `write_map` chooses."""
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
    path = os.fspath(stem) + map_suffix(values.ndim, geometry)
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
    image = nibabel.Nifti1Image(
        values.reshape(*values.shape[:2], -1) if source["dim"][0] > 2 else values, geometry.affine
    )
    # Only where the voxels lie carries over: the source's scaling, window and intent would misdescribe these values.
    image.header["xyzt_units"] = source["xyzt_units"]
    if source["sform_code"] or source["qform_code"]:
        image.set_sform(geometry.affine, int(source["sform_code"]))
        image.set_qform(geometry.affine, int(source["qform_code"]))
    image.to_filename(path)


def _write_geotiff(values: np.ndarray, path: Path, geometry: Geometry, nodata: float) -> None:
    rasterio = import_extra("rasterio", "geo")
    grid = {"height": values.shape[0], "width": values.shape[1], "crs": geometry.crs, "transform": _transform(geometry)}
    # Through memory, because GDAL only logs a full disk where Python raises.
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", count=1, dtype=values.dtype, nodata=nodata, compress="deflate", **grid) as file:
            file.write(values, 1)
        path.write_bytes(memory.getbuffer())


def _transform(geometry: Geometry) -> Any:
    return import_extra("rasterio", "geo").Affine(*geometry.affine[:2].ravel())


def write_geojson(
    path: Location, segment_map: np.ndarray, segments: "pd.DataFrame", geometry: Geometry | None = None
) -> str:
    """A feature for each row of `segments`, whose `id` is its value in the map and whose columns are its properties.

    Coordinates are longitude and latitude if the frame has a CRS, as GeoJSON demands, and else pixel corners (x, y).
    """
    _check_flat(segment_map, "GeoJSON")
    features = import_extra("rasterio.features", "geo")
    located = geometry if geometry is not None and geometry.format == "geotiff" else None
    wanted = np.isin(segment_map, segments["id"].to_numpy())
    grid = {"transform": _transform(located)} if located else {}
    parts = defaultdict(list)
    # Pixels that touch only at a corner become polygons of their own, since a ring must not cross itself.
    for shape, segment in features.shapes(segment_map.astype(np.int32, order="C"), wanted, connectivity=4, **grid):
        parts[int(segment)].append(shape["coordinates"])
    shapes = [{"type": "MultiPolygon", "coordinates": parts[segment]} for segment in segments["id"]]
    if located and located.crs and shapes:
        shapes = import_extra("rasterio.warp", "geo").transform_geom(located.crs, "EPSG:4326", shapes)
    rows = [
        {"type": "Feature", "geometry": _wound(shape), "properties": record}
        for shape, record in zip(shapes, _records(segments), strict=True)
    ]
    with writing(path) as temporary:
        temporary.write_text(json.dumps({"type": "FeatureCollection", "features": rows}), encoding="utf-8")
    return os.fspath(path)


def _wound(shape: dict[str, Any]) -> dict[str, Any]:
    """Outer rings anticlockwise and holes clockwise, as GeoJSON demands."""

    def wind(ring: Sequence[Any], outer: bool) -> Sequence[Any]:
        x, y = (np.array(ring) - ring[0]).T
        return ring if (x[:-1] @ y[1:] > x[1:] @ y[:-1]) == outer else ring[::-1]

    given = [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
    polygons = [[wind(ring, i == 0) for i, ring in enumerate(rings)] for rings in given]
    return (
        {"type": "Polygon", "coordinates": polygons[0]}
        if len(polygons) == 1
        else {"type": "MultiPolygon", "coordinates": polygons}
    )


def write_coco(
    path: Location, frames: Iterable[tuple[str, np.ndarray, "pd.DataFrame"]], class_names: Sequence[str]
) -> str:
    """One COCO file for any number of (image's file name, segment map, segments), which are taken one at a time.

    `segments` needs `id`, `class` (a number) and `p_false`. An annotation's `score` is 1 - p_false, and it carries
    the other columns too.
    """
    images, count = [], 0
    with writing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.write('{"annotations": [')
        for image_id, (name, segment_map, segments) in enumerate(frames, 1):
            _check_flat(segment_map, "COCO")
            images.append(
                {"id": image_id, "file_name": name, "height": len(segment_map), "width": segment_map.shape[1]}
            )
            for annotation in _annotations(segment_map, segments):
                count += 1
                file.write("," * (count > 1) + json.dumps(annotation | {"id": count, "image_id": image_id}))
        categories = [{"id": c, "name": name} for c, name in enumerate(class_names)]
        file.write("], " + json.dumps({"images": images, "categories": categories, "info": {}, "licenses": []})[1:])
    return os.fspath(path)


def _annotations(segment_map: np.ndarray, segments: "pd.DataFrame") -> Iterable[dict[str, Any]]:
    """Each segment with its run lengths down the columns, from one pass over the map."""
    flat, height = segment_map.ravel(order="F"), len(segment_map)
    starts = np.flatnonzero(np.diff(flat, prepend=flat[0] - 1))
    order = np.argsort(flat[starts], kind="stable")
    runs, owners = np.column_stack([starts, np.append(starts[1:], flat.size)])[order], flat[starts][order]
    firsts, lasts = (np.searchsorted(owners, segments["id"].to_numpy(), side) for side in ("left", "right"))
    for record, first, last in zip(_records(segments), firsts, lasts, strict=True):
        own = runs[first:last]
        (left, top), (right, bottom) = np.divmod(own[:, 0], height), np.divmod(own[:, 1] - 1, height)
        y0, y1 = (0, height - 1) if (left < right).any() else (int(top.min()), int(bottom.max()))
        counts = np.diff(own.ravel(), prepend=0, append=flat.size).tolist()
        yield {name: value for name, value in record.items() if name not in ("class", "box")} | {
            "segment": record["id"],
            "category_id": record["class"],
            "segmentation": {"size": segment_map.shape, "counts": counts if counts[-1] else counts[:-1]},
            "area": sum(counts[1::2]),
            "bbox": [int(left[0]), y0, int(right[-1] - left[0]) + 1, y1 - y0 + 1],
            "iscrowd": 0,
            "score": 1 - record["p_false"],
        }


def _records(segments: "pd.DataFrame") -> list[dict[str, Any]]:
    """Rows as plain JSON values, with null for NaN."""
    return json.loads(segments.to_json(orient="records", double_precision=7))


def _check_flat(segment_map: np.ndarray, name: str) -> None:
    if segment_map.ndim != 2:
        raise InputError(f"{name} describes 2D frames, and this is a volume. Export its maps instead.")

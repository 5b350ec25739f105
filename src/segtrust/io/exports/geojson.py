"""Segments as polygons."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.io.atomic import writing
from segtrust.io.exports.maps import gdal_transform
from segtrust.io.exports.segments import check_flat, records
from segtrust.io.files import Location
from segtrust.io.geometry import Geometry

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-9  # In degrees.
_DEGREE = np.pi / 180


def write_geojson(
    path: Location, segment_map: np.ndarray, segments: "pd.DataFrame", geometry: Geometry | None = None
) -> str:
    """A feature for each row of `segments`, whose `id` is its value in the map and whose columns are its properties.

    Coordinates are longitude and latitude if the frame has a CRS, as GeoJSON demands, and else pixel corners (x, y).
    A CRS with no place on Earth, such as a site's own grid, keeps its coordinates and is named in the member `crs`.
    """
    check_flat(segment_map, "GeoJSON")
    located = geometry if geometry is not None and geometry.format == "geotiff" else None
    crs = import_extra("rasterio.crs", "geo").CRS.from_wkt(located.crs) if located and located.crs else None
    on_earth = crs is not None and is_on_earth(crs)
    wanted = np.isin(segment_map, segments["id"].to_numpy())
    parts = defaultdict(list)
    # GDAL cuts and wraps what comes from a projection, but leaves longitudes of 0..360 as they are.
    in_degrees = crs and on_earth and crs.is_geographic and np.isclose(crs.units_factor[1], _DEGREE)
    for segment, rings in (_wrapped_outlines if in_degrees else outlines)(segment_map, wanted, located):
        parts[segment].append(rings)
    shapes = [{"type": "MultiPolygon", "coordinates": parts[segment]} for segment in segments["id"]]
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    if on_earth:
        shapes = _in_wgs84(shapes, crs, path)
    elif crs:
        collection["crs"] = {"type": "name", "properties": {"name": crs.to_wkt()}}
    rows = [
        {"type": "Feature", "geometry": _wound(shape), "properties": record}
        for shape, record in zip(shapes, records(segments), strict=True)
    ]
    with writing(path) as temporary:
        temporary.write_text(json.dumps(collection | {"features": rows}), encoding="utf-8")
    return os.fspath(path)


def outlines(segment_map: np.ndarray, wanted: np.ndarray, located: Geometry | None) -> Iterator[tuple[int, Any]]:
    """(segment, rings) for each polygon."""
    features = import_extra("rasterio.features", "geo")
    grid = {"transform": gdal_transform(located)} if located else {}
    # Pixels that touch only at a corner become polygons of their own, since a ring must not cross itself.
    for shape, segment in features.shapes(segment_map.astype(np.int32, order="C"), wanted, connectivity=4, **grid):
        yield int(segment), shape["coordinates"]


def _wrapped_outlines(segment_map: np.ndarray, wanted: np.ndarray, located: Any) -> Iterator[tuple[int, Any]]:
    """`outlines` of a grid in degrees, cut at the antimeridian and moved into -180..180."""
    (across, down, start), (height, width) = located.affine[0], segment_map.shape
    centres = start + across * (np.arange(width) + 0.5) + down * (np.arange(height if down else 1)[:, None] + 0.5)
    reach = 180 + (abs(across) + abs(down)) / 2 - _ROUNDING
    for turn in (-360, 0, 360):
        if (touching := np.abs(centres - turn) < reach).any():
            for segment, rings in outlines(segment_map, wanted & touching, located):
                yield segment, [[(min(max(x - turn, -180), 180), y) for x, y in ring] for ring in rings]


def is_on_earth(crs: Any) -> bool:
    """Whether rasterio's CRS can be turned into longitude and latitude, as a site's own grid cannot."""
    warp, errors = (import_extra(f"rasterio.{name}", "geo") for name in ("warp", "_err"))
    try:
        warp.transform(crs, "EPSG:4326", [0], [0])
    except errors.CPLE_BaseError as error:  # Any other error is about the point, not the CRS.
        return not isinstance(error, errors.CPLE_NotSupportedError)
    return True


def _in_wgs84(shapes: list[dict[str, Any]], crs: Any, path: Location) -> list[dict[str, Any]]:
    warp, errors = (import_extra(f"rasterio.{name}", "geo") for name in ("warp", "_err"))
    try:
        return warp.transform_geom(crs, "EPSG:4326", shapes) if shapes else []
    except errors.CPLE_BaseError as error:
        raise InputError(
            f"{path}: the frame lies outside the area of its CRS ({error}). "
            "Correct the CRS of its file, or export segment_map."
        ) from error


def _polygons(shape: dict[str, Any]) -> list[Any]:
    if shape["type"] == "GeometryCollection":  # A cut along an edge of pixels also leaves lines.
        return [polygon for part in shape["geometries"] for polygon in _polygons(part)]
    return {"Polygon": [shape["coordinates"]], "MultiPolygon": shape["coordinates"]}.get(shape["type"], [])


def _wound(shape: dict[str, Any]) -> dict[str, Any]:
    """Outer rings anticlockwise and holes clockwise, as GeoJSON demands."""

    def wind(ring: Sequence[Any], outer: bool) -> Sequence[Any]:
        x, y = (np.array(ring) - ring[0]).T
        is_anticlockwise = x[:-1] @ y[1:] > x[1:] @ y[:-1]  # The sign of the shoelace formula.
        return ring if is_anticlockwise == outer else ring[::-1]

    polygons = [[wind(ring, i == 0) for i, ring in enumerate(rings)] for rings in _polygons(shape)]
    return (
        {"type": "Polygon", "coordinates": polygons[0]}
        if len(polygons) == 1
        else {"type": "MultiPolygon", "coordinates": polygons}
    )

"""Segments as polygons."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.errors import import_extra
from segtrust.io.atomic import writing
from segtrust.io.exports.maps import gdal_transform
from segtrust.io.exports.segments import check_flat, records
from segtrust.io.files import Location
from segtrust.io.geometry import Geometry

if TYPE_CHECKING:
    import pandas as pd


def write_geojson(
    path: Location, segment_map: np.ndarray, segments: "pd.DataFrame", geometry: Geometry | None = None
) -> str:
    """A feature for each row of `segments`, whose `id` is its value in the map and whose columns are its properties.

    Coordinates are longitude and latitude if the frame has a CRS, as GeoJSON demands, and else pixel corners (x, y).
    """
    check_flat(segment_map, "GeoJSON")
    features = import_extra("rasterio.features", "geo")
    located = geometry if geometry is not None and geometry.format == "geotiff" else None
    wanted = np.isin(segment_map, segments["id"].to_numpy())
    grid = {"transform": gdal_transform(located)} if located else {}
    parts = defaultdict(list)
    # Pixels that touch only at a corner become polygons of their own, since a ring must not cross itself.
    for shape, segment in features.shapes(segment_map.astype(np.int32, order="C"), wanted, connectivity=4, **grid):
        parts[int(segment)].append(shape["coordinates"])
    shapes = [{"type": "MultiPolygon", "coordinates": parts[segment]} for segment in segments["id"]]
    if located and located.crs and shapes:
        shapes = import_extra("rasterio.warp", "geo").transform_geom(located.crs, "EPSG:4326", shapes)
    rows = [
        {"type": "Feature", "geometry": _wound(shape), "properties": record}
        for shape, record in zip(shapes, records(segments), strict=True)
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

"""One GeoPackage for many frames, with simplified outlines, areas and a style for QGIS."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from segtrust._runtime.errors import import_extra
from segtrust.io.atomic import writing
from segtrust.io.exports.geojson import is_on_earth, outlines
from segtrust.io.exports.rated import Legend, RatedFrame
from segtrust.io.exports.segments import records
from segtrust.io.files import Location
from segtrust.io.tables import with_box_columns

_SIMPLIFY_TOLERANCE = 1.0
"""In pixels. It is the least that straightens a staircase of any slope."""
_LAYER, _EQUAL_AREA = "segments", "EPSG:6933"
_CHUNK = 20_000  # Features that are written at once.
_UPRIGHT = np.diag([1.0, -1.0, 1.0])  # Where QGIS puts a picture that has no place.
# RGBA from blue to red, for equal steps of doubt. The more doubtful, the more opaque.
_FILLS = ("69,117,180,110", "171,217,233,130", "254,224,144,170", "244,109,67,190", "165,0,38,210")


def gpkg_part(frame: RatedFrame) -> dict[str, Any]:
    """One frame's share of `write_gpkg`. Without its `pixel_m2`, areas are measured on the ellipsoid."""
    shapely = import_extra("shapely", "geo")
    located = frame.geometry if frame.geometry and frame.geometry.format == "geotiff" else None
    affine, crs = (located.affine, located.crs) if located else (_UPRIGHT, None)
    findings, polygons = frame.findings, defaultdict(list)
    for finding, (shell, *holes) in outlines(frame.finding_map, np.isin(frame.finding_map, findings["id"]), None):
        polygons[finding].append(shapely.Polygon(shell, holes))
    exact = np.array([shapely.MultiPolygon(polygons[finding]) for finding in findings["id"]], object)
    simple = shapely.simplify(exact, _SIMPLIFY_TOLERANCE)
    shapes = np.where(shapely.is_valid(simple), simple, exact)
    shapes = shapely.transform(shapes, lambda points: points @ affine[:2, :2].T + affine[:2, 2])
    area = findings["size"] * (frame.pixel_m2 or _ground_areas(findings["box"].tolist(), affine, crs))
    rows = records(with_box_columns(findings, 2).assign(area_m2=area))
    rows = [{"frame": frame.name} | row for row in rows]
    return {"crs": crs, "rows": rows, "shapes": shapely.to_wkb(shapes, hex=True).tolist()}


def _ground_areas(boxes: list[Any], affine: np.ndarray, wkt: str | None) -> Any:
    """The square metres of one pixel in the middle of each box, or NaN where the frame has no place on Earth."""
    if not (boxes and wkt and is_on_earth(crs := import_extra("rasterio.crs", "geo").CRS.from_wkt(wkt))):
        return np.nan
    middles = np.reshape(boxes, (-1, 2, 2)).mean(1)[:, ::-1]
    corners = (middles + np.array([[[0, 0]], [[1, 0]], [[0, 1]]])) @ affine[:2, :2].T + affine[:2, 2]
    moved = import_extra("rasterio.warp", "geo").transform(crs, _EQUAL_AREA, *corners.reshape(-1, 2).T)
    start, across, down = np.transpose(moved).reshape(corners.shape)
    return np.abs(np.linalg.det(np.stack([across - start, down - start], 1)))


def write_gpkg(path: Location, parts: Iterable[dict[str, Any]], legend: Legend) -> str:
    """Write the layer `segments`. Frames in another CRS keep it, in the layers `segments_2` and so on.

    `parts` are what `gpkg_part` gave for each frame, and are taken one at a time. Returns the path.
    """
    layers: dict[str | None, str] = {}
    columns: dict[str, list[str]] = {}
    waiting: dict[str | None, list[tuple[dict[str, Any], str]]] = defaultdict(list)
    with writing(path) as temporary:

        def flush(crs: str | None) -> None:
            is_new = crs not in layers
            layer = layers.setdefault(crs, f"{_LAYER}_{len(layers) + 1}" if layers else _LAYER)
            features = waiting.pop(crs, [])
            shapes = np.array([bytes.fromhex(shape) for _, shape in features], object)
            kinds = {"geometry_type": "MultiPolygon", "promote_to_multi": True}
            rows = [row for row, _ in features]
            # A layer's first chunk fixes its columns, and only frames with labels have the truth.
            names = columns.setdefault(layer, list(dict.fromkeys(name for row in rows for name in row)))
            _write(temporary, layer, names, rows, shapes, crs=crs, append=not is_new, **kinds)

        for part in (part for part in parts if part["rows"]):
            waiting[part["crs"]] += zip(part["rows"], part["shapes"], strict=True)
            if len(waiting[part["crs"]]) >= _CHUNK:
                flush(part["crs"])
        for crs in list(waiting):
            flush(crs)
        if not layers:  # Without any finding, the layer is there and empty.
            flush(None)
        styles = [_style(layer, legend.doubt) for layer in layers.values()]
        _write(temporary, "layer_styles", list(styles[0]), styles, None)
    return os.fspath(path)


def _write(
    path: Path, layer: str, names: list[str], rows: list[dict[str, Any]], shapes: np.ndarray | None, **options: Any
) -> None:
    raw, errors = (import_extra(f"pyogrio.{name}", "geo") for name in ("raw", "errors"))
    columns = [np.array([np.nan if row.get(name) is None else row[name] for row in rows]) for name in names]
    columns = [column.astype(object) if column.dtype.kind == "U" else column for column in columns]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            raw.write(os.fspath(path), shapes, columns, names, layer=layer, driver="GPKG", **options)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise OSError(f"The GeoPackage cannot be written in {path.parent}: {error}") from error


def _style(layer: str, doubt: str) -> dict[str, Any]:
    """A row of the table in which QGIS looks for a layer's default style."""
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="graduatedSymbol", attr=doubt, graduatedMethod="GraduatedColor")
    ranges, symbols = SubElement(renderer, "ranges"), SubElement(renderer, "symbols")
    for number, fill in enumerate(_FILLS):
        low, high = (f"{end / len(_FILLS):g}" for end in (number, number + 1))
        label = f"{doubt} {low} to {high}"
        SubElement(ranges, "range", lower=low, upper=high, symbol=str(number), label=label, render="true")
        symbol = SubElement(symbols, "symbol", type="fill", name=str(number), alpha="1")
        options = SubElement(SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"}), "Option", type="Map")
        for name, value in {"color": fill, "outline_color": "35,35,35,255", "outline_width": "0.1"}.items():
            SubElement(options, "Option", type="QString", name=name, value=value)
    place = {"f_table_catalog": "", "f_table_schema": "", "f_table_name": layer, "f_geometry_column": "geom"}
    style = {"styleName": doubt, "styleQML": tostring(root, "unicode"), "styleSLD": "", "useAsDefault": True}
    return place | style | {"description": "segtrust", "owner": "", "ui": "", "update_time": ""}

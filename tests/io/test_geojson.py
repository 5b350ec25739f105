import json

import numpy as np
import pandas as pd
import pytest
import shapely
from rasterio.crs import CRS

from segtrust import InputError
from segtrust.io.exports import write_geojson
from segtrust.io.geometry import Geometry

RING = np.ones((10, 10), np.int32)
RING[4:6, 4:6] = 0


def written(folder, crs, west, north, step):
    affine = np.array([[step, 0, west], [0, -step, north], [0, 0, 1]])
    geometry = Geometry("geotiff", affine, RING.shape, CRS.from_user_input(crs).to_wkt())
    write_geojson(folder / "a.geojson", RING, pd.DataFrame({"id": [1]}), geometry)
    collection = json.loads((folder / "a.geojson").read_text())
    return collection, shapely.geometry.shape(collection["features"][0]["geometry"])


@pytest.mark.parametrize(
    ("west", "bounds"),
    [
        (20, (20, 30)),
        (170, (170, 180)),
        (180, (-180, -170)),
        (250, (-110, -100)),
        (176, (-180, 180)),
        (177.5, (-180, 180)),
    ],
)
def test_longitudes_stay_within_180_degrees(tmp_path, west, bounds):
    collection, shape = written(tmp_path, "EPSG:4326", west, 40, 1)
    assert shape.is_valid and "crs" not in collection
    assert (shape.area, *shape.bounds[::2]) == pytest.approx((96, *bounds))


@pytest.mark.parametrize("crs", ['LOCAL_CS["site",UNIT["metre",1]]', "ESRI:104903"])
def test_a_crs_with_no_place_on_earth_keeps_its_coordinates(tmp_path, crs):
    collection, shape = written(tmp_path, crs, 5, 40, 2)
    assert shape.bounds == (5, 20, 25, 40)
    assert CRS.from_wkt(collection["crs"]["properties"]["name"]) == CRS.from_user_input(crs)


def test_a_segment_round_the_whole_world(tmp_path):
    affine = np.array([[36, 0, 0], [0, -1, 40], [0, 0, 1]])
    geometry = Geometry("geotiff", affine, RING.shape, CRS.from_epsg(4326).to_wkt())
    write_geojson(tmp_path / "a.geojson", RING, pd.DataFrame({"id": [1]}), geometry)
    shape = shapely.from_geojson((tmp_path / "a.geojson").read_text())
    assert (shape.area, *shape.bounds[::2]) == pytest.approx((96 * 36, -180, 180))


def test_a_frame_outside_its_crs(tmp_path):
    with pytest.raises(InputError, match="a.geojson.*outside"):
        written(tmp_path, "EPSG:32633", 1e12, 1e12, 1)

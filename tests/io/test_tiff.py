import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from segtrust.io.readers import read_raster

BANDS = np.random.default_rng(0).integers(1, 200, (5, 20, 24), np.uint8)
INSIDE = np.pad(np.ones((16, 20), bool), 2)


def geotiff(path, values, mask=None, palette=None, scales=None, offsets=None, **options):
    grid = rasterio.Affine(10, 0, 4e5, 0, -10, 6e6)
    with rasterio.open(path, "w", "GTiff", 24, 20, len(values), "EPSG:32632", grid, values.dtype, **options) as file:
        if palette:
            file.write_colormap(1, palette)
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
        if scales:
            file.scales, file.offsets = scales, offsets
    return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("compression", ["lzw", "zstd"])
def test_compressed_stacks(path, compression):
    tifffile.imwrite(path, BANDS, compression=compression, metadata=None)
    assert_array_equal(read_raster(path, "labels").values, BANDS)


@pytest.mark.parametrize("role", ["scores", "labels", "image"])
@pytest.mark.parametrize("bands", [1, 3])
def test_an_internal_mask_also_among_overviews(path, role, bands):
    geotiff(path, BANDS[:bands], INSIDE)
    rasterio.shutil.copy(path, cloud := path.with_name("cog.tif"), driver="COG", overview_count=1)
    for raster in (read_raster(path, role), read_raster(cloud, role)):
        assert_array_equal(raster.values, BANDS[:bands])
        assert_array_equal(raster.valid, INSIDE)


def test_scores_are_scaled_after_nodata_is_found_and_images_are_not(path):
    stored = np.where(INSIDE, BANDS[:2].astype(np.int16), -1)
    scores = read_raster(geotiff(path, stored, scales=(0.1, 0.2), offsets=(-5, 0), nodata=-1), "scores")
    assert_allclose(scores.values, [stored[0] / 10 - 5, stored[1] / 5], atol=1e-5)
    assert_array_equal(scores.valid, INSIDE)
    assert_array_equal(read_raster(path, "image").values, stored)
    assert read_raster(geotiff(path, BANDS[:1], scales=(1 / 255,), offsets=(0,)), "scores").values.dtype == np.uint8


@pytest.mark.parametrize(
    ("role", "bands", "dtype", "opaque"),
    [("image", 3, "u1", 255), ("image", 3, "u2", 65535), ("image", 1, "u2", 255), ("scores", 1, "f4", 255)],
)
def test_feathered_alpha_is_a_mask(path, role, bands, dtype, opaque):
    alpha = INSIDE * opaque
    alpha[2] //= 2
    options = {"alpha": "YES", "photometric": "RGB" if bands == 3 else "MINISBLACK"}
    raster = read_raster(geotiff(path, np.array([*BANDS[:bands], alpha], dtype), **options), role)
    assert_array_equal(raster.values, BANDS[:bands])
    assert_array_equal(raster.valid, INSIDE)


@pytest.mark.parametrize(
    ("role", "fourth"),
    [("image", np.where(BANDS[3] > 150, 255, BANDS[3]) * INSIDE), ("image", 0 * BANDS[3]), ("scores", 255 * INSIDE)],
)
def test_infrared_or_a_fourth_class_stays_a_band(path, role, fourth):
    raster = read_raster(geotiff(path, values := np.array([*BANDS[:3], fourth], np.uint8)), role)
    assert_array_equal(raster.values, values)
    assert raster.valid is None


def test_a_geotiff_with_a_palette(path):
    colours, indices = np.array([[0, 0, 0], [250, 3, 128], [7, 90, 255]]), BANDS[:1] % 3
    geotiff(path, indices, palette=dict(enumerate(map(tuple, colours.tolist()))), photometric="palette", nodata=0)
    label, image = read_raster(path, "labels"), read_raster(path, "image")
    assert_array_equal(label.values, indices)
    assert_array_equal(label.palette[:3], colours)
    assert (label.nodata, label.valid) == (0, None)
    assert_array_equal(image.values, colours[indices[0]])
    assert_array_equal(image.valid, indices[0] > 0)


def test_a_probability_of_zero_is_data(path):
    probabilities = (INSIDE * BANDS / 255).astype(np.float32)
    assert read_raster(geotiff(path, probabilities[:1], nodata=0), "scores").valid is None
    for values in (probabilities, INSIDE * (probabilities[:1] - 0.5)):  # In every class, or as a logit, it is a gap.
        assert_array_equal(read_raster(geotiff(path, values, nodata=0), "scores").valid, INSIDE)

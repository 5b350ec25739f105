import json

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from skimage.measure import label

from segtrust.io.exports import write_coco, write_geojson, write_map
from tests.data.forms import LOGITS, PROBABILITIES, read, refused, save_geotiff, save_nifti
from tests.scenes import scene

SEGMENT_MAP = label(LOGITS.argmax(0) + 1) - 1
SEGMENT_MAP[:, :3] = SEGMENT_MAP.max() + 1  # Its runs go on from one column into the next.
SEGMENT_MAP[20:25, 30:35] = -1
IDS = np.unique(SEGMENT_MAP)[1:]
SEGMENTS = pd.DataFrame({"id": IDS, "class": IDS % 2, "p_false": np.float32(0.25), "iou": np.nan})
QUALITY = np.where(SEGMENT_MAP < 0, np.nan, PROBABILITIES[0])


def test_png(tmp_path):
    grey, alpha = np.array(Image.open(write_map(QUALITY, tmp_path / "new" / "a.b"))).transpose(2, 0, 1)
    np.testing.assert_allclose(np.where(alpha, grey / 255, np.nan), QUALITY, atol=0.002)
    for largest, none in ((254, 255), (255, 65535)):
        assert np.array(Image.open(write_map(np.array([[largest, -1]]), tmp_path / "c"))).tolist() == [[largest, none]]


def test_geotiff_lies_where_its_source_does(tmp_path):
    frame = read(save_geotiff(tmp_path / "coarse.tif", LOGITS[:, ::2, ::2], step=20), size=QUALITY.shape)
    with (
        rasterio.open(write_map(QUALITY, tmp_path / "a", frame.geometry)) as ours,
        rasterio.open(frame.origin) as source,
    ):
        assert (ours.crs, ours.bounds) == (source.crs, source.bounds)
        np.testing.assert_array_equal(ours.read(1), QUALITY)
        np.testing.assert_array_equal(ours.read_masks(1) > 0, SEGMENT_MAP >= 0)


@pytest.mark.parametrize("order", [np.transpose, np.asarray])
def test_nifti_overlays_its_source(tmp_path, order):
    logits, labels, _ = scene(0, 3, (8, 10, 12))
    affine = np.array([[0, -0.8, 0, 9], [0.5, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])
    geometry = read(logits, save_nifti(tmp_path / "label.nii.gz", order(labels), affine)).geometry
    for values in (labels, labels / np.float32(2)):
        written = nibabel.load(write_map(values, tmp_path / "a", geometry))
        np.testing.assert_allclose(written.affine, affine, atol=1e-6)
        np.testing.assert_array_equal(written.get_fdata(), order(values))
    np.testing.assert_array_equal(tifffile.imread(write_map(labels, tmp_path / "b")), labels)


@pytest.mark.parametrize("located", [False, True])
def test_geojson_draws_the_same_segments(tmp_path, located):
    geometry = read(save_geotiff(tmp_path / "a.tif", LOGITS)).geometry if located else None
    write_geojson(tmp_path / "a.geojson", SEGMENT_MAP, SEGMENTS[1:], geometry)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert features[0]["properties"] == {"id": IDS[1], "class": IDS[1] % 2, "p_false": 0.25, "iou": None}
    shapes, grid = [feature["geometry"] for feature in features], {}
    x, y = np.array(next(shape for shape in shapes if shape["type"] == "Polygon")["coordinates"][0]).T
    assert ((x[1:] - x[:-1]) * (y[1:] + y[:-1])).sum() < 0  # Anticlockwise.
    if located:
        assert 15 <= x[0] < 15.1 and 45 < y[0] < 45.2
        shapes = rasterio.warp.transform_geom("EPSG:4326", geometry.crs, shapes)
        grid = {"transform": rasterio.Affine(*geometry.affine[:2].ravel())}
    drawn = rasterio.features.rasterize(
        zip(shapes, IDS[1:].tolist(), strict=True), SEGMENT_MAP.shape, fill=-1, dtype="int32", **grid
    )
    np.testing.assert_array_equal(drawn, np.where(IDS[0] == SEGMENT_MAP, -1, SEGMENT_MAP))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_reads_back_with_pycocotools(tmp_path):
    frames = [
        ("a.png", SEGMENT_MAP, SEGMENTS),
        ("none.png", SEGMENT_MAP, SEGMENTS[:0]),
        ("b.png", SEGMENT_MAP.T, SEGMENTS),
    ]
    coco = COCO(write_coco(tmp_path / "a.json", iter(frames), ["even", "odd"]))
    assert len(coco.anns) == 2 * len(SEGMENTS) and coco.cats[1]["name"] == "odd"
    for annotation in coco.anns.values():
        mask = frames[annotation["image_id"] - 1][1] == annotation["segment"]
        np.testing.assert_array_equal(coco.annToMask(annotation), mask)
        assert annotation["bbox"] == coco_mask.toBbox(coco.annToRLE(annotation)).tolist()
        assert (annotation["area"], annotation["score"]) == (mask.sum(), 0.75)


def test_volumes_have_no_outlines(tmp_path):
    with refused("volume"):
        write_coco(tmp_path / "a.json", [("a", SEGMENT_MAP[None], SEGMENTS)], [])
    assert not list(tmp_path.iterdir())

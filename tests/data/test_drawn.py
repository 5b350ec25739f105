"""Labels as CVAT and Label Studio export them."""

import io
import json
import zipfile

import numpy as np
import pytest
import shapely
from PIL import Image

import segtrust
from segtrust import InputError
from segtrust.data.dataset import open_dataset
from segtrust.io.brushes import decode_brush, encode_brush
from segtrust.io.drawings.shapes import polygon

SHAPE, NAMES = (10, 20), ["background", "car", "traffic light"]


@pytest.fixture
def outputs(tmp_path):
    (tmp_path / "outputs").mkdir()
    for name in ("a.1", "b", "c"):
        np.save(tmp_path / "outputs" / f"{name}.npy", np.random.default_rng(0).normal(size=(3, *SHAPE)))
    return tmp_path / "outputs"


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def read(outputs, export, classes=NAMES, **options):
    dataset = open_dataset(outputs, export, conventions=segtrust.Conventions(classes=classes, **options))
    return {dataset.names[i]: dataset[i].load().labels for i in dataset.labelled}


def cvat(shapes):
    return f'<annotations><image id="0" name="day/a.1.jpg" width="20" height="10">{shapes}</image></annotations>'


def painted(*boxes, rest=0):
    labels = np.full(SHAPE, rest)
    for label, top, left, bottom, right in boxes:
        labels[top:bottom, left:right] = label
    return labels


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_covers_the_pixels_whose_centres_lie_inside(seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.sort(rng.uniform(0, 2 * np.pi, 12)), rng.uniform(2, 14, 12)
    points = np.column_stack([10 + radii * np.cos(angles), 5 + radii * np.sin(angles)])
    rows, columns = np.indices(SHAPE) + 0.5
    assert (polygon(points, SHAPE) == shapely.contains_xy(shapely.Polygon(points), columns, rows)).all()


def test_a_brush_may_have_long_runs_and_literal_blocks():
    assert decode_brush(encode_brush([20_000, 19_999, 1]), (200, 200)).ravel().tolist() == [0] * 20_000 + [
        1
    ] * 19_999 + [0]
    # Two pixels as one block of eight values, as Label Studio's page writes what does not repeat.
    bits = (
        f"{8:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
        + "000111"
        + "".join(f"{v:08b}" for v in (9, 8, 7, 20, 9, 8, 7, 150))
    )
    assert decode_brush(np.packbits(list(map(int, bits))), (1, 2)).tolist() == [[False, True]]


def test_cvats_shapes_are_painted_by_their_z_order(outputs, tmp_path):
    shapes = """
        <mask label="Traffic_light" rle="1, 2, 1" left="3" top="2" width="2" height="2" z_order="2"/>
        <polygon label="car" points="2,1;8,1;8,5;2,5" z_order="1"/>
        <box label="car" xtl="12" ytl="4" xbr="18" ybr="6" rotation="90"/>
        <ellipse label="void" cx="1" cy="9" rx="0.9" ry="0.9"/>
        <polyline label="lane" points="0,0;5,5"/><tag label="night"/>"""
    boxes = (1, 1, 2, 5, 8), (2, 2, 4, 3, 5), (2, 3, 3, 4, 4), (1, 2, 14, 8, 16), (-1, 8, 0, 10, 2)
    export = zipped(tmp_path / "job.zip", {"annotations.xml": cvat(shapes)})
    assert read(outputs, export)["a.1"].tolist() == painted(*boxes).tolist()
    assert read(outputs, export, background=-1)["a.1"].tolist() == painted(*boxes, rest=-1).tolist()


def test_cvats_colour_masks_go_by_name_and_a_changed_one_is_another_input(outputs, tmp_path):
    def export(*boxes):
        Image.fromarray(np.uint8([[0, 0, 0], [9, 9, 200], [250, 0, 0]])[painted(*boxes)]).save(
            file := io.BytesIO(), "png"
        )
        labelmap = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ntraffic light:250,0,0::\ncar:9,9,200::\n"
        members = {"labelmap.txt": labelmap, "SegmentationClass/b.png": file.getvalue(), "SegmentationObject/b.png": ""}
        return zipped(tmp_path / "job.zip", members)

    def fingerprint(*boxes):
        return open_dataset(outputs, export(*boxes))[1].fingerprint()

    boxes = (1, 0, 0, 4, 4), (2, 5, 5, 9, 9)
    assert read(outputs, export(*boxes))["b"].tolist() == painted(*boxes).tolist()
    assert fingerprint(*boxes) == fingerprint(*boxes) != fingerprint(boxes[0])


def test_label_studios_latest_annotation_counts_and_open_tasks_do_not(outputs, tmp_path):
    def annotation(label, time, **others):
        value = {"points": [[10, 10], [50, 10], [50, 50], [10, 50]], "polygonlabels": [label]}
        return {"updated_at": time, "result": [{"original_width": 20, "original_height": 10, "value": value}], **others}

    annotations = [annotation("traffic light", "2"), annotation("car", "1"), annotation("car", "3", was_cancelled=True)]
    tasks = [
        {"data": {"photo": "/data/upload/7/0f3a9c1e-a.1.jpg"}, "annotations": annotations},
        {"data": {"image": "s3://bucket/b.png"}, "annotations": [], "predictions": [annotation("car", "1")]},
    ]
    found = read(outputs, zipped(tmp_path / "project.zip", {"result.json": json.dumps(tasks)}))
    assert list(found) == ["a.1"] and found["a.1"].tolist() == painted((2, 1, 2, 5, 10)).tolist()


def test_label_studios_coco_loses_its_upload_prefix(outputs, tmp_path):
    content = {
        "info": {"contributor": "Label Studio"},
        "images": [{"id": 0, "file_name": "images/0f3a9c1e-c.jpg", "height": 10, "width": 20}],
        "categories": [{"id": 0, "name": "car"}],
        "annotations": [{"image_id": 0, "category_id": 0, "segmentation": [[2, 1, 8, 1, 8, 5, 2, 5]]}],
    }
    found = read(outputs, zipped(tmp_path / "project.zip", {"result.json": json.dumps(content)}))
    assert found["c"].tolist() == painted((1, 1, 2, 5, 8)).tolist()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"annotations.xml": cvat('<box label="bus" xtl="0" ytl="0" xbr="2" ybr="2"/>')},
            "'bus' is none of.*--classes",
        ),
        ({"annotations.xml": cvat('<mask label="car" rle="1, 9" left="3" top="2" width="2" height="2"/>')}, "damaged"),
        ({"annotations.xml": cvat("").replace("a.1", "other")}, "none of its images is named like a frame"),
        ({"annotations.xml": cvat("").replace('"20"', '"9999999999"')}, "above the limit"),
        ({"annotations.xml": cvat("")[:-9]}, "damaged"),
        ({"annotations.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"task-1-annotation-2-by-1-tag-car-0.png": ""}, "Export as JSON"),
        ({"result.json": '[{"image": "a.1.jpg", "tag": []}]'}, "not JSON-MIN"),
        ({"result.json": "7"}, "damaged"),
        ({"notes.txt": ""}, "no image in it is labelled"),
    ],
)
def test_a_bad_export_is_named_with_its_cause(outputs, tmp_path, members, message):
    with pytest.raises(InputError, match=f"job.zip.*{message}"):
        read(outputs, zipped(tmp_path / "job.zip", members))

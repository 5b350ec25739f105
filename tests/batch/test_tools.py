"""Out to the labelling tools and back. tests/batch/test_tool_readers.py asks the tools' own readers."""

import json
import sqlite3
import zipfile
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
import SimpleITK
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from typer.testing import CliRunner

import segtrust
from segtrust import Focus, InputError, assess_folder
from segtrust.cli import app
from segtrust.io.exports.rated import DOUBTFUL
from tests.batch.folders import CLASSES, contents, submitted
from tests.scenes import scene

TOOLS = ["cvat", "label-studio", "slicer", "gpkg", "coco"]


def labels_from(export, root, estimator):
    dataset = estimator._open(segtrust.Inputs(root / "outputs", export)._require_labels("A test"))
    return {source.name: source.load().labels for source in dataset}


def cvat_images(folder):
    with zipfile.ZipFile(folder / "cvat.zip") as archive:
        return {
            each.get("name"): each for each in ElementTree.fromstring(archive.read("annotations.xml")).iter("image")
        }


def features(folder, layer="segments"):
    meta, _, shapes, columns = pyogrio.raw.read(folder / "segments.gpkg", layer)
    return meta, pd.DataFrame(dict(zip(meta["fields"], columns, strict=True))), shapely.from_wkb(shapes)


@pytest.mark.parametrize("focus", [Focus(), Focus(classes=[CLASSES[2]], min_size=20)], ids=["all", "focus"])
def test_masks_come_back_from_both_tools_as_they_went_out(estimator, frames, tmp_path, focus):
    assess_folder(
        estimator,
        frames / "outputs",
        tmp_path / "out",
        images=frames / "images",
        exports=TOOLS[:2],
        focus=focus,
        pictures=0,
    )
    for export in (tmp_path / "out/cvat.zip", submitted(tmp_path / "out/label-studio.json", tmp_path / "back.json")):
        back = labels_from(export, frames, estimator)
        assert len(back) == 6
        for name, labels in back.items():
            assert (labels == np.load(frames / "outputs" / f"{name}.npy").argmax(0)).all()
    table = pd.read_parquet(tmp_path / "out/segments.parquet").query("frame == 'drive/004'")
    table = table.query("`class` == 2 and size >= 20") if focus.classes else table
    scores = [float(each.text) for each in cvat_images(tmp_path / "out")["drive/004.png"].iter("attribute")]
    assert sorted(scores) == pytest.approx(sorted(table["p_false"]), abs=1e-3)
    with zipfile.ZipFile(tmp_path / "out/cvat.zip") as archive:
        assert archive.read("images/drive/004.png") == (frames / "images/drive/004.png").read_bytes()
    config = ElementTree.parse(tmp_path / "out/label-studio.xml")
    assert [label.get("value") for label in config.iter("Label")] == [*CLASSES, DOUBTFUL]
    tasks = json.loads((tmp_path / "out/label-studio.json").read_text())
    scores = [task["predictions"][0]["score"] for task in tasks]
    assert (scores == sorted(scores)) == (not focus.classes)
    assert "/data/local-files/?d=images/drive/004.png" in [task["data"]["image"] for task in tasks]


def test_a_few_corrected_frames_serve_fit_and_assess(estimator, frames, tmp_path):
    inputs = [frames / "outputs", "--images", frames / "images", "--backbone", "none", "-o", tmp_path / "out"]
    ran = CliRunner().invoke(app, list(map(str, ["check", *inputs, "--export", "cvat", "--worst", 4])))
    assert ran.exit_code == 0
    worst = pd.read_csv(tmp_path / "out/frames.csv", dtype={"frame": str})["frame"][:4]
    assert list(cvat_images(tmp_path / "out")) == [f"{name}.png" for name in worst]
    export = tmp_path / "out/cvat.zip"
    assert sorted(segtrust.Inputs(frames / "outputs", export)._require_labels("Fitting")._open().names) == sorted(worst)
    assert segtrust.audit(frames / "outputs", export).frames["score"].tolist() == [0] * 4
    summary = assess_folder(estimator, frames / "outputs", tmp_path / "again", labels=export, pictures=0)
    truth = pd.read_csv(tmp_path / "again/frames.csv", dtype={"frame": str}).set_index("frame")["true_miou"]
    assert not summary.failed and truth.dropna().to_dict() == dict.fromkeys(worst, 1)


def test_a_changed_focus_ends_as_a_first_run_would_and_cleaned_masks_stay_whole(estimator, frames, tmp_path):
    def run(folder, **focus):
        options = {
            "exports": ["quality", "cvat", "label-studio", "slicer", "coco"],
            "threshold": 0.5,
            "despite_drift": True,
        }
        return assess_folder(
            estimator,
            frames / "outputs",
            tmp_path / folder,
            images=frames / "images",
            pictures=1,
            focus=Focus(**focus),
            **options,
        )

    run("out")
    assert run("out", worst=2, classes=["road"]).frames == 6
    run("fresh", worst=2, classes=[0])
    written = contents(tmp_path / "out")
    assert written == contents(tmp_path / "fresh")
    worst = (
        pd.read_parquet(tmp_path / "out/frame_classes.parquet")
        .query("`class` == 0")
        .nsmallest(2, "iou_estimate")["frame"]
    )
    assert sorted(name for name in written if name.startswith("quality")) == sorted(
        f"quality/{name}.png" for name in worst
    )
    assert pd.read_csv(tmp_path / "out/slicer/mapping.csv", dtype=str)["frame"].tolist() == worst.tolist()
    assert sum(name.startswith("cleaned") for name in written) == 6
    assert run("out", worst=2, classes=[0]).reused == 6 and contents(tmp_path / "out") == written


@pytest.mark.parametrize("file", ["cvat.zip", "slicer/mapping.csv", "slicer/001.seg.nrrd"])
def test_a_file_of_the_users_is_never_replaced(estimator, frames, tmp_path, file):
    (tmp_path / "out/slicer").mkdir(parents=True)
    (tmp_path / "out" / file).write_text("corrected")
    options = {"exports": ["cvat", "slicer"], "focus": Focus(worst=6)}
    with pytest.raises(InputError, match="did not write"):
        assess_folder(estimator, frames / "outputs", tmp_path / "out", **options)
    with pytest.raises(InputError, match="did not write"):
        segtrust.audit(frames / "outputs", frames / "labels").save(tmp_path / "out", **options)
    assert contents(tmp_path / "out") == {file: b"corrected"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exports": ["label-studio"]}, "--images"),
        ({"focus": Focus(worst=3)}, "--export"),
        ({"focus": Focus(classes=["raod"])}, "such as road"),
        ({"focus": Focus(min_size=-1)}, "0 or more"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_any_work(estimator, frames, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        assess_folder(estimator, frames / "outputs", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_label_next_aims_at_a_class_and_lists_images(estimator, frames, tmp_path):
    assess_folder(
        estimator,
        frames / "outputs",
        tmp_path,
        images=frames / "images",
        label_next=1,
        focus=Focus(classes=[3]),
        pictures=0,
    )
    rows = pd.read_parquet(tmp_path / "frame_classes.parquet").query("`class` == 3").set_index("frame")
    first = (rows["union_estimate"] * (1 - rows["iou_estimate"])).idxmax()
    listed = pd.read_csv(tmp_path / "label_next.csv", dtype={"frame": str})
    assert listed[["frame", "image"]].to_numpy().tolist() == [[first, str(frames / "images" / f"{first}.png")]]


def test_coco_results_load_and_hold_the_segments(estimator, frames, tmp_path):
    assess_folder(estimator, frames / "outputs", tmp_path, exports=["coco"], pictures=0)
    results = COCO(tmp_path / "coco.json").loadRes(str(tmp_path / "coco_results.json"))
    result = estimator.assess(frames / "outputs/000.npy")
    found = results.loadAnns(results.getAnnIds(imgIds=1))
    assert len(found) == len(result.segments)
    for each in found:
        inside = np.asfortranarray(result.segment_map == each["segment"], np.uint8)
        assert each["segmentation"]["counts"] == coco_masks.encode(inside)["counts"].decode()
        assert each["area"] == inside.sum()


def test_slicer_files_lie_on_their_scans_and_keep_doubt_apart(volumes, tmp_path):
    root, fitted = volumes
    assess_folder(
        fitted, root / "outputs", tmp_path, images=root / "images", exports=["slicer"], focus=Focus(2), pictures=0
    )
    cases = pd.read_csv(tmp_path / "slicer/mapping.csv")
    assert cases["frame"].tolist() == pd.read_csv(tmp_path / "frames.csv")["frame"][:2].tolist()
    image, mask, name = cases.iloc[0]
    scan, written = SimpleITK.ReadImage(image), SimpleITK.ReadImage(tmp_path / "slicer" / mask)
    for place in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(written, place)() == pytest.approx(getattr(scan, place)())
    result = fitted.assess(root / "outputs" / f"{name}.npz", image, pixels=True)
    classes, doubtful = np.moveaxis(SimpleITK.GetArrayFromImage(written), -1, 0)
    false = result.segments.query("p_false > 0.5 and not background")["id"]
    assert (classes == result.predicted).all()
    assert (doubtful == (np.isin(result.segment_map, false) | (result.p_error > 0.5))).all() and doubtful.any()
    assert [written.GetMetaData(f"Segment{number}_Name") for number in range(3)] == ["1", "2", DOUBTFUL]
    back = fitted._open(segtrust.Inputs([root / "outputs" / f"{name}.npz"], [tmp_path / "slicer" / mask]))
    assert (back[0].load().labels == result.predicted).all()


def test_one_geopackage_has_outlines_areas_and_a_style(estimator, tmp_path):
    grids = {"utm": ("EPSG:32633", 0.5, 500_000, 5e6), "degrees": ("EPSG:4326", 1e-5, 15, 60)}
    (tmp_path / "tiles").mkdir()
    for name, (crs, step, x, y) in grids.items():
        profile = {"count": 4, "height": 48, "width": 64, "dtype": "float32", "crs": crs}
        with rasterio.open(
            tmp_path / f"tiles/{name}.tif", "w", transform=rasterio.Affine(step, 0, x, 0, -step, y), **profile
        ) as file:
            file.write(scene(1)[0])
    out = tmp_path / "out"
    assess_folder(estimator, tmp_path / "tiles", out, exports=["gpkg"], focus=Focus(min_size=10), pictures=0)
    layers = {
        table["frame"][0]: (meta, table, shapes) for meta, table, shapes in (features(out), features(out, "segments_2"))
    }
    meta, table, shapes = layers["utm"]
    expected = pd.read_parquet(out / "segments.parquet").query("frame == 'utm' and size >= 10")
    assert meta["crs"] == "EPSG:32633" and table["class_name"].tolist() == expected["class_name"].tolist()
    assert table["area_m2"].tolist() == (0.25 * expected["size"]).tolist() and shapely.is_valid(shapes).all()
    ids = estimator.assess(tmp_path / "tiles/utm.tif").segment_map
    for segment, shape in zip(table["id"], shapes, strict=True):
        rows, columns = np.nonzero(ids == segment)
        exact = shapely.union_all(
            shapely.box(5e5 + columns / 2, 5e6 - rows / 2, 5e5 + columns / 2 + 0.5, 5e6 - rows / 2 - 0.5)
        )
        assert shapely.hausdorff_distance(shape, exact) <= 0.75
    assert shapely.get_num_coordinates(shape) < shapely.get_num_coordinates(shapely.simplify(exact, 0))
    # At 60° north, a degree is 55.8 km wide and 111.4 km high.
    assert layers["degrees"][1]["area_m2"].tolist() == pytest.approx(
        (0.558 * 1.114 * expected["size"]).tolist(), rel=2e-3
    )
    with closing(sqlite3.connect(out / "segments.gpkg")) as database:
        styles = dict(database.execute("SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"))
    assert ElementTree.fromstring(styles["segments_2"]).find("renderer-v2").get("attr") == "p_false"


def test_an_audit_exports_the_labels_with_their_suspect_regions(estimator, frames, tmp_path, monkeypatch):
    monkeypatch.setattr("segtrust.io.exports.gpkg._CHUNK", 1)
    labels = np.array(Image.open(frames / "labels/001.png"))
    labels[4:20, 4:24] = 255
    Image.fromarray(labels).save(frames / "labels/001.png")
    found = segtrust.audit(frames / "outputs", frames / "labels", frames / "images", classes=CLASSES, unlabelled=True)
    found.save(tmp_path / "out", 1, TOOLS[:4], Focus(worst=2))
    worst = found.frames["frame"][:2].tolist()
    assert "001" in worst and cvat_images(tmp_path / "out")["001.png"].find("box").get("label") == DOUBTFUL
    assert features(tmp_path / "out")[1]["frame"].unique().tolist() == worst
    for export in (tmp_path / "out/cvat.zip", submitted(tmp_path / "out/label-studio.json", tmp_path / "back.json")):
        back = labels_from(export, frames, estimator)
        assert sorted(back) == sorted(worst) and (back["001"].astype(np.uint8) == labels).all()
    (tmp_path / "out/slicer/001.seg.nrrd").write_text("corrected")
    found.save(tmp_path / "out", 0)
    assert sorted(name for name in contents(tmp_path / "out") if not name.startswith(("audit", "."))) == [
        "slicer/001.seg.nrrd"
    ]


def test_an_export_without_any_segment_is_still_a_file(estimator, frames, tmp_path):
    assess_folder(
        estimator, frames / "outputs", tmp_path, exports=["gpkg", "coco"], focus=Focus(min_size=10**6), pictures=6
    )
    assert len(features(tmp_path)[2]) == 0 and not (tmp_path / "round.json").exists()


def test_a_journal_without_parts_is_taken_over_with_its_files(estimator, frames, tmp_path):
    options = {"exports": ["coco", "cvat"], "pictures": 0}
    assess_folder(estimator, frames / "outputs", tmp_path / "out", **options)
    first = contents(tmp_path / "out")
    with closing(sqlite3.connect(tmp_path / "out/.segtrust-journal.sqlite")) as journal:
        journal.execute("ALTER TABLE frames DROP COLUMN parts")  # As in release 0.1.0.
    assert assess_folder(estimator, frames / "outputs", tmp_path / "out", **options).reused == 0
    assert contents(tmp_path / "out") == first

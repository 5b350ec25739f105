"""The exports against other tools' own readers and writers. Each test runs where its package is installed."""

import json
import shutil
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import segtrust
from segtrust.io.exports.rated import DOUBTFUL

NAMES = ["road", 'a & "b" <c>', "Fußgänger", "sky"]


def exported(frames, kind):
    conventions = segtrust.Conventions(classes=NAMES)
    segtrust.check(
        frames / "outputs",
        frames.parent / "out",
        frames / "images",
        backbone="none",
        exports=[kind],
        conventions=conventions,
    )
    return frames.parent / "out"


def predicted(frames, name):
    return np.load(frames / "outputs" / f"{name}.npy").argmax(0)


def read_back(export, frames):
    inputs = segtrust.Inputs(frames / "outputs", export, conventions=segtrust.Conventions(classes=NAMES))
    return {source.name: source.load().labels for source in inputs._require_labels("A test")._open()}


def test_datumaro_reads_cvat_and_its_exports_come_back(frames, tmp_path):
    datumaro = pytest.importorskip("datumaro")
    sys.modules["pandas"] = pd  # Datumaro puts a lazy copy there, which breaks the pandas that is loaded already.
    zipfile.ZipFile(exported(frames, "cvat") / "cvat.zip").extractall(tmp_path / "cvat")
    dataset = datumaro.Dataset.import_from(str(tmp_path / "cvat"), "cvat")
    assert [label.name for label in dataset.categories()[datumaro.AnnotationType.label]] == [*NAMES, DOUBTFUL]
    assert len(dataset) == 6
    for item in dataset:
        painted = sum((1 + each.label) * each.image.astype(int) for each in item.annotations)
        assert (painted - 1 == predicted(frames, item.id)).all() and item.media.has_data
        assert all(0 <= each.attributes["suspicion"] <= 1 for each in item.annotations)
    colours = {name: [(40 * index, 0, 9 * index), [], []] for index, name in enumerate(["background", *NAMES])}
    # CVAT writes "Segmentation mask 1.1" and COCO through these.
    for kind, options in {
        "voc_segmentation": {"label_map": colours},
        "coco_instances": {"segmentation_mode": "mask"},
    }.items():
        dataset.export(str(tmp_path / kind), kind, **options)
        back = read_back(shutil.make_archive(tmp_path / kind, "zip", tmp_path / kind), frames)
        assert len(back) == 6 and all((labels == predicted(frames, name)).all() for name, labels in back.items())


def test_label_studios_sdk_accepts_the_tasks_and_its_brushes_come_back(frames, tmp_path):
    brush = pytest.importorskip("label_studio_sdk.converter.brush")
    from label_studio_sdk.label_interface import LabelInterface

    out = exported(frames, "label-studio")
    interface = LabelInterface((out / "label-studio.xml").read_text("utf-8"))
    interface.validate()
    tasks = json.loads((out / "label-studio.json").read_text())
    for task in tasks:
        (prediction,) = task["predictions"]
        assert interface.validate_task({"data": task["data"]}) and interface.validate_prediction(prediction)
        painted = np.zeros((48, 64), int)
        for value in (region["value"] for region in prediction["result"]):
            inside = brush.decode_rle(value["rle"]).reshape(48, 64, 4)[..., 3]
            painted += (1 + NAMES.index(value["brushlabels"][0])) * (inside == 255)
            value["rle"] = brush.encode_rle(np.where(inside[..., None], [200, 30, 30, 153], 0).ravel())
        assert (painted - 1 == predicted(frames, task["data"].pop("frame"))).all()
        task["annotations"] = [prediction]
    (tmp_path / "back.json").write_text(json.dumps(tasks))
    back = read_back(tmp_path / "back.json", frames)
    assert len(back) == 6 and all((labels == predicted(frames, name)).all() for name, labels in back.items())


def test_slicerio_reads_names_colours_and_layers(frames):
    slicerio = pytest.importorskip("slicerio")
    found = slicerio.read_segmentation(str(exported(frames, "slicer") / "slicer/000.seg.nrrd"))
    described = [(each["layer"], each["labelValue"], len(each["color"])) for each in found["segments"]]
    assert described == [(0, 1, 3), (0, 2, 3), (0, 3, 3), (0, 4, 3), (1, 1, 3)]
    names = [name.encode("ascii", "ignore").decode() for name in (*NAMES, DOUBTFUL)]  # As pynrrd reads UTF-8.
    assert [each["name"] for each in found["segments"]] == names
    assert (predicted(frames, "000") == found["voxels"][0, :, :, 0].T - 1).all()


def test_results_reach_the_samples_of_fiftyone(frames, tmp_path):
    fiftyone = pytest.importorskip("fiftyone")
    out, dataset = exported(frames, "segment_map"), fiftyone.Dataset.from_images_dir(str(frames / "images"))
    assert segtrust.to_fiftyone(dataset, out, min_size=5) == 6
    worst = pd.read_csv(out / "frames.csv", dtype={"frame": str}).iloc[0]
    sample = dataset.sort_by("segtrust_score").first()
    assert sample.filepath.endswith(f"{worst['frame']}.png")
    rows = pd.read_parquet(out / "segments.parquet").query("size >= 5")
    assert dataset.count("segtrust.detections") == len(rows) and dataset.get_field("segtrust.detections.suspicion")
    row, detection = rows[rows["frame"] == worst["frame"]].iloc[-1], sample["segtrust"].detections[-1]
    top, left, bottom, right = row["box"]
    assert np.multiply(detection.bounding_box, [64, 48] * 2) == pytest.approx([left, top, right - left, bottom - top])
    assert detection.label == row["class_name"]
    found = segtrust.audit(frames / "outputs", frames / "labels")
    found.save(tmp_path / "audit", 0)
    segtrust.to_fiftyone(dataset, tmp_path / "audit", "audit")
    assert dataset.count("audit.detections") == len(found.regions)

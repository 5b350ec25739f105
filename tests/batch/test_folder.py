"""The files that `assess` writes, against `assess` on each frame."""

import json
import os

import fsspec
import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

from segtrust import InputError, assess_folder, set_threads
from segtrust.cli import app
from tests.batch.folders import CLASSES, contents, write_frames
from tests.reference.segments import describe
from tests.scenes import scenes, softmax

NAMES = ["000", "001", "002", "003", "drive/004", "drive/005"]


def assess_one(estimator, root, name):
    return estimator.assess(root / f"outputs/{name}.npy", root / f"images/{name}.png", pixels=True)


def test_tables_hold_what_assess_gives_for_each_frame(estimator, frames, tmp_path):
    summary = assess_folder(estimator, frames / "outputs", tmp_path / "out", images=frames / "images", pictures=0)
    assert sorted(contents(tmp_path / "out")) == [
        *("classes.csv", "frame_classes.parquet", "frames.csv", "missed.parquet", "report.html", "segments.parquet")
    ]
    segments, classes = (pd.read_parquet(tmp_path / f"out/{name}.parquet") for name in ("segments", "frame_classes"))
    table = pd.read_csv(tmp_path / "out/frames.csv", dtype={"frame": str}).set_index("frame")
    assert table["miou"].is_monotonic_increasing and sorted(table.index) == NAMES
    assert not {"iou", "size_mm3"} & set(segments)
    for name in NAMES:
        result, rows = assess_one(estimator, frames, name), segments[segments["frame"] == name]
        for column in ("id", "class", "size", "box", "p_false", "iou_estimate", "iou_low", "iou_high"):
            np.testing.assert_allclose(rows[column].tolist(), result.segments[column].tolist(), atol=1e-6)
        assert rows["class_name"].tolist() == [CLASSES[index] for index in rows["class"]]
        np.testing.assert_allclose(
            classes[classes["frame"] == name]["dice_estimate"], result.classes["dice_estimate"], 1e-5
        )
        assert table.loc[name, "miou"] == pytest.approx(result.miou, abs=1e-6)
        assert table.loc[name, "likely_false"] == (result.segments["p_false"] > 0.5).sum()
    pooled = pd.read_csv(tmp_path / "out/classes.csv")
    assert pooled["class_name"].tolist() == [name if name[0] != "=" else f"'{name}" for name in CLASSES]
    assert pooled["size"].tolist() == segments.groupby("class")["size"].sum().tolist()
    assert summary.miou == pytest.approx(pooled["iou_estimate"].mean())
    assert (summary.frames, summary.segments, summary.failed) == (6, len(segments), {})


def test_the_summary_tells_what_was_kept_and_what_to_label(estimator, frames, tmp_path):
    summary = assess_folder(estimator, frames / "outputs", tmp_path, pictures=0, threshold=0.3, label_next=2)
    kept = int((pd.read_parquet(tmp_path / "segments.parquet")["p_false"] <= 0.3).sum())
    assert 0 < summary.kept == kept < summary.segments
    assert f"keep {kept} segments" in str(summary) and ", ".join(summary.label_next) in str(summary)


def test_chunks_do_not_show_in_the_tables(estimator, frames, tmp_path, monkeypatch):
    whole = assess_folder(estimator, frames / "outputs", tmp_path / "whole", pictures=0)
    monkeypatch.setattr("segtrust.batch.parquet._CHUNK_FRAMES", 4)
    chunked = assess_folder(estimator, frames / "outputs", tmp_path / "chunked", pictures=0)
    pd.testing.assert_frame_equal(chunked.classes, whole.classes)
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / run / "segments.parquet") for run in ("whole", "chunked"))
    )


def test_labels_add_the_truth_and_change_no_estimate(estimator, frames, tmp_path):
    assess_folder(estimator, frames / "outputs", tmp_path / "with", labels=frames / "labels", pictures=0)
    assess_folder(estimator, frames / "outputs", tmp_path / "without", pictures=0)
    with_labels, without = (pd.read_parquet(tmp_path / run / "segments.parquet") for run in ("with", "without"))
    pd.testing.assert_frame_equal(with_labels.drop(columns="iou"), without)
    logits, labels = np.load(frames / "outputs/001.npy"), np.array(Image.open(frames / "labels/001.png"))
    np.testing.assert_allclose(
        with_labels.query("frame == '001'")["iou"], describe(softmax(logits), labels)[1]["iou"], 1e-6
    )
    masks = [(logits.argmax(0) == index, labels == index) for index in range(4)]
    miou = np.mean([(ours & theirs).sum() / (ours | theirs).sum() for ours, theirs in masks])
    table = pd.read_csv(tmp_path / "with/frames.csv").set_index("frame")
    assert table.loc["001", "true_miou"] == pytest.approx(miou, abs=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_exports_show_each_frames_result(estimator, frames, tmp_path):
    exports, out = ["quality", "p_error", "segment_map", "geojson", "coco"], tmp_path / "out"
    assess_folder(estimator, frames / "outputs", out, images=frames / "images", exports=exports, pictures=2)
    result = assess_one(estimator, frames, "drive/004")
    quality = result.segments["iou_estimate"].to_numpy()[result.segment_map]
    for kind, values in (
        ("quality", 255 * quality),
        ("p_error", 255 * result.p_error),
        ("segment_map", result.segment_map),
    ):
        np.testing.assert_allclose(Image.open(out / kind / "drive/004.png"), values, atol=0.51)
    features = json.loads((out / "geojson/drive/004.geojson").read_text())["features"]
    assert [each["properties"]["class_name"] for each in features] == [CLASSES[c] for c in result.segments["class"]]
    coco = COCO(out / "coco.json")
    assert [image["file_name"] for image in coco.imgs.values()] == [f"{name}.png" for name in NAMES]
    for annotation in coco.imgToAnns[5]:
        np.testing.assert_array_equal(coco.annToMask(annotation), result.segment_map == annotation["segment"])


def test_volumes_keep_their_affine_and_get_sizes_in_cubic_millimetres(volumes, tmp_path):
    root, fitted = volumes
    summary = assess_folder(fitted, root / "outputs", tmp_path, images=root / "images", exports=["quality"], pictures=1)
    segments = pd.read_parquet(tmp_path / "segments.parquet")
    np.testing.assert_allclose(segments["size_mm3"], 1.5 * segments["size"])
    np.testing.assert_allclose(summary.classes["size_mm3"], 1.5 * summary.classes["size"])
    assert len(segments["box"][0]) == 6 and summary.segments == (segments["class"] > 0).sum()
    quality = nibabel.load(tmp_path / "quality/case3.nii.gz")
    assert quality.shape == (36, 28, 10) and quality.header.get_zooms() == (0.5, 1, 3)
    with pytest.raises(InputError, match="these are volumes"):
        assess_folder(fitted, root / "outputs", tmp_path, exports=["coco"])


def test_arrays_and_a_network_serve_as_outputs(estimator, frames, tmp_path):
    logits = scenes(3)[0]
    assert assess_folder(estimator, logits, tmp_path / "arrays", pictures=0).frames == 3
    assert assess_folder(estimator, [logits[0], logits[2], logits[2]], tmp_path / "arrays", pictures=0).reused == 2
    summary = assess_folder(
        estimator,
        lambda x: 9 * x[:, [0, 1, 2, 1]].roll(1, 2) - 4,
        tmp_path / "net",
        images=frames / "images",
        pictures=1,
    )
    assert summary.frames == 6


def test_results_go_to_a_url_and_resume_there(estimator, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    url, options = f"memory://{tmp_path.name}", {"pictures": 1, "exports": ["quality"]}
    assess_folder(estimator, frames / "outputs", tmp_path / "local", **options)
    assess_folder(estimator, frames / "outputs", url, **options)
    assert assess_folder(estimator, frames / "outputs", url, **options).reused == 6
    assert dict(fsspec.get_mapper(url)) == contents(tmp_path / "local")


def test_the_command_leads_with_drift_and_keeps_names_as_text(model, tmp_path):
    root = write_frames(tmp_path, ["=SUM(A1)", "[red]\x1b[2J", os.fsdecode(b"caf\xe9")])
    np.save(root / "outputs/=SUM(A1).npy", np.random.default_rng(0).normal(0, 0.3, (4, 48, 64)).astype(np.float32))
    run = CliRunner().invoke(app, ["assess", str(model), str(root / "outputs"), "-o", str(root / "out")])
    assert run.exit_code == 0 and "1 of 3 frames are unlike" in run.stdout.splitlines()[0]
    assert "[red]\\x1b[2J" in run.stdout
    assert set(pd.read_csv(root / "out/frames.csv")["frame"]) == {"'=SUM(A1)", "[red]\x1b[2J", "caf\\udce9"}


@pytest.mark.parametrize(("options", "message"), [({"pictures": -1}, "0 or more"), ({"exports": ["x"]}, "Choose from")])
def test_bad_options_are_refused_before_anything_is_written(estimator, frames, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        assess_folder(estimator, frames / "outputs", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_cleaned_masks_and_frames_to_label_come_from_the_command(model, estimator, frames, tmp_path):
    command = ["assess", str(model), f"{frames}/outputs", "-o", f"{tmp_path}/out", "--pictures", "0"]
    for rate in (0.9, 0.4):
        options = ["--max-false-rate", str(rate), "--confidence", "0.5", "--fill", "runner_up", "--label-next", "2"]
        assert CliRunner().invoke(app, command + options).exit_code == 0
        threshold, segments = estimator.threshold(rate, 0.5), pd.read_parquet(tmp_path / "out/segments.parquet")
        assert segments["kept"].equals(segments["p_false"] <= threshold)
        cleaned = estimator.assess(frames / "outputs/001.npy").cleaned(threshold, "runner_up")
        np.testing.assert_array_equal(Image.open(tmp_path / "out/cleaned/001.png"), cleaned)
    assert not segments["kept"].all()
    chosen, table = (
        pd.read_csv(tmp_path / f"out/{name}.csv", dtype={"frame": str}) for name in ("label_next", "frames")
    )
    assert len(chosen) == 2 and chosen["frame"][0] == table["frame"][table["expected_error"].idxmax()]
    options = ["--max-false-rate", "0.6", "--confidence", "0.5", "--min-iou", "0.3"]
    assert CliRunner().invoke(app, command + options).exit_code == 0
    segments = pd.read_parquet(tmp_path / "out/segments.parquet")
    assert segments["kept"].equals(segments["iou_estimate"] >= estimator.threshold(0.6, 0.5, min_iou=0.3).iou_estimate)
    for alone in (["--per-class"], ["--fill", "runner_up"]):
        assert "--max-false-rate" in str(CliRunner().invoke(app, command + alone).exception)


def test_frames_of_any_size_give_the_same_files_on_threads(estimator, tmp_path):
    write_frames(tmp_path, "acde")
    write_frames(tmp_path, "b", shape=(160, 200))
    try:
        for count in (1, 3):
            set_threads(count)
            assess_folder(estimator, tmp_path / "outputs", tmp_path / f"on{count}", pictures=2)
    finally:
        set_threads(None)
    assert contents(tmp_path / "on1") == contents(tmp_path / "on3")
    assert len(pd.read_csv(tmp_path / "on3/frames.csv")) == 5

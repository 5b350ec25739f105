"""`check` over folders: its files, resuming, and what it does without a backbone."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, check
from segtrust.batch.raters import Checking
from segtrust.cli import app
from segtrust.networks import backbone as backbones
from segtrust.unlabelled.learning import Lesson
from tests.batch.folders import contents


def false_segments(frames, folder):
    """The table, with whether each segment has no pixel of its class in the labels."""
    table = pd.read_parquet(folder / "segments.parquet")
    maps = {
        name: [np.asarray(Image.open(place / f"{name}.png")) for place in (folder / "segment_map", frames / "labels")]
        for name in table["frame"].unique()
    }
    rows = table[["frame", "id", "class"]].to_numpy()
    return table.assign(false=[not (maps[name][1][maps[name][0] == i] == c).any() for name, i, c in rows])


@pytest.mark.parametrize("form", ["scores", "masks"])
@pytest.mark.parametrize("has_backbone", [False, True])
def test_false_segments_are_the_suspicious_ones(frames, tmp_path, backbone, form, has_backbone):
    for file in list((frames / "outputs").rglob("*.npy")) if form == "masks" else ():
        Image.fromarray(np.load(file).argmax(0).astype(np.uint8)).save(file.with_suffix(".png"))
        file.unlink()
    chosen, folder = backbone if has_backbone else "none", tmp_path / "review"
    summary = check(frames / "outputs", folder, frames / "images", backbone=chosen, exports=["segment_map"])
    table = false_segments(frames, folder)
    assert roc_auc_score(table["false"], table["suspicion"]) > 0.75
    assert (summary.backbone_weight > 0) == has_backbone and summary.segments == len(table)
    assert str(summary).startswith("Masks:" if form == "masks" else "Scores:") and "segtrust fit" in str(summary)
    ranked = pd.read_csv(folder / "frames.csv", dtype={"frame": str})
    assert ranked["score"].is_monotonic_increasing and sorted(summary.label_next) == sorted(ranked["frame"])


def test_the_command_writes_rankings_and_no_estimates(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(backbones, "_folder", None)  # Nothing may be fetched.
    (frames / "outputs/broken.npy").write_text("not an array")
    kinds = [f"--export={kind}" for kind in ("suspicion", "pixel_suspicion", "coco", "geojson")]
    arguments = ["check", str(frames / "outputs"), "-o", str(folder := tmp_path / "review"), "--json", *kinds]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 2 and list(json.loads(result.stdout)["failed"]) == ["broken"]
    tables = {
        file.name: (pd.read_csv if file.suffix == ".csv" else pd.read_parquet)(file)
        for file in folder.glob("[!.]*.[cp]*[vt]")
    }
    assert {"frame", "id", "class", "size", "box", "suspicion"} <= set(tables["segments.parquet"])
    assert {"frame", "class", "size", "box", "suspicion"} <= set(tables["missed.parquet"])
    assert not [name for table in tables.values() for name in table if "iou" in name or name.startswith("p_")]
    first = json.loads((folder / "coco.json").read_text())["annotations"][0]
    assert first["score"] == pytest.approx(1 - tables["segments.parquet"]["suspicion"][0])

    logits, labels = np.load(frames / "outputs/000.npy"), np.asarray(Image.open(frames / "labels/000.png"))
    pixels = np.asarray(Image.open(folder / "pixel_suspicion/000.png"))
    assert roc_auc_score((logits.argmax(0) != labels).ravel(), pixels.ravel()) > 0.75


def test_a_resumed_run_ends_as_a_whole_one_and_learns_once(frames, tmp_path, backbone, monkeypatch):
    def run(name):
        return check(frames / "outputs", tmp_path / name, frames / "images", backbone=backbone, pictures=2)

    rate, calls = Checking.__call__, []

    def dying(self, stack, pixels):
        calls.extend(stack)
        if len(calls) > 3:
            raise KeyboardInterrupt
        return rate(self, stack, pixels)

    run("whole")
    segtrust.set_threads(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checking, "__call__", dying)
        try:
            run("resumed")
        finally:
            segtrust.set_threads(None)
    with monkeypatch.context() as patch:
        patch.setattr(Lesson, "learn", None)
        assert run("resumed").reused == 3
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")

    # The read-out learned from this frame, so no frame's result holds any more.
    shutil.copy(frames / "outputs/001.npy", frames / "outputs/000.npy")
    assert run("resumed").reused == 0


def test_one_frame_is_enough_and_a_broken_one_does_not_stop_learning(frames, tmp_path, backbone):
    one = check(frames / "outputs/000.npy", tmp_path / "one", frames / "images/000.png", backbone=backbone)
    assert one.label_next == ["000"] and one.backbone_weight > 0
    (frames / "outputs/000.npy").write_text("not an array")
    summary = check(frames / "outputs", tmp_path / "all", frames / "images", backbone=backbone, pictures=0)
    assert (summary.frames, list(summary.failed)) == (5, ["000"])


def test_what_check_cannot_use_is_refused(frames, tmp_path, backbone):
    with pytest.raises(InputError, match="--images"):
        check(frames / "outputs", tmp_path / "review", backbone=backbone)
    with pytest.raises(InputError, match="uses no labels"):
        check(segtrust.Inputs(frames / "outputs", frames / "labels"), tmp_path / "review")
    with pytest.raises(InputError, match="no export 'p_error'.*pixel_suspicion"):
        check(frames / "outputs", tmp_path / "review", exports=["p_error"])


def test_offline_the_message_says_what_to_do(frames, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    backbones._folder.cache_clear()
    with pytest.raises(InputError, match="hf download .* --backbone none"):
        check(frames / "outputs", tmp_path / "review", frames / "images")
    assert not (tmp_path / "review").exists()

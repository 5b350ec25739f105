"""Cleaned masks, verdicts and gates of a folder, with and without drift."""

import json
import sqlite3
from contextlib import closing

import fsspec
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, jaccard_score
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, assess_folder
from segtrust.batch import masks
from segtrust.batch.destination import JOURNAL
from segtrust.cli import app
from tests.batch.folders import contents, write_frames
from tests.scenes import lesions, scene, scenes

NAMES = [f"{number:02}" for number in range(10)]


@pytest.fixture(scope="module")
def fitted():
    return segtrust.QualityEstimator("linear").fit(*scenes(50)[:2], quiet=True)


@pytest.fixture(scope="module")
def promises(fitted):
    return {"threshold": fitted.threshold(0.2), "pass_mark": fitted.pass_mark(0.7, 0.2), "pictures": 0}


@pytest.fixture
def outputs(tmp_path):
    return write_frames(tmp_path, NAMES) / "outputs"


def spoil(outputs, names):
    for seed, name in enumerate(names):
        np.save(outputs / f"{name}.npy", scene(500 + seed)[0] / 8)


def cleaned(folder):
    return sorted(name for name in contents(folder) if name.endswith(".png"))


def test_a_drifted_frame_alone_goes_without(fitted, promises, outputs, tmp_path):
    spoil(outputs, ["03"])
    summary = assess_folder(fitted, outputs, out := tmp_path / "out", **promises)
    assert (summary.folder_drifted, summary.drifted, summary.withheld) == (False, 1, 1)
    assert cleaned(out) == [f"cleaned/{name}.png" for name in NAMES if name != "03"]
    segments, classes = (pd.read_parquet(out / f"{name}.parquet") for name in ("segments", "frame_classes"))
    frames = pd.read_csv(out / "frames.csv", dtype={"frame": str}).set_index("frame")
    assert segments.kept.equals((segments.p_false <= promises["threshold"]) & (segments.frame != "03"))
    assert classes.verdict.isna().equals(classes.frame == "03") and frames.verdict.isna().sum() == 1
    assert summary.verdicts["structures"] == classes.verdict.value_counts().to_dict()
    for name in NAMES:
        case, table = fitted.assess(outputs / f"{name}.npy").verdicts(promises["pass_mark"])
        if name != "03":
            assert (case, list(table.verdict)) == (frames.verdict[name], list(classes.verdict[classes.frame == name]))


def test_one_drifted_frame_keeps_nothing_unless_asked(fitted, promises, caplog):
    result = fitted.assess(scene(500)[0] / 8)
    assert (result.cleaned(1.0, "runner_up") == -1).all() and result.verdicts(promises["pass_mark"])[0] is None
    assert "despite_drift" in caplog.text
    np.testing.assert_array_equal(result.cleaned(1.0, despite_drift=True), result.predicted)
    assert result.verdicts(promises["pass_mark"], despite_drift=True)[0] in ("pass", "review")


def test_masks_go_and_come_back_with_the_drift_of_their_folder(fitted, promises, outputs, tmp_path):
    assess_folder(fitted, outputs, out := tmp_path / "out", **promises)
    before = contents(out)
    assert len(cleaned(out)) == 10
    spoil(outputs, extra := "abcdef")
    for reused in (10, 16):
        summary = assess_folder(fitted, outputs, out, **promises)
        assert (summary.reused, summary.withheld, summary.kept, summary.verdicts) == (reused, 16, None, None)
        assert not cleaned(out) and "--despite-drift" in str(summary) and str(summary).startswith("DRIFT")
    assert "kept" not in pd.read_parquet(out / "segments.parquet") and "verdict" not in pd.read_csv(out / "frames.csv")
    for name in extra:
        (outputs / f"{name}.npy").unlink()
    assess_folder(fitted, outputs, out, **promises)
    assert contents(out) == before


def test_masks_that_were_asked_for_despite_drift_do_not_outlast_the_option(fitted, promises, outputs, tmp_path):
    spoil(outputs, NAMES[:6])
    summary = assess_folder(fitted, outputs, out := tmp_path / "out", despite_drift=True, **promises)
    assert len(cleaned(out)) == 10 and summary.promise_void and "void" in str(summary)
    (out / "cleaned/09.png").write_bytes(b"edited")
    assess_folder(fitted, outputs, out, **promises)
    assert cleaned(out) == ["cleaned/09.png"]


def test_no_mask_appears_before_the_folder_is_tested(fitted, promises, outputs, tmp_path, monkeypatch):
    def interrupt(*given):
        raise KeyboardInterrupt

    def move_one(source, target, move=masks.move):
        move(source, target)
        raise KeyboardInterrupt

    assess_folder(fitted, outputs, tmp_path / "fresh", **promises)
    for count, name, stop in ((0, "folder.drift_reasons", interrupt), (1, "masks.move", move_one)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(f"segtrust.batch.{name}", stop)
            assess_folder(fitted, outputs, tmp_path / "out", **promises)
        assert len(list(tmp_path.glob("out/cleaned/*"))) == count
    assert assess_folder(fitted, outputs, tmp_path / "out", **promises).reused == 9
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_masks_reach_a_url(fitted, promises, outputs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assess_folder(fitted, outputs, tmp_path / "local", **promises)
    assess_folder(fitted, outputs, url := f"memory://{tmp_path.name}", **promises)
    assert dict(fsspec.get_mapper(url)) == contents(tmp_path / "local")


def test_a_journal_of_the_first_release_still_vouches_for_its_files(fitted, promises, outputs, tmp_path):
    assess_folder(fitted, outputs, out := tmp_path / "out", **promises)
    before = contents(out)
    released = (
        "name, fingerprint, key, exported, pictured, drifted, drift, miou, dice, expected_error, segments, "
        "likely_false, true_miou, true_dice, voxel_mm3, descriptor, class_rows, segment_rows"
    )
    with closing(sqlite3.connect(out / JOURNAL)) as journal:
        journal.executescript(
            f"ALTER TABLE frames RENAME TO new; CREATE TABLE frames ({released}, PRIMARY KEY (name));"
            f"INSERT INTO frames SELECT {released} FROM new; DROP TABLE new;"
        )
    assert assess_folder(fitted, outputs, out, **promises).reused == 0 and contents(out) == before


def test_other_weights_are_drift(tmp_path):
    import torch

    def network(gain):
        layer = torch.nn.Conv2d(4, 4, 1, bias=False)
        layer.weight.data = gain * torch.eye(4)[..., None, None]
        return layer

    def as_images(logits):
        return [np.moveaxis(each, 0, -1) for each in logits]

    logits, labels, _ = scenes(12)
    model, new = (
        segtrust.QualityEstimator("linear").fit(network(1), labels, as_images(logits), quiet=True),
        scenes(3, 50),
    )
    for gain, reasons in ((1, []), (1.001, ["the network has other weights than in fit"])):
        summary = assess_folder(model, network(gain), tmp_path / "out", images=as_images(new[0]), pictures=0)
        assert summary.drift_reasons == reasons


def test_the_gate(fitted, outputs, tmp_path):
    def run(*options):
        command = ["assess", f"{tmp_path}/model", str(outputs), "-o", f"{tmp_path}/out", "--pictures=0", "--json"]
        done = CliRunner().invoke(app, [*command, *map(str, options)])
        return done.exit_code, json.loads(done.stdout) if done.stdout else str(done.exception)

    fitted.save(tmp_path / "model")
    status, found = run("--labels", tmp_path / "labels", "--fail-on-drift", "--min-dice", 0.7, "--risk", 0.2)
    truth = np.ravel([Image.open(tmp_path / f"labels/{name}.png") for name in NAMES])
    predicted = np.ravel([np.load(outputs / f"{name}.npy").argmax(0) for name in NAMES])
    assert found["true_miou"] == pytest.approx(jaccard_score(truth, predicted, average="macro"))
    assert found["true_dice"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert status == 0 and found["gate"]["passed"] and sum(found["verdicts"]["cases"].values()) == 10
    low, high = found["miou_low"], found["miou_high"]
    assert low < found["true_miou"] < high < low + 0.1
    assert [run("--fail-under", least)[0] for least in (low - 0.001, low + 0.001)] == [0, 1]
    assert "between 0 and 1" in run("--fail-under", 60)[1] and "--min-dice" in run("--risk", 0.1)[1]
    spoil(outputs, NAMES)
    assert [run(*options)[0] for options in ((), ["--fail-on-drift"], ["--fail-under", 0])] == [0, 1, 1]


def test_a_folder_of_one_group_gets_a_wider_interval(fitted, tmp_path):
    logits = scenes(40, first=100)[0]
    free, one = (assess_folder(fitted, logits, tmp_path, pictures=0, groups=groups) for groups in (None, [0] * 40))
    assert one.miou_high - one.miou_low > 1.3 * (free.miou_high - free.miou_low)


def test_classes_that_a_folder_lacks_stay_out_of_its_mean(fitted, tmp_path):
    logits, labels, _ = scenes(12, first=100, classes=3)
    outputs = [np.concatenate([each, np.full((1, 48, 64), -9, np.float32)]) for each in logits]
    summary = assess_folder(fitted, outputs, tmp_path, labels=labels, pictures=0)
    assert summary.classes["class"].tolist() == [0, 1, 2] and summary.folder_drifted
    assert summary.miou == pytest.approx(summary.true_miou, abs=0.1)


def test_healthy_frames_are_right_and_their_folder_is_no_drift(tmp_path):
    frames = [lesions(seed, 2 * bool(seed % 3)) for seed in range(60)]
    model = segtrust.QualityEstimator("linear").fit(*map(list, zip(*frames, strict=True)), quiet=True)
    logits, labels = map(list, zip(*(lesions(100 + seed, 2 * (seed >= 12)) for seed in range(18)), strict=True))
    assert min(int(name) for name, _ in assess_folder(model, logits, tmp_path / "all", pictures=0).worst) >= 12
    alone = assess_folder(model, logits[:12], tmp_path / "alone", labels=labels[:12], pictures=1)
    assert not alone.folder_drifted and not alone.gate(0.8) and alone.true_miou == 1 and alone.classes.empty
    assert (pd.read_csv(tmp_path / "alone/frames.csv").p_nothing > 0.8).all()
    result = segtrust.evaluate(model, logits[:12], labels[:12], resamples=10)
    assert result.metrics["seen_frames"] == 0 and (result.frames.miou == 1).all() and result.segments.empty
    with pytest.raises(InputError, match="--despite-drift"):
        assess_folder(model, logits, tmp_path / "no", despite_drift=True)


def test_sizes_of_scans_are_in_millilitres(volumes, tmp_path):
    root, model = volumes
    assess_folder(model, root / "outputs", tmp_path, images=root / "images", pictures=0)
    rows = pd.read_parquet(tmp_path / "frame_classes.parquet")
    for name in ("size_estimate", "size_low", "size_high"):
        np.testing.assert_allclose(rows[f"{name}_ml"], rows[name] * 0.5 * 1 * 3 / 1000, rtol=1e-5)
    assert "size_estimate_m2" not in rows

"""Forms and bad input through the commands, and a real model file under mutation."""

import shutil
import sys

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import torch

import segtrust
from segtrust.cli import main
from segtrust.io.model_file import read_model, write_model
from tests.data.forms import IMAGE, LABELS, LOGITS, save, save_geotiff
from tests.io.mutations import mutated_bytes, mutated_state
from tests.io.test_formats import nnunet_case
from tests.scenes import softmax


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        """The exit status and standard error."""
        monkeypatch.setattr(sys, "argv", ["segtrust", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    return run


def test_other_forms_get_the_same_estimates_and_maps_go_back_as_they_came(run, model_file, tmp_path):
    outputs = save(tmp_path / "outputs" / "plain.npy", LOGITS).parent
    np.savez(outputs / "last.npz", np.moveaxis(softmax(LOGITS), 0, -1))
    torch.save({"logits": torch.from_numpy(LOGITS)[None]}, outputs / "batch.pt")
    save_geotiff(outputs / "geo.tif", LOGITS)
    assert run("assess", model_file, outputs, "-o", tmp_path / "out", "--pictures", 0, "--export", "quality")[0] == 0
    frames = dict(list(pd.read_parquet(tmp_path / "out" / "segments.parquet").groupby("frame")))
    for name in ("batch", "geo"):
        np.testing.assert_array_equal(frames[name].p_false, frames["plain"].p_false)
    np.testing.assert_array_equal(frames["last"]["size"], frames["plain"]["size"])
    np.testing.assert_allclose(frames["last"].p_false, frames["plain"].p_false, atol=0.02)
    with rasterio.open(tmp_path / "out" / "quality" / "geo.tif") as quality:
        assert quality.crs == "EPSG:32633"


def test_nnunet_needs_no_option(run, tmp_path):
    for seed in range(5):
        nnunet_case(tmp_path, f"case_{seed}", (16, 20, 16), seed=seed)
    outputs, model = tmp_path / "outputs", tmp_path / "model"
    assert run("fit", outputs, tmp_path / "labels", "-o", model, "--model", "linear")[0] == 0
    assert run("assess", model, outputs, "-o", tmp_path / "out", "--pictures", 0, "--export", "segment_map")[0] == 0
    segments = pd.read_parquet(tmp_path / "out" / "segments.parquet").query("frame == 'case_0'")
    np.testing.assert_allclose(segments.size_mm3, 1.2 * segments["size"], rtol=1e-6)
    ours, theirs = (nibabel.load(folder / "case_0.nii.gz") for folder in (tmp_path / "out" / "segment_map", outputs))
    np.testing.assert_array_equal(ours.affine, theirs.affine)
    sizes = np.bincount(np.ravel(ours.dataobj))
    assert sorted(sizes) == sorted(segments["size"])
    assert all(np.ptp(theirs.get_fdata()[ours.get_fdata() == segment]) == 0 for segment in range(len(sizes)))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("outputs/007.npy", np.where(LABELS == 1, np.nan, LOGITS), "NaN"),
        ("outputs/007.npy", LOGITS[:3], "3 classes"),
        ("labels/007.png", LABELS[:-2], "46×64"),
        ("labels/007.png", LABELS + 3, "classes are 0 to 3"),
        ("labels/007.png", None, "no label file"),
    ],
)
def test_fit_names_the_bad_file_and_writes_nothing(run, workspace, tmp_path, file, content, message):
    data = shutil.copytree(workspace / "labelled", tmp_path / "data")
    (data / file).unlink()
    if content is not None:
        save(data / file, content)
    status, errors = run("fit", data / "outputs", data / "labels", "-o", tmp_path / "model")
    assert status == 2 and "007." in (line := errors.splitlines()[-1]) and message in line
    assert list(tmp_path.iterdir()) == [data]


def test_a_mutated_model_is_refused_or_gives_probabilities(model_file, tmp_path):
    state, whole, used = read_model(model_file, "estimator", dict), model_file.read_bytes(), 0
    for seed in range(160):
        if seed % 4:
            write_model(tmp_path / "model", mutated_state(state, seed), "estimator")
        else:
            (tmp_path / "model").write_bytes(mutated_bytes(whole, seed))
        try:
            with np.errstate(all="ignore"):
                result = segtrust.load(tmp_path / "model").assess(LOGITS, IMAGE, pixels=True)
        except segtrust.InputError:
            continue
        values = np.r_[result.segments.p_false, result.segments.iou_estimate, result.p_error.ravel(), result.miou]
        assert ((values >= 0) & (values <= 1)).all(), seed
        used += 1
    assert 0 < used < 80

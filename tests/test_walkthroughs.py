"""Each walk-through's commands and code, in order, on made-up files that are laid out as its page says."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
from typer.testing import CliRunner

from segtrust.cli import app
from segtrust.unlabelled import opening
from tests.data.forms import save, save_geotiff, save_nifti
from tests.scenes import scene, smooth_noise, softmax

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("classes.txt").write_text("building\nroad\ntree\nwater\n")


def follow(page, after=lambda words: None):
    """Run a page, and call `after` with each command. For speed, `fit` gets the linear model."""
    namespace = {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
        if language == "python":
            exec(compile(block, page, "exec"), namespace)
            continue
        for program, *words in map(shlex.split, block.splitlines()):
            done = CliRunner().invoke(app, words + ["--model", "linear"] * (words[0] == "fit"), catch_exceptions=False)
            assert (program, done.exit_code) == ("segtrust", 0), done.output
            after(words)
    return namespace


def write_nearest_colour_network(path):
    from onnx import TensorProto, helper, numpy_helper, save_model

    colours = np.random.default_rng(0).uniform(40, 215, (4, 3)).astype(np.float32) / 255  # Those of `scene`.
    weights = {"weights": 80 * colours[..., None, None], "bias": -40 * np.square(colours).sum(1)}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["image", *weights], ["scores"])],
        "nearest colour",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ("batch", 3, "height", "width"))],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    save_model(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)


def test_driving(backbone, monkeypatch):
    monkeypatch.setattr(opening, "DEFAULT_BACKBONE", backbone)
    write_nearest_colour_network("vendor.onnx")
    for number in range(16):
        _, labels, image = scene(number, shape=(32, 48))
        save(Path("drives" if number < 12 else "new-drives", f"{number:03}.png"), image)
        save(Path("labelled/labels", f"{number:03}.png"), labels)
    follow("walk-driving.md")
    assert len(list(Path("labelled/images").iterdir())) == 10
    assert len(pd.read_csv("gate/frames.csv")) == 4 and Path("review/report.html").exists()


def test_nnunet():
    classes = {"labels": {"background": 0, "ventricle": 1, "muscle": 2}, "channel_names": {"0": "MRI"}}
    for number in range(34):
        rng, case = np.random.default_rng(number), f"patient{number:03}_frame01"
        truth = smooth_noise(rng, 3, (6, 20, 20), 3)
        logits = 3 * truth + rng.uniform(0.4, 1) * smooth_noise(rng, 3, (6, 20, 20), 0.7)
        outputs, images = map(Path, ("predicted", "imagesTs") if number < 30 else ("new-predicted", "new-images"))
        outputs.mkdir(exist_ok=True)
        (outputs / "dataset.json").write_text(json.dumps(classes))
        np.savez(outputs / case, probabilities=softmax(logits))
        save_nifti(images / f"{case}_0000.nii.gz", truth[1].T)
        if number < 30:
            save_nifti(Path("labelsTs", f"{case}.nii.gz"), truth.argmax(0).astype(np.uint8).T)
    found = follow("walk-nnunet.md")
    assert "pass" in set(found["cases"].verdict) and set(found["structures"].class_name) == {"ventricle", "muscle"}
    assert len(list(Path("review/slicer").glob("*.seg.nrrd"))) == 4


def test_aerial():
    for number in range(18):
        logits, labels, image = scene(number, shape=(32, 48))
        part, name = Path("labelled" if number < 10 else "survey"), f"north_{number:03}"
        save(part / "outputs" / f"{name}.npy", logits)
        (part / "images").mkdir(exist_ok=True)
        save_geotiff(part / "images" / f"{name}.tif", np.moveaxis(image, -1, 0), west=500_000 + 480 * number)
        if number < 10:
            save(part / "labels" / f"{name}.png", labels)

    def accept_the_annotations(words):
        if "cvat" in words:
            shutil.copy("correct/cvat.zip", "corrected.zip")

    follow("walk-aerial.md", accept_the_annotations)
    assert pyogrio.read_info("map/segments.gpkg", "segments")["crs"] == "EPSG:32633"

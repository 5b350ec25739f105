"""A network in place of its outputs gives what its saved outputs give."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from segtrust import InputError
from tests.networks.made import mixed, picture, write_onnx
from tests.networks.test_predict import segtrust


def test_fit_and_assess_straight_from_a_network_keep_its_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = write_onnx("net.onnx")
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for seed in range(6):
        image = picture(seed, (6, 8)).repeat(4, 0).repeat(4, 1)
        Image.fromarray(image).save(f"images/{seed}.png")
        Image.fromarray(mixed(weights, image / 255 - 0.42).argmax(0).astype(np.uint8)).save(f"labels/{seed}.png")
    options = ["--mean", "0.5", "--std", "0.25"]

    segtrust("fit", "net.onnx", "labels", "--images", "images", "--model", "linear", "-o", "model.segtrust", *options)
    assert not list(tmp_path.rglob("*.npy"))
    segtrust("predict", "net.onnx", "images", "-o", "outputs", *options)
    compare = ["labels", "--images", "images", "--model", "linear", "--seeds", 1, "--json"]
    saved, direct = (segtrust("compare", *given, *compare) for given in (["outputs"], ["net.onnx", *options]))
    assert json.loads(saved)["models"][0]["r2"] == json.loads(direct)["models"][0]["r2"]
    assess = ["assess", "model.segtrust", "--images", "images", "--pictures", 0]
    segtrust(*assess, "outputs", "-o", "saved")
    segtrust(*assess, "net.onnx", "-o", "direct", "--batch-size", 4)
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{way}/segments.parquet") for way in ("saved", "direct")))

    assert "6 from an earlier run" in segtrust(*assess, "net.onnx", "-o", "direct")
    write_onnx("net.onnx", seed=1)
    assert "earlier run" not in segtrust(*assess, "net.onnx", "-o", "direct")
    with pytest.raises(InputError, match="fitted with the network's mean"):
        segtrust(*assess, "net.onnx", "-o", "direct", "--mean", "0.4")

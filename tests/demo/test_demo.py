import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from segtrust import InputError
from segtrust.cli import app
from segtrust.demo import folder
from segtrust.demo.scenes import CLASSES, ROAD, SKY, TREE, street


def test_scenes_repeat_and_their_labels_fit_their_pictures():
    pictures, labels = map(np.stack, zip(*(street(seed, worst_weather=0) for seed in range(6)), strict=True))
    assert np.array_equal(street(0, worst_weather=0)[0], pictures[0])
    assert set(np.unique(labels)) == set(range(len(CLASSES)))
    assert pictures[labels == SKY].mean(0).argmax() == 2 and pictures[labels == TREE].mean(0).argmax() == 1
    assert (labels[:, -1] == ROAD).mean() > 0.5


def test_a_short_demo_ends_in_a_report_of_real_mistakes(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "TRAINING_STEPS", 40)
    monkeypatch.setattr(folder, "SEEDS", {"training": range(20, 28), "labelled": range(10, 16), "new": range(2)})
    (tmp_path / "mine.txt").write_text("mine")
    state = torch.get_rng_state()
    result = CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)

    assert result.exit_code == 0 and "synthetic" in result.stdout and "AUROC" in result.stdout
    assert "synthetic" in (tmp_path / "report.html").read_text()
    assert result.stdout.index("$ segtrust check") < result.stdout.index("$ segtrust fit")
    assert len(pd.read_csv(tmp_path / "check" / "frames.csv")) == 2
    assert (tmp_path / "mine.txt").read_text() == "mine"
    assert torch.equal(torch.get_rng_state(), state)
    new = tmp_path / "synthetic" / "new"
    right = np.load(new / "outputs/street_000.npy").argmax(0) == np.asarray(Image.open(new / "labels/street_000.png"))
    assert 0.6 < right.mean() < 1
    assert pd.read_csv(tmp_path / "frames.csv")["true_miou"].between(0.1, 0.9).tolist() == [True, True]

    monkeypatch.setattr(folder, "TRAINING_STEPS", 1)
    assert folder.write_data(tmp_path) == new.parent  # It may write over its own files.


@pytest.mark.parametrize("name", ["demo.segtrust", "report.html", "synthetic/README.txt"])
def test_the_demo_does_not_write_over_other_files(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="did not write this"):
        CliRunner().invoke(app, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert (tmp_path / name).read_text() == "mine"

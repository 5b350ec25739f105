import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import segtrust
from reproduce import graph_paper, qipf_paper, training
from reproduce.architectures import ARCHITECTURES, Architecture
from reproduce.cli import app
from reproduce.scales import SCALES, Scale
from reproduce.study import Study, Subject
from tests.networks.made import write_onnx
from tests.reproduce.test_parts import save
from tests.scenes import scene


def tiny(classes):
    return nn.Sequential(nn.Conv2d(3, 12, 1), nn.ReLU(), nn.MaxPool2d(1), nn.Conv2d(12, classes, 1))


def reproduce(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def camvid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(["train"] * 3 + ["val"] * 3 + ["test"] * 3):
        _, labels, image = scene(seed, shape=(32, 32))
        save(image, tmp_path / f"CamVid/{split}/{seed}.png")
        save(labels, tmp_path / f"CamVid/{split}annot/{seed}.png")
    monkeypatch.setitem(SCALES, "small", Scale(height=32, steps=40, members=2, passes=3, modes=3, seeds=1, epochs=2))
    monkeypatch.setitem(ARCHITECTURES, "tiny", Architecture(tiny))
    monkeypatch.setattr(training, "RATE", 0.03)
    for paper in (graph_paper, qipf_paper):
        monkeypatch.setattr(paper, "SUBJECTS", [Subject("tiny", "tiny")])


def test_the_graph_paper_runs_resumes_and_keeps_its_settings(tmp_path, monkeypatch):
    models = {name: graph_paper.TABLE_2[name] for name in ("linear", "LS:no-edges")}
    for name in ("TABLE_2", "TABLE_3", "MODELS"):
        monkeypatch.setattr(graph_paper, name, models)
    printed = reproduce("graph -o work --data CamVid")
    assert printed == (tmp_path / "work/graph.md").read_text("utf-8")
    linear = pd.read_csv("work/results/tiny/graph-linear.csv").iloc[0]
    assert linear.auroc > 0.6 and f"| linear | {100 * linear.auroc:.2f} ± 0.00 /" in printed
    labels = np.stack([np.load(f"work/data/test/labels/{i}.npy") for i in (5, 6)])
    predicted = np.stack([np.load(f"work/outputs/tiny/test/{i}.npy").argmax(0) for i in (5, 6)])
    ious = [np.sum((labels == c) & (predicted == c)) / np.sum((labels == c) | (predicted == c)) for c in range(4)]
    assert np.mean(ious) > 0.4 and f"tiny {100 * np.mean(ious):.1f}" in printed

    (tmp_path / "work/results/tiny/graph-linear.csv").unlink()
    monkeypatch.setattr("reproduce.study.train", lambda *_: pytest.fail("trained again"))
    assert reproduce("graph -o work --data CamVid") == printed
    with pytest.raises(segtrust.InputError, match="other settings"):
        reproduce("graph -o work --data CamVid --steps 7")


def test_the_qipf_paper_has_every_row(tmp_path):
    printed = reproduce("qipf -o work --data CamVid")
    aurocs = {row[2].strip(): float(row[6]) for line in printed.splitlines()[6:] if (row := line.split("|"))}
    assert tuple(aurocs) == qipf_paper.ROWS
    assert aurocs["constant"] == 50 and min(aurocs["softmax"], aurocs["p_error"]) > 70

    study = Study(tmp_path / "work", SCALES["small"], 11)
    members = [study.network(qipf_paper.SUBJECTS[0], member) for member in range(2)]
    spread = segtrust.disagreement(segtrust.ensemble_passes(members, "work/data/test/images/5.npy")).std
    np.testing.assert_allclose(np.load("work/maps/tiny/ensemble/test/5.npy"), torch.as_tensor(spread).cpu(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o work --dataset cityscapes", "--data"),
        ("-o CamVid --data CamVid", "not empty"),
        ("-o work --data CamVid --network net.onnx", "NAME=NETWORK"),
        ("-o work --data CamVid --network mine=net.onnx", "net.onnx has 4 classes, and the data 11"),
    ],
)
def test_mistakes(options, message):
    write_onnx("net.onnx")
    with pytest.raises(segtrust.InputError, match=message):
        reproduce(f"qipf {options}")

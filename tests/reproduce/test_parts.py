import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from reproduce.architectures import Segmenter
from reproduce.data import DATASETS, download_camvid, files, prepare
from reproduce.jobs import Job, run_jobs
from reproduce.training import augment
from segtrust import InputError
from tests.networks.made import picture, seeded


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_camvid_is_fetched_and_split_in_runs_of_frames(tmp_path, server):
    save(picture(), tmp_path / "image.png")
    save(np.tile(np.uint8([0, 10, 11, 3]), (24, 8)), tmp_path / "label.png")
    with zipfile.ZipFile(tmp_path / "master.zip", "w") as archive:
        archive.writestr("SegNet-Tutorial-master/Scripts/test.py", "")
        for split, numbers in (("train", range(2)), ("val", range(2, 5)), ("test", range(5, 8))):
            for number in numbers:
                archive.write(tmp_path / "image.png", f"SegNet-Tutorial-master/CamVid/{split}/{number}.png")
                archive.write(tmp_path / "label.png", f"SegNet-Tutorial-master/CamVid/{split}annot/{number}.png")
    download_camvid(f"{server}/master.zip", tmp_path / "CamVid")
    prepare(DATASETS["camvid"], tmp_path / "CamVid", 512, tmp_path / "data")

    assert len(list((tmp_path / "CamVid").rglob("*.*"))) == 16
    names = [
        "".join(file.stem for file in files(tmp_path / f"data/{part}/labels")) for part in ("train", "fit", "test")
    ]
    assert names == ["01", "2367", "45"]
    assert np.array_equal(np.load(tmp_path / "data/fit/images/2.npy"), picture())
    assert np.load(tmp_path / "data/fit/labels/2.npy")[0, :4].tolist() == [0, 10, 255, 3]

    (tmp_path / "cut.zip").write_bytes((tmp_path / "master.zip").read_bytes()[:-100])
    with pytest.raises(InputError, match="whole zip"):
        download_camvid(f"{server}/cut.zip", tmp_path / "other")


def test_cityscapes_ids_become_classes_and_frames_shrink(tmp_path):
    ids = np.uint8([0, 7, 8, 9, 17, 18, 19, 26, 28, 29, 31, 33]).repeat(4)
    for split, count in (("train", 1), ("val", 5)):
        for number in range(count):
            name = f"{split}/ulm/ulm_{number:06}_000019"
            save(picture(shape=(24, 48)), tmp_path / f"leftImg8bit/{name}_leftImg8bit.png")
            save(np.tile(ids, (24, 1)), tmp_path / f"gtFine/{name}_gtFine_labelIds.png")
            save(picture(shape=(24, 48)), tmp_path / f"gtFine/{name}_gtFine_color.png")
    prepare(DATASETS["cityscapes"], tmp_path, 6, tmp_path / "data")

    assert [len(files(tmp_path / f"data/{part}/images")) for part in ("train", "fit", "test")] == [1, 4, 1]
    labels = np.load(tmp_path / "data/test/labels/ulm_000004_000019_leftImg8bit.npy")
    assert labels.tolist() == [[255, 0, 1, 255, 5, 255, 6, 13, 15, 255, 16, 18]] * 6
    with pytest.raises(InputError, match="should hold train, trainannot"):
        prepare(DATASETS["camvid"], tmp_path, 6, tmp_path / "other")


@pytest.mark.parametrize("name", ["FCN-8", "SegNet"])
def test_an_architecture_takes_any_size_and_uses_all_its_weights(name):
    network = Segmenter(name, 5)
    scores = network(torch.rand(2, 3, 20, 40))
    scores.square().mean().backward()
    assert scores.shape == (2, 5, 20, 40)
    assert all(weight.grad.any() for weight in network.parameters())


def test_augmentation_moves_labels_with_their_pixels():
    labels = torch.ones(16, 48, 64, dtype=torch.uint8)
    labels[:, :30, :20] = 0
    inputs, targets = seeded(lambda: augment(labels[..., None].expand(-1, -1, -1, 3) * 200, labels))
    assert set(targets.unique().tolist()) == {0, 1, 255}
    assert ((inputs[:, 0] > 0.35) == (targets == 1)).float().mean() > 0.98
    assert 0 < (targets[:, 15, 12] == 0).sum() < 16  # Some are mirrored.


def write_or_fail(text, needed, target):
    target.write_text(needed.read_text() + text)
    if text == "fail":
        raise InputError("failed")


@pytest.mark.parametrize("workers", [1, 2])
def test_jobs_wait_for_their_needs_resume_and_leave_no_half_result(tmp_path, workers):
    a, b, c, d = (tmp_path / name for name in "abcd")
    a.write_text("kept ")
    jobs = [Job(a, Path.touch), Job(b, partial(write_or_fail, "b", a), [a])]
    last = Job(d, partial(write_or_fail, "d", c), [c])
    with pytest.raises(InputError, match="failed"):
        run_jobs([*jobs, Job(c, partial(write_or_fail, "fail", b), [b]), last], workers)
    assert b.exists() and not c.exists() and not d.exists()
    run_jobs([*jobs, Job(c, partial(write_or_fail, "c", b), [b]), last])
    assert d.read_text() == "kept bcd"
    assert sorted(tmp_path.iterdir()) == [a, b, c, d]

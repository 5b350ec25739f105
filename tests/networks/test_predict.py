import nibabel
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from typer.testing import CliRunner

from segtrust import InputError
from segtrust.cli import app
from segtrust.cli.network_options import Running
from tests.conftest import SHARED
from tests.networks.made import mixed, picture, write_onnx


def segtrust(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images" / "town").mkdir(parents=True)
    for seed, name in enumerate(["a", "b.1", "town/a"]):
        Image.fromarray(picture(seed)).save(f"images/{name}.png")
    return write_onnx("net.onnx")


def test_predict_keeps_names_and_takes_every_option(weights):
    options = "--half --mean 0.1,0.2,0.3 --std 0.5 --tile 16x20 --overlap 0.5 --batch-size 2 --device cpu"
    assert "3 images" in segtrust("predict", "net.onnx", "images", "-o", "outputs", *options.split())
    for seed, name in enumerate(["a", "b.1", "town/a"]):
        scores = np.load(f"outputs/{name}.npy")
        assert scores.dtype == np.float16
        assert_allclose(scores, mixed(weights, (picture(seed) / 255 - [0.1, 0.2, 0.3]) / 0.5), atol=5e-3)


def test_a_bad_image_does_not_stop_the_rest(weights, tmp_path):
    (tmp_path / "images" / "a.png").write_text("damaged")
    with pytest.raises(InputError, match=r"1 of 3 images failed \(a\)"):
        segtrust("predict", "net.onnx", "images", "-o", "outputs")
    assert sorted(path.name for path in (tmp_path / "outputs").rglob("*.*")) == ["a.npy", "b.1.npy"]


def test_predict_never_writes_over_images_or_saves_overflow(weights):
    np.save("one.npy", picture())
    for images, folder in (("images", "images"), ("one.npy", ".")):
        with pytest.raises(InputError, match="another folder"):
            segtrust("predict", "net.onnx", images, "-o", folder)
    with pytest.raises(InputError, match="Leave out --half"):
        segtrust("predict", "net.onnx", "images", "-o", "outputs", "--half", "--std", "1e-7")


def test_nnunet_channels_become_one_volume_in_zyx_order(tmp_path):
    weights = write_onnx(tmp_path / "net.onnx", (1, 2, "z", "y", "x"))
    volume = picture(shape=(5, 6, 7), bands=2)
    (tmp_path / "images").mkdir()
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "T1", "1": "T2"}}')
    for band in range(2):
        nibabel.save(nibabel.Nifti1Image(volume[..., band].T, np.eye(4)), tmp_path / f"images/case_000{band}.nii.gz")
    segtrust("predict", tmp_path / "net.onnx", tmp_path / "images", "-o", tmp_path / "outputs")
    assert_allclose(np.load(tmp_path / "outputs" / "case.npy"), mixed(weights, volume), atol=1e-3)


def test_network_options_are_not_ignored_beside_a_folder(weights):
    assert Running().outputs("images") == "images"
    with pytest.raises(InputError, match="not a network"):
        Running(mean="0.5").outputs("images")


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "folder", "prepare"),
    [
        ("strong", "camvid/val", lambda path: np.asarray(Image.open(path)).transpose(2, 0, 1) / 255),
        ("hippocampus", "hippocampus/images", lambda path: nibabel.load(path).get_fdata().T[None]),
    ],
)
def test_real_networks_need_no_options(tmp_path, name, folder, prepare):
    network, image = SHARED / "networks" / f"{name}.onnx", min((SHARED / folder).iterdir())
    session = onnxruntime.InferenceSession(network)
    logits = session.run(None, {session.get_inputs()[0].name: prepare(image)[None].astype(np.float32)})[0][0]
    segtrust("predict", network, image, "-o", tmp_path)
    assert_allclose(np.load(next(tmp_path.iterdir())), logits, atol=1e-4)

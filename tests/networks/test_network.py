import json
import pickle
import subprocess
import sys
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

from segtrust import InputError, Network
from segtrust.networks.outputs import as_outputs
from tests.networks.made import as_batch, expected, mixed, picture, small, write_onnx


def recording(batches):
    return lambda batch: batches.append(tuple(batch.shape)) or batch


@pytest.mark.parametrize(
    "wrap",
    [
        lambda scores: scores,
        lambda scores: scores.numpy(),
        lambda scores: scores.double(),
        lambda scores: (scores, -scores),
        lambda scores: OrderedDict(aux=-scores, out=scores),
        lambda scores: SimpleNamespace(logits=scores),
    ],
)
def test_scores_are_found_in_what_networks_return(wrap):
    module = small().eval()
    scores = Network(lambda batch: wrap(module(batch)))(picture())
    assert scores.dtype == np.float32
    assert_allclose(scores, expected(module, picture()), atol=1e-6)


def test_a_module_runs_in_evaluation_mode_and_keeps_each_layers_mode():
    module = small()
    module[2].eval()
    scores = Network(module)(picture())
    assert [layer.training for layer in module.modules()] == [True, True, True, False, True]
    assert module[1].num_batches_tracked == 0
    assert_allclose(scores, expected(module, picture()), atol=1e-6)


def test_a_network_keeps_to_the_thread_limit(monkeypatch):
    monkeypatch.setattr("segtrust._runtime.parallel._limit", 1)
    before = torch.get_num_threads()
    assert Network(lambda batch: batch * 0 + torch.get_num_threads())(picture()).max() == 1
    assert torch.get_num_threads() == before


def test_a_bfloat16_module_gets_its_own_type():
    assert_allclose(Network(small().bfloat16())(picture()), expected(small(), picture()), atol=0.03)


def test_only_8_bit_pictures_are_scaled_before_mean_and_std():
    image, volume = picture(), picture(shape=(5, 6, 7), bands=1)
    network = Network(lambda batch: batch, mean="0.1,0.2,0.3", std=0.5)
    assert_allclose(network(image), np.moveaxis((image / 255 - [0.1, 0.2, 0.3]) / 0.5, -1, 0), atol=1e-6)
    assert_allclose(Network(lambda batch: batch)(image.astype(np.uint16)), np.moveaxis(image, -1, 0))
    assert_allclose(Network(lambda batch: batch)(volume), np.moveaxis(volume, -1, 0))


def test_coarse_scores_are_resized_and_a_missing_class_axis_is_added():
    coarse = as_batch(picture())[:, :, ::4, ::4].contiguous()
    by_pillow = [Image.fromarray(plane).resize((32, 24), Image.Resampling.BILINEAR) for plane in coarse[0].numpy()]
    assert_allclose(Network(lambda batch: batch[:, :, ::4, ::4])(picture()), np.stack(by_pillow), atol=1e-5)
    assert Network(lambda batch: batch[:, 0])(picture()).shape == (1, 24, 32)


@given(
    sides=st.lists(st.tuples(st.integers(1, 14), st.integers(3, 9)), min_size=2, max_size=3),
    overlap=st.sampled_from([None, 0, 0.5]),
    batch_size=st.integers(1, 4),
)
def test_tiles_of_a_pixelwise_network_blend_to_the_whole(sides, overlap, batch_size):
    shape, tile = zip(*sides, strict=True)
    image, batches = picture(shape=shape).astype(np.float32), []
    network = Network(recording(batches), tile=tile, overlap=overlap, batch_size=batch_size)
    assert_allclose(network._run([image])[0], np.moveaxis(image, -1, 0), rtol=1e-5)
    assert {batch[2:] for batch in batches} == {tile}
    assert {batch[0] for batch in batches[:-1]} <= {batch_size}


def test_overlap_hides_the_seams():
    image = picture(shape=(96, 96))
    whole = expected(small(), image)
    errors = [np.abs(Network(small(), tile=32, overlap=share)(image) - whole).max() for share in (0, None)]
    assert errors[1] < errors[0] / 20


def test_sources_run_in_batches_of_one_size_and_a_bad_image_fails_alone(tmp_path):
    shapes, batches = [(24, 32)] * 4 + [(16, 16)] + [(24, 32)] * 3, []
    for i, shape in enumerate(shapes):
        Image.fromarray(picture(i, shape)).save(tmp_path / f"{i}.png")
    (tmp_path / "7.png").write_bytes(b"no picture")
    scores_of = Network(recording(batches), batch_size=3)._score_column(sorted(tmp_path.iterdir()))
    for i in range(7):
        assert_allclose(scores_of(i)(), as_batch(picture(i, shapes[i]))[0], atol=1e-6)
    assert [batch[0] for batch in batches] == [3, 1, 1, 1, 1]
    with pytest.raises(InputError, match="7.png"):
        scores_of(7)()


def test_a_network_without_images_and_a_mistyped_folder_are_told_apart():
    with pytest.raises(InputError, match="needs the images"):
        as_outputs(small())._require_images(None)
    with pytest.raises(InputError, match="no such file or folder"):
        as_outputs("labeled/outputs")._require_images(None)


def test_sources_travel_to_workers_which_load_the_network_once(tmp_path):
    weights = write_onnx(tmp_path / "net.onnx")
    scores_of = Network(tmp_path / "net.onnx", std=2, batch_size=2)._score_column([picture(0), picture(1)])
    assert_allclose(pickle.loads(pickle.dumps(scores_of(0)))(), mixed(weights, picture(0) / 510), atol=1e-6)
    (tmp_path / "net.onnx").unlink()
    assert_allclose(pickle.loads(pickle.dumps(scores_of(1)))(), mixed(weights, picture(1) / 510), atol=1e-6)


def test_assessing_follows_the_settings_of_the_fitting(caplog):
    fitted = Network(small(), mean=0.5, std=(0.2, 0.3, 0.4), tile=16)
    stored = json.loads(json.dumps(fitted._stored_settings))
    assert_allclose(as_outputs(small(), stored)(picture()), fitted(picture()))
    assert as_outputs(Network(small(), mean=0.5), stored)._stored_settings == stored
    assert not caplog.records
    with pytest.raises(InputError, match=r"mean=\(0.5,\), and now mean=\(0.4,\)"):
        as_outputs(Network(small(), mean=0.4), stored)
    as_outputs(Network(small(seed=1), tile=8), stored)
    assert "now tile=(8,)" in caplog.text
    assert "not the network that the model was fitted on" in caplog.text


def test_the_fingerprint_follows_weights_and_settings_and_never_vouches_for_a_function():
    assert Network(small())._fingerprint == Network(small(), batch_size=4)._fingerprint
    others = [Network(small()), Network(small(1)), Network(small(), std=2), Network(torch.relu), Network(torch.relu)]
    assert len({network._fingerprint for network in others}) == 5


def test_outputs_that_are_no_network_pass_through_without_pytorch(tmp_path):
    torch.save(torch.zeros(4, 8, 8), tmp_path / "scores.pt")
    (tmp_path / "config.json").write_text("{}")
    write_onnx(tmp_path / "net.onnx")
    (tmp_path / "data").mkdir()
    code = """import sys, numpy
from segtrust.networks.outputs import as_outputs
for outputs in (".", "scores.pt", "data/typo", "typo", "a/b.npy", "s3://bucket/outputs", [], numpy.zeros(3)):
    assert as_outputs(outputs) is outputs, outputs
assert as_outputs("net.onnx")(numpy.zeros((8, 8, 3), "uint8")).shape == (4, 8, 8)
assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda batch: batch.argmax(1), {}, "before the argmax"),
        (lambda batch: batch.movedim(1, -1), {}, r"\(batch, classes, \*spatial\)"),
        (lambda batch: batch.mean((2, 3)), {}, r"returns \(1, 3\)"),
        (lambda batch: {"masks": batch}, {}, "without 'out' or 'logits'"),
        (lambda batch: batch.view(7, 7), {}, r"size \(24, 32\) with 3 bands.*--tile.*RuntimeError"),
        (torch.relu, {"mean": (123.7, 116.3, 103.5)}, "divide mean and std by 255"),
        (torch.relu, {"mean": (0.1, 0.2)}, "2 values and the image 3 bands"),
        (torch.relu, {"mean": "imagenet"}, "takes a number"),
        (torch.relu, {"std": 0}, "above 0"),
        (torch.relu, {"tile": (8, 8, 8)}, "3 sides"),
        (torch.relu, {"tile": 0}, "one side or one for each axis"),
        (torch.relu, {"tile": 10**6}, "at most"),
        (torch.relu, {"overlap": 0.5}, "give tile as well"),
        (torch.relu, {"tile": 8, "overlap": 4}, "share of the tile"),
        (torch.relu, {"batch_size": 0}, "1 or more"),
        (torch.relu, {"device": "abacus"}, "abacus"),
        (3, {}, "not a network"),
    ],
)
def test_mistakes_name_their_remedy(model, options, message):
    with pytest.raises(InputError, match=message):
        Network(model, **options)(picture())


@pytest.mark.gpu
def test_a_module_is_copied_to_the_device_and_scores_stay_there():
    module = small()
    scores = Network(module, device="cuda")(picture())
    assert scores.is_cuda and not module[0].weight.is_cuda
    assert_allclose(scores.cpu(), expected(module, picture()), atol=1e-2)
    assert_allclose(Network(module, device="cuda", tile=(24, 32))(picture()), scores.cpu(), atol=1e-2)

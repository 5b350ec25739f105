import hashlib

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose
from onnx import helper

from segtrust import InputError, Network
from tests.networks.made import as_batch, expected, mixed, picture, small, write_onnx


@pytest.mark.parametrize(
    ("shape", "bands_last"),
    [
        (("n", 3, "h", "w"), False),
        ((1, 3, 24, 32), False),
        (("n", "h", "w", 3), True),
        ((1, 24, 32, 3), True),
        ((3, 3, 24, 32), False),
        ((-1, 3, 24, 32), False),
    ],
)
def test_onnx_in_either_layout_and_with_a_fixed_batch(tmp_path, shape, bands_last):
    weights = write_onnx(tmp_path / "net.onnx", shape, bands_last)
    scores = Network(tmp_path / "net.onnx")._run([picture(0), picture(1)])
    assert_allclose(scores, [mixed(weights, picture(i) / 255) for i in range(2)], atol=1e-6)


def test_onnx_of_fixed_size_names_the_tile_that_works(tmp_path):
    weights = write_onnx(tmp_path / "net.onnx", (1, 3, 16, 40))
    with pytest.raises(InputError, match="--tile 16x40"):
        Network(tmp_path / "net.onnx")(picture())
    assert_allclose(Network(tmp_path / "net.onnx", tile="16x40")(picture()), mixed(weights, picture() / 255), atol=1e-5)


def test_onnx_mistakes(tmp_path):
    write_onnx(tmp_path / "net.onnx")
    with pytest.raises(InputError, match="2D with 1 bands"):
        Network(tmp_path / "net.onnx")(picture(bands=1))
    with pytest.raises(InputError, match="cannot use the device mps"):
        Network(tmp_path / "net.onnx", device="mps")(picture())
    (tmp_path / "net.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError, match="net.onnx: the network cannot be loaded"):
        Network(tmp_path / "net.onnx")(picture())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_saved_in_training_mode(tmp_path):
    torch.jit.script(small()).save(tmp_path / "net.pt")
    assert_allclose(Network(tmp_path / "net.pt", device="cpu")(picture()), expected(small(), picture()), atol=1e-6)


def test_an_exported_program_says_that_it_is_unpickled(tmp_path, caplog):
    torch.export.save(torch.export.export(small().eval(), (as_batch(picture()),)), tmp_path / "net.pt2")
    assert_allclose(Network(tmp_path / "net.pt2", device="cpu")(picture()), expected(small(), picture()), atol=1e-6)
    assert "unpickles" in caplog.text


def test_a_pickled_module_is_refused(tmp_path):
    torch.save(small(), tmp_path / "net.pt")
    with pytest.raises(InputError, match="never unpickled"):
        Network(tmp_path / "net.pt")


@pytest.mark.parametrize("home", ["my_networks", "my_networks.py"])
def test_python_names_a_module_a_builder_or_a_function(tmp_path, monkeypatch, home):
    (tmp_path / "my_networks.py").write_text(
        "from tests.networks.made import small\nmodule = small().eval()\ndef forward(batch): return module(batch.cpu())"
    )
    monkeypatch.chdir(tmp_path)
    for name in ("forward", "module", "small"):
        assert_allclose(Network(f"{home}:{name}", device="cpu")(picture()), expected(small(), picture()), atol=1e-6)
    with pytest.raises(InputError, match="no network called other"):
        Network(f"{home}:other")(picture())
    with pytest.raises(InputError, match="cannot be loaded.*absent"):
        Network(f"absent_{home}:module")(np.zeros((8, 8, 3)))


def write_heads(path, heads, factor=2, **saving):
    """A network whose main head multiplies the image. `heads` gives each output's name and what it is."""
    operations = {
        "main": ("Mul", ["x", "factor"], {}),
        "other": ("Neg", ["x"], {}),
        "coarse": ("MaxPool", ["x"], {"kernel_shape": [2, 2], "strides": [2, 2]}),
        "mask": ("ArgMax", ["x"], {"axis": 1}),
    }
    nodes = [helper.make_node(*operations[kind][:2], [name], **operations[kind][2]) for name, kind in heads.items()]
    types = {name: onnx.TensorProto.INT64 if kind == "mask" else onnx.TensorProto.FLOAT for name, kind in heads.items()}
    graph = helper.make_graph(
        nodes,
        "heads",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info(name, kind, ["n", None, None, None]) for name, kind in types.items()],
        [onnx.numpy_helper.from_array(np.full((3, 1, 1), factor, np.float32), "factor")],
    )
    path.parent.mkdir(exist_ok=True)
    onnx.save_model(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path, **saving)
    return path


@pytest.mark.parametrize(
    "heads",
    [
        {"aux_1": "other", "7": "main"},
        {"7": "other", "output": "main"},
        {"out": "mask", "7": "main"},
        {"7": "coarse", "8": "main"},
    ],
)
def test_the_main_head_of_an_onnx_file_is_found(tmp_path, heads):
    assert_allclose(Network(write_heads(tmp_path / "a.onnx", heads))(picture()), 2 * as_batch(picture())[0], atol=1e-6)


def test_heads_that_look_alike_are_refused_with_a_remedy_that_works(tmp_path):
    path = write_heads(tmp_path / "a.onnx", {"7": "other", "8": "main"})
    with pytest.raises(InputError, match="outputs 7, 8.*extract_model"):
        Network(path)(picture())
    onnx.utils.extract_model(str(path), str(tmp_path / "main.onnx"), ["x"], ["8"])
    assert_allclose(Network(tmp_path / "main.onnx")(picture()), 2 * as_batch(picture())[0], atol=1e-6)


@pytest.mark.parametrize("location", ["a.onnx.data", "weights.bin", "w" * 200])
def test_the_hash_covers_weights_in_other_files(tmp_path, location):
    saving = {"save_as_external_data": True, "location": location, "size_threshold": 0}
    paths = [write_heads(tmp_path / str(i) / "a.onnx", {"y": "main"}, n, **saving) for i, n in enumerate((2, 2, 3))]
    first, same, other = (Network(path)._stored_settings["weights"] for path in paths)
    assert first == same != other


def test_the_hash_of_a_single_file_is_the_one_that_stored_models_hold(tmp_path):
    path = write_heads(tmp_path / "a.onnx", {"y": "main"})
    assert (
        Network(path)._stored_settings["weights"]
        == hashlib.sha256(hashlib.sha256(path.read_bytes()).digest()).hexdigest()
    )

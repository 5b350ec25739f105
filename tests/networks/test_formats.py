import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from segtrust import InputError, Network
from tests.networks.made import as_batch, expected, mixed, picture, small, write_onnx


@pytest.mark.parametrize(
    ("shape", "bands_last"),
    [(("n", 3, "h", "w"), False), ((1, 3, 24, 32), False), (("n", "h", "w", 3), True), ((1, 24, 32, 3), True)],
)
def test_onnx_in_either_layout_and_with_a_fixed_batch(tmp_path, shape, bands_last):
    weights = write_onnx(tmp_path / "net.onnx", shape, bands_last)
    scores = Network(tmp_path / "net.onnx").run([picture(0), picture(1)])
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

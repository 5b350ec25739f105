"""The backbone: its weights, its cache, and frames of every form."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from segtrust import InputError
from segtrust.networks import backbone as backbones
from segtrust.networks.backbone import Backbone
from segtrust.networks.embedding_cache import cache_folder, cached
from segtrust.networks.encoder import Encoder
from segtrust.opinions.patches import Patching
from tests.scenes import scene, scenes

CPU = torch.device("cpu")
PICTURE = scene(0, shape=(28, 40))[2][None]


def test_features_are_the_models_own_middle_and_last_layer(backbone):
    pixels = (torch.from_numpy(PICTURE) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        layers = transformers.Dinov2Model.from_pretrained(backbone)(
            pixels.permute(0, 3, 1, 2), output_hidden_states=True
        ).hidden_states
    expected = torch.cat([torch.nn.functional.layer_norm(layers[i][:, 1:], (16,)) for i in (1, 2)], -1)
    np.testing.assert_allclose(Backbone(backbone).embed(PICTURE, (7, 10)), expected.view(1, 7, 10, 32), atol=0.06)


def test_the_own_forward_pass_and_the_general_one_agree(backbone, monkeypatch):
    pictures = np.stack(scenes(9, shape=(30, 50))[2])  # More than one pass takes.
    own = Encoder(str(backbone), CPU, torch.float32).embed(pictures, (11, 13))
    monkeypatch.setattr("segtrust.networks.encoder.is_plain_dinov2", lambda *_: False)
    general = Encoder(str(backbone), CPU, torch.float32)
    np.testing.assert_allclose(own, [general.embed(each[None], (11, 13))[0] for each in pictures], atol=4e-3)


def test_a_convolutional_network_serves_too_and_a_text_model_does_not(tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(tmp_path / "resnet")
    assert Backbone(tmp_path / "resnet").embed(PICTURE, (3, 4)).shape == (1, 3, 4, 12)
    text = transformers.BertConfig(
        hidden_size=4, num_hidden_layers=1, num_attention_heads=1, vocab_size=9, intermediate_size=4
    )
    transformers.BertModel(text).save_pretrained(tmp_path / "text")
    with pytest.raises(InputError, match="no image model"):
        Backbone(tmp_path / "text").embed(PICTURE, (3, 4))


def test_dinov2_runs_without_importing_transformers(backbone):
    code = (
        "import sys, numpy; from segtrust.networks.backbone import Backbone;"
        f"Backbone({str(backbone)!r}, device='cpu').embed(numpy.zeros((1, 9, 9, 3), 'uint8'), (2, 2));"
        "assert 'torch' in sys.modules and 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_remote_code_never_runs(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "custom")
    (folder / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}'
    )
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="cannot be loaded"):
        Backbone(folder).embed(PICTURE, (2, 2))
    assert not (tmp_path / "ran").exists()


def test_offline_the_message_says_how_to_bring_the_weights(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    backbones._folder.cache_clear()
    with pytest.raises(InputError, match=r"hf download facebook/dinov2-small --revision \w{40} .*--backbone none"):
        Backbone("dinov2").check()


def test_the_cache_keeps_its_limit_and_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SEGTRUST_CACHE_GB", "0.0001")
    computed = []

    def get(key):
        return cached([bytes([key])], lambda: computed.append(key) or np.full(10_000, key, np.uint8))[0]

    for key in range(1, 40):
        assert (get(key), get(0)) == (key, 0)
        assert sum(file.stat().st_size for file in cache_folder().iterdir()) <= 100_000
    assert sorted(computed) == list(range(40))
    for file in cache_folder().iterdir():
        file.write_bytes(b"damaged")
    assert get(39) == 39
    monkeypatch.setenv("SEGTRUST_CACHE_GB", "0")
    shutil.rmtree(cache_folder())
    assert get(5) == 5 and not cache_folder().exists()


@pytest.mark.parametrize(("shape", "axis"), [((30, 50), 0), ((700, 1100), 0), ((20, 7, 30), 1)])
def test_tiles_and_slices_cover_a_frame_once_and_in_place(shape, axis):
    class MeanColour:
        def embed(self, pictures, grid):
            assert grid[0] * grid[1] <= 1.25 * 256
            means = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(pictures).permute(0, 3, 1, 2).float(), grid)
            return means.permute(0, 2, 3, 1).numpy()

    classes = (np.indices(shape)[-1] > 0.3 * shape[-1]) ^ (np.indices(shape)[0] > 0.6 * shape[0])
    image, patching = np.uint16(4000) * classes[..., None], Patching(axis, 256)
    seen = np.zeros(patching.grid(shape), int)
    for piece in patching.pieces(MeanColour(), image, None):
        seen[piece[:3]] += 1
        shares = patching.class_shares(classes.astype(np.int16), piece, 2).mean(3)
        assert np.abs(shares[..., 1] - piece.features[..., 0] / 255).mean() < 0.03
    assert (seen == 1).all()

"""DINOv2 in each precision, against `transformers` and plain PyTorch in float32."""

import os
import subprocess
import sys

import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

import segtrust
from segtrust.networks import onednn
from segtrust.networks.backbone import _has_bfloat16
from segtrust.networks.dinov2 import Dinov2, is_plain_dinov2
from segtrust.networks.int8 import Int8Linear, int8_attention

needs_int8 = pytest.mark.skipif(not onednn.IS_USABLE, reason="needs an x86 processor")
needs_bfloat16 = pytest.mark.skipif(not _has_bfloat16(torch.device("cpu")), reason="needs bfloat16 instructions")


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Wide enough for int8, with no weight left at its neutral first value."""
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=128, num_hidden_layers=3, num_attention_heads=2, image_size=20, patch_size=4)
    model = Dinov2Model(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += (0.3 if weight.ndim == 1 else 0.08) * torch.randn_like(weight)
    model.save_pretrained(folder := tmp_path_factory.mktemp("wide"))
    return model, str(folder)


@pytest.mark.parametrize("shape", [(3, 3, 20, 28), (1, 3, 84, 100)])
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [
        (torch.float32, 1e-5),
        pytest.param(torch.bfloat16, 0.03, marks=needs_bfloat16),
        pytest.param(torch.int8, 0.05, marks=needs_int8),
    ],
)
def test_hidden_states_are_those_of_transformers_on_any_number_of_threads(model, shape, precision, tolerance):
    (reference, folder), pixels = model, torch.randn(shape, generator=torch.Generator().manual_seed(1))
    expected, config = reference(pixels, output_hidden_states=True).hidden_states[2:], reference.config.to_dict()
    assert is_plain_dinov2(folder, config) and not is_plain_dinov2(folder, config | {"use_swiglu_ffn": True})
    ours = Dinov2(folder, config, precision)
    try:
        for count in (1, 3):
            segtrust.set_threads(count)
            with torch.inference_mode():
                assert max(relative_error(*pair) for pair in zip(ours(pixels), expected, strict=True)) < tolerance
    finally:
        segtrust.set_threads(None)


@needs_int8
def test_a_linear_layer_serves_tokens_of_any_scale():
    torch.manual_seed(0)
    weight, bias = torch.randn(40, 128), torch.randn(40)
    weight[0] = 0
    inputs = torch.randn(5, 128) * torch.tensor([[0], [1e-3], [1], [1e3], [1]]) + torch.tensor(
        [[0], [0], [0], [0], [9]]
    )
    for found, expected in zip(Int8Linear(weight, bias)(inputs), inputs @ weight.T + bias, strict=True):
        assert relative_error(found, expected) < 0.02


@needs_int8
def test_the_largest_products_do_not_overflow_with_avx2():
    code = """
import torch
from segtrust.networks.int8 import Int8Linear
inputs = torch.ones(64, 128).index_fill(1, torch.tensor([0]), 0)
assert (Int8Linear(torch.ones(32, 128), torch.zeros(32))(inputs) - 127).abs().max() < 1.5
"""
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})


@needs_int8
def test_attention_keeps_many_faint_weights_beside_a_strong_one():
    # The first key has a thousand times the weight of each of the thousand others, so the result is one half.
    query, key, value = torch.ones(1, 1001, 4), torch.zeros(1, 1001, 4), torch.ones(1, 1001, 4)
    key[0, 0], value[0, 0] = torch.tensor(1000.0).log() / 2, 0
    value[0, 1:] += torch.randn(1000, 4, generator=torch.Generator().manual_seed(0)) / 10
    assert (int8_attention(query, key, value) - 0.5).abs().max() < 0.02

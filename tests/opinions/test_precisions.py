"""DINOv2 in each precision, against `transformers` and plain PyTorch in float32."""

import numba
import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

import segtrust
from segtrust._kernels import dense_int8
from segtrust._kernels.simd import HAS_BYTE_PRODUCTS
from segtrust.networks.backbone import _has_bfloat16
from segtrust.networks.dinov2 import Dinov2, is_plain_dinov2
from segtrust.networks.int8 import Int8Block, _attend

needs_int8 = pytest.mark.skipif(not HAS_BYTE_PRODUCTS, reason="needs an x86 processor")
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


@numba.njit
def int8_product(inputs, weights, bias):
    return dense_int8.product(inputs, dense_int8.packed(weights), bias)


@needs_int8
def test_a_product_serves_tokens_of_any_scale():
    random = np.random.default_rng(0)
    inputs, weights, bias = (random.standard_normal(shape, np.float32) for shape in ((5, 128), (64, 128), 64))
    weights[0] = 0
    inputs *= np.float32([[0], [1e-3], [1], [1e3], [1]])
    inputs[-1] += 9
    expected = inputs @ weights.T
    errors = np.linalg.norm(int8_product(inputs, weights, bias) - bias - expected, axis=1)
    assert (errors <= 0.02 * np.linalg.norm(expected, axis=1)).all()


@needs_int8
def test_no_sum_overflows_where_the_factors_are_parallel():
    """Each row meets itself and its negative. Some are dense, some sparse, and some fill only one of the sums."""
    random = np.random.default_rng(0)
    is_kept = random.random((256, 64)) < random.random((256, 1)) ** 2
    is_kept[:8], is_kept[8:16] = True, np.arange(64) < 2
    rows = np.float32(is_kept * random.choice([-1, 1], (256, 64)) * random.uniform(0.95, 1, (256, 64)))
    rows[::2] = np.abs(rows[::2])
    rows[::3, 2::4] = rows[::3, 3::4] = 0
    inputs = np.concatenate([rows, -rows])
    norms = np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(rows, axis=1))
    assert (np.abs(int8_product(inputs, rows, np.zeros(256, np.float32)) - inputs @ rows.T) <= 0.05 * norms).all()


@needs_int8
def test_attention_keeps_many_faint_weights_beside_a_strong_one():
    # The first key has a thousand times the weight of each of the thousand others, so the result is one half.
    heads, attended = np.ones((1001, 3 * 64), np.float32), np.empty((1001, 64), np.float32)
    _, key, value = np.split(heads, 3, axis=1)
    value += np.random.default_rng(0).normal(0, 0.1, value.shape)
    key[1:], key[0], value[0] = 0, np.log(1000) / 8, 0
    _attend(0, 1, 1001, heads, attended)
    assert np.abs(attended - 0.5).max() < 0.02


def test_layers_that_do_not_fit_never_reach_the_kernels():
    norm, square = (torch.ones(64), torch.zeros(64)), (torch.ones(64, 64), torch.zeros(64))
    with pytest.raises(ValueError, match="do not fit"):
        Int8Block([norm] * 2, [square] * 4, 1e-6)

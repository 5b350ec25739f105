import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from torch import nn

from segtrust import InputError, Network, choose_dropout_rate, dropout_passes, ensemble_passes
from tests.networks.made import expected, mixed, picture, seeded, small, write_onnx

ONES = np.ones((64, 64, 3), np.float32)


def assert_as_found(module, before):
    for layer, old in zip(module.modules(), before.modules(), strict=True):
        assert layer.training == old.training and not layer._forward_hooks
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("module", "options", "share"),
    [
        (nn.Sequential(nn.MaxPool2d(1), nn.Dropout(0.3)), {}, 0.3),
        (nn.Sequential(nn.MaxPool2d(1), nn.Dropout(0.3)), {"rate": 0.5}, 0.5),
        (nn.Sequential(nn.MaxPool2d(1), nn.Dropout(0.0)), {}, 0.1),
        (nn.MaxPool2d(1, return_indices=True), {"rate": 0.2}, 0.2),
        (nn.Sequential(nn.Identity(), nn.Sequential(nn.Identity())), {"layers": ["1.*"], "rate": 0.4}, 0.4),
    ],
)
def test_the_asked_share_is_dropped_and_the_rest_scaled_up(module, options, share):
    passes = np.stack(list(dropout_passes(module, ONES, passes=3, **options)))
    assert passes.shape == (3, 3, 64, 64)
    assert (passes == 0).mean() == pytest.approx(share, abs=0.01)
    assert_allclose(passes[passes != 0], 1 / (1 - share), rtol=1e-6)


def test_channel_dropout_drops_whole_channels():
    passes = np.stack(list(dropout_passes(nn.Dropout2d(0.5), ONES, passes=8)))
    assert set(passes.mean((2, 3)).ravel()) == {0, 2}


@pytest.mark.parametrize("options", [{}, {"batch_size": 3}, {"tile": 16}])
def test_passes_differ_repeat_and_change_nothing(options):
    module, state = small(), torch.get_rng_state()
    before, network = copy.deepcopy(module), Network(module, **options)
    passes = []
    for scores in dropout_passes(network, picture(), passes=4):
        assert_as_found(module, before)
        passes.append(scores)
    assert len({scores.tobytes() for scores in passes}) == 4
    assert torch.equal(torch.get_rng_state(), state)
    assert_array_equal(list(dropout_passes(network, picture(), passes=4)), passes)
    assert not np.array_equal(next(dropout_passes(network, picture(), seed=1)), passes[0])


def test_batch_norm_stays_in_evaluation_mode():
    assert_allclose(next(dropout_passes(small(), picture(), rate=1e-9)), expected(small(), picture()), atol=1e-6)


def test_a_3d_module_without_pooling_is_dropped_after_its_strided_convolution():
    module = seeded(
        lambda: nn.Sequential(nn.Conv3d(1, 2, 1), nn.Conv3d(2, 2, 1, stride=2), nn.Upsample(scale_factor=2))
    )
    scores = next(dropout_passes(module, picture(shape=(16, 16, 16), bands=1), rate=0.5))
    assert (scores == 0).mean() == pytest.approx(0.5, abs=0.05)


def test_the_module_is_left_as_found_after_an_error():
    module = small().append(nn.Linear(5, 5))
    before = copy.deepcopy(module)
    with pytest.raises(InputError, match="failed on images"):
        next(dropout_passes(module, picture()))
    assert_as_found(module, before)


def test_passes_that_would_all_be_equal_are_refused():
    module = nn.Identity()
    with pytest.raises(InputError, match="no dropout, pooling"):
        dropout_passes(module, picture())
    module.auxiliary_head = nn.Dropout()
    with pytest.raises(InputError, match="None of the layers"):
        next(dropout_passes(module, picture()))
    with pytest.raises(InputError, match="no layer 'head'.*auxiliary_head"):
        dropout_passes(module, picture(), layers=["head"])
    with pytest.raises(InputError, match="PyTorch module itself"):
        dropout_passes(torch.relu, picture())
    with pytest.raises(InputError, match="between 0 and 1"):
        dropout_passes(small(), picture(), rate=0)


def test_the_chosen_rate_finds_wrong_pixels_best():
    module, image, rates = small(), picture(), (0.6, 0.05, 0.9)
    module[3].weight.data *= 20
    logits = expected(module, image)
    labels = (logits + np.random.default_rng(0).normal(0, 0.5, logits.shape)).argmax(0)

    def auroc(rate):
        passes = torch.from_numpy(np.stack(list(dropout_passes(module, image, 10, rate)))).softmax(1)
        return roc_auc_score((logits.argmax(0) != labels).ravel(), passes.var(0).mean(0).ravel())

    assert choose_dropout_rate(module, [labels], [image], rates=rates) == max(rates, key=auroc) != rates[0]
    with pytest.raises(InputError, match="right and wrong"):
        choose_dropout_rate(module, [logits.argmax(0)], [image], rates=rates)


def test_an_ensemble_mixes_runtimes_and_runs_one_member_at_a_time(tmp_path):
    weights = write_onnx(tmp_path / "net.onnx")
    passes = ensemble_passes([small(), Network(tmp_path / "net.onnx", std=2), tmp_path / "absent.onnx"], picture())
    assert_allclose(next(passes), expected(small(), picture()), atol=1e-6)
    assert_allclose(next(passes), mixed(weights, picture() / 510), atol=1e-6)
    with pytest.raises(InputError, match="absent.onnx"):
        next(passes)


@pytest.mark.gpu
def test_dropout_on_a_gpu_leaves_its_generator_alone():
    module, state = small().cuda(), torch.cuda.get_rng_state()
    first, second = dropout_passes(module, picture(), passes=2)
    assert first.is_cuda and not torch.equal(first, second)
    assert torch.equal(torch.cuda.get_rng_state(), state)

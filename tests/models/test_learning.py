"""The estimator's small parts against independent oracles."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

from segtrust._learn.folds import assign_folds
from segtrust._learn.logistic import fit_logistic, log_odds, sigmoid
from segtrust.data.frame import Frame
from segtrust.data.stack import Stack
from segtrust.models.default import gated
from segtrust.models.features import FeatureExtractor
from segtrust.models.heads.calibrator import Calibrator
from segtrust.segments.runs import spread_pixels
from segtrust.segments.scan import Scan
from tests.scenes import scene, softmax


@given(st.lists(st.integers(0, 12), min_size=1, max_size=60), st.integers(1, 12))
def test_folds_keep_groups_whole_in_contiguous_blocks_and_none_is_empty(groups, count):
    folds = assign_folds(np.array(groups), count)
    by_group = dict(zip(groups, folds, strict=True))
    assert [by_group[group] for group in groups] == folds.tolist()
    assert list(by_group.values()) == sorted(by_group.values())
    assert set(folds) == set(range(min(count, len(by_group))))


def test_logistic_regression_equals_scikit_learn():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 4))
    targets = rng.random(300) < sigmoid(rows @ [2, -1, 0, 0.5])
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-10).fit(rows, targets).coef_[0]
    np.testing.assert_allclose(fit_logistic(rows, targets, np.zeros(4), 2.0), expected, atol=1e-4)


def test_the_calibrator_mends_overconfidence_and_covers_nine_in_ten():
    rng = np.random.default_rng(0)
    chance = rng.random(40_000)
    estimate = ((1 - chance) / 2).astype(np.float32)
    iou = (rng.random(len(chance)) > chance) * rng.uniform(0.01, 1, len(chance))
    raw = sigmoid(2 * log_odds(chance) + 1)
    calibrator = Calibrator.fit(raw[::2], estimate[::2], iou[::2], len(iou) // 2)
    np.testing.assert_allclose(calibrator.p_false(raw), chance, atol=0.03)
    low, high = calibrator.interval(estimate[1::2])
    assert np.mean((low <= iou[1::2]) & (iou[1::2] <= high)) == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("specks", [20, 50, 62, 70, 80])
def test_specks_do_not_get_the_interval_of_organs(specks):
    rng = np.random.default_rng(0)
    estimate = np.concatenate([rng.uniform(0, 0.03, specks), rng.uniform(0.6, 0.85, 220 - specks)]).astype(np.float32)
    iou = np.where(estimate < 0.5, 0, estimate + rng.normal(0, 0.05, 220))
    low, high = Calibrator.fit(1 - estimate, estimate, iou, len(iou)).interval(np.float32([0.01, 0.75]))
    assert high[0] < 0.05 and 0.55 < low[1] < high[1] < 0.95


@pytest.mark.parametrize("rows", [1, 47, 48, 101])
def test_the_kernels_compute_the_network_that_pytorch_trains(rows):
    rng = np.random.default_rng(rows)
    weights = {
        name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in gated.weight_shapes(37, 5, 6).items()
    }
    own, rival = rng.integers(0, 5, (2, rows))
    inputs = gated.Segments(
        rng.normal(size=(rows, 37)).astype(np.float32), own, rival, *gated.class_nodes(own, rng.integers(1, 99, rows))
    )
    plain = gated.Operations(
        torch.addmm,
        lambda both: torch.nn.functional.silu(both[:, : gated.WIDTH]) * both[:, gated.WIDTH :],
        lambda table, chosen: table[chosen],
        lambda hidden, i: torch.zeros(i.nodes, gated.WIDTH).index_add(0, i.node, hidden * i.weight[:, None]),
    )
    tensors = gated.Segments(*map(torch.tensor, inputs[:-1]), inputs.nodes)
    expected = gated.forward({name: torch.tensor(weight) for name, weight in weights.items()}, tensors, plain)
    np.testing.assert_allclose(gated.forward(weights, inputs, gated.KERNELS), expected, atol=1e-4)


def test_scaling_standardises_and_zeroes_what_is_missing():
    features = np.random.default_rng(0).lognormal(0, 3, (500, 21)).astype(np.float32) * np.float32([1, -1] * 10 + [0])
    features[::7, 3] = np.nan
    scaled = gated.scaled(features, gated.fit_scaling(features))
    assert not scaled[::7, 3].any() and not scaled[:, 20].any()
    known = np.where(np.isnan(features), np.nan, scaled)[:, :20]
    np.testing.assert_allclose([np.nanmean(known, 0), np.nanstd(known, 0) - 1], 0, atol=0.02)


@pytest.mark.parametrize("shape", [(1, 24, 30), (12, 16, 21)])
def test_window_means_equal_means_over_the_middle_lines(shape):
    probabilities, rng = softmax(scene(0, shape=shape)[0]), np.random.default_rng(0)
    cells = -(-np.array(shape) // 4)
    low = rng.integers(0, cells, (9, 3))
    boxes = np.concatenate([low, rng.integers(low + 1, cells + 1)], 1).astype(np.int32)
    means = Scan(Stack([Frame(probabilities, "probabilities")]), 4).window_means(
        boxes[None], np.array([[2, 0]]), np.zeros(1, int), np.full(len(boxes), 2)
    )[0]
    lines = probabilities[:, min(2, shape[0] - 1) :: 4, 2::4]
    expected = [lines[[2, 0], z:z1, y:y1, 4 * x : 4 * x1].mean((1, 2, 3)) for z, y, x, z1, y1, x1 in boxes]
    np.testing.assert_allclose(means, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["logits", "probabilities"])
def test_a_bias_is_the_same_as_shifted_logits(kind):
    logits, labels, _ = scene(1)
    bias, labels = np.float32([1, -0.5, 0, 0.3]), labels.astype(np.int16)
    graph, view, _ = FeatureExtractor(4, 0).extract(
        Stack([Frame(logits if kind == "logits" else softmax(logits), kind, labels)]), bias
    )
    shifted = FeatureExtractor(4, 0).extract(Stack([Frame(logits + bias[:, None, None], "logits", labels)]))[1]
    np.testing.assert_allclose(view.features[:, 2:], shifted.features[:, 2:], rtol=1e-3, atol=1e-4)
    truly = [ndimage.mean(labels == c, graph.segment_map, np.arange(len(graph))) for c in range(4)]
    np.testing.assert_allclose(view.shares[:, 0], np.choose(graph.classes, truly), atol=1e-6)
    np.testing.assert_allclose(view.shares.sum(1), 1, atol=1e-6)


def test_spread_pixels_are_evenly_spaced_in_raster_order():
    graph = FeatureExtractor(0, 0).extract(Stack([Frame(scene(2, shape=(5, 20, 20))[0], "logits")]))[0]
    for segment, pixels in enumerate(spread_pixels(graph.runs, graph.sizes, 7)):
        own = np.argwhere(graph.segment_map == segment)
        np.testing.assert_array_equal(pixels, own[(np.arange(1, 14, 2) * len(own)) // 14])

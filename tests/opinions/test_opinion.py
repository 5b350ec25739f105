"""Opinions and their agreement, against plain definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.metrics import jaccard_score

import segtrust
from segtrust.data.opinion import GridOpinion
from segtrust.data.reading import as_frame
from segtrust.opinions.lookalikes import lookalike_logits
from segtrust.opinions.readout import OWN, TAUGHT, Patches, ReadOut, train
from segtrust.segments.agreement import PreparedOpinion, segment_pixels
from segtrust.segments.graph import build_graph
from segtrust.segments.proposals import coarse_view, misses, propose
from tests.reference.segments import describe
from tests.scenes import scene, softmax


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 14)), min_size=2, max_size=3))
def test_a_grid_is_interpolated_as_pytorch_does(sizes):
    cells, shape = zip(*sizes, strict=True)
    grid = np.random.default_rng(0).normal(size=(3, *cells)).astype(np.float32)
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    expected = torch.nn.functional.interpolate(torch.from_numpy(grid)[None], shape, mode=mode)[0].numpy()
    opinion = GridOpinion(np.moveaxis(grid, 0, -1), shape)
    np.testing.assert_allclose(opinion.logits_at(np.arange(np.prod(shape))), expected.reshape(3, -1).T, atol=1e-5)
    np.testing.assert_array_equal(opinion.predicted, expected.argmax(0))


@pytest.mark.parametrize("shape", [(48, 64), (10, 20, 24)])
def test_agreement_is_the_opinion_in_place_of_labels(shape):
    logits = scene(0, shape=shape)[0]
    other = logits + scene(1, shape=shape)[0] / 2
    frame = as_frame(logits)
    graph = build_graph(frame)
    found = PreparedOpinion(GridOpinion(np.moveaxis(other, 0, -1), shape), frame).agreement(
        graph, segment_pixels(graph)
    )

    def shares(log_odds, floor):
        return ((1 + floor) * np.exp(log_odds) - floor) / (1 + np.exp(log_odds))

    np.testing.assert_allclose(
        shares(found.segments[:, 4], 1e-3), describe(softmax(logits), other.argmax(0))[1]["iou"], atol=1e-4
    )
    hard = jaccard_score(other.argmax(0).ravel(), logits.argmax(0).ravel(), average=None)
    np.testing.assert_allclose(shares(found.classes[:, 0], 0.005), hard, atol=1e-4)
    own = np.take_along_axis(softmax(other), logits.argmax(0)[None], 0)[0]
    small, ids = graph.sizes <= 16, np.arange(len(graph))
    highest, mean = (each(own, graph.segment_map, ids) for each in (ndimage.maximum, ndimage.mean))
    np.testing.assert_allclose(shares(found.segments[:, 0], 1e-3)[small], highest[small], atol=1e-4)
    assert np.abs(shares(found.segments[:, 1], 1e-3) - mean).mean() < 0.05  # Large segments are sampled.


@pytest.mark.parametrize("recipe", [OWN, TAUGHT])
def test_a_read_out_learns_rare_classes_and_keeps_their_true_odds(recipe):
    rng = np.random.default_rng(0)
    classes = (rng.random(6000) < 0.05).astype(int)
    features = (rng.normal(size=(6000, 24)) + 0.6 * classes[:, None] + 3).astype(np.float16)
    shares = np.eye(2, dtype=np.float16)[classes][:, None].repeat(4, 1)
    members = [
        train(Patches(features, shares, np.ones(6000, np.float32)), np.arange(5000), recipe, seed) for seed in (0, 1)
    ]
    logits = ReadOut.mean(members).logits(features[None, None, 5000:])
    np.testing.assert_allclose(
        logits, np.mean([each.logits(features[None, None, 5000:]) for each in members], 0), atol=1e-4
    )
    rare = softmax(logits[0, 0, ::2].T)[1]
    assert rare[classes[5000:] == 1].mean() > 4 * rare[classes[5000:] == 0].mean() and 0.02 < rare.mean() < 0.1


def test_lookalikes_overrule_a_patch_that_looks_like_another_class():
    truth = (np.arange(12) >= 6) * np.ones((1, 12, 1), int)
    predicted = truth.copy()
    predicted[0, 2:4, 1:3] = 1
    features = np.tile(np.eye(2)[truth], 4) + np.random.default_rng(0).normal(0, 0.1, (1, 12, 12, 8))
    votes = lookalike_logits(features.astype(np.float16), np.eye(2, dtype=np.float32)[predicted])
    np.testing.assert_array_equal(votes.argmax(-1), truth)


def test_a_missed_object_is_proposed_and_a_fringe_is_not():
    y, x = np.indices((64, 96))
    found, missed = np.hypot(y - 20, x - 20), np.hypot(y - 44, x - 70)
    logit = np.maximum(8 - found, -1 - missed**2 / 40).clip(-9).astype(np.float32)
    frame = as_frame(logit, (found < 8) | (missed < 5) | (np.hypot(y - 55, x - 10) < 4))
    graph = build_graph(frame)
    proposals = propose(coarse_view(frame, graph.predicted), 0)
    (top, left, bottom, right), truth = proposals.boxes[0], misses(frame, graph, proposals, 0)
    assert proposals.classes.tolist() == [1] and 36 <= top < 44 < bottom <= 52 and 62 <= left < 70 < right <= 78
    assert truth.objects.tolist() == [1, 1] and truth.found.tolist() == [0]
    assert segtrust.segment_graph(logit).segment_map[44, 70] == 0

"""The PyTorch passes against the same oracle, on the CPU always and on a GPU where there is one."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import segtrust
from segtrust._runtime import tensors
from segtrust.data.frame import Frame
from segtrust.data.stack import Stack
from segtrust.models.features import FeatureExtractor
from segtrust.segments.graph import build_graph
from tests.scenes import scene, scenes, softmax
from tests.segments.oracle import assert_equals_reference
from tests.segments.test_graph import random_frame, seeds, shapes

pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def tensors_stay(monkeypatch):
    monkeypatch.setattr(tensors, "stays_on_device", lambda tensor: True)


@given(seeds, st.integers(2, 6), shapes, st.sampled_from([None, 1]))
def test_equals_the_reference(device, seed, classes, shape, levels):
    probabilities, labels = random_frame(seed, classes, shape, levels)
    frame = Frame(torch.tensor(probabilities, device=device), "probabilities", labels.astype(np.int16))
    assert_equals_reference(build_graph(frame), probabilities, labels, -1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_logits_with_classes_last_in_memory(device, dtype, tensors_stay):
    logits = torch.tensor(scene(3)[0], device=device).to(dtype).movedim(0, -1).contiguous().movedim(-1, 0)
    assert_equals_reference(segtrust.segment_graph(logits), softmax(logits.double().cpu().numpy()))


@pytest.mark.parametrize("classes, shape", [(4, (45, 61)), (40, (30, 33)), (3, (9, 21, 19))])
@pytest.mark.parametrize("kind", ["logits", "probabilities"])
@pytest.mark.parametrize("biased", [False, True])
def test_context_features_equal_those_of_the_kernels(device, classes, shape, kind, biased):
    logits, _, image = scene(5, classes, shape)
    rng = np.random.default_rng(0)
    scores, valid = logits if kind == "logits" else softmax(logits), np.indices(shape).sum(0) > 12
    scores[:, ~valid] = np.nan
    rest = {"image": image, "valid": valid, "heatmaps": {"mine": rng.random(shape, np.float32)}}
    bias = rng.standard_normal(classes, np.float32) if biased else None
    host, there = (
        FeatureExtractor(4, 3).extract(Stack([Frame(each, kind, **rest)]), bias)[1]
        for each in (scores, torch.tensor(scores, device=device))
    )
    np.testing.assert_allclose(there.features, host.features, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("convert", [lambda logits: logits, softmax])
def test_a_bad_score_is_refused(device, bad, convert, tensors_stay):
    scores = convert(scene(0)[0])
    scores[2, 19, 33] = bad
    with pytest.raises(segtrust.InputError, match="NaN or infinite"):
        segtrust.segment_graph(torch.tensor(scores, device=device))


def test_assess_gives_the_same_tables(device, estimator, tensors_stay):
    logits, _, image = scene(50)
    host, there = (estimator.assess(each, image, pixels=True) for each in (logits, torch.tensor(logits, device=device)))
    np.testing.assert_array_equal(there.segment_map, host.segment_map)
    np.testing.assert_allclose(there.segments.p_false, host.segments.p_false, atol=2e-3)
    assert np.abs(there.p_error - host.p_error).mean() < 1e-3


def test_fit_learns_where_the_scores_lie(device, tensors_stay):
    logits, labels, _ = scenes(6)
    fitted = segtrust.QualityEstimator().fit([torch.tensor(each, device=device) for each in logits], labels, quiet=True)
    assert fitted.validation["auroc"] > fitted.validation["entropy_auroc"]


def test_a_batch_on_the_device_equals_one_on_the_host(device, estimator, tensors_stay):
    logits, _, images = map(np.stack, scenes(3, 90))
    there = estimator.assess_batch(*(torch.tensor(each, device=device) for each in (logits, images)))
    for ours, theirs in zip(there, estimator.assess_batch(logits, images), strict=True):
        np.testing.assert_array_equal(ours.segment_map, theirs.segment_map)
        np.testing.assert_allclose(ours.segments.p_false, theirs.segments.p_false, atol=0.02)
        assert ours.miou == pytest.approx(theirs.miou, abs=2e-3)

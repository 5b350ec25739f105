import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from segtrust import InputError
from segtrust.metrics.calibration import calibration_error
from segtrust.metrics.patches import PatchMetrics
from segtrust.metrics.pixels import PixelMetrics
from tests.scenes import scene, softmax

SCALES = {
    "probability": lambda x: 1 / (1 + np.exp(3 - x)),
    "narrow and far from zero": lambda x: 1000 + x / 100,
    "many orders of magnitude": lambda x: np.exp(12 * x),
    "saturated": lambda x: np.minimum(x, 1),
    "twelve values": lambda x: x.round().clip(-5, 6),
    "constant": lambda x: 0 * x,
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("rate", [0.1, 0.0005])
def test_streamed_figures_agree_with_scikit_learn(scale, rate):
    rng, metrics = np.random.default_rng(0), PixelMetrics()
    wrong, labelled = rng.random((20, 8000)) < rate, rng.random((20, 8000)) < 0.9
    drift = np.linspace(-1, 1, 20)[:, None]
    scores = SCALES[scale]((rng.normal(size=wrong.shape) + 2.5 * wrong + drift).clip(-7, 7)).astype(np.float32)
    for frame in zip(scores, wrong, labelled, strict=True):
        metrics.add(*frame)
    found, scores, wrong = metrics.summary(), scores[labelled], wrong[labelled]
    false_rate, recall, _ = roc_curve(wrong, scores, drop_intermediate=False)
    order = np.argsort(scores)
    as_sure = np.searchsorted(scores[order], scores, "right")
    assert found["auroc"] == pytest.approx(roc_auc_score(wrong, scores), abs=2e-4)
    assert found["average_precision"] == pytest.approx(average_precision_score(wrong, scores), abs=5e-4)
    assert found["fpr95"] == pytest.approx(false_rate[recall >= 0.95][0], abs=1e-3)
    assert found["aurc"] == pytest.approx((wrong[order].cumsum()[as_sure - 1] / as_sure).mean(), abs=1e-4)
    assert (found["pixels"], found["error_rate"]) == (len(wrong), pytest.approx(wrong.mean()))
    if scale in ("probability", "constant"):
        assert found["calibration_error"] == pytest.approx(calibration_error(wrong, scores), abs=1e-4)
    else:
        assert np.isnan(found["calibration_error"])
    assert len(metrics.counts()[0]) < 30_000


def test_undefined_figures_are_nan_and_bad_maps_are_refused():
    metrics = PixelMetrics()
    assert np.isnan(metrics.summary()["error_rate"])
    metrics.add(np.arange(4.0), np.zeros(4, bool))
    assert np.isnan([metrics.summary()[name] for name in ("auroc", "average_precision", "fpr95")]).all()
    with pytest.raises(InputError, match="NaN"):
        metrics.add(np.array([0, np.nan]), np.zeros(2, bool))
    with pytest.raises(InputError, match="shape"):
        metrics.add(np.zeros(3), np.zeros(2, bool))


@given(st.lists(st.integers(1, 9), min_size=2, max_size=3), st.integers(1, 5), st.sampled_from([0.25, 0.5]))
def test_patch_counts_match_plain_loops(shape, side, accuracy):
    rng = np.random.default_rng(shape)
    values, wrong, labelled = rng.random(shape, np.float32), rng.random(shape) < 0.5, rng.random(shape) < 0.7
    metrics, expected = PatchMetrics(0.2, 0.8, side, accuracy), np.zeros((2, 2, 21), int)
    metrics.add(values, wrong, labelled)
    for corner in np.ndindex(*[-(-length // side) for length in shape]):
        patch = tuple(slice(i * side, i * side + side) for i in corner)
        if (known := labelled[patch]).any():
            uncertain = values[patch][known].mean() > np.linspace(0.2, 0.8, 21)
            expected[uncertain.astype(int), int((~wrong[patch][known]).mean() <= accuracy), np.arange(21)] += 1
    np.testing.assert_array_equal(list(metrics.counts().values()), expected.reshape(4, 21))


def test_patch_counts_match_torch_uncertainty():
    """The counts are those of PAvPU(4, 0.5, 0.25) in torch-uncertainty 0.13.0, on the same frame."""
    logits, labels, _ = scene(4, shape=(45, 62))
    metrics = PatchMetrics(0, 1)
    metrics.add(1 - softmax(logits).max(0), logits.argmax(0) != labels, labels != 3)
    ac, ic, au, iu = (int(count[5]) for count in metrics.counts().values())
    assert (ac, ic, au, iu) == (72, 2, 51, 36)
    curves = {name: curve[5] for name, curve in metrics.curves().items()}
    assert curves == {
        "patch_accuracy": ac / (ac + ic),
        "patch_uncertainty": iu / (ic + iu),
        "pavpu": (ac + iu) / (ac + ic + au + iu),
    }


def test_a_constant_calls_every_patch_certain():
    metrics, wrong = PatchMetrics(0.1, 0.1), np.arange(16 * 12).reshape(16, 12) < 48
    metrics.add(np.full(wrong.shape, 0.1), wrong)
    assert metrics.summary() == {"patch_accuracy": 0.75, "patch_uncertainty": 0, "pavpu": 0.75}

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

from segtrust.metrics import segments as metrics
from segtrust.metrics.bootstrap import Bootstrap
from segtrust.metrics.breakdown import frame_summary
from segtrust.metrics.calibration import calibration_error
from segtrust.metrics.frames import risk_coverage


def average_precision(truth, score):
    return metrics.average_precision_of_counts(metrics.Ranking(truth, score).counts())


def sample(seed, levels):
    """Truth of both kinds, scores with ties, real targets, and how often each row is taken."""
    rng = np.random.default_rng(seed)
    truth = np.append([True, False], rng.random(40) < 0.4)
    score = (np.append([0, 1], rng.integers(levels, size=40)) + 0.41) / levels
    return truth, score, rng.random(42), np.append([1, 1], rng.integers(4, size=40))


@given(st.integers(0, 999), st.sampled_from([2, 7, 1000]))
def test_metrics_equal_scikit_learn(seed, levels):
    truth, score, real, _ = sample(seed, levels)
    assert metrics.auroc(truth, score) == pytest.approx(oracle.roc_auc_score(truth, score))
    assert average_precision(truth, score) == pytest.approx(oracle.average_precision_score(truth, score))
    assert metrics.f1(truth, score > 0.5) == pytest.approx(oracle.f1_score(truth, score > 0.5))
    assert metrics.r2(real, score) == pytest.approx(oracle.r2_score(real, score))
    assert metrics.residual_error(real, score) == pytest.approx(oracle.root_mean_squared_error(real, score))
    assert metrics.absolute_error(real, score) == pytest.approx(oracle.mean_absolute_error(real, score))
    assert metrics.spearman(real, score) == pytest.approx(spearmanr(real, score).statistic)
    observed, expected = calibration_curve(truth, score, n_bins=15)
    sizes = np.histogram(score, 15, (0, 1))[0]
    assert calibration_error(truth, score) == pytest.approx(
        np.average(abs(observed - expected), weights=sizes[sizes > 0])
    )


@given(st.integers(0, 999), st.sampled_from([2, 1000]))
def test_weights_repeat_rows(seed, levels):
    truth, score, real, weights = sample(seed, levels)
    cases = [(metric, real, score) for metric in (metrics.r2, metrics.residual_error, metrics.spearman)]
    for metric, first, second in [*cases, (metrics.f1, truth, score > 0.5), (calibration_error, truth, score)]:
        repeated = metric(first.repeat(weights), second.repeat(weights))
        assert metric(first, second, weights=weights) == pytest.approx(repeated)
    counts = metrics.Ranking(truth, score).counts(weights)
    assert metrics.auroc_of_counts(counts) == pytest.approx(oracle.roc_auc_score(truth, score, sample_weight=weights))
    precision = oracle.average_precision_score(truth, score, sample_weight=weights)
    assert metrics.average_precision_of_counts(counts) == pytest.approx(precision)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, 1, 7])
def test_what_is_undefined_is_nan(rows):
    none, constant, score = np.zeros(rows, bool), np.full(rows, 0.1), np.linspace(0, 1, rows)
    undefined = [metrics.auroc(none, score), average_precision(none, score), metrics.f1(none, none)]
    assert np.isnan([*undefined, metrics.r2(constant, score), metrics.spearman(constant, score)]).all()


def test_certainty_falls_in_the_last_bin():
    assert calibration_error(np.array([True, False]), np.array([1.0, 0.0])) == 0


def test_intervals_are_as_wide_as_the_spread_between_frames():
    by_frame = np.random.default_rng(0).standard_normal(100)
    values, frame = by_frame.repeat(30), np.arange(100).repeat(30)
    result = Bootstrap(100, 1000, 0)(lambda weights: {"mean": metrics.mean(values, weights)}, frame)
    reach = 1.96 * by_frame.std() / 10
    assert result["intervals"]["mean"] == pytest.approx(by_frame.mean() + np.array([-reach, reach]), abs=0.03)


def test_one_frame_has_no_interval():
    assert Bootstrap(5, 100, 0)(lambda weights: {"n": weights.sum()}, np.zeros(3)) == {"n": 3, "intervals": {"n": None}}


def test_entropy_is_rescaled_by_its_best_line():
    truth, entropy = np.random.default_rng(0).random((2, 30))
    frames = pd.DataFrame(
        {"miou": truth, "miou_estimate": truth + 0.1, "soft_miou": 1 - truth, "mean_entropy": entropy}
    )
    frames.loc[30] = np.nan, 0.5, 0.5, 0.5
    frames["unit"] = frames.index
    summary = frame_summary(frames, "miou", Bootstrap(31, 0, 0))
    line = np.polyval(np.polyfit(entropy, truth, 1), entropy)
    assert summary["entropy_absolute_error"] == pytest.approx(abs(line - truth).mean())
    assert summary["entropy_spearman"] == pytest.approx(-spearmanr(truth, entropy).statistic)
    assert (summary["spearman"], summary["absolute_error"]) == pytest.approx((1, 0.1))


def test_the_risk_coverage_curve_is_the_mean_over_orders_of_ties():
    quality, score = np.array([0.9, 0.2, 0.6, 0.5, 1.0]), np.array([3, 1, 2, 2, 2])
    orders = [order for order in map(list, permutations(range(5))) if (np.diff(score[order]) <= 0).all()]
    expected = np.mean([[1 - quality[order[:k]].mean() for k in range(1, 6)] for order in orders], 0)
    np.testing.assert_allclose(risk_coverage(quality, score), expected)


def test_intervals_of_few_units_still_cover():
    rng, covered = np.random.default_rng(0), 0
    for values in rng.normal(size=(100, 6)):
        found = Bootstrap(6, 100, 0)(lambda weights, values=values: {"mean": values @ weights / 6}, np.arange(6))
        covered += found["intervals"]["mean"][0] < 0 < found["intervals"]["mean"][1]
    assert covered >= 86

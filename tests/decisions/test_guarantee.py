import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from segtrust import InputError
from segtrust.decisions.cleaning import cleaned, kept
from segtrust.decisions.guarantee import Calibration, IouAtLeast
from segtrust.decisions.risk import p_value
from tests.scenes import scene


def sample(rng, units=60, each=40, chance=lambda p: p, classes=1):
    """Uniform scores in 0..0.3; a segment is false with `chance(score)`."""
    unit = np.repeat(np.arange(units), each)
    p_false = rng.uniform(0, 0.3, len(unit)).astype(np.float32)
    iou = (rng.random(len(unit)) >= chance(p_false)).astype(np.float32)
    return Calibration(unit, rng.integers(classes, size=len(unit)), p_false, 1 - p_false, iou, np.ones(units))


def threshold_or_zero(calibration):
    try:
        return calibration.threshold()
    except InputError as error:
        assert "cannot support" in str(error)
        return 0


@given(st.integers(10, 200), st.integers(0, 10), st.floats(0.02, 0.4))
def test_with_one_segment_a_unit_it_is_never_bolder_than_the_binomial_test(units, false, rate):
    false = min(false, units - 1)
    excess = (np.arange(units) < false) - rate
    if false == 0:
        assert p_value(excess, rate) == pytest.approx(binom.cdf(0, units, rate))
    assert p_value(excess, rate) >= binom.cdf(false, units, rate) - 1e-12


def test_the_p_value_is_the_chance_under_exponential_weights():
    rng, excess = np.random.default_rng(0), np.array([3, -2, -1, 0, -4, 0.5, -2.5, -3])
    sums = rng.exponential(size=(200_000, 9)) @ np.append(excess, 4 + 1 - 0.2)
    assert p_value(excess, 0.1) == pytest.approx((sums > 0).mean(), abs=0.004)


@pytest.mark.parametrize("slope", [0.5, 1, 2.5])
def test_the_promise_holds_and_little_is_given_away_even_if_scores_are_miscalibrated(slope):
    rng, exact = np.random.default_rng(0), 2 * 0.05 / slope
    found = np.array([threshold_or_zero(sample(rng, 100, 240, lambda p: slope * p)) for _ in range(40)])
    assert (found > exact).mean() <= 0.1
    assert np.median(found) > 0.6 * exact


@pytest.mark.parametrize(("units", "share"), [(50, 0.055), (100, 0.055), (30, 0.12)])
def test_frames_that_fail_as_a_whole_are_not_taken_for_independent_segments(units, share):
    rng, granted = np.random.default_rng(0), 0
    for _ in range(100):
        failing = np.repeat(rng.random(units) < share, 10)
        granted += threshold_or_zero(sample(rng, units, 10, lambda p, failing=failing: failing)) > 0
    assert granted <= 10


def test_thousands_of_units_give_nearly_the_exact_threshold():
    assert 0.085 < sample(np.random.default_rng(0), 5000, 20).threshold() < 0.1


def test_a_looser_rate_or_confidence_keeps_more():
    calibration = sample(np.random.default_rng(0), 200)
    strict, usual, loose = (calibration.threshold(*asked) for asked in ((0.05, 0.999), (0.05, 0.9), (0.1, 0.9)))
    assert type(usual) is float and strict < usual < loose


def test_tied_scores_are_kept_or_rejected_together():
    unit = np.repeat(np.arange(50), 20)
    p_false, iou = np.tile(np.repeat(np.float32([0.01, 0.5]), 10), 50), np.tile(np.arange(20) < 17, 50)
    assert Calibration(unit, 0 * unit, p_false, p_false, iou, np.ones(50)).threshold() == pytest.approx(0.01)


def test_each_class_gets_its_own_threshold_or_a_warning(caplog):
    calibration = sample(np.random.default_rng(0), 200, 90, classes=3)
    calibration.iou[calibration.classes == 1] = 1
    calibration.iou[calibration.classes == 2] = 0
    found = calibration.threshold(per_class=True)
    assert 0.05 < found[0] < 0.1 and found[1] > 0.29 and found[2] == -np.inf
    assert "kept: 2." in caplog.text


def test_a_minimum_iou_filters_on_the_iou_estimate():
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(200), 40)
    estimate = rng.random(len(unit), np.float32)
    iou = (estimate + rng.normal(0, 0.1, len(unit))).clip(0, 1)
    found = Calibration(unit, 0 * unit, 0 * estimate, estimate, iou, np.ones(200)).threshold(min_iou=0.6)
    assert isinstance(found, IouAtLeast) and pickle.loads(pickle.dumps(found)) == found
    assert 0.03 < (iou[estimate >= found.iou_estimate] < 0.6).mean() < 0.05


def test_it_says_when_the_data_cannot_support_the_level():
    rng = np.random.default_rng(0)
    for units, each, rate, cause in (
        (44, 400, 0.05, "least 45. Label about 1 more"),
        (9, 40, 0.5, "least 10"),
        (60, 0, 0.05, "0 calibration segments"),
        (60, 40, 0.001, "0.1%"),
    ):
        for per_class in (False, True):
            with pytest.raises(InputError, match=cause):
                sample(rng, units, each).threshold(rate, per_class=per_class)
    assert sample(rng, 45, 400).threshold() > 0
    with pytest.raises(InputError, match="Even 8 times as many"):
        sample(rng, chance=lambda p: 0.2).threshold()


def test_the_further_units_that_a_refusal_asks_for_give_about_an_even_chance():
    rng, granted, refusals = np.random.default_rng(0), 0, 0
    while refusals < 20:
        try:
            sample(rng, 60, 8).threshold()
        except InputError as error:
            if more := re.search(r"about (\d+) more", str(error)):
                refusals += 1
                granted += threshold_or_zero(sample(rng, 60 + int(more[1]), 8)) > 0
    assert granted >= 7


def test_a_long_unit_of_good_frames_costs_little():
    calibration = sample(np.random.default_rng(0), 130, 100)
    unit = np.minimum(calibration.unit, 90)
    joined = replace(calibration, unit=unit, frames=np.bincount(unit) // 100)
    assert joined.threshold() > 0.8 * calibration.threshold()


def test_a_class_of_few_units_or_none_is_named(caplog):
    calibration = sample(np.random.default_rng(0), 100, 200)
    calibration.classes[calibration.unit < 5] = 1
    calibration.iou[calibration.classes == 1] = 1
    found = calibration.threshold(per_class=True, class_names={0: "road", 1: "tram", 2: "moose"})
    assert found[0] > 0 and found[1] == found[2] == -np.inf and "tram, moose" in caplog.text


@pytest.mark.parametrize("asked", [{"max_false_rate": 5}, {"confidence": 1}, {"min_iou": 0}, {"confidence": np.nan}])
def test_levels_outside_their_range_are_refused(asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        sample(np.random.default_rng(0)).threshold(**asked)


def test_the_state_comes_back_and_a_damaged_one_is_refused():
    calibration = sample(np.random.default_rng(0), classes=3)
    state = calibration.state()
    assert Calibration.restore(state, 3).threshold() == calibration.threshold()
    for damage in (
        {"frames": state["frames"][:5]},
        {"starts": 9 * state["starts"]},
        {"classes": state["classes"] + 1},
        {"iou": state["iou"][1:]},
    ):
        with pytest.raises(ValueError):
            Calibration.restore(state | damage, 3)


SEGMENTS = {
    "class": np.array([0, 1, 2, 2]),
    "runner_up": np.array([1, 2, 0, 1]),
    "p_false": np.float32([0.9, 0.25, 0.125, 0.5]),
    "iou_estimate": np.float32([0.1, 0.25, 0.5, 0.75]),
    "background": np.array([True, False, False, False]),
}


@pytest.mark.parametrize(
    ("threshold", "fill", "expected"),
    [
        (0.25, "unlabelled", [0, 1, 2, -1, -1]),
        (0.2, "runner_up", [0, 2, 2, 1, -1]),
        ({2: 0.5}, "unlabelled", [0, -1, 2, 2, -1]),
        (IouAtLeast(0.5), "unlabelled", [0, -1, 2, 2, -1]),
        ({1: -np.inf, 2: IouAtLeast(0.6)}, "unlabelled", [0, -1, -1, 2, -1]),
    ],
)
@pytest.mark.parametrize("shape", [(1, 5), (5, 1, 1)])
def test_cleaned_masks(threshold, fill, expected, shape):
    mask = cleaned(np.reshape([0, 1, 2, 3, -1], shape), SEGMENTS, 3, threshold, fill)
    assert mask.shape == shape and mask.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("threshold", "fill"), [(5, "runner_up"), (np.nan, "runner_up"), ({"car": 0.1}, "runner_up"), (0.1, "x")]
)
def test_cleaning_refuses_what_it_cannot_mean(threshold, fill):
    with pytest.raises(InputError):
        cleaned(np.zeros((1, 1), int), SEGMENTS, 3, threshold, fill)


def test_a_fitted_estimator_keeps_its_promise_on_new_frames(estimator):
    threshold, false = estimator.threshold(0.2), []
    for seed in range(100, 130):
        logits, labels, image = scene(seed)
        result = estimator.assess(logits, image)
        touches_its_class = np.bincount(result.segment_map.ravel(), (result.predicted == labels).ravel()) > 0
        chosen = kept(result.segment_columns, 4, threshold)
        assert ((result.cleaned(threshold, despite_drift=True) >= 0) == chosen[result.segment_map]).all()
        false += list(~touches_its_class[chosen])
    assert 0.02 < np.mean(false) <= 0.2

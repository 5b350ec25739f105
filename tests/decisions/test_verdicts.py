import numpy as np
import pandas as pd
import pytest
from rasterio.crs import CRS

from segtrust import InputError
from segtrust.decisions.folder_miou import hidden_classes, miou_interval
from segtrust.decisions.history import History
from segtrust.decisions.sizes import world_sizes
from segtrust.decisions.verdicts import pass_mark
from segtrust.io.geometry import Geometry


def history(rng, patients, bias=0.0, classes=3):
    """Two scans for each patient, whose structures err together."""
    unit = np.arange(2 * patients) // 2
    estimate = rng.uniform(0.3, 0.9, (len(unit), classes))
    iou = (estimate + bias + rng.normal(0, 0.06, patients)[unit, None] + rng.normal(0, 0.04, estimate.shape)).clip(0, 1)
    means = {
        "miou_estimate": estimate,
        "miou": iou,
        "dice_estimate": 2 * estimate / (1 + estimate),
        "dice": 2 * iou / (1 + iou),
    }
    frames = {"unit": unit, "empty": unit < 0} | {name: each.mean(1) for name, each in means.items()}
    frame, index = np.indices(iou.shape).reshape(2, -1)
    rows = {"frame": frame, "class": index, "iou_estimate": estimate.ravel(), "iou": iou.ravel()}
    rows |= dict.fromkeys(("union_estimate", "union", "size_estimate", "true_size"), np.full(iou.size, 100.0))
    return History(frames, rows | {name: np.ones(iou.size, bool) for name in ("predicted", "listed")})


@pytest.mark.parametrize("bias", [0, -0.08])
def test_the_risk_holds_even_if_estimates_flatter(bias):
    rng, broken, passed = np.random.default_rng(0), [], []
    new = history(rng, 5000, bias)
    estimate, dice = (2 * new.classes[name] / (1 + new.classes[name]) for name in ("iou_estimate", "iou"))
    for _ in range(30):
        mark = pass_mark(history(rng, 100, bias), 0.7, 0.1, 0.9, {})
        structures, cases = estimate >= mark.structure, new.frames["dice_estimate"] >= mark.case
        pairs = (structures, dice), (cases, new.frames["dice"])
        broken.append([(truth[chosen] < 0.7).sum() > 0.1 * chosen.sum() for chosen, truth in pairs])
        passed.append(structures[dice >= 0.7].mean())
    assert (np.mean(broken, 0) <= 0.1).all() and np.mean(passed) > 0.75


def test_what_cannot_be_supported_is_said_and_goes_to_review(caplog):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="20 independent units.*at least 22"):
        pass_mark(history(rng, 20), 0.7, 0.1, 0.9, {})
    mark = pass_mark(history(rng, 60, classes=12), 0.85, 0.2, 0.9, {0: "liver", 12: "stent"})
    assert mark.of_case(1.0) == "review" and "labelled cases cannot" in caplog.text and "review: stent" in caplog.text
    rows = {"class": np.array([0, 0, 12]), "size": np.ones(3), "dice_estimate": np.array([0.99, 0.5, 0.99])}
    assert mark.of_structures(rows).tolist() == ["pass", "review", "review"]
    with pytest.raises(InputError, match="min_dice is a share"):
        pass_mark(history(rng, 60), 80, 0.1, 0.9, {})


@pytest.mark.parametrize("patients", [2, 100])
def test_the_interval_of_a_folder_covers_and_follows_a_bias(patients):
    rng, covered, widths = np.random.default_rng(0), [], []
    for _ in range(100):
        new = history(rng, patients, -0.03).classes
        low, high = miou_interval(
            history(rng, 40, -0.03), new["iou_estimate"].mean(), 2 * patients, patients, np.arange(3)
        )
        covered.append(low <= new["iou"].mean() <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.83 and np.mean(widths) < 0.02 + 5 * 0.065 * (1 / patients + 1 / 40) ** 0.5


@pytest.mark.parametrize("miss_rate", [0.8, 1])
def test_the_interval_of_a_folder_covers_with_rare_classes_that_are_missed(miss_rate):
    rng, covered = np.random.default_rng(0), []

    def with_rare_classes():
        made = history(rng, 50, classes=30)
        rows, is_rare = made.classes, made.classes["class"] >= 8
        missed = is_rare & (rng.random(len(is_rare)) < miss_rate)
        rows["predicted"] = rows["listed"] = ~missed
        rows["iou"][missed] = 0
        is_there = ~is_rare | (rng.random(len(is_rare)) < 0.04)
        return History(made.frames, {name: column[is_there] for name, column in rows.items()})

    for _ in range(60):
        past, new = with_rare_classes(), pd.DataFrame(with_rare_classes().classes)
        estimates = new[new.predicted].groupby("class").iou_estimate.mean()
        counted = np.union1d(estimates.index, np.flatnonzero(hidden_classes(past, 100, 30)))
        low, high = miou_interval(past, estimates.sum() / len(counted), 100, 50, estimates.index.to_numpy())
        covered.append(low <= new.groupby("class").iou.mean().mean() <= high)
    assert np.mean(covered) >= 0.83


def test_a_class_counts_unpredicted_only_if_the_network_always_overlooks_it():
    past = history(np.random.default_rng(0), 30)
    past.classes["predicted"][past.classes["class"] == 1] = False
    assert hidden_classes(past, 20, 4).tolist() == [False, True, False, False]


def test_a_damaged_history_is_refused(estimator):
    state = estimator._fitted.heads.history.state()
    for name in ("frame", "class"):
        with pytest.raises(ValueError):
            History.restore(state | {"classes": state["classes"] | {name: state["classes"][name] + 1}}, 4)


@pytest.mark.parametrize(("code", "area"), [(32633, 6), (2263, 6 * 0.3048006**2), (4326, None), (3857, None)])
def test_areas_are_in_square_metres_where_the_projection_has_them(code, area):
    geometry = Geometry("geotiff", np.diag([2.0, -3, 1]), (4, 4), CRS.from_epsg(code).to_wkt())
    found = world_sizes(dict.fromkeys(("size_estimate", "size_low", "size_high"), np.ones(1)), geometry)
    assert found["size_low_m2"] == pytest.approx(area) if area else not found

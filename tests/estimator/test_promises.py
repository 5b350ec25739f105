"""What a fitted estimator promises, and where it refuses to."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, QualityEstimator
from segtrust.cli import app
from segtrust.estimator.examples import collect
from segtrust.estimator.heads import Heads, Rated, fit_heads
from tests.scenes import scene, scenes, smooth_noise, softmax

OLD = Path(__file__).parents[1] / "stored" / "format-1.segtrust"


def quickly(*data, **options):
    return QualityEstimator("linear").fit(*data, quiet=True, **options)


def near_copies(seeds, count):
    rng = np.random.default_rng(0)
    frames = [
        (z + 0.2 * smooth_noise(rng, 4, z.shape[1:], 1.5), y) for z, y, _ in map(scene, seeds) for _ in range(count)
    ]
    return [[frames[i][part] for i in np.random.default_rng(1).permutation(len(frames))] for part in (0, 1)]


@pytest.fixture(scope="module")
def fitted():
    return quickly(*scenes(50)[:2])


@pytest.fixture(scope="module")
def fresh(fitted):
    logits, labels, _ = scenes(60, first=100)
    return logits, labels, segtrust.evaluate(fitted, logits, labels, resamples=20)


def test_shuffled_near_copies_count_once_and_earn_no_threshold():
    model = quickly(*near_copies(range(5), 6))
    assert model.validation["units"] == 5 and "5 independent units" in model.summary()
    with pytest.raises(InputError, match="5 independent units.*at least 45"):
        model.threshold()


@pytest.mark.parametrize("count", [1, 5])
def test_the_tiles_of_one_scene_are_one_unit(count):
    model = quickly(*near_copies([0], count))
    assert model.validation["units"] == 1 and model.validation["intervals"]["auroc"] is None
    with pytest.raises(InputError, match="1 independent unit "):
        model.threshold(0.5)
    table = model.assess(scene(9)[0]).classes
    assert (table.dice_low == 0).all() and (table.dice_high == 1).all()


def test_seen_frames_are_left_out_in_any_format(fitted, caplog, tmp_path):
    logits, labels, _ = scenes(6, first=46)
    outputs = [softmax(each).astype(np.float16) for each in logits]
    result = segtrust.evaluate(fitted, segtrust.Inputs(outputs, labels), kind="probabilities", pixels=True, resamples=0)
    assert (result.metrics["seen_frames"], list(result.frames.frame)) == (4, ["4", "5"]) and "4 of 6" in caplog.text
    assert result.metrics["pixels"]["pixels"] == 2 * 48 * 64 and set(result.segments.frame) == {"4", "5"}
    fitted.save(tmp_path / "model")
    assert segtrust.load(tmp_path / "model").calibrate(logits, labels)._fitted.heads.calibration.units == 2
    with pytest.raises(InputError, match="near copies"):
        fitted.calibrate(*near_copies(range(3), 2))


def test_only_seen_frames_give_no_figures(estimator, model_file, workspace, tmp_path):
    folders = [str(workspace / "labelled" / name) for name in ("outputs", "labels")]
    result = segtrust.evaluate(estimator, *folders)
    assert result.metrics["auroc"] is result.metrics["frame_miou"]["spearman"] is None and result.frames.empty
    json.dumps(result.metrics, allow_nan=False)
    assert isinstance(CliRunner().invoke(app, ["evaluate", str(model_file), *folders]).exception, InputError)


def test_calibrating_on_other_data_moves_the_promise_there(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    logits, labels, _ = scenes(31, first=200)
    model = segtrust.load(tmp_path / "model").calibrate([each / 8 for each in logits[1:]], labels[1:])
    assert fitted.assess(logits[0] / 8).drifted and model.assess(logits[0]).drifted
    assert not model.assess(logits[0] / 8).drifted


def test_class_estimates_and_their_intervals_follow_the_labels(fresh):
    logits, labels, result = fresh
    rows, options = (
        result.classes[result.classes["size"] > 0],
        {"average": None, "labels": range(4), "zero_division": 0},
    )
    pairs = [(y.ravel(), z.argmax(0).ravel()) for z, y in zip(logits, labels, strict=True)]
    at = rows.frame.astype(int), rows["class"]
    dice, recall = (np.array([score(*pair, **options) for pair in pairs])[at] for score in (f1_score, recall_score))
    size = np.array([np.bincount(y, minlength=4) for y, _ in pairs])[at]
    covered = {
        "dice_coverage": ((rows.dice_low <= dice) & (dice <= rows.dice_high)).mean(),
        "size_coverage": ((rows.size_low <= size) & (size <= rows.size_high)).mean(),
    }
    assert all(0.83 < share < 0.97 for share in covered.values())
    assert {name: result.metrics["structures"][name] for name in covered} == pytest.approx(covered)
    assert np.abs(rows.recall_estimate - recall).mean() < 0.8 * np.abs(recall - recall.mean()).mean()


def test_verdicts_keep_their_risk_and_pass_most_of_the_good(fitted, fresh):
    mark, result = fitted.pass_mark(0.7, 0.1), fresh[2]
    rows = result.classes
    passed = mark.of_structures({name: rows[name].to_numpy() for name in rows}) == "pass"
    assert (rows.dice[passed] < 0.7).mean() <= 0.1 < (rows.dice < 0.7).mean() and passed[rows.dice >= 0.7].mean() > 0.7
    with pytest.raises(InputError, match="at least 230. Label"):
        fitted.pass_mark(0.7, 0.01)


def test_the_baselines_are_the_highest_probability_and_soft_iou(fitted, fresh):
    logits, _, result = fresh
    peaks, soft = [], []
    for scores in logits:
        p, ids = softmax(scores.astype(float)), segtrust.segment_graph(scores).segment_map
        peaks += [p.max(0)[ids == segment].max() for segment in range(ids.max() + 1)]
        masks = {c: p.argmax(0) == c for c in np.unique(p.argmax(0))}
        soft.append(np.mean([p[c][m].sum() / (m.sum() + p[c][~m].sum()) for c, m in masks.items()]))
    metrics = result.metrics
    assert metrics["probability_auroc"] == pytest.approx(roc_auc_score(result.segments.iou > 0, peaks), abs=1e-3)
    np.testing.assert_allclose(result.frames.soft_miou, soft, atol=1e-4)
    assert metrics["frame_miou"]["soft_spearman"] == pytest.approx(spearmanr(soft, result.frames.miou)[0], abs=1e-3)
    for name in ("auroc", "probability_auroc", "r2"):
        low, high = fitted.validation["intervals"][name]
        assert low < fitted.validation[name] < high and abs(metrics[name] - fitted.validation[name]) < high - low


def test_nested_regions_are_reported_as_unions(tmp_path):
    def scan(seed):
        rng = np.random.default_rng(seed)
        depth = 4 * smooth_noise(rng, 1, (8, 16, 16), 2) - np.float32([0, 2, 4])[:, None, None, None]
        return 1 / (1 + np.exp(-depth - rng.uniform(0.5, 2) * smooth_noise(rng, 3, (8, 16, 16), 1))), (depth > 0).sum(0)

    for part, seeds in (("fit", range(24)), ("new", range(100, 110))):
        (tmp_path / part).mkdir()
        regions = {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "enhancing": 3}
        (tmp_path / part / "dataset.json").write_text(json.dumps({"labels": regions, "regions_class_order": [1, 2, 3]}))
        (tmp_path / f"{part}-labels").mkdir()
        for seed in seeds:
            np.savez(tmp_path / part / f"{seed}.npz", probabilities=scan(seed)[0].astype("f4"))
            np.save(tmp_path / f"{part}-labels/{seed}.npy", scan(seed)[1].astype("u1"))
    model = quickly(tmp_path / "fit", tmp_path / "fit-labels")
    result = segtrust.evaluate(model, tmp_path / "new", tmp_path / "new-labels", resamples=0)
    for frame in result.frames.itertuples():
        rows, (sigmoids, labels) = result.classes[result.classes.frame == frame.frame], scan(int(frame.frame))
        masks = [((labels > r).ravel(), (sigmoids[r:] > 0.5).any(0).ravel()) for r in range(3)]
        assert rows["size"].tolist() == [predicted.sum() for _, predicted in masks]
        assert rows.true_size.tolist() == [true.sum() for true, _ in masks]
        np.testing.assert_allclose(rows.dice, dice := [f1_score(*pair) for pair in masks])
        assert frame.dice == pytest.approx(np.mean(dice))
    assert result.metrics["structures"]["dice_error"] < 0.05 and result.metrics["structures"]["size_coverage"] > 0.75


def _miss(heads):
    return np.abs(heads.history.classes["iou_estimate"] - heads.history.classes["iou"]).mean()


def test_further_class_features_and_traits_are_learned_from(fitted):
    dataset = segtrust.Inputs(*scenes(30, first=300)[:2])._open(spec := fitted.conventions)
    examples, _, units = collect(dataset, fitted._fitted.extractor)
    ratings = [fitted._fitted.ensemble.rate(each.view) for each in examples]

    def told(example):
        hits, predicted, present = example.class_counts
        oracle = np.log((hits + 1) / (predicted + present - 2 * hits + 1))[:, None]
        return example._replace(
            view=replace(example.view, class_features=oracle[None]), traits=np.append(example.traits, np.float32(5))
        )

    plain, wider = (fit_heads(Rated(each, ratings, units, spec), 0) for each in (examples, list(map(told, examples))))
    wider = Heads.restore(wider.state(), 4)
    assert _miss(wider) < 0.85 * _miss(plain)
    assert (
        wider.folder_drift.frame_score(wider.folder_drift.offsets(np.append(examples[0].traits, 6), False), False) > 1
    )


def test_a_file_of_format_1_makes_up_nothing(tmp_path):
    model, (logits, labels, _) = segtrust.load(OLD), scenes(3, first=60, shape=(24, 32))
    assert "dice_low" not in model.assess(logits[0]).classes and "Fit again" in model.summary()
    assert segtrust.evaluate(model, logits, labels, resamples=0).metrics["seen_frames"] is None
    summary = segtrust.assess_folder(model, logits, tmp_path / "out", pictures=1)
    assert summary.miou_low is None and summary.gate(0.0)
    for task in (lambda: model.pass_mark(0.5, 0.5), lambda: model.calibrate(logits, labels)):
        with pytest.raises(InputError, match="Fit again"):
            task()
    model.save(tmp_path / "again")
    assert segtrust.load(tmp_path / "again").assess(logits[0]).miou == model.assess(logits[0]).miou


def test_info_tells_what_fit_told(estimator, model_file):
    text, found = (CliRunner().invoke(app, ["info", str(model_file), *more]).stdout for more in ([], ["--json"]))
    assert estimator.summary() in text and "12 frames" in text and "no rate under 17.5%" in text
    assert json.loads(found)["validation"] == estimator.validation
    assert "earlier release" in CliRunner().invoke(app, ["info", str(OLD)]).stdout

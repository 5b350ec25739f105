import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import spearmanr
from sklearn import metrics as oracle
from typer.testing import CliRunner

import segtrust
from segtrust.cli import app
from tests.reference.segments import describe, dispersion
from tests.scenes import scenes, softmax


def test_every_figure_equals_one_computed_from_assess_and_the_reference(estimator):
    outputs, labels, images = scenes(6, first=50)
    labels[0][:20], labels[1][:] = 255, 255
    metrics = segtrust.evaluate(estimator, outputs, labels, images, pixels=True, resamples=50).metrics
    results = [estimator.assess(*pair, pixels=True) for pair in zip(outputs, images, strict=True)]
    rows = pd.concat(
        result.segments.assign(iou=describe(softmax(scores), truth)[1]["iou"])
        for result, scores, truth in zip(results, outputs, labels, strict=True)
    ).dropna(subset="iou")

    large = next(row for row in metrics["per_size"] if row["name"] == "10 to 49")
    parts = (metrics, rows), (metrics["per_class"][2], rows[rows["class"] == 2]), (large, rows.query("10 <= size < 50"))
    for found, part in parts:
        expected = {
            "segments": len(part),
            "auroc": oracle.roc_auc_score(part.iou == 0, part.p_false),
            "average_precision": oracle.average_precision_score(part.iou == 0, part.p_false),
            "f1": oracle.f1_score(part.iou > 0, part.p_false < 0.5),
            "r2": oracle.r2_score(part.iou, part.iou_estimate),
            "residual_error": oracle.root_mean_squared_error(part.iou, part.iou_estimate),
            "interval_coverage": ((part.iou_low <= part.iou) & (part.iou <= part.iou_high)).mean(),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    low, high = metrics["intervals"]["auroc"]
    assert low < metrics["auroc"] < high

    frames = [
        (
            oracle.jaccard_score(truth[truth < 255], scores.argmax(0)[truth < 255], average="macro"),
            result.miou,
            dispersion(softmax(scores))["E"].mean(),
        )
        for result, scores, truth in zip(results, outputs, labels, strict=True)
        if truth.min() < 255
    ]
    miou, estimate, entropy = np.transpose(frames)
    assert metrics["frame_miou"]["absolute_error"] == pytest.approx(abs(miou - estimate).mean())
    assert metrics["frame_miou"]["entropy_spearman"] == pytest.approx(spearmanr(miou, -entropy).statistic)
    assert "foreground_dice" not in metrics

    known = np.array(labels) < 255
    wrong, p_error = np.argmax(outputs, 1) != labels, np.array([result.p_error for result in results])
    assert metrics["pixels"]["auroc"] == pytest.approx(oracle.roc_auc_score(wrong[known], p_error[known]), abs=1e-3)


def test_heatmaps_are_passed_on_and_a_background_brings_foreground_dice():
    def extras(outputs):
        return {"heatmaps": {"top": [each.max(0) for each in outputs]}, "ensemble": [[2 * each for each in outputs]]}

    outputs, labels, _ = scenes(6)
    estimator = segtrust.QualityEstimator("linear").fit(outputs, labels, background=0, quiet=True, **extras(outputs))
    outputs, labels, _ = scenes(3, first=50)
    result = segtrust.evaluate(estimator, outputs, labels, resamples=0, **extras(outputs))
    assert [row["class"] for row in result.metrics["per_class"]] == [1, 2, 3]
    dice = [
        oracle.f1_score(truth.ravel(), scores.argmax(0).ravel(), labels=[1, 2, 3], average="macro")
        for scores, truth in zip(outputs, labels, strict=True)
    ]
    error = abs(result.frames.dice_estimate - dice).mean()
    assert result.metrics["foreground_dice"]["absolute_error"] == pytest.approx(error)


def test_one_perfect_frame_leaves_what_is_undefined_empty(estimator, tmp_path):
    outputs, _, _ = scenes(1, first=50)
    result = segtrust.evaluate(estimator, outputs, [outputs[0].argmax(0)])
    assert result.metrics["auroc"] is result.metrics["r2"] is result.metrics["intervals"]["f1"] is None
    json.dumps(result.metrics, allow_nan=False)
    result.save(tmp_path)
    assert {"roc", "scatter", "reliability", "frames", "risk_coverage"} == {
        path.stem for path in tmp_path.glob("*.png")
    }


def test_labels_that_cannot_be_right_are_refused(estimator):
    outputs, labels, _ = scenes(3)
    for given, message in (
        (None, "needs labels"),
        ([np.full_like(each, 255) for each in labels], "No predicted segment"),
        ([(each + 1) % 4 for each in labels], "hardly agree"),
    ):
        with pytest.raises(segtrust.InputError, match=message):
            segtrust.evaluate(estimator, outputs, given)


def test_the_command_prints_json_or_tables(model_file, workspace, tmp_path):
    command = [
        "evaluate",
        *map(str, (model_file, workspace / "new/outputs", workspace / "new-labels")),
        "--resamples=20",
    ]
    metrics = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    assert metrics["frames"] == 4 and metrics["auroc"] > 0.6 and 0 < metrics["calibration_error"] < 0.5
    text = CliRunner().invoke(app, [*command, "--pixels", "-o", str(tmp_path)], catch_exceptions=False).stdout
    assert f"{100 * metrics['auroc']:.1f} [" in text and "wrong pixels" in text
    assert Image.open(tmp_path / "roc.png").width > 500
    by_class = pd.read_csv(tmp_path / "per_class.csv")
    assert by_class.r2_low.tolist() == pytest.approx([row["intervals"]["r2"][0] for row in metrics["per_class"]])

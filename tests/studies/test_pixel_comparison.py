import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import segtrust
from segtrust import QIPF, InputError, compare_pixels
from segtrust.cli import app
from tests.scenes import scenes, softmax

LOGITS, LABELS, IMAGES = scenes(5)
TEST = dict(zip(("test_outputs", "test_labels", "test_images"), scenes(2, 50), strict=True))


def mistakes(logits, labels):
    return [(scores.argmax(0) != truth).astype(np.float32) for scores, truth in zip(logits, labels, strict=True)]


def test_the_table_scores_the_test_frames(estimator):
    wrong, qipf = mistakes(TEST["test_outputs"], TEST["test_labels"]), QIPF("patch", readout="mode")
    found = compare_pixels(
        LOGITS,
        LABELS,
        IMAGES,
        methods={"softmax": "softmax", "$paper": qipf, "ours": estimator},
        ensemble=[scenes(5, 20)[0]],
        test_ensemble=[scenes(2, 30)[0]],
        heatmaps={"oracle": mistakes(LOGITS, LABELS)},
        test_heatmaps={"oracle": wrong},
        **TEST,
    )
    table = found.table.query("averaged == 'pixels'").set_index("method")
    names = ["constant", "softmax", "$paper", "ours", "ensemble:std", "ensemble:information", "oracle"]
    assert list(table.index) == names and len(found.table) == 2 * len(names)
    plain = roc_auc_score(np.ravel(wrong), np.ravel([-softmax(scores).max(0) for scores in TEST["test_outputs"]]))
    assert table.auroc[["constant", "softmax", "oracle"]].tolist() == pytest.approx([0.5, plain, 1], abs=1e-3)
    assert table.auroc["ours"] > plain and table.patch_uncertainty["constant"] == 0 and (table.ms[:-1] > 0).all()
    curve = found.curves.query("method == 'softmax' and averaged == 'pixels'")
    assert curve.threshold.max() == pytest.approx(max(1 - softmax(scores).max(0).min() for scores in LOGITS), abs=1e-5)
    assert curve.pavpu.mean() == pytest.approx(table.pavpu["softmax"])
    assert len(found.maps_plot().axes) == 2 * (len(names) + 1) and qipf.spec is None


def test_without_test_frames_the_last_fifth_is_scored_also_in_3d():
    logits, labels, _ = scenes(5, classes=3, shape=(9, 20, 22))
    found = compare_pixels([softmax(scores) for scores in logits], labels, methods=["ddu", "temperature", "qipf"])
    assert found.table.error_rate.tolist() == pytest.approx([mistakes(logits, labels)[4].mean()] * 8)
    assert found.pictures[0].wrong.shape == (20, 22)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"methods": ["qpif"]}, "temperature"),
        ({"methods": ["qipf:best"]}, "contrast"),
        ({"methods": [3]}, "not a int"),
        ({"groups": [0] * 5}, "too few"),
        ({"ensemble": [LOGITS], **TEST}, "test frames"),
        ({"heatmaps": {"mine": LABELS}, **TEST}, "test_heatmaps"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        compare_pixels(LOGITS, LABELS, **options)


def test_the_command_prints_the_trivial_row_and_writes_the_figures(workspace, tmp_path):
    folders = [str(workspace / "labelled" / name) for name in ("outputs", "labels")]
    command = ["compare", *folders, "--pixels", "--method", "margin", "--bank", str(workspace / "new" / "outputs")]
    result = CliRunner().invoke(app, [*command, "--method", "qipf:potential", "--plots", str(tmp_path)])
    assert result.exit_code == 0 and result.stdout.count("\nconstant ") == 2 and "qipf:potential" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["patch_curves.png", "segment_maps.png"]
    rows = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["pixels"]
    assert [row["method"] for row in rows] == ["constant", "margin"] * 2


def test_a_qipf_and_an_ensemble_feed_the_estimator(tmp_path):
    informed = [3 * np.eye(4, dtype=np.float32)[truth].transpose(2, 0, 1) - 1 for truth in LABELS]
    estimator = segtrust.QualityEstimator("linear")
    estimator.fit(LOGITS[1:], LABELS[1:], bank=scenes(2, 20)[0], ensemble=[informed[1:]], quiet=True)
    estimator.save(tmp_path / "model")
    heatmaps = segtrust.disagreement([LOGITS[0], informed[0]]).heatmaps
    p_error = segtrust.load(tmp_path / "model").assess(LOGITS[0], pixels=True, heatmaps=heatmaps).p_error
    assert roc_auc_score(mistakes(LOGITS, LABELS)[0].ravel(), p_error.ravel()) > 0.98
    assert "qipf_12" in estimator._fitted.error_map.heatmaps
    with pytest.raises(InputError, match="disagreement_std"):
        estimator.assess(LOGITS[0])

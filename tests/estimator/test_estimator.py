import gc
import multiprocessing
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, spearmanr
from sklearn.metrics import jaccard_score, roc_auc_score
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, QualityEstimator
from segtrust._learn.folds import group_numbers
from segtrust.cli import app
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from segtrust.estimator.examples import collect
from segtrust.models import factory
from segtrust.models.default import model as default
from segtrust.models.features import FeatureExtractor
from segtrust.models.protocol import Needs
from tests.reference.segments import describe
from tests.scenes import scene, scenes, softmax

STORED = Path(__file__).parents[1] / "stored"


def quickly(*data, **options):
    return QualityEstimator("linear").fit(*data, quiet=True, **options)


@pytest.fixture(scope="module")
def unseen(estimator):
    """The segments of 25 new frames, with the reference's IoU and entropy, and the results."""
    tables, results = [], []
    for logits, labels, image in map(scene, range(100, 125)):
        results.append(result := estimator.assess(logits, image))
        columns = describe(softmax(logits), labels)[1]
        tables.append(result.segments.assign(iou=columns["iou"], entropy=columns["E"]))
    return pd.concat(tables), results


def test_it_finds_false_positives_far_better_than_entropy(unseen):
    table = unseen[0]
    assert roc_auc_score(table.iou == 0, table.p_false) > roc_auc_score(table.iou == 0, table.entropy) + 0.08


def test_probabilities_and_intervals_mean_what_they_say(unseen):
    table = unseen[0]
    assert table.p_false.mean() == pytest.approx((table.iou == 0).mean(), abs=0.05)
    assert 0.85 < table.iou.between(table.iou_low, table.iou_high).mean() < 0.97
    assert table.iou_estimate.between(table.iou_low, table.iou_high).all()


def test_frame_and_folder_estimates_follow_the_truth(unseen):
    frames = [scene(seed)[:2] for seed in range(100, 125)]
    pairs = [(labels.ravel(), logits.argmax(0).ravel()) for logits, labels in frames]
    truth = [jaccard_score(*pair, average="macro") for pair in pairs]
    estimates = np.array([result.miou for result in unseen[1]])
    assert np.abs(estimates - truth).mean() < 0.06  # The best constant is off by 0.11, and seeds give 0.04 to 0.05.
    assert np.corrcoef(estimates, truth)[0, 1] > 0.9
    pooled = segtrust.pool_classes(result.classes for result in unseen[1])
    np.testing.assert_allclose(pooled.iou_estimate, jaccard_score(*np.concatenate(pairs, 1), average=None), atol=0.05)


def test_frame_estimates_are_within_five_points_over_many_frames(estimator):
    logits, labels, images = scenes(100, 100)
    pairs = zip(labels, logits, strict=True)
    truth = [jaccard_score(own.ravel(), scores.argmax(0).ravel(), average="macro") for own, scores in pairs]
    estimates = [result.miou for result in estimator.assess_batch(logits, images)]
    assert np.abs(np.subtract(estimates, truth)).mean() < 0.05


def test_the_table_describes_the_segment_map(estimator):
    logits = scene(30)[0]
    result = estimator.assess(logits)
    table = result.segments
    assert list(table)[:6] == ["id", "class", "size", "box", "p_false", "iou_estimate"]
    np.testing.assert_array_equal(table["class"].to_numpy()[result.segment_map], logits.argmax(0))
    np.testing.assert_array_equal(table["size"], np.bincount(result.segment_map.ravel()))
    for row, (top, left, bottom, right) in enumerate(table.box):
        y, x = np.nonzero(result.segment_map == row)
        assert (top, left, bottom, right) == (y.min(), x.min(), y.max() + 1, x.max() + 1)
        rivals = softmax(logits)[:, y, x].mean(1)
        assert table.runner_up[row] == np.argsort(rivals)[-2]
    assert result.p_error is None and result._repr_png_().startswith(b"\x89PNG")


def test_labels_change_no_estimate(estimator):
    logits, labels, image = scene(31)
    labels[:20] = 255
    labelled = estimator._assess_frame(as_frame(logits, labels, image, conventions=estimator.conventions))
    plain = estimator.assess(logits, image)
    pd.testing.assert_frame_equal(labelled.segments.drop(columns="iou"), plain.segments)
    assert labelled.miou == plain.miou
    expected = jaccard_score(labels[20:].ravel(), logits.argmax(0)[20:].ravel(), average="macro")
    assert labelled.true_miou == pytest.approx(expected)


def test_logits_probabilities_and_a_missing_image_agree(estimator):
    logits, _, image = scene(32)
    expected = estimator.assess(logits, image).segments.p_false
    for same in (softmax(logits), logits + 7):
        np.testing.assert_allclose(estimator.assess(same, image).segments.p_false, expected, atol=2e-3)
    assert 0.7 < estimator.assess(logits).segments.p_false.corr(expected) < 0.999


def test_a_result_holds_no_reference_to_the_scores(estimator):
    logits = scene(33)[0]
    result, alive = estimator.assess(logits, pixels=True), weakref.ref(logits)
    del logits
    gc.collect()
    assert alive() is None and result.p_error.dtype == np.float32


def test_reasons_are_given_for_doubtful_segments(estimator):
    result = estimator.assess(*scene(34)[::2])
    worst = result.segments.p_false.nlargest(5).index.to_numpy()
    assert all(0 < len(reasons) <= 3 for reasons in result.reasons(worst))
    assert result.reasons([]) == []


def test_a_frame_without_data_has_no_segments(estimator):
    logits, _, image = scene(35)
    result = estimator.assess(logits, image, pixels=True, valid=np.zeros(logits.shape[1:], bool))
    assert result.segments.empty and result.miou == 0 and (result.segment_map == -1).all()


def test_loaded_and_pickled_estimators_give_the_same_numbers(estimator, model_file):
    logits, _, image = scene(36)
    expected = estimator.assess(logits, image, pixels=True)
    for copy in (segtrust.load(model_file), pickle.loads(pickle.dumps(estimator))):
        found = copy.assess(logits, image, pixels=True)
        pd.testing.assert_frame_equal(found.segments, expected.segments, check_exact=True)
        pd.testing.assert_frame_equal(found.classes, expected.classes, check_exact=True)
        np.testing.assert_array_equal(found.p_error, expected.p_error)
        assert (found.drift, copy.fingerprint) == (expected.drift, estimator.fingerprint)


def test_threads_share_an_estimator(estimator):
    frames = [scene(seed, shape=(200, 300))[0] for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert [r.miou for r in threads.map(estimator.assess, frames)] == [estimator.assess(f).miou for f in frames]


def test_assessing_imports_neither_pytorch_nor_scikit_learn(model_file, workspace):
    program = (
        "import sys, segtrust; assert 'numpy' not in sys.modules;"
        f"segtrust.load({str(model_file)!r}).assess({str(workspace / 'new/outputs/000.npy')!r}, pixels=True).segments;"
        "assert not {'torch', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_same_seed_gives_the_same_model_on_any_number_of_threads():
    data, marks = scenes(4, shape=(16, 20)), []
    for seed, threads in ((1, 1), (1, 3), (2, 3)):
        segtrust.set_threads(threads)
        try:
            marks.append(QualityEstimator(seed=seed).fit(*data, quiet=True).fingerprint)
        finally:
            segtrust.set_threads(None)
    assert marks[0] == marks[1] != marks[2]


def test_validation_never_rates_a_group_that_the_model_trained_on(monkeypatch):
    class Spy:
        needs = Needs()

        def fit(self, graphs, groups, seed, device):
            self.seen = {int(graph.sizes.sum()) for graph in graphs}

        def rate(self, graph):
            return np.full((len(graph.sizes), 2 + graph.slots.shape[1]), float(graph.sizes.sum() in self.seen))

    # A group is known by its frames' size.
    widths = [40, 41, 42, 43, 44] * 2
    monkeypatch.setattr(factory, "make_model", lambda spec: Spy())
    frames = [scene(seed, shape=(30, width)) for seed, width in enumerate(widths)]
    spied = quickly([f[0] for f in frames], [f[1] for f in frames], groups=widths)
    assert not spied._fitted.heads.calibration.iou_estimate.any()
    assert (spied.assess(frames[0][0]).segments.iou_estimate == 0.75).all()


def test_the_printed_rank_of_frames_is_that_of_frames_left_out():
    logits, labels, _ = scenes(40, shape=(32, 40))
    fitted = quickly(logits, labels)
    fresh = segtrust.evaluate(fitted, *scenes(60, first=300, shape=(32, 40))[:2], resamples=0).metrics["frame_miou"]
    assert fitted.validation["spearman"] == pytest.approx(fresh["spearman"], abs=0.15)
    truth = [
        jaccard_score(b.ravel(), a.argmax(0).ravel(), average="macro") for a, b in zip(logits, labels, strict=True)
    ]
    doubt = [entropy(softmax(each)).mean() for each in logits]
    assert fitted.validation["entropy_spearman"] == pytest.approx(-spearmanr(truth, doubt)[0], abs=1e-3)

    # Where only chance decides which frames are good, a model that had seen them would still rank them.
    rng = np.random.default_rng(0)
    spoilt = [np.where(rng.random(a.shape[1:]) < 0.4 * rng.random(), 0, a.argmax(0)) for a in logits]
    assert quickly(logits, spoilt).validation["spearman"] < 0.3
    assert quickly(logits[:6], labels[:6]).validation["spearman"] is None


def test_groups_come_from_a_pattern_or_a_list():
    names = ["b_1", "a_2", "b_3"]
    assert group_numbers(names, r"(\w)_\d").tolist() == group_numbers(names, ["x", 7, "x"]).tolist() == [0, 1, 0]
    for groups, message in ((r"a_", "name b_1"), ("(", "not a regular expression"), ([1], "3 frames, but 1")):
        with pytest.raises(InputError, match=message):
            group_numbers(names, groups)


def test_a_single_scene_is_validated_on_spatial_blocks():
    logits, labels, _ = scene(0, shape=(160, 160))
    (example,), units, _ = collect(open_dataset([logits], [labels]), FeatureExtractor(0, 0))
    centres = segtrust.segment_graph(logits).centres
    np.testing.assert_array_equal(example.part_of, centres[:, 0] // 40 * 4 + centres[:, 1] // 40)
    assert len(units) == 16 and quickly([logits], [labels]).validation["auroc"] > 0.8


@pytest.mark.parametrize("classes, shape", [(40, (32, 32)), (2, (16, 32, 32))])
def test_many_classes_and_volumes(classes, shape, tmp_path):
    logits, labels, images = scenes(5, classes=classes, shape=shape)
    QualityEstimator().fit(logits[1:], labels[1:], images[1:], quiet=True).save(tmp_path / "model")
    result = segtrust.load(tmp_path / "model").assess(logits[0], images[0], pixels=True)
    assert result.p_error.shape == shape and result.segments.p_false.between(0, 1).all()
    assert (0 in set(result.classes["class"])) == (classes == 40 and 0 in result.predicted)


def test_a_2d_frame_is_refused_by_a_model_for_volumes():
    logits, labels, _ = scenes(4, classes=3, shape=(12, 24, 24))
    with pytest.raises(InputError, match="are 4×48×64, but the model is for volumes with 3 classes"):
        quickly(logits, labels).assess(scene(0)[0])


@pytest.mark.parametrize("room, copies", [(0.25, [0, 0, 0, 1] * 2), (2, [2] * 8)])
def test_a_large_set_still_uses_its_room_for_perturbed_copies(room, copies, monkeypatch):
    monkeypatch.setattr("segtrust.estimator.examples._VARIANT_SCORES", room * 8 * 48 * 64 * (4 + 4))
    examples, *_ = collect(open_dataset(*scenes(8)[:2]), FeatureExtractor(2, 0), perturb=True)
    assert [len(example.parts[0].variants) for example in examples] == copies


def test_an_empty_prediction_ranks_low_where_something_was_always_there():
    fitted = quickly(*scenes(8, classes=2)[:2])
    empty = fitted.assess(np.stack([np.full((48, 64), 9.0), np.full((48, 64), -9.0)]))
    assert empty.miou < 0.05 and empty.classes["class"].tolist() == [1]
    assert fitted.assess(scene(20, classes=2)[0]).miou > 0.4


def test_data_without_false_positives_teaches_the_rest(capsys):
    logits = scenes(6)[0]
    fitted = QualityEstimator("linear").fit(logits, [each.argmax(0) for each in logits])
    assert "There is no false positive" in capsys.readouterr().out
    table = fitted.assess(scene(9)[0]).segments
    assert table.p_false.max() < 0.02 and table.iou_estimate.min() > 0.98 and fitted.validation["auroc"] is None


def test_data_that_can_teach_nothing_is_refused():
    logits, labels, _ = scenes(5)
    with pytest.raises(InputError, match="too few to learn from"):
        quickly([each[:, :2, :2] for each in logits], [each[:2, :2] for each in labels])
    with pytest.raises(InputError, match="too few to learn from"):
        quickly(logits, [np.full_like(each, 255) for each in labels])
    with pytest.raises(InputError, match="one group"):
        quickly(logits, labels, groups=["a"] * 5)


def test_heatmaps_are_learned_from_and_then_required():
    logits, labels, _ = scenes(8)
    wrong = [(scores.argmax(0) != truth).astype(np.float32) for scores, truth in zip(logits, labels, strict=True)]
    fitted = quickly(logits, labels, heatmaps={"oracle": wrong, "flat": [0 * each for each in wrong]})
    assert fitted.validation["auroc"] > 0.99
    maps = {"flat": 0 * wrong[0], "oracle": wrong[0]}
    table = fitted.assess(logits[0], heatmaps=maps).segments
    assert roc_auc_score(segtrust.segment_graph(logits[0], labels[0]).iou == 0, table.p_false) > 0.99
    with pytest.raises(InputError, match="oracle, flat"):
        fitted.assess(logits[0])


def test_calibrate_replaces_the_frames_behind_the_threshold(model_file):
    logits, labels, images = scenes(9, first=200)
    calibration = segtrust.load(model_file).calibrate(logits, labels, images)._fitted.heads.calibration
    results = map(segtrust.load(model_file).assess, logits, images)
    np.testing.assert_array_equal(calibration.p_false, np.concatenate([r.segments.p_false for r in results]))


def test_mistakes_in_use_are_named(estimator):
    for mistake, message in (
        (lambda: QualityEstimator().assess(scene(0)[0]), "not fitted"),
        (lambda: QualityEstimator("nonsense"), "LS"),
        (lambda: QualityEstimator(seed=-1), "seed"),
        (lambda: estimator.assess(scene(0, classes=5)[0]), "5 classes.*4 classes"),
    ):
        with pytest.raises(InputError, match=message):
            mistake()


def test_the_fit_command_prints_its_gain_and_overwrites_no_input(workspace, tmp_path):
    folders = [str(workspace / "labelled" / name) for name in ("outputs", "labels")]
    done = CliRunner().invoke(app, ["fit", *folders, "--model", "linear", "-o", str(tmp_path / "model")])
    scores = segtrust.load(tmp_path / "model").validation
    assert f"{100 * scores['auroc']:.1f}" in done.stdout and f"{100 * scores['entropy_auroc']:.1f}" in done.stdout
    refused = CliRunner().invoke(app, ["fit", *folders, "-o", f"{folders[1]}/000.png"])
    assert "is no segtrust model" in str(refused.exception)


def test_stripes_of_a_large_frame_keep_their_rows(estimator, monkeypatch):
    logits = scene(40, shape=(150, 200))[0]
    whole = estimator.assess(logits).segments
    monkeypatch.setattr(default, "_STRIPE", 100)
    assert np.abs(estimator.assess(logits).segments.iou_estimate - whole.iou_estimate).mean() < 0.03

    # Stripes only limit which segments hear from each other. Where none hears from another, they change nothing.
    lengths = []

    def lone_nodes(classes, sizes):
        lengths.append(len(classes))
        return np.arange(len(classes)), np.ones(len(classes), np.float32), len(classes)

    monkeypatch.setattr(default.gated, "class_nodes", lone_nodes)
    striped = estimator.assess(logits).segments
    assert len(whole) > 200 and max(lengths) == 100
    monkeypatch.setattr(default, "_STRIPE", len(whole))
    pd.testing.assert_frame_equal(striped, estimator.assess(logits).segments, rtol=0, atol=1e-5)


def test_heatmaps_an_ensemble_and_a_bank_pass_through_the_commands(workspace, tmp_path):
    outputs, labels = (str(workspace / "labelled" / name) for name in ("outputs", "labels"))
    for folder in ("member", "mine"):
        (tmp_path / folder).mkdir()
    for number in range(12):
        logits = scene(number)[0]
        np.save(tmp_path / "member" / f"{number:03}", logits + scene(number + 50)[0] / 4)
        np.save(tmp_path / "mine" / f"{number:03}", logits.max(0))
    model, extras = (
        str(tmp_path / "model"),
        ["--ensemble", str(tmp_path / "member"), "--heatmap", f"top={tmp_path}/mine"],
    )
    fit = ["fit", outputs, labels, "-o", model, "--model", "linear", "--bank", str(workspace / "new" / "outputs")]
    assess = ["assess", model, outputs, "-o", str(tmp_path / "review"), "--pictures", "0"]
    assert [CliRunner().invoke(app, [*command, *extras]).exception for command in (fit, assess)] == [None, None]
    assert "--ensemble" in str(CliRunner().invoke(app, [*assess, *extras[2:]]).exception)

    logits = scene(0)[0]
    maps = segtrust.disagreement([logits, tmp_path / "member" / "000.npy"]).heatmaps | {"top": logits.max(0)}
    written = pd.read_parquet(tmp_path / "review" / "segments.parquet").query("frame == '000'")
    np.testing.assert_allclose(
        written.p_false, segtrust.load(model).assess(logits, heatmaps=maps).segments.p_false, atol=1e-5
    )


def test_stored_files_of_format_1_give_their_numbers():
    logits, _, image = scene(60, shape=(24, 32))
    result = segtrust.load(STORED / "format-1.segtrust").assess(logits, image, pixels=True)
    found = {name: result.segments[name] for name in ("p_false", "iou_estimate", "iou_low", "iou_high")}
    found |= {"frame": [result.miou, result.drift], "p_error": result.p_error}
    found["qipf"] = segtrust.QIPF.load(STORED / "format-1.qipf").uncertainty(logits)
    with np.load(STORED / "format-1.npz") as expected:
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-5, err_msg=name)


def numbers_of_format_2(estimator):
    logits, _, image = scene(60, shape=(24, 32))
    result = estimator.assess(logits, image, pixels=True)
    found = {name: result.segments[name] for name in ("p_false", "iou_estimate")}
    found |= {name: result.classes[name] for name in ("dice_estimate", "recall_estimate")}
    return found | {"frame": [result.miou, result.drift], "p_error": result.p_error, "missed": result.expected_missed}


@pytest.mark.parametrize(("backbone", "tolerance"), [("none", 1e-4), (STORED / "backbone", 5e-3)])
def test_a_stored_file_of_format_2_gives_its_numbers(backbone, tolerance, monkeypatch):
    monkeypatch.setattr("segtrust.networks.backbone._has_bfloat16", lambda _: False)
    estimator = segtrust.load(STORED / "format-2.segtrust", backbone)
    with np.load(STORED / "format-2.npz") as expected:
        for name, values in numbers_of_format_2(estimator).items():
            stored = expected[" ".join([name, *estimator.opinions])]
            np.testing.assert_allclose(values, stored, rtol=0, atol=tolerance, err_msg=name)


def _miou(estimator):
    return estimator.assess(scene(7, shape=(300, 400))[0], pixels=True).miou


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_forked_after_fitting_assesses(estimator):
    expected = _miou(estimator)
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert workers.apply_async(_miou, [estimator]).get(120) == expected

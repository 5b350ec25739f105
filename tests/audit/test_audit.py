import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

import segtrust
from benchmarks.label_mistakes import corrupt, region_precision
from segtrust.auditing.cells import cut
from segtrust.auditing.features import features_of, measure
from segtrust.auditing.planting import draw_stencils
from segtrust.auditing.prediction import predicted_classes
from segtrust.auditing.regions import Search, find_regions
from segtrust.auditing.suspicion import examine, rank_mistakes
from segtrust.cli import app
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame
from tests.scenes import scene, scenes, softmax

SHAPES = [(48, 64), (12, 20, 24)]


def with_mistake(labels, kind, seed):
    return corrupt(labels.astype(int), 4, kind, np.random.default_rng(seed), background=0).astype(np.uint8)


@given(st.integers(0, 1000), st.sampled_from([(9, 14), (4, 5, 6), (1, 7)]))
def test_cells_are_the_components_of_each_pair_of_classes(seed, shape):
    rng = np.random.default_rng(seed)
    logits, labels = rng.normal(0, 3, (3, *shape)), rng.choice([0, 1, 2, 255], shape)
    valid = rng.random(shape) < 0.9
    cells = cut(as_frame(logits, labels, valid=valid))
    ids, pairs = (
        cells.painted(np.arange(len(cells.sizes)), shape),
        np.where(valid, 1 + 3 * labels + logits.argmax(0), 0),
    )
    assert ((ids < 0) == ~valid).all()
    assert len(cells.sizes) == sum(ndimage.label(pairs == p, np.ones((3,) * len(shape)))[1] for p in set(pairs[valid]))
    for cell, size in enumerate(cells.sizes):
        assert set(pairs[ids == cell]) == {1 + 3 * (cells.labels[cell] % 256) + cells.predicted[cell]}
        if size == 1:
            expected = np.log(softmax(logits)[:, ids == cell][:, 0].clip(1e-7))
            np.testing.assert_allclose(cells.log_p[0, cell], expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_regions_cover_the_disagreement_however_cells_are_cut(shape):
    logits, labels, _ = scene(0, shape=shape)
    frame, maps = as_frame(logits, labels), []
    for stencils in (None, np.random.default_rng(0).integers(3, size=shape, dtype=np.uint8)):
        cells = cut(frame, stencils)
        maps.append(cells.painted(find_regions(cells, cells.labels, Search(1, False, -1)).of_cell, shape))
    assert (maps[0] == maps[1]).all() and ((maps[0] >= 0) == (labels != logits.argmax(0))).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("kind", ["logits", "probabilities"])
def test_the_prediction_is_the_argmax_and_bad_scores_count_only_where_there_is_data(kind, dtype):
    rng = np.random.default_rng(0)
    logits, valid = rng.normal(0, 3, (5, 3, 4, 19)).round(), rng.random((3, 4, 19)) < 0.9  # Rounding makes ties.
    scores, valid[2, 3, 18] = (logits if kind == "logits" else softmax(logits)).astype(dtype), False
    expected = np.where(valid, scores.argmax(0), -1)
    for bad in (np.nan, np.inf, -np.inf, *[2, -0.5] * (kind == "probabilities")):
        scores[1, 2, 3, 18] = bad
        np.testing.assert_array_equal(predicted_classes(Frame(scores, kind, valid=valid)), expected)
        with pytest.raises(segtrust.InputError, match="sum to one" if np.isfinite(bad) else "NaN"):
            predicted_classes(Frame(scores, kind))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stencil_is_a_moved_copy_of_an_object(shape):
    labels = np.zeros(shape, np.int16)
    labels[..., 2:7, 3:9], labels[..., 2:4, 3:5] = 2, 0
    frame = Frame(np.zeros((3, *shape), np.float32), "logits", labels)
    stencils, classes = draw_stencils(frame, Search(10, False, 0), np.random.default_rng(0))
    moves = np.argwhere(stencils == 1) - np.argwhere(labels == 2)
    assert classes.tolist() == [2] and stencils.max() == 1 and (moves == moves[0]).all() and moves.any()


def test_the_features_of_a_known_region():
    # A labelled object of 6×10 pixels, whose left 6×4 are missed at probability 0.2 and the rest found at 0.9.
    foreground, labels = np.full((12, 20), 0.1), np.zeros((12, 20), np.uint8)
    labels[2:8, 5:15], foreground[2:8, 5:9], foreground[2:8, 9:15] = 1, 0.2, 0.9
    cells = cut(as_frame(np.stack([1 - foreground, foreground]), labels))
    regions = find_regions(cells, cells.labels, Search(10, False, -1))
    (found,) = features_of(measure(cells, cells.labels, regions, np.arange(1)))
    np.testing.assert_allclose(found[:2], [np.log(0.1 - np.log(0.2)), np.log(24)], rtol=1e-5)
    border, along_object = 3 * 20 - 4, 3 * 6 - 2  # Pairs of pixels, diagonal ones included.
    expected = {
        "share of its object": 24 / 60,
        "share of its segment": 24 / (240 - 36),
        "label's probability in the object": (24 * 0.2 + 36 * 0.9) / 60,
        "log probability in the segment": (24 * np.log(0.8) + 180 * np.log(0.9)) / 204,
        "agreement in the segment": 180 / 204,
        "centre": 6.5 / 20,
        "thickness": np.log(24 / (border + 1)),
        "border along the same label": along_object / (border + 1),
        "border along the same class": (border - along_object) / (border + 1),
    }
    assert [name for name, value in expected.items() if not np.isclose(found, value, rtol=1e-5).any()] == []


def test_drawing_few_of_the_given_regions_changes_the_scores_little(monkeypatch):
    search, rng = Search(1, False, -1), np.random.default_rng(0)
    frames, folds = [examine(as_frame(*scene(seed)[:2]), search, 10, rng) for seed in range(12)], np.arange(12) % 2
    scores = []
    for drawn in (10**6, sum(len(frame.sizes) for frame in frames) // 8):
        monkeypatch.setattr("segtrust.auditing.suspicion._DRAWN_ROWS", drawn)
        columns, rows = rank_mistakes(frames, folds)
        scores.append(np.log(columns["score"][np.concatenate(rows)]))
    assert 0 < np.abs(scores[0] - scores[1]).mean() < 0.3


@pytest.mark.parametrize("shape", SHAPES)
def test_mistakes_come_first_with_their_extent(shape):
    logits, labels, _ = scenes(12, shape=shape)
    given = list(labels)
    for place, kind in ((2, "swap"), (5, "drop"), (9, "part")):
        given[place] = with_mistake(labels[place], kind, place)
    result = segtrust.audit(logits, given)
    assert set(result.frames["frame"][:3]) == {"2", "5", "9"}
    assert result.regions["score"].is_monotonic_decreasing and result.regions["score"].between(0, 1).all()
    for row, region in result.regions.groupby("frame").head(1).head(3).iterrows():
        inside, place = result.region_map(region["frame"]) == row, int(region["frame"])
        assert (given[place] != labels[place])[inside].mean() > 0.5
        assert region["size"] == inside.sum()
        assert region["box"] == (*np.min(np.nonzero(inside), 1), *np.max(np.nonzero(inside), 1) + 1)
        assert region["label"] in given[place][inside] and region["predicted"] in logits[place].argmax(0)[inside]


def test_a_label_where_there_is_no_object_outranks_objects_that_the_network_half_saw():
    logits, labels = np.full((8, 2, 40, 40), -4, np.float32), np.zeros((8, 40, 40), np.uint8)
    logits[:, 0], logits[:, 1, 2:10, 2:10], logits[:, 1, 20:32, 2:14] = 3, 8, 2.5
    labels[:, 2:10, 2:10] = labels[:, 20:32, 2:14] = labels[6, 25:32, 25:32] = 1
    first = segtrust.audit(logits, labels).regions.iloc[0]
    assert (first["frame"], first["box"], first["label"], first["predicted"]) == ("6", (25, 25, 32, 32), 1, 0)


def test_unlabelled_pixels_are_searched_only_on_request():
    logits, labels, _ = scenes(6)
    blank = with_mistake(labels[3], "swap", 0) != labels[3]
    labels[3][blank] = 255
    assert (segtrust.audit(logits, labels).region_map("3")[blank] == -1).all()
    first = segtrust.audit(logits, labels, unlabelled=True).regions.iloc[0]
    assert (first["frame"], first["label"], first["label_name"]) == ("3", -1, "unlabelled")


def test_a_frame_is_scored_by_a_model_that_saw_nothing_of_its_fold():
    def scores(other_of_fold, other_fold):
        seeds, search = (0, other_of_fold, other_fold, 3), Search(10, False, -1)
        frames = [examine(as_frame(*scene(seed)[:2]), search, 5, np.random.default_rng(seed)) for seed in seeds]
        columns, rows = rank_mistakes(frames, np.array([0, 0, 1, 1]))
        return columns["score"][rows[0]]

    np.testing.assert_allclose(scores(1, 2), scores(7, 2), rtol=1e-6)
    assert not np.allclose(scores(1, 2), scores(1, 7), rtol=1e-3, atol=0)


def test_one_frame_is_enough_and_the_result_does_not_depend_on_the_form_of_the_scores():
    logits, labels, _ = scene(0)
    given = with_mistake(labels, "swap", 1)
    result, other = (segtrust.audit([scores], [given]) for scores in (logits, softmax(logits).transpose(1, 2, 0)))
    assert (given != labels)[result.region_map("0") == 0].mean() > 0.5
    pd.testing.assert_frame_equal(result.regions, other.regions, atol=1e-4)


def test_perfect_or_absent_labels_give_empty_tables(tmp_path):
    logits = scenes(3)[0]
    result = segtrust.audit(logits, [logits[0].argmax(0), logits[1].argmax(0), np.full((48, 64), 255)])
    assert result.regions.empty and result.frames["score"].tolist() == [0, 0, 0]
    result.save(tmp_path)
    assert pd.read_csv(tmp_path / "audit_regions.csv").empty


def test_bad_input_is_named():
    logits, labels, _ = scenes(3)
    for arguments, cause in (
        ({"labels": None}, "needs labels"),
        ({"min_size": 0}, "min_size"),
        ({"groups": [1]}, "groups"),
    ):
        with pytest.raises(segtrust.InputError, match=cause):
            segtrust.audit(logits, **{"labels": labels} | arguments)
    result = segtrust.audit(logits, labels)
    with pytest.raises(segtrust.InputError, match="no frame"):
        result.region_map("7")
    labels[0][:] = logits[0].argmax(0)
    with pytest.raises(segtrust.InputError, match="changed"):
        result.region_map("0")
    logits[1][0, 5, 5] = np.nan
    with pytest.raises(segtrust.InputError, match="NaN"):
        segtrust.audit(logits, labels)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_command_writes_tables_crops_and_a_page_in_which_names_stay_text(tmp_path, shape):
    names = ["=SUM(A1)", "<img onerror=x>", "plain", "other"]
    for name, (logits, labels, image) in zip(names, zip(*scenes(4, shape=shape), strict=True), strict=True):
        labels = with_mistake(labels, "swap", 0) if name in names[:2] else labels
        for folder, values in (("outputs", logits), ("labels", labels), ("images", image)):
            (tmp_path / folder).mkdir(exist_ok=True)
            np.save(tmp_path / folder / f"{name}.npy", values)

    def run(folder, crops):
        inputs = [tmp_path / "outputs", tmp_path / "labels", "--images", tmp_path / "images"]
        return CliRunner().invoke(app, list(map(str, ["audit", *inputs, "-o", tmp_path / folder, "--crops", crops])))

    assert run("out", 5).exit_code == 0
    assert "=SUM(A1)" in run("out", 2).stdout
    regions, frames = (pd.read_csv(tmp_path / "out" / f"audit_{table}.csv") for table in ("regions", "frames"))
    assert set(frames["frame"][:2]) == {"'=SUM(A1)", "<img onerror=x>"}
    corners = regions[["top", "left", "bottom", "right"]] if len(shape) == 2 else regions.filter(regex="^st(art|op)_")
    assert [str(tuple(row)) for row in corners.to_numpy().tolist()] == regions["box"].tolist()
    assert len(list((tmp_path / "out" / "audit_files").iterdir())) == 4
    crops = sorted((tmp_path / "out" / "audit_crops").iterdir())
    assert crops == [tmp_path / "out" / crop for crop in regions["crop"].dropna()] and len(crops) == 2
    with Image.open(crops[0]) as picture:
        _, labelled, predicted = (np.asarray(picture)[:, start : start + 256] for start in (0, 260, 520))
    assert (labelled != predicted).any(2).mean() > 0.05
    page = (tmp_path / "out" / "audit.html").read_text("utf-8")
    assert r"\u003cimg onerror=x\u003e" in page and "<img onerror" not in page
    assert "mix with the input" in str(run("labels", 2).exception)


def test_the_benchmark_counts_each_mistake_once():
    rows = [(0.9, 0, True), (0.8, 0, True), (0.7, 2, False), (0.6, 1, True)]
    assert region_precision(rows, 3) == pytest.approx((1 + 2 / 4) / 3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_scores_that_stay_on_their_device_give_the_same_audit(device, monkeypatch):
    import torch

    logits, labels, _ = scenes(4)
    expected = segtrust.audit(logits, labels).regions
    monkeypatch.setattr("segtrust._runtime.tensors.stays_on_device", lambda tensor: True)
    found = segtrust.audit([torch.tensor(each, device=device) for each in logits], labels).regions
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)

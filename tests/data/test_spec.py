"""The spec is decided once, what the user says wins, and advice in a refusal leads to the right result."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import segtrust
from segtrust import Conventions, Inputs
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from tests.data.forms import IMAGE, LABELS, LOGITS, PROBABILITIES, assert_same, fitted, read, refused, save_geotiff
from tests.scenes import scene, scenes, softmax

OBJECT = softmax(3 * LOGITS[:2])
COLOURS = np.uint8([(60, 16, 152), (132, 41, 246), (110, 193, 228), (254, 221, 58)])


def quickly(*data, **options):
    return segtrust.QualityEstimator("linear").fit(*data, quiet=True, **options)


@pytest.mark.parametrize(("scale", "dtype"), [(100, "u1"), (100, "f4"), (255, "u1"), (1000, "i2"), (10_000, "u2")])
def test_scaled_probabilities(scale, dtype):
    assert_same(read(np.rint(scale * PROBABILITIES).astype(dtype)), tolerance=0.02)
    channel = np.rint(scale * OBJECT[1]).astype(dtype)
    assert_same(read(channel), OBJECT, tolerance=0.01)
    faint = channel // 5
    with refused("--scale"):
        read(faint)
    for frame in (read(faint, scale=scale), as_frame(faint, conventions=fitted(channel, LABELS == 1))):
        np.testing.assert_allclose(frame.scores[1], faint / scale, atol=1e-6)


def test_quantised_logits_need_their_factor():
    for logits in (LOGITS, LOGITS[:1]):
        stored = np.rint(1000 * logits).astype(np.int16)
        with refused("--scale"):
            read(stored)
        np.testing.assert_allclose(read(stored, scale=1000).scores[-1], logits[-1], atol=1e-3)


def test_a_stated_kind_holds_for_later_frames():
    spec = fitted(LOGITS[0], LOGITS[0] > 0, kind="logits")
    np.testing.assert_array_equal(as_frame(OBJECT[1], conventions=spec).scores[1], OBJECT[1])
    assert as_frame(OBJECT[1], conventions=spec).kind == "logits"
    spec = fitted(kind="logits")
    with refused("--kind"):
        as_frame(PROBABILITIES, conventions=spec)
    assert_same(as_frame(PROBABILITIES, conventions=spec.amended(Conventions(kind="probabilities"))))
    assert_same(as_frame(PROBABILITIES, conventions=spec.amended(Conventions(kind="logits"))), softmax(PROBABILITIES))
    assert as_frame(PROBABILITIES, conventions=fitted(PROBABILITIES, kind="logits")).kind == "logits"


def test_a_stated_layout_holds_where_the_shape_allows_both():
    logits, labels, _ = scene(0, 8, (8, 8))
    spec = fitted(logits, labels).amended(Conventions(layout="last"))
    assert_same(as_frame(np.moveaxis(logits, 0, -1), conventions=spec), softmax(logits))


def test_a_batch_is_called_one(estimator):
    with refused("batch"):
        estimator.assess(np.stack([LOGITS] * 3))
    with refused("batch"):
        read(np.stack([LOGITS] * 3), LABELS)


def test_nodata_that_is_a_class_stays_that_class(tmp_path):
    path = save_geotiff(tmp_path / "mask.tif", LABELS[None], nodata=0)
    assert_same(read(LOGITS, path), labels=LABELS)
    assert_same(read(LOGITS, path, ignore=0), labels=np.where(LABELS == 0, np.int16(-1), LABELS))
    path = save_geotiff(tmp_path / "binary.tif", np.uint8(255) * (LABELS == 1)[None], nodata=255)
    np.testing.assert_array_equal(read(LOGITS[:2], path).labels, LABELS == 1)


@pytest.mark.parametrize(
    "table",
    [
        "name,r,g,b\n" + "".join(f"c{r},{r},{g},{b}\n" for r, g, b in COLOURS),
        "# label:color_rgb:parts:actions\n" + "".join(f"c:{r}:{r},{g},{b}::\n" for r, g, b in COLOURS),
    ],
)
def test_palettes_in_any_order_follow_the_colour_table(table, tmp_path):
    (tmp_path / "table.txt").write_text(table)
    masks = [tmp_path / f"{number}.png" for number in range(4)]
    for number, path in enumerate(masks):
        order = np.roll(range(4), number)
        mask = Image.fromarray(np.uint8(np.argsort(order))[LABELS])
        mask.putpalette(COLOURS[order].tobytes())
        mask.save(path)
    with refused("one palette mask.*--classes"):
        open_dataset([LOGITS] * 4, masks)
    for source in open_dataset([LOGITS] * 4, masks, conventions=Conventions(classes=tmp_path / "table.txt")):
        assert_same(source.load(), labels=LABELS)


def test_labelme_names(tmp_path):
    (tmp_path / "labels.txt").write_text("__ignore__\n_background_\nrust\ncrack\nweld\n")
    spec = fitted(classes=tmp_path / "labels.txt")
    assert (spec.background, spec.class_names[1]) == (0, "rust")
    assert_same(as_frame(LOGITS, LABELS, conventions=spec), labels=LABELS)


def test_cityscapes_train_ids_with_19_for_unlabelled():
    labels = np.where(LABELS == 3, 19, LABELS + 7).astype(np.uint8)
    frame = read(np.tile(LOGITS, (5, 1, 1))[:19], labels, classes="cityscapes", ignore=19)
    np.testing.assert_array_equal(frame.labels, np.where(LABELS == 3, -1, LABELS.astype(int) + 7))


@pytest.mark.parametrize("scores", [LOGITS, PROBABILITIES])
def test_a_table_merges_channels_that_share_an_id(scores, tmp_path):
    (tmp_path / "t.csv").write_text("name,id,channel\nroad,10,0\nvehicle,20,1\nsky,30,2\nvehicle,20,3\n")
    classes = np.int16([0, 1, 2, 1])[LABELS]
    spec = fitted(scores, 10 * classes + 10, classes=tmp_path / "t.csv")
    spec = InputSpec.restore(json.loads(json.dumps(spec.state())))
    assert spec.class_names == ["road", "vehicle", "sky"] and "merged from 4" in spec.describe()
    expected = np.stack([PROBABILITIES[0], PROBABILITIES[1] + PROBABILITIES[3], PROBABILITIES[2]])
    assert_same(as_frame(scores, 10 * classes + 10, conventions=spec), expected, classes)


def test_normalised_tensors_give_the_same_estimates_once_their_statistics_are_named(estimator):
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    tensor = torch.from_numpy(np.float32((IMAGE / 255 - mean) / std)).permute(2, 0, 1)
    with refused("image_mean"):
        estimator.assess(LOGITS, tensor)
    result = estimator.assess(LOGITS, tensor, image_mean=mean, image_std=std)
    pd.testing.assert_frame_equal(result.segments, estimator.assess(LOGITS, IMAGE).segments)
    spec = fitted(image=tensor, image_mean=mean, image_std=std)
    for image in (tensor, IMAGE):
        np.testing.assert_array_equal(as_frame(LOGITS, image=image, conventions=spec).image, IMAGE)


@pytest.mark.parametrize(("spoil", "cause"), [(np.fliplr, "left to right"), (lambda x: (x + 1) % 5, "shifted")])
def test_one_wrong_label_among_many_is_named_by_every_command(spoil, cause, tmp_path):
    logits, labels, _ = scenes(40, classes=5, shape=(40, 40))
    estimator = quickly(*scenes(6, 100, classes=5, shape=(40, 40))[:2])
    labels[18] = spoil(labels[18])
    for command in (quickly, estimator.calibrate, lambda *data: segtrust.evaluate(estimator, *data)):
        with refused(f"frame 18.*{cause}"):
            command(logits, labels)
    assert list(segtrust.assess_folder(estimator, logits, tmp_path, labels=labels, pictures=0).failed) == ["18"]
    assert segtrust.audit(logits, labels).frames.frame[0] == "18"


def test_later_commands_take_other_label_ids_and_a_background(tmp_path):
    estimator, (logits, labels, _) = quickly(*scenes(6)[:2]), scenes(4, 50)
    (tmp_path / "ids.csv").write_text("id,name\n10,a\n20,b\n30,c\n40,d\n")
    other = segtrust.evaluate(
        estimator, logits, [10 * each + 10 for each in labels], classes=tmp_path / "ids.csv", resamples=0
    )
    pd.testing.assert_frame_equal(other.segments, segtrust.evaluate(estimator, logits, labels, resamples=0).segments)
    summary = segtrust.assess_folder(
        estimator, logits, tmp_path / "a", pictures=0, conventions=Conventions(background=2)
    )
    assert summary.classes["class"].tolist() == [0, 1, 3]
    with refused("fit again with --background 1"):
        fitted(background=2).amended(Conventions(background=1))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_network_runs_once_for_each_frame(batch_size):
    images, seen = [np.moveaxis(scene(seed, 2, (24, 32))[0], 0, -1) for seed in range(40)], []
    labels = [scene(seed, 2, (24, 32))[1] for seed in range(40)]
    quickly(segtrust.Network(lambda batch: (seen.append(len(batch)), batch)[1], batch_size=batch_size), labels, images)
    assert sum(seen) == 40 and max(seen) == batch_size


def test_inputs_stand_in_for_the_separate_arguments():
    logits, labels, images = scenes(6)
    groups, maps = [0, 0, 1, 1, 2, 2], {"grey": [image[..., 0] for image in images]}
    together = quickly(Inputs(logits, labels, groups=groups, heatmaps=maps, conventions=Conventions(background=1)))
    assert together.fingerprint == quickly(logits, labels, groups=groups, heatmaps=maps, background=1).fingerprint
    with refused("labels is given twice"):
        quickly(Inputs(logits, labels), labels)


def test_a_frame_knows_its_predecessor_in_its_group():
    dataset = open_dataset(scenes(5)[0]).grouped(list("abbab"), video=True)
    assert [source.previous and source.previous.name for source in dataset] == [None, None, "1", "0", "2"]
    assert_same(dataset[3].previous.load())


def test_fit_prints_what_it_decided(capsys):
    logits, labels, images = scenes(4)
    scores = [np.moveaxis(np.rint(255 * softmax(each[:, ::2, ::2])), 0, -1).astype(np.uint8) for each in logits]
    segtrust.QualityEstimator("linear").fit(scores, labels, images)
    printed = capsys.readouterr().out
    for fact in ("probabilities times 255", "classes last", "a stride of 2", "255 is unlabelled", "3 bands of 8 bits"):
        assert fact in printed


def test_a_named_network_stays_the_same_file_in_another_folder(tmp_path, monkeypatch):
    import pickle

    for folder, sign in (("project", 1), ("worker", -1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "net.py").write_text(f"def run(batch):\n    return {sign} * batch\n")
    monkeypatch.chdir(tmp_path / "project")
    sent = pickle.dumps(segtrust.Network("net.py:run"))
    monkeypatch.chdir(tmp_path / "worker")
    assert pickle.loads(sent)(IMAGE).min() >= 0

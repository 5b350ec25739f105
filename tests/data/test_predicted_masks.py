"""Masks in place of scores. Whatever their form, the frame must predict exactly the mask."""

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter

import segtrust
from segtrust import Conventions, InputError, Inputs
from segtrust.data import sampling
from segtrust.data.labels.schemes import class_table
from segtrust.data.predicted.softening import softened
from segtrust.data.spec import InputSpec
from segtrust.segments.graph import build_graph
from tests.scenes import lesions, scene, scenes, softmax

MASK = scene(0)[0].argmax(0).astype(np.uint8)
COLOURS = np.array(class_table("camvid").colours, np.uint8)


def predicted(source):
    return build_graph(source.load()).predicted


def palette(mask, colours):
    picture = Image.fromarray(mask)
    picture.putpalette(colours.ravel().tolist())
    return picture


FORMS = {
    "grey.png": (lambda path: Image.fromarray(MASK).save(path), None),
    "deep.png": (lambda path: Image.fromarray(MASK.astype(np.uint16)).save(path), None),
    "three.bmp": (lambda path: Image.fromarray(np.dstack([MASK] * 3)).save(path), None),
    "indices.png": (lambda path: palette(MASK, COLOURS).save(path), None),
    "palette.png": (lambda path: palette(3 - MASK, COLOURS[3::-1]).save(path), "camvid"),
    "colours.png": (lambda path: Image.fromarray(COLOURS[MASK]).save(path), "camvid"),
    "colours.tif": (lambda path: tifffile.imwrite(path, COLOURS[MASK]), "camvid"),
    "label_ids.png": (lambda path: Image.fromarray(np.uint8([7, 8, 11, 12])[MASK]).save(path), "cityscapes-labelids"),
    "numbers.png": (lambda path: Image.fromarray(MASK).save(path), "ade20k"),
    "batch.npy": (lambda path: np.save(path, MASK[None].astype(np.int64)), None),
    "floats.npz": (lambda path: np.savez(path, MASK.astype(np.float32)), None),
    "nodata.tif": (lambda path: tifffile.imwrite(path, MASK, extratags=[(42113, "s", 0, "0")]), None),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_label_format_is_a_prediction(tmp_path, name):
    write, classes = FORMS[name]
    write(tmp_path / name)
    frames = Inputs(tmp_path, conventions=Conventions(classes=classes))._open()
    assert np.array_equal(predicted(frames[0]), MASK) and str(frames.spec).startswith("Masks:")
    assert InputSpec.restore(frames.spec.state()) == frames.spec


@pytest.mark.parametrize("mark", [True, np.uint8(1), np.uint8(255), np.float32(1)])
def test_binary_masks_whatever_marks_their_labels(mark):
    truth = [lesions(seed, seed)[1] for seed in range(3)]
    frames = Inputs([(each > 0) * mark for each in truth], [each * 255 for each in truth])._open()
    assert (frames.spec.n_classes, frames.spec.background) == (2, 0)
    for source, mask in zip(frames, truth, strict=True):
        assert np.array_equal(predicted(source), mask) and np.array_equal(source.load().labels, mask)


def test_quantised_scores_are_no_masks(tmp_path):
    logits = lesions(1, 2)[0]
    Image.fromarray(np.rint(255 / (1 + np.exp(-logits))).astype(np.uint8)).save(tmp_path / "sigmoid.png")
    assert np.array_equal(predicted(Inputs(tmp_path)._open()[0]), logits > 0)
    quantised = np.rint(255 * softmax(9 * scene(0)[0])).astype(np.uint8)
    assert not any(Inputs(each)._open().spec.masks for each in (tmp_path, [quantised], [np.eye(4)[MASK]]))


@pytest.mark.parametrize(("count", "depth"), [(59, ()), (95, ()), (150, ()), (59, (12,))])
def test_classes_in_their_order_are_never_taken_for_scores(count, depth):
    stripes = np.broadcast_to(np.arange(count, dtype=np.uint8).repeat(2), (*depth, 20, 2 * count))
    for outputs in ([stripes], [stripes, stripes // 50]):  # The second could be a faint frame of scores.
        with pytest.raises(InputError, match="predicted classes or scores"):
            Inputs(outputs)._open()
    for options in (Conventions(kind="masks"), Conventions(classes=[f"class {c}" for c in range(count)])):
        assert np.array_equal(predicted(Inputs([stripes], conventions=options)._open()[0]), stripes)


def test_enlarged_sigmoids_stay_scores():
    logits = lesions(1, 2)[0].repeat(4, 0).repeat(4, 1)
    frames = Inputs([np.rint(255 / (1 + np.exp(-logits))).astype(np.uint8)])._open()
    assert np.array_equal(predicted(frames[0]), logits > 0)


def test_softening_is_a_blur_that_keeps_every_class_and_the_gaps():
    mask = np.zeros((60, 70), np.int16)
    mask[20:30, :9], mask[25, 5], mask[50:, 60:] = 2, 1, 3
    one_hot = np.moveaxis(np.eye(5)[mask], -1, 0)
    expected = 0.51 * one_hot + 0.49 * gaussian_filter(one_hot, (0, 2, 3), truncate=3)
    np.testing.assert_allclose(softened(mask, 5, np.array([2.0, 3.0])), expected, atol=1e-3)
    with_gap = np.where(np.arange(64) < 9, 255, MASK)
    assert np.array_equal(segtrust.segment_graph(with_gap).predicted, np.where(with_gap == 255, -1, MASK.astype(int)))


def test_a_class_that_only_one_frame_has(monkeypatch):
    masks = [MASK] * 40
    masks[1] = np.where(MASK == 3, 9, MASK)
    assert np.array_equal(predicted(Inputs(masks)._open()[1]), masks[1])
    monkeypatch.setattr(sampling, "_MOST_SURVEYED", 3)
    frames = Inputs(masks)._open()
    assert np.array_equal(predicted(frames[1]), masks[1].clip(max=4)) and frames.spec.class_names[4] == "4 or more"


def test_a_model_rates_only_the_kind_that_it_was_fitted_on(estimator, tmp_path):
    logits, labels, _ = scenes(10)
    masks = [each.argmax(0) for each in logits]
    segtrust.QualityEstimator("linear").fit(masks, labels, quiet=True).save(tmp_path / "model")
    on_masks, (scores, truth, _) = segtrust.load(tmp_path / "model"), scene(50)
    is_false = segtrust.segment_graph(scores, truth).iou == 0
    p_false = on_masks.assess(scores.argmax(0)).segments["p_false"]
    assert p_false[is_false].mean() > p_false[~is_false].mean() + 0.1
    assert on_masks.assess(np.where(MASK == 3, 7, MASK)).predicted.max() == 4
    for wrong in (scores, softmax(scores), scores[0]):
        with pytest.raises(InputError, match="these are scores"):
            on_masks.assess(wrong)
    with pytest.raises(InputError, match="this is a mask"):
        estimator.assess(MASK)
    with pytest.raises(InputError, match="fitted on scores"):
        estimator.conventions.amended(Conventions(kind="masks"))


def test_a_binary_model_refuses_masks_but_not_faint_frames():
    sigmoids = [np.rint(255 / (1 + np.exp(-lesions(seed, 2)[0]))).astype(np.uint8) for seed in range(3)]
    spec, mask = Inputs(sigmoids)._open().spec, lesions(0, 2)[1]
    assert not predicted(Inputs([mask])._open(spec)[0]).any()
    with pytest.raises(InputError, match="this is a mask"):
        Inputs([255 * mask])._open(spec)[0].load()


def save_scan(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values.astype(np.uint8), np.diag([1, 1, 3, 1])).to_filename(path)


@pytest.mark.parametrize("inside", ["", "segmentations"])
def test_a_file_for_each_structure(tmp_path, inside):
    names, volumes = ["aorta", "liver", "rib_left_1"], [scene(seed, 4, (20, 18, 9))[1] for seed in range(2)]
    for case, volume in zip(("s01", "s02"), volumes, strict=True):
        save_scan(tmp_path / "images" / case / "ct.nii.gz", 50 * volume)
        for c, name in enumerate(names, 1):
            save_scan(tmp_path / "outputs" / case / inside / f"{name}.nii.gz", volume == c)
    frames = Inputs(tmp_path / "outputs", tmp_path / "outputs", tmp_path / "images")._open()
    assert frames.names == ["s01", "s02"] and frames.spec.class_names == ["background", *names, "other"]
    assert np.array_equal(predicted(frames[1]), volumes[1]) and np.array_equal(frames[1].load().labels, volumes[1])
    assert frames[1].load().geometry.voxel_volume == pytest.approx(3)

    case = tmp_path / "outputs/s01" / inside
    ordered = Inputs(case, conventions=Conventions(classes=["background", *names[::-1]]))._open()
    assert ordered.names == ["s01"] and np.array_equal(predicted(ordered[0]), -volumes[0].astype(int) % 4)
    (case / "liver.nii.gz").rename(case / "spleen.nii.gz")
    assert np.array_equal(predicted(Inputs(case)._open(frames.spec)[0]), np.array([0, 1, 4, 3])[volumes[0]])
    with pytest.raises(InputError, match="no structure called spleen"):
        Inputs(case)._open(ordered.spec)[0].load()


@pytest.mark.parametrize("names", [("case1", "case2"), ("anna", "bert")])
def test_several_patients_masks_are_no_structures(tmp_path, names):
    for shift, name in enumerate(names):
        save_scan(tmp_path / f"{name}.nii.gz", np.roll(np.pad(np.ones((6, 6, 6)), 4), shift, 0))
    assert Inputs(tmp_path)._open().names == list(names)

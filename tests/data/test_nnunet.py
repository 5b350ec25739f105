"""nnU-Net's folders as its readers and versions leave them. Its own mask is the oracle."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import segtrust
from segtrust import Conventions, InputError
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from segtrust.io.exports import write_map
from tests.data.forms import refused, save_nifti
from tests.scenes import scene, smooth_noise, softmax

AFFINES = {
    "LPS": np.array([[-1, 0, 0, 30], [0, -1, 0, 20], [0, 0, 2, -5], [0, 0, 0, 1.0]]),
    "sagittal": np.array([[0, 0, 2, 3], [-1, 0, 0, 7], [0, -1, 0, 9], [0, 0, 0, 1.0]]),
}


@pytest.mark.parametrize("affine", AFFINES)
@pytest.mark.parametrize("reorients", [False, True])
def test_exports_and_labels_lie_on_nnunets_mask(affine, reorients, tmp_path):
    logits, labels, _ = scene(0, 3, (12, 14, 16))
    scan = nibabel.Nifti1Image(np.moveaxis(softmax(logits), 0, -1), AFFINES[affine])
    array = (nibabel.as_closest_canonical(scan) if reorients else scan).get_fdata(dtype="f4").T
    mask = save_nifti(tmp_path / "out/a.nii.gz", logits.argmax(0).astype(np.uint8), scan.affine)
    np.savez(tmp_path / "out/a.npz", probabilities=array)
    truth = save_nifti(tmp_path / "labels/a.nii.gz", labels, scan.affine)
    for given in (truth, None):
        frame = as_frame(tmp_path / "out/a.npz", given)
        np.testing.assert_allclose(frame.scores, array, atol=1e-6)  # As the network saw it.
        exported = nibabel.load(write_map(frame.scores.argmax(0), tmp_path / "export", frame.geometry))
        np.testing.assert_array_equal(exported.dataobj, nibabel.load(mask).dataobj)
        np.testing.assert_allclose(exported.affine, scan.affine, atol=1e-5)
    frame = as_frame(tmp_path / "out/a.npz", truth)
    assert (frame.labels == frame.scores.argmax(0)).mean() == (labels == logits.argmax(0)).mean()


def test_version_1_saves_only_the_cropped_box(tmp_path):
    logits, box = scene(0, 3, (10, 12, 14))[0], np.s_[3:13, 1:13, 6:20]
    mask = np.zeros((14, 18, 22), np.uint8)
    mask[box] = logits.argmax(0)
    labels = save_nifti(tmp_path / "labels.nii.gz", mask.T)
    np.savez(tmp_path / "a.npz", softmax=softmax(logits))
    with refused("mask of the case"):
        as_frame(tmp_path / "a.npz", labels)
    beside = save_nifti(tmp_path / "a.nii.gz", mask.T)
    np.testing.assert_array_equal(as_frame(tmp_path / "a.npz").scores.argmax(0), mask)
    save_nifti(beside, np.random.default_rng(0).integers(0, 3, mask.T.shape, np.uint8))
    with refused("does not show the same prediction"):
        as_frame(tmp_path / "a.npz")
    beside.write_bytes(beside.read_bytes()[:40])
    with refused("a.nii.gz.*damaged"):
        as_frame(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("regions", "order"),
    [
        ({"whole": [1, 2, 3], "core": [2, 3], "enhancing": 3}, [1, 2, 3]),
        ({"kidney": [1, 2, 3], "masses": [2, 3], "tumour": 2}, [1, 3, 2]),
    ],
)
def test_nested_regions_give_nnunets_prediction(regions, order, tmp_path):
    depth = smooth_noise(np.random.default_rng(0), 1, (10, 16, 16), 2)
    sigmoids = 1 / (1 + np.exp(-4 * depth + np.float32([0, 2, 4])[:, None, None, None]))
    sigmoids[2, 0, 0, 0], sigmoids[:2, 0, 0, 0] = 0.6, 0.1  # Not nested: the later region wins.
    mask = np.zeros(depth.shape[1:], np.uint8)
    for region, value in zip(sigmoids, order, strict=True):
        mask[region > 0.5] = value
    save_nifti(tmp_path / "labels/a.nii.gz", mask.T)
    (tmp_path / "out").mkdir()
    np.savez(tmp_path / "out/a.npz", probabilities=sigmoids)
    labels = {"background": 0, **regions}
    (tmp_path / "out/dataset.json").write_text(json.dumps({"labels": labels, "regions_class_order": order}))
    dataset = open_dataset(tmp_path / "out", tmp_path / "labels")
    frame = dataset[0].load()
    np.testing.assert_array_equal(np.take([0, *order], frame.scores.argmax(0)), mask)
    np.testing.assert_array_equal(frame.labels, frame.scores.argmax(0))
    assert dataset.spec.class_names == list(labels) and dataset.spec.regions == ((0,), (1, 2, 3), (2, 3), (3,))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_exports_of_itk_scans_lie_where_they_do(suffix, tmp_path):
    logits, labels, _ = scene(0, 3, (8, 10, 12))
    for name, values in (("a", logits.argmax(0)), ("labels", labels)):
        scan = sitk.GetImageFromArray(values.astype(np.uint8))
        scan.SetOrigin((5, -7, 9)), scan.SetSpacing((0.5, 0.8, 3))
        sitk.WriteImage(scan, tmp_path / f"{name}{suffix}")
    np.savez(tmp_path / "a.npz", probabilities=softmax(logits))
    frame = as_frame(tmp_path / "a.npz", tmp_path / f"labels{suffix}")
    np.testing.assert_array_equal(frame.labels, labels)
    exported = sitk.ReadImage(write_map(frame.labels, tmp_path / "export", frame.geometry))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(exported), labels)
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(exported, part)(), getattr(scan, part)(), atol=1e-5)


@pytest.mark.parametrize("codes", [(1, 2), (1, 4), (0, 0), (0, 2), (1, 0)])
def test_an_export_keeps_both_affines_of_its_scan(codes, tmp_path):
    scan = nibabel.Nifti1Image(np.zeros((8, 10, 12), np.float32), None)
    scan.header.set_qform(AFFINES["LPS"], codes[0])
    scan.header.set_sform(AFFINES["LPS"] + np.eye(4, k=3) * 15, codes[1])
    scan.to_filename(tmp_path / "scan.nii")
    frame = as_frame(scene(0, 3, (8, 10, 12))[0], image=tmp_path / "scan.nii")
    path = write_map(np.zeros(frame.shape, np.float32), tmp_path / "export", frame.geometry)
    ours, theirs = (sitk.ReadImage(each) for each in (path, tmp_path / "scan.nii"))
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(ours, part)(), getattr(theirs, part)(), atol=1e-4)
    np.testing.assert_allclose(nibabel.load(path).affine, nibabel.load(tmp_path / "scan.nii").affine, atol=1e-4)


def test_all_five_validation_folders_are_one_fitting_set(tmp_path):
    for number in range(10):
        logits, labels, _ = scene(number, 3, (10, 16, 20))
        fold = tmp_path / "trained" / f"fold_{number % 5}"
        save_nifti(fold / "validation" / f"case{number}.nii.gz", logits.argmax(0).T.astype(np.uint8))
        np.savez(fold / "validation" / f"case{number}.npz", probabilities=softmax(logits))
        (fold / "checkpoint_final.pth").write_text("weights")
        save_nifti(tmp_path / "labelsTr" / f"case{number}.nii.gz", labels.T)
    (tmp_path / "trained/dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 1, "tumour": 2}}))
    fitted = segtrust.QualityEstimator("linear").fit(tmp_path / "trained", tmp_path / "labelsTr", quiet=True)
    assert fitted.validation["frames"] == 10 and fitted.conventions.class_names[1] == "liver"
    assert open_dataset(tmp_path / "trained/fold_1/validation").spec.class_names[1] == "liver"


def test_quantised_regions_need_their_scale(tmp_path):
    labels = {"background": 0, "whole": [1, 2], "core": 2}
    (table := tmp_path / "dataset.json").write_text(json.dumps({"labels": labels, "regions_class_order": [1, 2]}))
    sigmoids = np.random.default_rng(0).integers(0, 256, (2, 12, 14), np.uint8)
    with pytest.raises(InputError, match="--scale"):
        as_frame(sigmoids, conventions=Conventions(classes=table, layout="first"))
    frame = as_frame(sigmoids, conventions=Conventions(classes=table, scale=255))
    assert np.array_equal(frame.scores.argmax(0), np.where(sigmoids[1] > 127, 2, sigmoids[0] > 127))

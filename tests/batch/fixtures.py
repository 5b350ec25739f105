from copy import copy
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import segtrust
from tests.batch.folders import CLASSES, write_frames
from tests.scenes import scene, softmax


@pytest.fixture(scope="package")
def estimator(estimator):
    """The suite's estimator, with class names that must stay text."""
    renamed = copy(estimator)
    spec = estimator.conventions.amended(segtrust.Conventions(classes=CLASSES))
    renamed._stages = [replace(estimator._fitted, spec=spec)]
    return renamed


@pytest.fixture(scope="module")
def model(estimator, tmp_path_factory):
    estimator.save(path := tmp_path_factory.mktemp("model") / "model.segtrust")
    return path


@pytest.fixture
def frames(tmp_path):
    return write_frames(tmp_path / "new", ["000", "001", "002", "003", "drive/004", "drive/005"])


@pytest.fixture(scope="package")
def volumes(tmp_path_factory):
    """nnU-Net's layout with voxels of 0.5 × 1 × 3 mm, and a model fitted on it."""
    root = tmp_path_factory.mktemp("volumes")
    for part in ("outputs", "labels", "images"):
        (root / part).mkdir()
    for seed in range(8):
        logits, labels, image = scene(seed, 3, (10, 28, 36))
        np.savez(root / "outputs" / f"case{seed}.npz", probabilities=softmax(logits))
        for name, values in ((f"labels/case{seed}", labels), (f"images/case{seed}_0000", image[..., 0])):
            nibabel.Nifti1Image(values.T, np.diag([0.5, 1, 3, 1])).to_filename(root / f"{name}.nii.gz")
    fitted = segtrust.QualityEstimator("linear").fit(root / "outputs", root / "labels", root / "images")
    return root, fitted

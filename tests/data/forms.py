"""One frame, and checks that another form of it reads as the same."""

import numpy as np
import pytest
from PIL import Image

from segtrust import InputError
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from tests.scenes import scene, softmax

LOGITS, LABELS, IMAGE = scene(0)
PROBABILITIES = softmax(LOGITS)


def read(scores, labels=None, image=None, valid=None, **options):
    return as_frame(scores, labels, image, valid, conventions=Conventions(**options))


def fitted(scores=LOGITS, labels=LABELS, image=None, **options):
    """The spec that `fit` would store."""
    return open_dataset([scores], [labels], None if image is None else [image], Conventions(**options)).spec


def probabilities_of(frame):
    scores = np.asarray(frame.scores, np.float64)
    return softmax(scores) if frame.kind == "logits" else scores


def assert_same(frame, probabilities=PROBABILITIES, labels=None, tolerance=1e-5):
    np.testing.assert_allclose(probabilities_of(frame), probabilities, atol=tolerance)
    if labels is not None:
        assert frame.labels.dtype == np.int16 and frame.labels.flags.c_contiguous
        np.testing.assert_array_equal(frame.labels, labels)


def refused(match):
    return pytest.raises(InputError, match=match)


def save(path, values):
    """Write an array in the format that the suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        Image.fromarray(values).save(path)
    return path


def save_nifti(path, values, affine=None):
    import nibabel

    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.diag([0.5, 0.8, 3.0, 1]) if affine is None else affine), path)
    return path


def save_geotiff(path, bands, west=500_000, step=10, **options):
    import rasterio

    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(step, 0, west, 0, -step, 5_000_000)}
    with rasterio.open(path, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **grid, **options) as file:
        file.write(bands)
    return path

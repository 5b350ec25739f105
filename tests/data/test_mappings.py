"""Scores of another size than their frame, made as real pipelines make them."""

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate, pad

import segtrust
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from tests.data.forms import IMAGE, LOGITS, read, refused, save_geotiff, save_nifti
from tests.scenes import scene, scenes


def resize(x, size):
    return interpolate(x[None], size, mode="bilinear")[0]


PIPELINES = {  # For frames of 60×100.
    "resize": lambda x: resize(x, (64, 64)),
    "pad": lambda x: pad(x, (0, 28, 0, 4)),
    "pad, with a stride": lambda x: resize(pad(x, (0, 28, 0, 4)), (32, 64)),
    "pad-centre": lambda x: pad(x, (14, 14, 2, 2)),
    "letterbox": lambda x: pad(resize(x, (48, 80)), (0, 0, 16, 16)),
    "letterbox-corner": lambda x: pad(resize(x, (48, 80)), (0, 0, 0, 32)),
    "crop": lambda x: x[:, 6:54, 18:82],
    "crop-corner": lambda x: x[:, :32, :96],
    "resize-crop": lambda x: resize(x, (48, 80))[:, :, 16:64],
    "stride": lambda x: resize(x, (30, 50)),
}


def through(name, logits):
    return PIPELINES[name](torch.from_numpy(logits)).numpy()


def assert_in_place(frame, logits):
    has_data = np.ones(frame.shape, bool) if frame.valid is None else frame.valid
    assert frame.shape == logits.shape[1:] and has_data.mean() > 0.5
    assert (frame.scores.argmax(0) == logits.argmax(0))[has_data].mean() > 0.9


@pytest.mark.parametrize("name", PIPELINES)
def test_labels_show_the_mapping_and_later_frames_follow_it(name):
    logits, labels, images = scenes(6, shape=(60, 100))
    spec = open_dataset([through(name, each) for each in logits[1:]], labels[1:]).spec
    assert spec.resizing.mapping == name.partition(",")[0] and spec.resizing.mapping in spec.describe()
    for image in (images[0], None):
        assert_in_place(as_frame(through(name, logits[0]), image=image, conventions=spec), logits[0])


@pytest.mark.parametrize("name", [name for name in PIPELINES if name != "stride"])
def test_without_labels_nothing_is_guessed_and_the_advice_works(name):
    logits, _, image = scene(0, shape=(60, 100))
    with refused("--mapping"):
        read(through(name, logits), image=image)
    assert_in_place(read(through(name, logits), image=image, mapping=name.partition(",")[0]), logits)


def test_a_crop_leaves_the_rest_without_data():
    logits, labels, _ = scene(0, shape=(60, 100))
    frame = read(through("crop", logits), labels, mapping="crop")
    np.testing.assert_array_equal(frame.valid, np.pad(np.ones((48, 64), bool), ((6, 6), (18, 18))))
    np.testing.assert_array_equal(frame.scores[:, 6:54, 18:82], logits[:, 6:54, 18:82])
    assert (frame.labels[~frame.valid] == -1).all()


def test_a_stated_mapping_wins_over_the_labels():
    logits, labels, _ = scenes(3, shape=(60, 100))
    padded = [through("pad", each) for each in logits]
    frame = open_dataset(padded, labels, conventions=segtrust.Conventions(mapping="resize"))[0].load()
    np.testing.assert_allclose(frame.scores, resize(torch.from_numpy(padded[0]), (60, 100)), atol=1e-4)


def test_later_scores_that_were_made_in_another_way_are_refused():
    logits, labels, images = scenes(3, shape=(60, 100))
    for fitted, later in (("stride", "letterbox"), ("pad, with a stride", "pad")):
        spec = open_dataset([through(fitted, each) for each in logits], labels).spec
        with refused("--mapping"):
            as_frame(through(later, logits[0]), image=images[0], conventions=spec)


def test_a_stride_carries_over_to_other_sizes_but_a_squash_does_not():
    frames = [scene(seed, shape=(60, 80 + 10 * seed)) for seed in range(4)]
    labels = [frame[1] for frame in frames]
    strided = open_dataset([frame[0][:, ::2, ::2] for frame in frames], labels).spec
    assert as_frame(LOGITS, conventions=strided).shape == (96, 128)
    squashed = open_dataset([through("resize", frame[0]) for frame in frames], labels).spec
    with refused("--size"):
        as_frame(through("resize", frames[0][0]), conventions=squashed)


def test_headers_place_scores_that_cover_a_part_of_the_scan(tmp_path):
    logits, labels, _ = scene(0, 3, (24, 20, 16))
    affine = np.diag([0.8, 0.8, 2, 1])
    moved = affine @ [[1, 0, 0, 8], [0, 1, 0, 2], [0, 0, 1, 4], [0, 0, 0, 1]]
    box = np.s_[8:20, 2:12, 4:12]
    scores = save_nifti(tmp_path / "scores.nii", np.moveaxis(logits, 0, -1)[box], moved)
    frame = read(scores, save_nifti(tmp_path / "labels.nii", labels, affine))
    assert frame.valid[box].all() and frame.valid.sum() == 12 * 10 * 8
    np.testing.assert_array_equal(frame.scores[:, *box], logits[:, *box])


def test_rasters_must_share_their_crs_and_grid(tmp_path):
    import rasterio

    image = save_geotiff(tmp_path / "image.tif", IMAGE.transpose(2, 0, 1))
    labels = LOGITS.argmax(0)[None].astype(np.uint8)
    with refused("elsewhere"):
        read(LOGITS, save_geotiff(tmp_path / "moved.tif", labels, west=500_010), image)
    with rasterio.open(other := save_geotiff(tmp_path / "other.tif", labels), "r+") as file:
        file.crs = "EPSG:32632"
    with refused("coordinate reference system.*--mapping resize"):
        read(LOGITS, other, image)
    assert read(LOGITS, other, image, mapping="resize").geometry.crs is not None
    coarse = save_geotiff(tmp_path / "coarse.tif", LOGITS[:, ::2, ::2], step=20)
    assert read(coarse, image=image).valid is None

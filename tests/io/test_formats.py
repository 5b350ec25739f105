import io
import json
import pickle
import struct
import zipfile
import zlib

import h5py
import nibabel
import numpy as np
import pytest
import safetensors.torch
import tifffile
import torch
from PIL import Image

from segtrust import InputError
from segtrust.data.dataset import open_dataset
from segtrust.data.images import find_images, read_image
from segtrust.data.reading import as_frame
from segtrust.io.limits import check_size
from tests.data.forms import (
    IMAGE,
    LABELS,
    LOGITS,
    PROBABILITIES,
    assert_same,
    fitted,
    read,
    refused,
    save,
    save_geotiff,
    save_nifti,
)
from tests.scenes import scene, softmax


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


LAST = np.moveaxis(PROBABILITIES, 0, -1)
TENSOR = torch.from_numpy(LOGITS)
WRITERS = {
    "a.npy": lambda path: np.save(path, LOGITS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(LOGITS)),
    "a.npz": lambda path: np.savez_compressed(path, LOGITS),
    "named.npz": lambda path: np.savez(path, prediction=LABELS, probabilities=LAST),
    "a.pt": lambda path: torch.save(TENSOR[None].clone().requires_grad_(), path),
    "dict.pt": lambda path: torch.save({"out": TENSOR, "aux": -TENSOR}, path),
    "a.safetensors": lambda path: safetensors.torch.save_file({"logits": TENSOR}, path),
    "planar.tif": lambda path: tifffile.imwrite(path, LOGITS, photometric="rgb", planarconfig="separate"),
    "pages.TIFF": lambda path: tifffile.imwrite(path, LOGITS, photometric="minisblack", compression="zlib"),
    "interleaved.tif": lambda path: tifffile.imwrite(path, LAST, photometric="minisblack", planarconfig="contig"),
    "geo.tif": lambda path: save_geotiff(path, PROBABILITIES, compress="lzw", predictor=3),
    "a.hdf5": lambda path: save_hdf5(path, probabilities=LAST, ground_truths=LABELS),
    "batch.h5": lambda path: save_hdf5(path, probabilities=LAST[None], ground_truths=LABELS[None]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_frame_and_names_itself_when_damaged(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    assert_same(read(path))
    assert_same(read(str(path), LABELS), labels=LABELS)
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", b"<html>" * 99):
        path.write_bytes(damaged)
        with refused(name):
            read(path)


def test_a_large_npy_is_mapped_and_its_truncation_is_an_error(tmp_path):
    large = np.tile(LOGITS, (1, 6, 6))
    scores = read(path := save(tmp_path / "a.npy", large)).scores
    assert type(scores) is np.ndarray and scores.flags.writeable and not scores.flags.owndata
    np.testing.assert_array_equal(scores, large)
    (cut := tmp_path / "cut.npy").write_bytes(path.read_bytes()[:-4])
    with refused("cut.npy.*damaged"):
        read(cut)


def test_bfloat16_files(tmp_path):
    safetensors.torch.save_file({"a": TENSOR.bfloat16()}, tmp_path / "a.safetensors")
    assert_same(read(tmp_path / "a.safetensors"), tolerance=0.03)


def test_an_archive_with_unclear_arrays_lists_them(tmp_path):
    np.savez(tmp_path / "a.npz", one=LOGITS, other=LOGITS)
    with refused("'one', 'other'"):
        read(tmp_path / "a.npz")


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "a.npy", np.array([trap]))
    np.savez(tmp_path / "a.npz", np.array([trap]))
    torch.save(trap, tmp_path / "a.pt")
    for name in ("a.npy", "a.npz", "a.pt"):
        with refused("pickled"):
            read(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_hdf5_never_opens_other_files(tmp_path):
    (tmp_path / "other").write_bytes(LOGITS.tobytes())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("logits", LOGITS.shape, "f4", external=[(tmp_path / "other", 0, LOGITS.nbytes)])
    with refused("other files"):
        read(tmp_path / "a.h5")


@pytest.mark.parametrize("batch", [np.s_[...], None])
def test_metaseg_folder_holds_its_labels_and_names_its_images(tmp_path, batch):
    (probs := tmp_path / "probs").mkdir()
    for i, name in enumerate(["b", "a"]):
        save_hdf5(
            probs / f"probs_{i}.hdf5",
            probabilities=LAST[batch],
            ground_truths=LABELS[batch],
            file_names=[name.encode()],
        )
        save(tmp_path / "images" / f"{name}.png", IMAGE // (i + 1))
    frame = open_dataset(probs, probs, tmp_path / "images")[1].load()
    assert_same(frame, labels=LABELS)
    np.testing.assert_array_equal(frame.image, IMAGE // 2)


def nnunet_case(folder, name, shape, channels=1, seed=0):
    """As nnU-Net leaves it: probabilities (C, Z, Y, X), with the hard prediction and a pickle beside them."""
    logits, labels, image = scene(seed, 3, shape)
    save_nifti(folder / "outputs" / f"{name}.nii.gz", logits.argmax(0).T.astype(np.uint8))
    np.savez(folder / "outputs" / f"{name}.npz", probabilities=softmax(logits))
    (folder / "outputs" / f"{name}.pkl").write_bytes(pickle.dumps(Trap(folder / "sprung")))
    save_nifti(folder / "labels" / f"{name}.nii.gz", labels.T.astype(np.float32))
    for channel in range(channels):
        save_nifti(folder / "images" / f"{name}_{channel:04}.nii.gz", image[..., channel].T)
    return softmax(logits), labels, image[..., :channels]


def open_folders(folder):
    return open_dataset(folder / "outputs", folder / "labels", folder / "images")


@pytest.mark.parametrize(
    ("shape", "channels"), [((8, 10, 12), 1), ((10, 10, 10), 2), ((3, 12, 4), 3), ((1, 12, 10), 2)]
)
def test_nnunet(tmp_path, shape, channels):
    probabilities, labels, image = nnunet_case(tmp_path, "case_7", shape, channels)
    names = {"background": 0, "organ": 1, "tumour": 2, "ignore": 3}
    (tmp_path / "outputs" / "dataset.json").write_text(json.dumps({"labels": names, "file_ending": ".nii.gz"}))
    (source,) = dataset = open_folders(tmp_path)
    frame, flat = source.load(), np.s_[0] if shape[0] == 1 else np.s_[:]
    assert_same(frame, probabilities[:, flat], labels[flat])
    np.testing.assert_array_equal(frame.image, image[flat])
    (tmp_path / "imagesTs").symlink_to(tmp_path / "images")
    np.testing.assert_array_equal(read_image(find_images(tmp_path / "imagesTs")["case_7"]), image)
    assert (source.name, dataset.spec.background) == ("case_7", 0)
    assert dataset.spec.class_names == ["background", "organ", "tumour"]
    alone = as_frame(tmp_path / "outputs" / "case_7.npz", conventions=dataset.spec)
    for geometry in (frame.geometry, alone.geometry):
        assert geometry.spacing == pytest.approx((3.0, 0.8, 0.5)[-len(frame.shape) :])
        assert geometry.voxel_volume == pytest.approx(1.2)
    assert not (tmp_path / "sprung").exists()


def test_nnunet_2d_with_png_and_zeros_outside_its_crop(tmp_path):
    cropped = PROBABILITIES.copy()
    cropped[:, :1] = 0
    (tmp_path / "outputs").mkdir()
    np.savez(tmp_path / "outputs" / "a.npz", probabilities=cropped[:, None])
    save(tmp_path / "outputs" / "a.png", LABELS)
    save(tmp_path / "labels" / "a.png", LABELS)
    save(tmp_path / "images" / "a_0000.png", IMAGE)
    cropped[0, :1] = 1
    assert_same(open_folders(tmp_path)[0].load(), cropped, LABELS)


def test_nnunet_hard_predictions_are_masks(tmp_path):
    nnunet_case(tmp_path, "a", (8, 10, 12))
    (tmp_path / "outputs" / "a.npz").unlink()
    assert open_folders(tmp_path).spec.masks


@pytest.mark.parametrize("shape", [(8, 10, 12), (24, 24, 24)])
@pytest.mark.parametrize("order", [np.transpose, np.asarray])
def test_plain_arrays_beside_nifti_in_either_order(tmp_path, shape, order):
    logits, labels, image = scene(0, 3, shape)
    label_path = save_nifti(tmp_path / "label.nii", order(labels))
    assert_same(read(logits, label_path), softmax(logits), labels)
    frame = as_frame(
        logits, image=save_nifti(tmp_path / "image.nii", order(image[..., 0])), conventions=fitted(logits, label_path)
    )
    np.testing.assert_array_equal(frame.image[..., 0], image[..., 0])


@pytest.mark.parametrize("arrange", [np.transpose, lambda s: s.T[:, :, :, None], lambda s: s.transpose(0, 3, 2, 1)])
def test_nifti_scores_keep_their_order_unless_the_model_has_the_other(tmp_path, arrange):
    probabilities, labels, _ = nnunet_case(tmp_path, "a", (8, 10, 12))
    scores = save_nifti(tmp_path / "scores.nii.gz", arrange(probabilities))
    assert_same(read(scores, tmp_path / "labels" / "a.nii.gz"), probabilities.transpose(0, 3, 2, 1), labels.T)
    assert_same(as_frame(scores, conventions=open_folders(tmp_path).spec), probabilities)


def test_a_flipped_bit_in_compressed_nifti_is_noticed(tmp_path):
    damaged = bytearray(save_nifti(path := tmp_path / "a.nii.gz", LAST[:, :, None]).read_bytes())
    assert_same(read(path, LABELS))
    damaged[-6] ^= 1
    path.write_bytes(damaged)
    with refused("a.nii.gz.*damaged"):
        read(path)


def test_files_that_lie_elsewhere_in_the_world(tmp_path):
    logits, labels, _ = scene(0, 3, (8, 10, 12))
    with refused("elsewhere"):
        read(
            save_nifti(tmp_path / "a.nii", logits.T),
            save_nifti(tmp_path / "b.nii", labels.T, np.diag([-0.5, 0.8, 3, 1])),
        )
    with refused("elsewhere"):
        read(save_geotiff(tmp_path / "a.tif", LOGITS), save_geotiff(tmp_path / "b.tif", LABELS[None], west=500_200))


def test_nodata_of_scores_images_and_labels(tmp_path):
    inside = np.pad(np.ones((40, 56), bool), 4)
    bands = np.where(inside, IMAGE.transpose(2, 0, 1).astype(np.int16).repeat(2, 0) * 30, -9999)
    frame = read(LOGITS, image=save_geotiff(tmp_path / "image.tif", bands, nodata=-9999))
    np.testing.assert_array_equal(frame.valid, inside)
    np.testing.assert_array_equal(frame.image, np.where(inside, bands, 0).transpose(1, 2, 0))
    for nodata in (np.nan, -9999, 0):
        frame = read(save_geotiff(tmp_path / "scores.tif", np.where(inside, PROBABILITIES, nodata), nodata=nodata))
        assert frame.kind == "probabilities"
        np.testing.assert_array_equal(frame.valid, inside)
    masked = np.where(inside, LABELS, 99).astype(np.uint8)
    tifffile.imwrite(tmp_path / "plain.tif", masked, extratags=[(42113, "s", 0, "99")])
    for path in (tmp_path / "plain.tif", save_geotiff(tmp_path / "geo.tif", masked[None], nodata=99)):
        frame = read(LOGITS, path)
        assert frame.valid is None  # Labels never change what is predicted.
        assert_same(frame, labels=np.where(inside, LABELS, np.int16(-1)))


def test_a_fourth_band_is_not_mistaken_for_transparency(tmp_path):
    bands = np.concatenate([IMAGE, LABELS[..., None]], -1)
    frame = read(LOGITS, image=save_geotiff(tmp_path / "a.tif", bands.transpose(2, 0, 1)))
    assert frame.valid is None
    np.testing.assert_array_equal(frame.image, bands)


def test_images_reach_a_model_in_the_form_it_was_fitted_on(tmp_path):
    conventions, unit = fitted(image=IMAGE), IMAGE / np.float32(255)
    opaque = np.dstack([IMAGE, np.full_like(LABELS, 255)])
    tensor = torch.from_numpy(unit).permute(2, 0, 1)
    for image in (
        unit,
        tensor,
        tensor[None],
        IMAGE.astype(float),
        opaque,
        save(tmp_path / "a.png", opaque),
        Image.fromarray(IMAGE),
    ):
        given = as_frame(LOGITS, image=image, conventions=conventions).image
        assert given.dtype == np.uint8
        np.testing.assert_array_equal(given, IMAGE)
    np.testing.assert_allclose(as_frame(LOGITS, image=IMAGE, conventions=fitted(image=unit)).image, unit)
    wrong = [
        (unit * 4 - 2, "8-bit"),
        (IMAGE.astype(np.uint16) * 257, "8-bit"),
        (IMAGE[..., :2], "2 bands"),
        (unit * np.nan, "NaN"),
    ]
    for image, message in wrong:
        with refused(message):
            as_frame(LOGITS, image=image, conventions=conventions)
    deep = IMAGE.astype(np.uint16) * 40
    for at_fit, now in [(deep, IMAGE), (deep, unit), (unit * 4 - 2, IMAGE), (unit, unit * 255)]:
        with refused("scaled in the same way"):
            as_frame(LOGITS, image=now, conventions=fitted(image=at_fit))


def npy_header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def test_limits_are_checked_from_headers(tmp_path):
    huge = (19, 30_000, 30_000)
    (tmp_path / "a.npy").write_bytes(npy_header(huge))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("logits.npy", npy_header(huge))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("logits", huge, "f4", chunks=(1, 64, 64))
    torch.save(torch.zeros(1).expand(huge), tmp_path / "a.pt")
    (header := nibabel.Nifti1Header()).set_data_shape(huge)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    tifffile.imwrite(
        tmp_path / "a.tif", iter([b"0"] * 19), shape=huge, dtype="f4", compression="zlib", rowsperstrip=30_000
    )
    for path in tmp_path.iterdir():
        with refused("above the limit"):
            read(path)
    png = bytearray(save(tmp_path / "a.png", LABELS).read_bytes())
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "a.png").write_bytes(png)
    with refused("above the limit"):
        read(LOGITS, tmp_path / "a.png")
    with refused("above the limit"):
        read(LOGITS, size=(100_000, 100_000))
    with refused("classes are above the limit"):
        read(np.zeros((5000, 2, 2)), layout="first")


@pytest.mark.parametrize("shape", [(26, 204, 512, 512), (4, 10_000, 10_000), (10_000, 10_000, 4)])
def test_ordinary_sizes_are_within_the_limits(shape):
    check_size(shape, 8, "scores")
    with pytest.raises(InputError):
        check_size(shape, 800, "scores")

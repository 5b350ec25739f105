import json

import pytest

from segtrust import InputError
from segtrust.data.nnunet_files import dataset_file
from segtrust.data.pairing import Listing, Unpaired, find_files, frame_names, nnunet_cases, pair, same_file


def make(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


def paired(names, folder, role):
    return [None if isinstance(each, Unpaired) else each for each in pair(names, find_files(folder, role), role)]


@pytest.mark.parametrize(
    ("names", "files", "expected"),
    [
        (["a.png", "b.nii.gz", "c.JPG_logits"], ["a.png", "b.nii.gz", "c.png"], ["a.png", "b.nii.gz", "c.png"]),
        (["a"], ["a.jpg.png"], ["a.jpg.png"]),
        (["a.jpg_logits", "b_img.png"], ["a.jpg_mask.png", "b_mask.png"], ["a.jpg_mask.png", "b_mask.png"]),
        (["1.5", "1.6"], ["1.6.png", "1.5.png"], ["1.5.png", "1.6.png"]),
        (["Gen\u00e8ve/\u00e9"], ["Gene\u0300ve/E\u0301.png"], ["Gene\u0300ve/E\u0301.png"]),
        (["a/a_trans", "b/b_trans"], ["val/b.nii", "val/a.nii"], ["val/a.nii", "val/b.nii"]),
        (["a/imaging_seg", "b/logits"], ["b/label.nii", "a/mask.nii"], ["a/mask.nii", "b/label.nii"]),
        (["a", "b"], ["b/label.nii", "a/a-seg.nii", "a/a-t1.nii"], ["a/a-seg.nii", "b/label.nii"]),
        (["a/logits", "b/logits"], ["b.png", "a.png"], ["a.png", "b.png"]),
        (["a/ct_logits"], ["a/segmentation.nii", "b/segmentation.nii"], ["a/segmentation.nii"]),
        (["a/image", "b/image"], ["b/image.png", "a/image.png"], ["a/image.png", "b/image.png"]),
        (["fold_0/validation/a"], ["train/a.nii"], ["train/a.nii"]),
        (["img_1", "img_2"], ["img_1.png", "img_2_mask.png"], ["img_1.png", "img_2_mask.png"]),
        (["a_pred"], ["a_pred.png", "a.png"], ["a.png"]),
        (["s/0", "s/1"], ["s/0.png", "s/mask.png"], ["s/0.png", None]),
        (["1/7"], ["7/0.png"], [None]),
        (["a/logits"], ["b/label.png"], [None]),
        (["a"], ["a/liver.nii", "a/spleen.nii"], [None]),
    ],
)
def test_labels_are_found(tmp_path, names, files, expected):
    assert paired(names, make(tmp_path, *files), "labels") == expected


@pytest.mark.parametrize("frame", ["{}", "{}_mask", "{}_logits"])
@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("{}.jpg", "{}_mask.png"),
        ("{}.png", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("{}_sat.png", "{}.png"),
        ("{}_RGB.tif", "{}_label.tif"),
        ("images/{}.png", "masks/{}.png"),
        ("train_images/{}.png", "train_masks/{}.png"),
        ("{}/imaging.nii.gz", "{}/segmentation.nii.gz"),
        ("{}/ct.nii.gz", "{}/label.nii.gz"),
        ("imagesTr/{}_0000.nrrd", "labelsTr/{}.nrrd"),
        ("leftImg8bit/val/{}_leftImg8bit.png", "gtFine/val/{}_gtFine_labelIds.png"),
    ],
)
def test_images_beside_masks_in_one_tree(tmp_path, frame, image, label):
    images, labels, names = ([each.format(case) for case in "abc"] for each in (image, label, frame))
    make(tmp_path, *images, *labels)
    assert paired(names, tmp_path, "labels") == labels
    assert paired(names, tmp_path, "image") == images == find_files(tmp_path, "image").files
    (tmp_path / images[0]).unlink()
    (tmp_path / labels[1]).unlink()
    (image_a, *_), (_, label_b, _) = paired(names, tmp_path, "image"), paired(names, tmp_path, "labels")
    assert image_a is None or same_file(labels[0], image_a)
    assert label_b is None or same_file(label_b, images[1])


def test_one_file_is_never_both_unless_it_holds_several_arrays(tmp_path):
    assert paired(["a"], make(tmp_path, "a.png", "a.tif"), "labels") == [None]
    (tmp_path / "link").symlink_to(tmp_path)
    assert "both" in same_file(str(tmp_path / "a.png"), str(tmp_path / "link" / "a.png")).problem
    assert same_file("a.png", "a.tif") is same_file("a.h5", "a.h5") is same_file(None, None) is None


def test_numbers_in_names_hide_no_role(tmp_path):
    images, plain = ([f"city_{n:06}{role}.png" for n in (8, 88, 1234)] for role in ("_leftImg8bit", ""))
    assert find_files(make(tmp_path, *images, *plain), "image").files == images


def test_scores_among_other_files(tmp_path):
    make(tmp_path, "one/a_logits.npy", "one/a_mask.npy", "one/a_image.npy", "two/a_seg.npy", "two/b.npy")
    assert find_files(tmp_path / "one", "scores").files == ["a_logits.npy"]
    assert find_files(tmp_path / "two", "scores").files == ["a_seg.npy", "b.npy"]
    assert paired(["a"], make(tmp_path / "three", "a.tif", "a_rgb.tif"), "image") == ["a.tif"]


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".tif", ".png"])
def test_a_trained_nnunet_gives_its_held_out_cases(tmp_path, ending):
    make(tmp_path, "dataset.json", "predicted_next_stage/3d/a.npz", f"crossval_results_folds_0_1/a{ending}")
    for fold, case in (("fold_0", "a"), ("fold_1", "b"), ("fold_all", "a")):
        make(tmp_path / fold, "checkpoint_final.pth", "progress.png", "debug.json")
        make(tmp_path / fold / "validation", f"{case}.npz", f"{case}.pkl", case + ending, "summary.json")
    names = frame_names(find_files(tmp_path, "scores"))
    assert names == ["fold_0/validation/a", "fold_1/validation/b"]
    assert pair(names, Listing("labels", [f"b{ending}", f"a{ending}"]), "labels") == [f"a{ending}", f"b{ending}"]
    for folder, file in (("fold_1", "validation/b.npz"), ("fold_1/validation", "b.npz")):
        assert find_files(tmp_path / folder, "scores").files == [file]
        assert dataset_file(str(tmp_path / folder)) == str(tmp_path / "dataset.json")
    assert dataset_file(str(tmp_path / "predicted_next_stage")) is None
    (tmp_path / "fold_0/validation/a.npz").unlink()
    for folder in ("fold_0", "fold_0/validation", "fold_all"):
        with pytest.raises(InputError, match="--val --npz"):
            find_files(tmp_path / folder, "scores")


@pytest.mark.parametrize(
    ("folder", "cases", "channels", "ending", "declared", "are_cases"),
    [
        ("scans", "a", 5, ".nii.gz", None, False),
        ("scans", "a", 5, ".nii.gz", 1, False),
        ("scans", "a", 5, ".nii.gz", 5, True),
        ("imagesTs", "a", 5, ".png", None, True),
        ("scans", "ab", 2, ".mha", None, True),
        ("scans", "a", 1, ".nii.gz", None, True),
        ("videos", "ab", 5, ".png", None, False),
        ("pictures", "ab", 1, ".png", None, True),
    ],
)
def test_numbered_files_are_channels_only_on_evidence(tmp_path, folder, cases, channels, ending, declared, are_cases):
    files = {case: tuple(f"{case}_{i:04}{ending}" for i in range(channels)) for case in cases}
    make(tmp_path / folder, *sum(files.values(), ()))
    if declared:
        (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": dict.fromkeys(range(declared), "MR")}))
    assert nnunet_cases(find_files(tmp_path / folder, "image")) == (files if are_cases else None)

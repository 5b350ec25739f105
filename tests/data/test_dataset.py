import pickle
from collections.abc import Sequence

import fsspec
import numpy as np
import pytest

from segtrust.data.dataset import open_dataset
from segtrust.data.pairing import Listing, Unpaired, pair
from segtrust.io.atomic import writing
from tests.data.forms import IMAGE, LABELS, LOGITS, assert_same, fitted, refused, save
from tests.scenes import scene, scenes


@pytest.mark.parametrize(
    ("names", "files", "expected"),
    [
        (["1", "10", "2"], ["10.png", "2.png", "1.PNG", "3.png"], ["1.PNG", "10.png", "2.png"]),
        (["a.b_logits", "pred_7"], ["A.B_mask.png", "label-7.tif"], ["A.B_mask.png", "label-7.tif"]),
        (["x", "X"], ["X.png", "x.png"], ["x.png", "X.png"]),
        (["s/0", "t/0"], ["val/t/0.png", "val/s/0.png"], ["val/s/0.png", "val/t/0.png"]),
        (["s/logits/0", "t/logits/0"], ["t/masks/0.png", "s/masks/0.png"], ["s/masks/0.png", "t/masks/0.png"]),
        (["s/a", "b"], ["a.png", "deep/b.png"], ["a.png", "deep/b.png"]),
        (["e_1", "eye_L"], ["e_1_L.png", "eye_L.png"], ["e_1_L.png", "eye_L.png"]),
        (["s/0", "t/0"], ["s/0.png"], ["s/0.png", None]),
        (["s/0", "t/0"], ["0.png"], [None, None]),
        (["s/0", "t/0", "u/0"], ["0.png"], [None, None, None]),
        (["eye"], ["eye_L.png", "eye_R.png"], [None]),
        (["a"], ["a.png", "a.tif"], [None]),
        (["a"], ["s/a.png", "t/a.png"], [None]),
        (["a", "b"], ["c.png", "d.png"], [None, None]),
    ],
)
def test_pairing_by_name(names, files, expected):
    found = pair(names, Listing("labels", files), "labels")
    assert [None if isinstance(file, Unpaired) else file for file in found] == expected


def test_numbered_images_are_channels_only_where_a_frame_is_named_so():
    images = Listing("images", ["a_0000.png", "a_0001.png"])
    assert pair(["a_0001", "a_0000"], images, "image") == ["a_0001.png", "a_0000.png"]
    assert pair(["a"], images, "image") == [("a_0000.png", "a_0001.png")]


@pytest.fixture
def folders(tmp_path):
    for i, name in enumerate(["b", "sub/a", "c"]):
        logits, labels, image = scene(i, shape=(24 + 8 * i, 32))
        save(tmp_path / "outputs" / f"{name}.npy", logits)
        save(tmp_path / "labels" / f"{name}.png", labels)
        save(tmp_path / "images" / f"{name}.jpg", image)
    for junk in ("outputs/._b.npy", "outputs/notes.txt", "labels/.ipynb_checkpoints/b.png", "labels/__MACOSX/b.png"):
        (tmp_path / junk).parent.mkdir(exist_ok=True)
        (tmp_path / junk).write_text("junk")
    (tmp_path / "outputs" / "sub" / "loop").symlink_to(tmp_path / "outputs")
    return tmp_path / "outputs", tmp_path / "labels", tmp_path / "images"


def test_folders_with_frames_of_different_sizes(folders):
    dataset = open_dataset(*folders)
    assert [source.name for source in dataset] == ["b", "c", "sub/a"]
    assert [source.load().shape[0] for source in dataset[::-1]] == [32, 40, 24]
    assert len(stored := pickle.dumps(dataset[-1])) < 1500
    np.testing.assert_array_equal(pickle.loads(stored).load().labels, scene(1, shape=(32, 32))[1])


def test_lists_of_paths_are_paired_by_name_where_they_have_one(folders):
    outputs, labels = [folders[0] / "b.npy", folders[0] / "c.npy"], [folders[1] / "c.png", folders[1] / "b.png"]
    assert open_dataset(outputs, labels)[0].paths == [str(outputs[0]), str(labels[1])]
    assert open_dataset(outputs[0], folders[1])[0].paths == [str(outputs[0]), str(labels[1])]
    with refused("never by order"):
        open_dataset(folders[0], [LABELS] * 3)
    with refused("never by order"):
        open_dataset([LOGITS], folders[1])
    with refused("2 outputs, but 1"):
        open_dataset([LOGITS] * 2, [LABELS])


def test_a_missing_partner_stops_fitting_but_only_its_own_frame_later(folders):
    conventions = open_dataset(*folders).spec
    (folders[2] / "c.jpg").unlink()
    with refused("c.npy: no image file"):
        open_dataset(*folders)
    first, second, _ = open_dataset(*folders, conventions)
    assert first.load().image is not None
    with refused("c.npy: no image file"):
        second.load()


def test_folders_that_cannot_be_used(folders):
    for outputs, message in [
        (folders[0] / "none", "no such"),
        ("", "no such"),
        (folders[2], ".npy"),
        ([], "no frames"),
        (LOGITS, "list"),
    ]:
        with refused(message):
            open_dataset(outputs)
    np.savez(folders[0] / "b.npz", LOGITS)
    with refused("several formats"):
        open_dataset(folders[0])


def test_fingerprints_follow_every_input(folders):
    before = [source.fingerprint() for source in open_dataset(*folders)]
    save(folders[1] / "c.png", np.zeros((40, 32), np.uint8))
    assert [s.fingerprint() == old for s, old in zip(open_dataset(*folders), before, strict=True)] == [
        True,
        False,
        True,
    ]
    assert len({open_dataset([scores])[0].fingerprint() for scores in (LOGITS, LOGITS.copy(), -LOGITS)}) == 2


def test_a_lazy_sequence_is_read_only_on_demand():
    class Lazy(Sequence):
        fetched = []

        def __len__(self):
            return 1000

        def __getitem__(self, index):
            self.fetched.append(index)
            return LOGITS

    sources = list(open_dataset(Lazy(), conventions=fitted(), heatmaps={"grey": [IMAGE[..., 0]] * 1000}))
    frame = sources[7].load()
    assert Lazy.fetched == [7]
    assert frame.heatmaps["grey"].dtype == np.float32 and (frame.heatmaps["grey"] == IMAGE[..., 0]).all()


def test_urls(tmp_path):
    root = f"memory://{tmp_path.name}"
    for name, values in [("outputs/s/a.npy", LOGITS), ("labels/s/a.png", LABELS), ("labels/.hidden/a.png", LABELS)]:
        with writing(f"{root}/{name}") as temporary:
            save(temporary, values)
    (source,) = open_dataset(f"{root}/outputs/", f"{root}/labels")
    assert (source.name, source.paths[0]) == ("s/a", f"{root}/outputs/s/a.npy")
    assert_same(source.load(), labels=LABELS)
    before = source.fingerprint()
    fsspec.filesystem("memory").rm(root, recursive=True)
    assert source.fingerprint() != before
    with refused("a.npy: there is no such file"):
        source.load()
    save(tmp_path / "a.npy", LOGITS)
    assert_same(open_dataset(tmp_path.as_uri())[0].load())
    with refused("nonsense"):
        open_dataset("nonsense://outputs")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda labels: (labels + 1) % 5, "shifted by one: each is one higher"),
        (lambda labels: labels.astype(int) - 1, "shifted by one: each is one lower"),
        (lambda labels: np.array([2, 1, 0, 4, 3])[labels], "other ids"),
        (np.transpose, "transposed"),
        (np.flipud, "upside down"),
        (np.fliplr, "left to right"),
        (np.rot90, "rotated to the left"),
        (lambda labels: np.random.default_rng(0).integers(0, 5, labels.shape), "belong to these frames"),
    ],
)
def test_labels_that_hardly_agree(spoil, cause):
    logits, labels, _ = scenes(3, classes=5, shape=(40, 40))
    open_dataset(logits, labels).with_checked_labels()
    with refused(cause):
        open_dataset(logits, list(map(spoil, labels))).with_checked_labels()


def test_a_small_flipped_organ_is_noticed_but_a_poor_network_is_not_blamed_on_the_labels():
    labels = np.zeros((20, 20, 20), np.uint8)
    labels[2:7, 3:8, 2:6] = 1
    logit = 8.0 * labels - 4
    with refused("flipped along axis 2"):
        open_dataset([logit], [labels[:, :, ::-1]]).with_checked_labels()
    open_dataset([np.roll(logit, 3, 0)], [labels]).with_checked_labels()
    open_dataset([logit - 9], [labels]).with_checked_labels()


def test_a_mask_is_never_its_own_image(folders):
    with refused("both its label and its image"):
        open_dataset(folders[0], folders[1], folders[1])

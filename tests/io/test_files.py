import io
import zipfile

import numpy as np
import pytest

from segtrust import InputError
from segtrust.data.pairing import find_files, listing_of
from segtrust.io.files import split_folder, with_suffix
from segtrust.io.readers import read_raster

SCORES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "url", ["zip://out::{}", "zip://out/::file://{}", "zip://::{}", "zip::{}", "simplecache::zip://out::{}"]
)
def test_files_inside_an_archive(tmp_path, url):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for i, name in enumerate(["out/a.npy", "out/deep/b.npy"]):
            np.save(data := io.BytesIO(), SCORES + i)
            archive.writestr(name, data.getvalue())
    found = find_files(url.format(tmp_path / "all.zip"), "scores")
    for listing in (found, listing_of([found.path(0), found.path(1)])):
        assert listing.name(1).endswith("deep/b")
        np.testing.assert_array_equal(read_raster(listing.path(1), "scores").values, SCORES + 1)
    assert find_files(found.path(0), "scores").files == ["a.npy"]


def test_paths_beside_a_file_in_an_archive():
    assert with_suffix("zip://out/a.npz::all.zip", ".nii.gz") == "zip://out/a.nii.gz::all.zip"
    assert split_folder("zip://out/a.npz::all.zip") == ("zip://out::all.zip", "a.npz")


def test_an_archive_that_cannot_be_opened(tmp_path):
    (tmp_path / "damaged.zip").write_text("no archive")
    for name in ("damaged.zip", "absent.zip"):
        with pytest.raises(InputError, match=name):
            find_files(f"zip://out::{tmp_path / name}", "scores")


def test_links_that_lead_nowhere_or_back_are_passed_over(tmp_path, caplog):
    (folder := tmp_path / "out").mkdir()
    for path in (folder / "a.npy", tmp_path / "elsewhere.npy"):
        path.touch()
    links = {"self": "self", "x.npy": "y.npy", "y.npy": "x.npy", "gone.npy": "absent", "here": ".", "up": ".."}
    for name, target in (links | {"b.npy": "../elsewhere.npy"}).items():
        (folder / name).symlink_to(target)
    assert find_files(folder, "scores").files == ["a.npy", "b.npy"]
    assert "gone.npy: this link leads nowhere" in caplog.text
    with pytest.raises(InputError, match="no such"):
        find_files(folder / "self", "scores")

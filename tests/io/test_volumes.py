import numpy as np
import pytest
import SimpleITK as sitk

from segtrust import InputError
from segtrust.io.readers import read_geometry, read_raster

ENDINGS = [".nrrd", ".mha"]
VOXELS = np.random.default_rng(0).integers(0, 200, (5, 6, 7, 3)).astype(np.int16)


def write(path, values, is_vector=False, compress=False):
    image = sitk.GetImageFromArray(values, is_vector)
    axes = image.GetDimension()
    image.SetSpacing((0.5, 0.75, 3.0, 1.0)[:axes])
    image.SetOrigin((10.0, -20.0, 30.0, 0.0)[:axes])
    direction = np.eye(axes)
    direction[:2, :2] = [[0.6, -0.8], [0.8, 0.6]]
    image.SetDirection(direction.ravel().tolist())
    sitk.WriteImage(image, str(path), compress)
    return path


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("role", ["scores", "labels", "image"])
@pytest.mark.parametrize(
    ("values", "is_vector"),
    [(VOXELS[..., 0], False), (VOXELS, True), (VOXELS, False), (VOXELS[0, ..., 0], False), (VOXELS[0], True)],
)
def test_a_scan_is_read_as_its_nifti_is(tmp_path, ending, role, values, is_vector):
    ours, nifti = (read_raster(write(tmp_path / f"a{end}", values, is_vector), role) for end in (ending, ".nii"))
    np.testing.assert_array_equal(ours.values, nifti.values, strict=True)
    assert (ours.layout, ours.producer) == (nifti.layout, nifti.producer)
    for geometry in (ours.geometry, read_geometry(tmp_path / f"a{ending}"), read_geometry(tmp_path / "a.nii")):
        np.testing.assert_allclose(geometry.affine, nifti.geometry.affine, atol=1e-5)
        assert (geometry.shape, geometry.reversed) == (nifti.geometry.shape, False)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("compress", [False, True])
def test_a_damaged_scan_names_itself(tmp_path, ending, compress):
    whole = write(path := tmp_path / f"a{ending}", VOXELS, True, compress).read_bytes()
    for damaged in (whole[:-200], whole[:60], b"", b"<html>" * 99):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"a{ending}: the file is damaged"):
            read_raster(path, "image")
    with pytest.raises(InputError, match=f"a{ending}: the file is damaged"):
        read_geometry(path)


@pytest.mark.parametrize(("detached", "ending"), [(".nhdr", ".nrrd"), (".mhd", ".mha")])
def test_a_header_opens_no_other_file(tmp_path, detached, ending):
    path = write(tmp_path / f"a{detached}", VOXELS[..., 0]).rename(tmp_path / f"a{ending}")
    with pytest.raises(InputError, match="other files"):
        read_raster(path, "image")


@pytest.mark.parametrize("ending", ENDINGS)
def test_limits_are_checked_from_the_header(tmp_path, ending):
    path = write(tmp_path / f"a{ending}", VOXELS[..., 0])
    path.write_bytes(path.read_bytes().replace(b" 7 6 5\n", b" 9000 9000 9000\n"))
    with pytest.raises(InputError, match="above the limit"):
        read_raster(path, "labels")

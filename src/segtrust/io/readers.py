"""One reader for each file format. Each checks the header against the limits before it allocates."""

import errno
import math
import os
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import IO, Any, Literal

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.tensors import as_numbers, is_tensor, on_host
from segtrust.io.files import Location, exists, is_url, on_disk, split_suffix
from segtrust.io.geometry import Geometry, Raster
from segtrust.io.limits import check_pixels, check_size
from segtrust.io.tiff import read_tiff

# What the array of each role is called in files that hold several.
_KEYS = {
    "scores": ("logits", "probabilities", "softmax", "probs", "scores", "out", "output", "outputs"),
    "labels": ("ground_truths", "labels", "label", "mask", "target", "seg"),
    "image": ("image", "images"),
}
_MAP_ABOVE = 2**20


def read_raster(path: Location, role: str) -> Raster:
    """The array in a file, on the host. `role` is "scores", "labels", "image" or "heatmap"."""
    origin = os.fspath(path)
    suffix = split_suffix(origin)[1]
    if suffix not in SUFFIXES[role]:
        raise InputError(f"{origin}: {role} are read from {', '.join(SUFFIXES[role])} files, and this is none.")
    with on_disk(path) as local:
        if not os.path.isfile(local):
            raise InputError(f"{origin}: this is not a regular file.")
        try:
            raster = _READERS[suffix](local, origin, role)
        except InputError:
            raise
        except PermissionError:
            raise InputError(f"{origin}: there is no permission to read this file.") from None
        except Exception as error:  # Each library has errors of its own for a damaged file.
            if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
                raise InputError(f"{origin}: there is not enough memory for this. Cut the frame into tiles.") from None
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            raise InputError(f"{origin}: the file is damaged, or is not {suffix} ({cause}).") from error
    return raster._replace(values=as_numbers(raster.values, origin))


def _choose(keys: Iterable[Any], origin: str, role: str) -> Any:
    keys = list(keys)
    for wanted in _KEYS.get(role, ()):
        if wanted in keys:
            return wanted
    if len(keys) == 1 and not (role == "labels" and keys[0] in _KEYS["scores"]):
        return keys[0]
    found, name = ", ".join(map(repr, keys[:6])) or "no array", _KEYS.get(role, (role,))[0]
    raise InputError(f"{origin}: it is unclear where the {role} are; the file holds {found}. Save them as {name!r}.")


def _npy_header(file: IO[bytes], origin: str) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype]:
    version = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(f"{origin}: the file holds pickled objects, which are never loaded. Save a plain array.")
    check_size(shape, dtype.itemsize, origin)
    return shape, "F" if is_fortran else "C", dtype


def _read_npy(path: str, origin: str, role: str) -> Raster:
    with open(path, "rb") as file:
        shape, order, dtype = _npy_header(file, origin)
        if role != "scores" or is_url(origin) or math.prod(shape) * dtype.itemsize < _MAP_ABOVE:
            values = np.empty(shape, dtype, order)
            if file.readinto(values.reshape(-1, order=order).view(np.uint8).data) < values.nbytes:
                raise ValueError("it is shorter than its header says")
            return Raster(values, origin)
    # Copy-on-write, because Numba would compile each kernel again for a read-only array.
    return Raster(np.load(path, mmap_mode="c"), origin)


def _read_npz(path: str, origin: str, role: str) -> Raster:
    with zipfile.ZipFile(path) as archive:
        key = _choose([name.removesuffix(".npy") for name in archive.namelist()], origin, role)
        with archive.open(f"{key}.npy") as file:
            _npy_header(file, origin)
            file.seek(0)
            values = np.lib.format.read_array(file)
    if key not in ("probabilities", "softmax") or values.ndim != 4 or len(values) == 1:
        return Raster(values, origin)
    return Raster(values, origin, geometry=_geometry_beside(origin, values.shape[1:]), producer="nnunet")


def _geometry_beside(origin: str, shape: tuple[int, ...]) -> Geometry | None:
    """Where nnU-Net's probabilities lie, from the header of the hard prediction that it saves beside them."""
    if not exists(beside := split_suffix(origin)[0] + ".nii.gz"):
        return None
    nibabel = import_extra("nibabel", "nifti")
    try:
        with on_disk(beside) as path:
            geometry = _nifti_geometry(nibabel.load(path))
    except nibabel.filebasedimages.ImageFileError:  # The scores are whole without it.
        return None
    return replace(geometry, shape=shape, reversed=True) if geometry.shape[::-1] == shape else None


def _read_torch(path: str, origin: str, role: str) -> Raster:
    import pickle

    import torch

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size((1, 1, sum(member.file_size for member in archive.infolist())), 1, origin)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{origin}: the file is damaged, or holds pickled objects, which are never loaded. Save a plain tensor."
        ) from None
    if isinstance(content, dict):
        content = content[_choose((key for key, value in content.items() if is_tensor(value)), origin, role)]
    if not is_tensor(content):
        raise InputError(f"{origin}: the file holds a {type(content).__name__}. Save one tensor for each frame.")
    check_size(content.shape, content.element_size(), origin)
    return Raster(on_host(content), origin)


def _read_safetensors(path: str, origin: str, role: str) -> Raster:
    from safetensors import safe_open

    with safe_open(path, "np") as file:
        key = _choose(file.keys(), origin, role)
        header = file.get_slice(key)
        check_size(header.get_shape(), 8 if header.get_dtype().endswith("64") else 4, origin)
        if not header.get_dtype().startswith(("BF", "F8")):
            return Raster(file.get_tensor(key), origin)
    with safe_open(path, "pt") as file:  # Types that NumPy lacks.
        return Raster(on_host(file.get_tensor(key)), origin)


def _read_hdf5(path: str, origin: str, role: str) -> Raster:
    h5py = import_extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        own = [key for key in file if isinstance(file.get(key, getlink=True), h5py.HardLink)]
        key = _choose((key for key in own if isinstance(file[key], h5py.Dataset)), origin, role)
        data = file[key]
        if data.external or data.is_virtual:
            raise InputError(
                f"{origin}: {key!r} points into other files, which are never opened. Store it in this one."
            )
        check_size(data.shape, data.dtype.itemsize, origin)
        check_size(data.chunks or (), data.dtype.itemsize, origin)
        return Raster(data[()], origin, producer="metaseg" if key == "probabilities" else None)


def _nifti_geometry(image: Any) -> Geometry:
    return Geometry("nifti", image.affine, image.shape[:3], header=image.header, reversed=False)


def _read_nifti(path: str, origin: str, role: str) -> Raster:
    nibabel = import_extra("nibabel", "nifti")
    image = nibabel.load(path)
    stored = image.get_data_dtype()
    dtype = stored if (image.dataobj.slope, image.dataobj.inter) == (1, 0) else np.dtype(np.float32)
    check_size(image.shape, dtype.itemsize, origin)
    # nibabel fills its whole buffer before it reads a byte, and gzip shrinks nothing by more than this.
    if math.prod(image.shape) * stored.itemsize > 1032 * os.path.getsize(path):
        raise ValueError("it is shorter than its header says")
    values = np.empty(image.shape, dtype, "F")
    step = max(1, image.shape[-1] * 2**22 // values.size)
    with nibabel.openers.ImageOpener(path) as file:
        data = type(image).from_stream(file.fobj).dataobj
        for start in range(0, image.shape[-1], step):  # In parts, because gzip holds a second copy of what it reads.
            values[..., start : start + step] = data[..., start : start + step]
        file.read(1)  # Only at the very end does gzip check its checksum.
    if values.ndim > 3:  # ITK keeps channels on a fifth axis, behind a time axis of one.
        values = values.reshape(*values.shape[:3], *(length for length in values.shape[3:] if length > 1))
    layout = None if role == "scores" else "last" if values.ndim > 3 else "single"
    return Raster(values, origin, layout, geometry=_nifti_geometry(image), producer="nifti")


def _read_picture(path: str, origin: str, role: str) -> Raster:
    with open(path, "rb") as file:
        picture = _open_picture(file)
        check_pixels(picture.width * picture.height, origin)
        if role == "labels" and picture.format in ("JPEG", "MPO"):
            raise InputError(f"{origin}: this is a JPEG inside, whose compression changes labels. Save them as PNG.")
        if role == "image" and picture.mode in ("P", "PA", "CMYK", "YCbCr", "1"):
            picture.info.pop("transparency", None)
            picture = picture.convert("L" if picture.mode == "1" else "RGB")
        values = np.array(picture)  # A palette's indices, not its colours.
    if picture.mode == "1":
        values = values != 0  # Pillow's True is the byte 255.
    if role == "image" and picture.mode in ("LA", "RGBA") and values[..., -1].min() == 255:
        values = np.ascontiguousarray(values[..., :-1])
    return Raster(values, origin, "last" if values.ndim == 3 else "single", producer="picture")


def _open_picture(file: IO[bytes]) -> Any:
    """`Image.open` without Pillow's own pixel limit, which is below ours and could only be lifted for everyone."""
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin  # noqa: F401

    start = file.read(16)
    file.seek(0)
    for name in ("PNG", "JPEG", "BMP", "WEBP"):
        decoder, accepts = Image.OPEN[name]
        if accepts and accepts(start):
            return decoder(file, "")
    raise ValueError("unknown kind of picture")


_ARRAYS: dict[str, Callable[[str, str, str], Raster]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".safetensors": _read_safetensors,
    ".h5": _read_hdf5,
    ".hdf5": _read_hdf5,
    ".tif": read_tiff,
    ".tiff": read_tiff,
    ".nii": _read_nifti,
    ".nii.gz": _read_nifti,
}
_READERS = _ARRAYS | dict.fromkeys((".png", ".bmp", ".jpg", ".jpeg", ".webp"), _read_picture)
SUFFIXES = {
    "scores": tuple(_ARRAYS),
    "labels": (".png", ".bmp", *_ARRAYS),
    "image": tuple(_READERS),
    "heatmap": (".png", *_ARRAYS),
}

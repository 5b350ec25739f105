"""Files that hold plain arrays: NumPy's, PyTorch's, safetensors and HDF5."""

import math
import zipfile
from collections.abc import Iterable
from typing import IO, Any, Literal

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.tensors import is_tensor, on_host
from segtrust.io.files import is_url
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_size

# What the array of each role is called in files that hold several.
_KEYS = {
    "scores": ("logits", "probabilities", "softmax", "probs", "scores", "out", "output", "outputs"),
    "labels": ("ground_truths", "labels", "label", "mask", "target", "seg"),
    "image": ("image", "images"),
}
_MAP_ABOVE = 2**20
"""Scores of so many bytes or more are mapped into memory, and not copied."""


def _key_for(keys: Iterable[Any], origin: str, role: str) -> Any:
    """The key of the role's array: the first of its usual names, or else the only one."""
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


def read_npy(path: str, origin: str, role: str) -> Raster:
    """A NumPy array. Large scores are mapped into memory."""
    with open(path, "rb") as file:
        shape, order, dtype = _npy_header(file, origin)
        if role != "scores" or is_url(origin) or math.prod(shape) * dtype.itemsize < _MAP_ABOVE:
            values = np.empty(shape, dtype, order)
            if file.readinto(values.reshape(-1, order=order).view(np.uint8).data) < values.nbytes:
                raise ValueError("it is shorter than its header says")
            return Raster(values, origin)
    # Copy-on-write, because Numba would compile each kernel again for a read-only array.
    return Raster(np.load(path, mmap_mode="c"), origin)


def read_npz(path: str, origin: str, role: str) -> Raster:
    """The role's array in a NumPy archive."""
    with zipfile.ZipFile(path) as archive:
        key = _key_for([name.removesuffix(".npy") for name in archive.namelist()], origin, role)
        with archive.open(f"{key}.npy") as file:
            _npy_header(file, origin)
            file.seek(0)
            values = np.lib.format.read_array(file)
    is_nnunet = key in ("probabilities", "softmax") and values.ndim == 4 and len(values) > 1
    return Raster(values, origin, producer="nnunet" if is_nnunet else None)


def read_torch(path: str, origin: str, role: str) -> Raster:
    """A tensor, or the role's one in a dict of them."""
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
        content = content[_key_for((key for key, value in content.items() if is_tensor(value)), origin, role)]
    if not is_tensor(content):
        raise InputError(f"{origin}: the file holds a {type(content).__name__}. Save one tensor for each frame.")
    check_size(content.shape, content.element_size(), origin)
    return Raster(on_host(content), origin)


def read_safetensors(path: str, origin: str, role: str) -> Raster:
    """The role's tensor in a safetensors file."""
    from safetensors import safe_open

    with safe_open(path, "np") as file:
        key = _key_for(file.keys(), origin, role)
        header = file.get_slice(key)
        check_size(header.get_shape(), 8 if header.get_dtype().endswith("64") else 4, origin)
        if not header.get_dtype().startswith(("BF", "F8")):
            return Raster(file.get_tensor(key), origin)
    with safe_open(path, "pt") as file:  # Types that NumPy lacks.
        return Raster(on_host(file.get_tensor(key)), origin)


def read_hdf5(path: str, origin: str, role: str) -> Raster:
    """The role's data set at the top of an HDF5 file."""
    h5py = import_extra("h5py", "hdf5")
    with h5py.File(path, "r") as file:
        own = [key for key in file if isinstance(file.get(key, getlink=True), h5py.HardLink)]
        key = _key_for((key for key in own if isinstance(file[key], h5py.Dataset)), origin, role)
        data = file[key]
        if data.external or data.is_virtual:
            raise InputError(
                f"{origin}: {key!r} points into other files, which are never opened. Store it in this one."
            )
        check_size(data.shape, data.dtype.itemsize, origin)
        check_size(data.chunks or (), data.dtype.itemsize, origin)
        return Raster(data[()], origin, producer="metaseg" if key == "probabilities" else None)

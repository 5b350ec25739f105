"""The model file: safetensors, with the rest of the state as JSON in its header. Nothing in it can run."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from segtrust._runtime.errors import InputError
from segtrust.io.atomic import check_writable, writing
from segtrust.io.files import Location, exists, is_folder, on_disk, split_suffix
from segtrust.io.migrations import upgraded

Model = TypeVar("Model")

FORMAT = 2
_ARRAY = "$array"
_TYPES = {"BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64"}
# After the header's length. The start is enough, so that a damaged model can be replaced too.
_START = re.compile(rb'.{8}\{"__metadata__":\{"segtrust":"\{\\"format\\": \d+, \\"kind\\": \\"(\w+)', re.DOTALL)
_START_BYTES = 200
_MALFORMED = (SafetensorError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def write_model(path: Location, state: Mapping[str, Any], kind: str) -> None:
    """Store nested dicts and lists of JSON values and arrays. The same state gives the same bytes."""
    text, arrays = _take_apart(state)
    header = {"format": FORMAT, "kind": kind, "checksum": _checksum(text, arrays), "state": text}
    with writing(path) as temporary, open(temporary, "wb") as file:
        file.write(save(arrays, {"segtrust": json.dumps(header)}))
        file.flush()
        os.fsync(file.fileno())


def read_model(path: Location, kind: str, restore: Callable[[Any], Model]) -> Model:
    """`restore(state)` of a file that `write_model` wrote. Whatever `restore` rejects counts as damage."""
    with on_disk(path) as local:
        if network := _network_in(local):
            raise InputError(f"{path}: this is {network[0]}, not segtrust's model. {_advice(path, network[1], kind)}")
        if not os.path.isfile(local):
            raise InputError(f"{path}: this is a folder, not a model file.")
        try:
            with safe_open(local, "np") as file:
                header = json.loads(file.metadata()["segtrust"])
                if header["format"] > FORMAT:
                    problem = f"a newer segtrust wrote this file, in format {header['format']}. Upgrade segtrust."
                elif header["kind"] != kind:
                    problem = f"this file holds a model of kind {header['kind']!r:.40}, not {kind!r}."
                else:
                    return restore(upgraded(_put_together(header, file), kind, header["format"]))
        except _MALFORMED as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0][:150]
            raise InputError(
                f"{path}: the model file is damaged, or is not segtrust's ({cause}). Copy it again, or fit anew."
            ) from error
    raise InputError(f"{path}: {problem}")


def check_replaceable(path: Location, kind: str = "estimator") -> None:
    """Refuse to write a model where it cannot be written, or over a file that is no model of this kind."""
    if is_folder(path) or (os.path.exists(path) and not os.path.isfile(path)) or not os.fspath(path):
        raise InputError(f"{path}: this is a folder or a device. Name a file with -o.")
    if exists(path):
        with on_disk(path) as local, open(local, "rb") as file:
            match = _START.match(start := file.read(_START_BYTES))
        if start and not match:
            raise InputError(f"{path} exists, and is no segtrust model. Name another file with -o.")
        if match and match[1].decode() != kind:
            raise InputError(f"{path} exists, and is a model of kind {match[1].decode()!r}. Name another file with -o.")
    check_writable(path)


def _network_in(path: str) -> tuple[str, bool] | None:
    """What to call the network in a file or folder that is no model, and whether it can be run as it is."""
    if not os.path.isfile(path):
        return ("a Hugging Face network", True) if os.path.isfile(os.path.join(path, "config.json")) else None
    with open(path, "rb") as file:
        if _START.match(start := file.read(_START_BYTES)):
            return None
    if (suffix := split_suffix(path)[1]) in (".onnx", ".pt2"):
        return "an ONNX network" if suffix == ".onnx" else "an exported PyTorch network", True
    if start.startswith(b"\x80") and suffix in (".pt", ".pth", ".ckpt", ".bin", ".model"):  # From before PyTorch 1.6.
        return "a PyTorch checkpoint", False
    try:
        if start.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                members = {name.rpartition("/")[2] for name in archive.namelist()}
            if "constants.pkl" in members:
                return "a TorchScript network", True
            return ("a PyTorch checkpoint", False) if "data.pkl" in members else None
        with safe_open(path, "np") as weights:
            is_ours = "segtrust" in (weights.metadata() or ()) or "0" in weights.keys()  # noqa: SIM118
        return None if is_ours else ("a network's weights", False)
    except (zipfile.BadZipFile, *_MALFORMED):
        return None


def _advice(path: Location, runs: bool, kind: str) -> str:
    """What to do for a user who gave their network in place of a model. It `runs` if it can be given as it is."""
    if kind != "estimator":
        return f"Give the file that segtrust saved for {kind}."
    network = os.fspath(path) if runs else "FILE.py:FUNCTION"
    return (
        f"Make one with `segtrust fit {network} LABELS --images IMAGES -o model.segtrust`, "
        f"then run `segtrust assess model.segtrust {network} --images IMAGES -o DIR`."
    ) + ("" if runs else " FUNCTION builds the network and loads these weights.")


def state_checksum(state: Mapping[str, Any]) -> str:
    """The checksum that a file of this state would carry."""
    return _checksum(*_take_apart(state))


def _take_apart(state: Mapping[str, Any]) -> tuple[str, dict[str, np.ndarray]]:
    """The state as JSON in which each array is a reference, and the arrays by those references."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {_ARRAY: name}

    return json.dumps(state, default=set_aside), arrays


def _put_together(header: Mapping[str, Any], file: Any) -> Any:
    names = file.keys()
    if (
        header["format"] not in range(1, FORMAT + 1)
        or not {file.get_slice(name).get_dtype() for name in names} <= _TYPES
    ):
        raise ValueError("unknown format")
    arrays = {name: np.array(file.get_tensor(name)) for name in names}
    if _checksum(header["state"], arrays) != header["checksum"]:
        raise ValueError("wrong checksum")
    # Each array is handed out once, so that a small file cannot unfold into a large state.
    return json.loads(header["state"], object_hook=lambda item: arrays.pop(item[_ARRAY]) if _ARRAY in item else item)


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()

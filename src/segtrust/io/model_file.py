"""The model file: safetensors, with the rest of the state as JSON in its header. Nothing in it can run."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from segtrust._runtime.errors import InputError
from segtrust.io.atomic import writing
from segtrust.io.files import Location, exists, on_disk
from segtrust.io.migrations import upgraded

Model = TypeVar("Model")

FORMAT = 2
_ARRAY = "$array"
_TYPES = {"BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64"}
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


def check_replaceable(path: Location) -> None:
    """Refuse to write a model over a file that is no model, such as one of the inputs."""
    if exists(path):
        with on_disk(path) as local, open(local, "rb") as file:
            if (start := file.read(100)) and b"segtrust" not in start:
                raise InputError(f"{path} exists, and is no segtrust model. Name another file with -o.")


def state_checksum(state: Mapping[str, Any]) -> str:
    """The checksum that a file of this state would carry."""
    return _checksum(*_take_apart(state))


def _take_apart(state: Mapping[str, Any]) -> tuple[str, dict[str, np.ndarray]]:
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

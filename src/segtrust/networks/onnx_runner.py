"""ONNX files, run by ONNX Runtime."""

import hashlib
import mmap
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.networks.settings import Settings

_FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
# What exporters call the main head, from the surest name to the least sure.
_MAIN_NAMES = ("logits", "out", "main", "output", "scores", "probabilities", "probs", "softmax", "seg", "segmentation")
_SIDE_NAME = re.compile(r"aux|(?<![a-z])(side|edges?|boundary|feat|features?|embeddings?|hidden)(?![a-z])")
# How protobuf stores the entry of a tensor that names its file. The file name's length follows, as a varint.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?)([\x00-\x7f])")


class OnnxRunner:
    """Runs the file's main head, with its bands first or last, in batches of the size that it fixes."""

    def __init__(self, path: Path, device: str | None, threads: int) -> None:
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads that spin between frames would take the cores from the work on the last frame's scores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.path = path
        self.session = runtime.InferenceSession(path, options, _providers(runtime.get_available_providers(), device))
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in _FLOAT_TYPES:
            found = ", ".join(f"{each.name} ({each.type})" for each in inputs)
            raise InputError(f"{path}: the network must take one batch of float images, and takes {found}.")
        self.input = inputs[0]
        self.heads = _possible_heads(self.session.get_outputs())

    def __call__(self, pixels: np.ndarray, settings: Settings) -> np.ndarray:
        batch = settings.normalise(pixels).astype(_FLOAT_TYPES[self.input.type], copy=False)
        fixed = [side if isinstance(side, int) and side > 0 else None for side in self.input.shape]
        fixed = fixed or [None] * batch.ndim
        bands_last = fixed[-1] == batch.shape[1] != fixed[1]  # As exported from TensorFlow.
        self._check(pixels.shape, fixed if bands_last else [fixed[0], *fixed[2:], fixed[1]])
        if bands_last:
            batch = np.ascontiguousarray(np.moveaxis(batch, 1, -1))
        step = fixed[0] or len(batch)
        if short := -len(batch) % step:  # A fixed batch is filled up with copies.
            batch = np.concatenate([batch, batch[-1:].repeat(short, 0)])
        scores = [self._run(part, bands_last) for part in np.split(batch, len(batch) // step)]
        return np.concatenate(scores)[: len(pixels)]

    def _run(self, batch: np.ndarray, bands_last: bool) -> np.ndarray:
        outputs = self.session.run(self.heads, {self.input.name: batch})
        outputs = [np.moveaxis(each, -1, 1) if bands_last and each.ndim == batch.ndim else each for each in outputs]
        if len(outputs) == 1:
            return outputs[0]
        maps = {name: each for name, each in zip(self.heads, outputs, strict=True) if each.ndim >= batch.ndim - 1}
        # Deep supervision gives the same classes at several sizes, and the largest is the result.
        largest = [name for name, each in maps.items() if each.size == max(other.size for other in maps.values())]
        if len(largest) != 1 or len({each.shape[:2] for each in maps.values()}) != 1:
            raise InputError(
                f"{self.path}: nothing shows which of the outputs {', '.join(self.heads)} holds the class scores. "
                "Name it 'logits' when you export, or keep it alone: "
                f"onnx.utils.extract_model({str(self.path)!r}, 'main.onnx', [{self.input.name!r}], ['ITS_NAME'])"
            )
        self.heads = largest
        return maps[largest[0]]

    def _check(self, shape: tuple[int, ...], fixed: list[int | None]) -> None:
        """Compare a batch with the sizes that the file fixes, both as (batch, *spatial, bands)."""
        if len(fixed) != len(shape) or fixed[-1] not in (None, shape[-1]):
            raise InputError(
                f"{self.path} takes {self.input.shape}, and the image is {len(shape) - 2}D with {shape[-1]} bands."
            )
        tile = tuple(side or length for side, length in zip(fixed[1:-1], shape[1:-1], strict=True))
        if tile != shape[1:-1]:
            raise InputError(f"{self.path} takes images of size {tile} only. Give --tile {'x'.join(map(str, tile))}.")

    def digest(self) -> str:
        digest = hashlib.sha256()
        for path in (self.path, *_weight_files(self.path)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def _possible_heads(outputs: list[Any]) -> list[str]:
    """The outputs that may be the main head, by their types and names."""
    floats = [each.name for each in outputs if each.type in _FLOAT_TYPES]
    if named := [name for wanted in _MAIN_NAMES for name in floats if name.lower() == wanted]:
        return named[:1]
    names = [each.name for each in outputs]
    main = [name for name in names if not _SIDE_NAME.search(name.lower())] or names
    # A main head of labels is refused later. An auxiliary one must not stand in for it.
    return [name for name in main if name in floats] or main[:1]


def _weight_files(path: Path) -> list[Path]:
    """The files in or below the graph's folder that hold its weights."""
    names = {f"{path.name}.data"}  # Stored hashes include this file wherever it exists.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
        for low, high, start in [(match[1], match[2], match.end()) for match in _LOCATION.finditer(graph)]:
            length = (low[0] & 127) + 128 * high[0] if low else high[0]
            names.add(os.path.normpath(graph[start : start + length].decode(errors="replace")))
    inside = (name for name in sorted(names) if not os.path.isabs(name) and ".." not in Path(name).parts)
    return [path.parent / name for name in inside if os.path.isfile(path.parent / name)]


def _providers(available: list[str], device: str | None) -> list:
    """ONNX Runtime's providers for a device's name."""
    cuda = "CUDAExecutionProvider"
    kind, _, index = (device or ("cuda" if cuda in available else "cpu")).partition(":")
    if kind == "cpu":
        return ["CPUExecutionProvider"]
    if kind != "cuda" or cuda not in available:
        raise InputError(f"This ONNX Runtime cannot use the device {device}. Use cpu, or cuda with onnxruntime-gpu.")
    return [(cuda, {"device_id": int(index or 0)}), "CPUExecutionProvider"]

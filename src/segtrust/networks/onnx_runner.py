"""ONNX files, run by ONNX Runtime."""

import hashlib
from pathlib import Path

import numpy as np

from segtrust._runtime.errors import InputError, import_extra
from segtrust.networks.settings import Settings

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class OnnxRunner:
    def __init__(self, path: Path, device: str | None, threads: int) -> None:
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        # Threads that spin between frames would take the cores from the work on the last frame's scores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.path = path
        self.session = runtime.InferenceSession(path, options, _providers(runtime.get_available_providers(), device))
        inputs = self.session.get_inputs()
        if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES:
            found = ", ".join(f"{each.name} ({each.type})" for each in inputs)
            raise InputError(f"{path}: the network must take one batch of float images, and takes {found}.")
        self.input = inputs[0]
        outputs = [each.name for each in self.session.get_outputs()]
        self.output = next((name for name in ("logits", "out") if name in outputs), outputs[0])

    def __call__(self, pixels: np.ndarray, settings: Settings) -> np.ndarray:
        batch = settings.normalise(pixels).astype(_INPUT_TYPES[self.input.type], copy=False)
        fixed = [side if isinstance(side, int) else None for side in self.input.shape] or [None] * batch.ndim
        bands_last = fixed[-1] == batch.shape[1] != fixed[1]  # As exported from TensorFlow.
        self._check(pixels.shape, fixed if bands_last else [fixed[0], *fixed[2:], fixed[1]])
        if bands_last:
            batch = np.ascontiguousarray(np.moveaxis(batch, 1, -1))
        parts = np.split(batch, len(batch)) if fixed[0] == 1 else [batch]
        scores = np.concatenate([self.session.run([self.output], {self.input.name: part})[0] for part in parts])
        return np.moveaxis(scores, -1, 1) if bands_last and scores.ndim == batch.ndim else scores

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
        # PyTorch's exporter puts the weights beside the graph.
        for path in (self.path, self.path.with_name(f"{self.path.name}.data")):
            if path.exists():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def _providers(available: list[str], device: str | None) -> list:
    cuda = "CUDAExecutionProvider"
    kind, _, index = (device or ("cuda" if cuda in available else "cpu")).partition(":")
    if kind == "cpu":
        return ["CPUExecutionProvider"]
    if kind != "cuda" or cuda not in available:
        raise InputError(f"This ONNX Runtime cannot use the device {device}. Use cpu, or cuda with onnxruntime-gpu.")
    return [(cuda, {"device_id": int(index or 0)}), "CPUExecutionProvider"]

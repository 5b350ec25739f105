"""A frozen, pretrained image model that turns pictures into a feature vector for each patch."""

import hashlib
import inspect
import json
import os
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import threads
from segtrust.networks.embedding_cache import cached
from segtrust.networks.runners import brief

KNOWN = {"dinov2": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")}
"""Short names, each for a repository at a pinned revision."""
NONE = "none"
_FILES = ["config.json", "preprocessor_config.json", "*.safetensors", "*.safetensors.index.json"]
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CONVOLUTIONAL_PATCH = 16
_loading = threading.Lock()


class Backbone:
    """A vision model of Hugging Face's `transformers`. Its weights are fetched and loaded only when first needed.

    Parameters
    ----------
    name : str or path
        "dinov2", a hub name such as "facebook/dinov2-base" (with "@revision" to pin one), or a folder.
    weights : str, optional
        The hash that the weights must have.
    device : str, optional
        By default CUDA, if there is one.
    """

    def __init__(self, name: str | os.PathLike, weights: str | None = None, device: str | None = None) -> None:
        name = os.fspath(name)
        self.name = os.path.abspath(name) if name not in KNOWN and os.path.isdir(name) else name
        self.device, self._weights = device, weights

    @property
    def weights(self) -> str:
        """A hash of the weight files."""
        self._weights = self._weights or _digest(_folder(self.name))
        return self._weights

    def embed(self, pictures: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        """Float16 (pictures, *grid, features) for uint8 (pictures, height, width, 3). Results are cached on disk."""
        key = f"{self.weights} {grid} {pictures.shape}".encode()
        return cached([key, np.ascontiguousarray(pictures).data], lambda: self._encoder().embed(pictures, grid))

    def check(self) -> None:
        """Make sure now that the weights are at hand, and are the right ones."""
        if _digest(_folder(self.name)) != self.weights:
            raise InputError(
                f"{self.name} has other weights than the backbone that the model was fitted with. "
                "Name a folder with those by --backbone, rate without it by --backbone none, or fit again."
            )

    def _encoder(self) -> "_Encoder":
        with _loading:
            self.check()
            return _encoder(_folder(self.name), self.device)

    def state(self) -> dict[str, Any]:
        return {"name": self.name, "weights": self.weights}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Backbone":
        if not (isinstance(state["name"], str) and isinstance(state["weights"], str) and state["weights"]):
            raise ValueError("bad backbone")
        return cls(state["name"], state["weights"])

    def __repr__(self) -> str:
        return f"Backbone({self.name!r})"


@cache
def _folder(name: str) -> str:
    """The model's files on this machine. Only its configuration and safetensors are ever fetched."""
    if name not in KNOWN and os.path.isdir(name):
        return name
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    repository, revision = KNOWN.get(name, (repository, revision))
    error: Exception = FileNotFoundError("it has no safetensors")
    for local in (True, False):  # A copy that is here already needs no connection.
        try:
            folder = snapshot_download(
                repository, revision=revision or None, allow_patterns=_FILES, local_files_only=local
            )
            if any(Path(folder).glob("*.safetensors")):
                return folder
        except Exception as failure:  # The hub's client and its HTTP library each have errors of their own.
            error = failure
    command = f"hf download {repository}{f' --revision {revision}' * bool(revision)} --local-dir backbone"
    raise InputError(
        f"The backbone {name} is no folder, and cannot be downloaded. On a machine with a connection run "
        f"`{command}`, copy that folder here, and pass --backbone backbone. Or do without: --backbone none. "
        f"({brief(error)})"
    ) from error


@cache
def _digest(folder: str) -> str:
    files, digest = sorted(Path(folder).glob("*.safetensors")), hashlib.sha256()
    if not files:
        raise InputError(f"{folder}: a backbone's folder needs config.json and its weights as .safetensors.")
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@cache
def _encoder(folder: str, device: str | None) -> "_Encoder":
    """One for each process, however many estimators and tasks use it."""
    try:
        return _Encoder(folder, device)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{folder}: this cannot be loaded as a backbone. {brief(error)}") from error


class _Encoder:
    def __init__(self, folder: str, device: str | None) -> None:
        import torch
        import transformers

        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.dtype = torch.bfloat16 if _has_bfloat16(self.device) else torch.float32
        had_bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(folder, trust_remote_code=False, use_safetensors=True)
        finally:
            if had_bars:
                transformers.logging.enable_progress_bar()
        self.model = getattr(model, "vision_model", model).to(self.device, self.dtype).eval()
        self.patch = getattr(self.model.config, "patch_size", None)
        takes = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in takes:
            raise InputError(f"{folder}: {model.config.model_type} is no image model, so it cannot be a backbone.")
        self.options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        path = Path(folder, "preprocessor_config.json")
        settings = _IMAGENET | (json.loads(path.read_bytes()) if path.exists() else {})
        self.mean, self.std = (torch.tensor(settings[name], device=self.device).view(-1, 1, 1) for name in _IMAGENET)

    def embed(self, pictures: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        """The middle layer knows edges and texture, and the last one objects. A read-out does best with both."""
        import torch
        from torch.nn.functional import interpolate, layer_norm

        from segtrust._runtime.torch_threads import limited_threads

        side = self.patch if isinstance(self.patch, int) else _CONVOLUTIONAL_PATCH
        with torch.inference_mode(), limited_threads(threads()):
            batch = torch.tensor(pictures, device=self.device).permute(0, 3, 1, 2) / 255
            batch = interpolate(batch, (side * grid[0], side * grid[1]), mode="bicubic", antialias=True)
            batch = ((batch - self.mean) / self.std).to(self.dtype)
            layers = self.model(pixel_values=batch, output_hidden_states=True, **self.options).hidden_states
            parts = []
            for layer in (layers[len(layers) // 2], layers[-1]):
                if layer.ndim == 4:
                    layer = interpolate(layer.float(), grid, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
                elif 0 <= layer.shape[1] - grid[0] * grid[1] < side:  # Class and register tokens come first.
                    layer = layer[:, -grid[0] * grid[1] :].unflatten(1, grid).float()
                else:
                    raise InputError("A backbone must be a plain vision transformer or a convolutional network.")
                parts.append(layer_norm(layer, layer.shape[-1:]))
            return torch.cat(parts, -1).half().cpu().numpy()


def _has_bfloat16(device: Any) -> bool:
    """Where the processor has instructions for it, it is twice as fast; elsewhere it is slower than float32."""
    import torch
    from llvmlite.binding import get_host_cpu_features

    if device.type == "cpu":
        return bool(get_host_cpu_features().get("avx512bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

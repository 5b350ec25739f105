"""A frozen, pretrained image model that turns pictures into a feature vector for each patch."""

import hashlib
import os
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.networks.embedding_cache import cached
from segtrust.networks.runners import brief

if TYPE_CHECKING:
    import torch

    from segtrust.networks.encoder import Encoder

KNOWN = {"dinov2": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")}
"""Short names, each for a repository at a pinned revision."""
NONE = "none"
"""The name that turns the backbone off."""
_FILES = ["config.json", "preprocessor_config.json", "*.safetensors", "*.safetensors.index.json"]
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

    def _encoder(self) -> "Encoder":
        with _loading:
            self.check()
            return _load_encoder(_folder(self.name), self.device)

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
    pinned = f" --revision {revision}" if revision else ""
    command = f"hf download {repository}{pinned} --local-dir backbone"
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
def _load_encoder(folder: str, device_name: str | None) -> "Encoder":
    """Once in each process, however many estimators and tasks use it."""
    import torch

    from segtrust.networks.encoder import Encoder

    try:
        device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
        return Encoder(folder, device, fastest_precision(device))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{folder}: this cannot be loaded as a backbone. {brief(error)}") from error


def fastest_precision(device: "torch.device") -> "torch.dtype":
    """All three give nearly the same features, so a model file and the cache do not record which one was used."""
    import torch

    from segtrust._kernels.simd import HAS_BYTE_PRODUCTS

    if _has_bfloat16(device):
        return torch.bfloat16
    return torch.int8 if device.type == "cpu" and HAS_BYTE_PRODUCTS else torch.float32


def _has_bfloat16(device: "torch.device") -> bool:
    """Whether there are instructions for it. Without them it is slower than float32."""
    import torch
    from llvmlite.binding import get_host_cpu_features

    if device.type == "cpu":
        return torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(get_host_cpu_features().get("avx512bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

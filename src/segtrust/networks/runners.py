"""Which runtime a network needs, and what each runtime offers."""

import os
import re
import zipfile
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from segtrust.networks.settings import Settings

Format = Literal["onnx", "torchscript", "exported", "huggingface", "python", "object"]

_PYTHON_NAME = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>\w+)")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SCORE_FILES = (".npy", ".npz", ".pt", ".tif", ".tiff", ".nii", ".gz", ".h5", ".hdf5", ".safetensors")


class Runner(Protocol):
    """A loaded network in one runtime."""

    def __call__(self, pixels: np.ndarray, settings: Settings) -> Any:
        """The network's output for (batch, *spatial, bands) in the files' units: an array, or a CUDA tensor."""

    def digest(self) -> str | None:
        """A hash of the weights, or None if they cannot be seen."""


def network_format(model: Any) -> Format | None:
    """The kind of network that `model` is or names. None for anything else, such as a folder of outputs."""
    if not isinstance(model, str | os.PathLike):
        return "object" if callable(model) else None
    path = Path(model)
    if os.path.isdir(path):
        has_weights = any(path.glob("model*.safetensors")) or any(path.glob("pytorch_model*.bin"))
        return "huggingface" if has_weights and (path / "config.json").is_file() else None
    if path.suffix.lower() in (".onnx", ".pt2"):
        return "onnx" if path.suffix.lower() == ".onnx" else "exported"
    if os.path.exists(path):
        return "torchscript" if _is_torchscript(path) else None
    if _PYTHON_NAME.fullmatch(str(model)):
        return "python"
    # A mistyped path below a folder that exists is not a name to ask the hub about.
    is_hub_name = isinstance(model, str) and _HUB_NAME.fullmatch(model) and not path.parent.exists()
    return "huggingface" if is_hub_name and path.suffix.lower() not in _SCORE_FILES else None


def _is_torchscript(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def brief(error: Exception) -> str:
    """An error of another library in one line. Of a long one, the end is kept, where the cause usually stands."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[-300:]}"

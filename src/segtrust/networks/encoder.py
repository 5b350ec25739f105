"""A backbone in memory: from pictures to the features of their patches."""

import inspect
import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map, threads
from segtrust._runtime.torch_threads import limited_threads
from segtrust.networks.dinov2 import Dinov2, is_plain_dinov2

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_CONVOLUTIONAL_PATCH = 16
"""A convolutional network has no patches, so it is given as many pixels for each as a vision transformer would be."""
_PATCHES_IN_PASS = 1024
"""On the CPU a larger batch is no faster, and leaves the cache."""


class Encoder:
    """The model in a folder. `precision` is float32, bfloat16 or int8; a model that has no int8 runs in float32."""

    def __init__(self, folder: str, device: torch.device, precision: torch.dtype) -> None:
        config, self.device = _read_json(folder, "config.json"), device
        self._model: Dinov2 | _TransformersModel
        if device.type == "cpu" and is_plain_dinov2(folder, config):
            self._model = Dinov2(folder, config, precision)
        else:
            self._model = _TransformersModel(folder, device, torch.float32 if precision == torch.int8 else precision)
        settings = _IMAGENET | _read_json(folder, "preprocessor_config.json")
        self._mean, self._std = (torch.tensor(settings[name], device=device).view(-1, 1, 1) for name in _IMAGENET)

    def embed(self, pictures: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        """The middle and the last layer, side by side. One knows edges and texture, and the other objects."""
        per_pass = max(_PATCHES_IN_PASS // (grid[0] * grid[1]), 1)
        if self.device.type != "cpu" or len(pictures) <= per_pass:
            return self._one_pass(grid, pictures)
        passes = math.ceil(len(pictures) / per_pass / threads()) * threads()  # As many for each thread.
        batches = np.array_split(pictures, min(passes, len(pictures)))
        return np.concatenate(list(bounded_map(partial(self._one_pass, grid), batches)))

    def _one_pass(self, grid: tuple[int, int], pictures: np.ndarray) -> np.ndarray:
        side = self._model.patch_size
        with torch.inference_mode(), limited_threads(threads()):
            pixels = torch.tensor(pictures, device=self.device).permute(0, 3, 1, 2) / 255
            pixels = interpolate(pixels, (side * grid[0], side * grid[1]), mode="bicubic", antialias=True)
            layers = [self._on_grid(layer, grid) for layer in self._model(pixels.sub_(self._mean).div_(self._std))]
            return torch.cat([layer_norm(layer, layer.shape[-1:]).half() for layer in layers], -1).cpu().numpy()

    def _on_grid(self, layer: Tensor, grid: tuple[int, int]) -> Tensor:
        """Float32 (pictures, *grid, width) from a feature map or from tokens."""
        if layer.ndim == 4:
            return interpolate(layer.float(), grid, mode="bilinear", antialias=True).permute(0, 2, 3, 1)
        extra_tokens = layer.shape[1] - grid[0] * grid[1]  # A few class and register tokens, which come first.
        if not 0 <= extra_tokens < self._model.patch_size:
            raise InputError("A backbone must be a plain vision transformer or a convolutional network.")
        return layer[:, extra_tokens:].unflatten(1, grid).float()


class _TransformersModel:
    """Any image model of `transformers`, with the interface of `Dinov2`."""

    def __init__(self, folder: str, device: torch.device, dtype: torch.dtype) -> None:
        import transformers

        had_bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(folder, trust_remote_code=False, use_safetensors=True)
        finally:
            if had_bars:
                transformers.logging.enable_progress_bar()
        self._model, self._dtype = getattr(model, "vision_model", model).to(device, dtype).eval(), dtype
        patch_size = getattr(self._model.config, "patch_size", None)
        self.patch_size = patch_size if isinstance(patch_size, int) else _CONVOLUTIONAL_PATCH
        parameters = inspect.signature(self._model.forward).parameters
        if "pixel_values" not in parameters:
            raise InputError(f"{folder}: {model.config.model_type} is no image model, so it cannot be a backbone.")
        self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in parameters else {}

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        outputs = self._model(pixel_values=pixels.to(self._dtype), output_hidden_states=True, **self._options)
        return [outputs.hidden_states[len(outputs.hidden_states) // 2], outputs.hidden_states[-1]]


def _read_json(folder: str, name: str) -> dict[str, Any]:
    path = Path(folder, name)
    return json.loads(path.read_bytes()) if path.exists() else {}

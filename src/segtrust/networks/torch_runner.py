"""PyTorch modules and functions, whatever they wrap their scores in."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch

from segtrust._runtime.errors import InputError
from segtrust._runtime.torch_threads import limited_threads
from segtrust.networks.settings import Settings


class TorchRunner:
    """Runs `model` where its weights lie. A function has none to tell by, and gets its batch on `device`."""

    def __init__(self, model: Callable[..., Any], device: str | None, threads: int) -> None:
        self.model, self.threads = model, threads
        self.device = torch.device(device or "cpu")

    def __call__(self, pixels: np.ndarray, settings: Settings) -> Any:
        batch = self.prepare(pixels, settings)
        weight = first_weight(self.model)
        batch = batch.to(self.device) if weight is None else batch.to(weight.device, weight.dtype)
        with torch.no_grad(), _evaluating(self.model), limited_threads(self.threads):
            scores = self.forward(batch).detach()
        if scores.is_floating_point():
            scores = scores.float()
        return scores if scores.is_cuda else scores.cpu().numpy()

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return _scores_in(self.model(batch))

    def prepare(self, pixels: np.ndarray, settings: Settings) -> torch.Tensor:
        return torch.from_numpy(settings.normalise(pixels))

    def digest(self) -> str | None:
        if not isinstance(self.model, torch.nn.Module) or first_weight(self.model) is None:
            return None
        digest = hashlib.sha256()
        for tensor in chain(self.model.parameters(), self.model.buffers()):
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()


def first_weight(model: Any) -> torch.Tensor | None:
    """A float tensor of the module, which tells its device and precision."""
    tensors = chain(model.parameters(), model.buffers()) if isinstance(model, torch.nn.Module) else ()
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Evaluation mode, and then each layer's own mode again: `train()` would wake layers that the user froze."""
    layers = model.modules() if isinstance(model, torch.nn.Module) else ()
    training = [layer for layer in layers if getattr(layer, "training", False)]
    try:
        for layer in training:
            layer.training = False
        yield
    finally:
        for layer in training:
            layer.training = True


def _scores_in(output: Any) -> torch.Tensor:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, np.ndarray):
        return torch.from_numpy(output.copy())
    if isinstance(output, tuple | list) and output:
        return _scores_in(output[0])  # The rest are auxiliary heads.
    fields = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
    if "masks_queries_logits" in fields:
        return _from_queries(fields["class_queries_logits"], fields["masks_queries_logits"])
    for name in ("out", "logits"):
        if name in fields:
            return _scores_in(fields[name])
    raise InputError(
        f"The network returned a {type(output).__name__} without 'out' or 'logits'. "
        "Wrap it in a function that returns (batch, classes, *spatial)."
    )


def _from_queries(classes: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Probabilities from a MaskFormer's queries, whose last class means "no object"."""
    votes = torch.einsum("bqc,bqhw->bchw", classes.float().softmax(-1)[..., :-1], masks.float().sigmoid())
    votes = votes.clamp(min=torch.finfo(votes.dtype).tiny)
    return votes / votes.sum(1, keepdim=True)

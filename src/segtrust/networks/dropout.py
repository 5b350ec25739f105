"""Monte Carlo dropout for any PyTorch module.

Dropout is applied by forward hooks with a random generator of their own, which are in place only while a batch
runs. So every layer stays in evaluation mode, and neither the module nor PyTorch's global generator is changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import ArrayOrPath, NetworkLike
from segtrust.data.images import read_image
from segtrust.networks.network import Network, as_network

DEFAULT_RATE = 0.1
_CHANNEL_DROPOUT = (nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)
_POOLING = (nn.MaxPool2d, nn.MaxPool3d, nn.AvgPool2d, nn.AvgPool3d)


def dropout_passes(
    network: NetworkLike,
    image: ArrayOrPath,
    passes: int = 100,
    rate: float | None = None,
    layers: Sequence[str] | None = None,
    seed: int = 0,
) -> Iterator[Any]:
    """Run a PyTorch module on one image several times with dropout, and leave the module as it was.

    Parameters
    ----------
    network : torch.nn.Module or Network
        The module itself, not an export of it.
    image : array, tensor or path
        The picture or scan.
    passes : int, default 100
        The number of runs.
    rate : float, optional
        The share that is dropped. By default a dropout layer's own, and 0.1 after any other layer.
    layers : sequence of str, optional
        Names from `named_modules()`, with wildcards, whose outputs are dropped. By default the module's own dropout
        layers; or else its pooling layers; or its strided convolutions; or all its convolutions but the last.
    seed : int, default 0
        The same seed gives the same passes.

    Returns
    -------
    iterator of arrays or tensors
        Each pass's scores, (classes, *spatial), computed as they are asked for.

    Examples
    --------
    >>> from torch import nn
    >>> module = nn.Sequential(nn.Conv2d(3, 8, 1), nn.Dropout(0.2), nn.Conv2d(8, 4, 1))
    >>> segtrust.disagreement(segtrust.dropout_passes(module, "new/images/000.png", passes=5)).std.shape
    (48, 64)
    """
    if passes < 1 or not (rate is None or 0 < rate < 1):
        raise InputError(f"Dropout needs 1 pass or more and a rate between 0 and 1, not {passes} and {rate}.")
    network = as_network(network)
    module = getattr(network._load(), "model", None)
    if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule | torch.fx.GraphModule):
        raise InputError(f"{network.name}: dropout needs a PyTorch module itself, not an export or a function.")
    chosen = _named_layers(module, layers) if layers is not None else _usual_layers(module)
    return _passes(network, read_image(image), passes, chosen, rate, seed)


def _passes(
    network: Network, image: Any, passes: int, chosen: list[nn.Module], rate: float | None, seed: int
) -> Iterator[Any]:
    generator = cache(lambda device: torch.Generator(device).manual_seed(seed))
    step = network._images_at_once
    for done in range(0, passes, step):
        with network.lock, _dropping(chosen, rate, generator):
            batch = network._run([image] * min(step, passes - done))
        yield from batch


@contextmanager
def _dropping(chosen: list[nn.Module], rate: float | None, generator: Any) -> Iterator[None]:
    """Within the block, these layers' outputs are dropped. `generator` gives a device's random generator."""
    dropped = False

    def drop(share: float, layer: nn.Module, inputs: Any, output: Any) -> Any:
        nonlocal dropped
        dropped = True
        if isinstance(output, tuple):  # Pooling with indices.
            return (drop(share, layer, inputs, output[0]), *output[1:])
        by_channel = isinstance(layer, _CHANNEL_DROPOUT)
        shape = (*output.shape[:2], *[1] * (output.ndim - 2)) if by_channel else output.shape
        kept = torch.rand(shape, generator=generator(output.device), device=output.device) >= share
        return output * kept / (1 - share)

    with ExitStack() as hooks:
        for layer in chosen:
            hooks.callback(layer.register_forward_hook(partial(drop, rate or _own_rate(layer) or DEFAULT_RATE)).remove)
        yield
    if not dropped:
        raise InputError("None of the layers chosen for dropout runs in evaluation mode. Name others with layers=.")


def _own_rate(layer: nn.Module) -> float:
    return layer.p if isinstance(layer, (nn.Dropout, *_CHANNEL_DROPOUT)) else 0.0


def _usual_layers(module: nn.Module) -> list[nn.Module]:
    layers = list(module.modules())
    convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)]
    found = (
        [layer for layer in layers if _own_rate(layer)]
        or [layer for layer in layers if isinstance(layer, _POOLING)]
        or [layer for layer in convolutions if max(layer.stride) > 1]
        or convolutions[:-1]
    )
    if not found:
        raise InputError("The module has no dropout, pooling or inner convolution layers. Name some with layers=.")
    return list(found)


def _named_layers(module: nn.Module, patterns: Sequence[str]) -> list[nn.Module]:
    named = {name: layer for name, layer in module.named_modules() if name}
    patterns = [patterns] if isinstance(patterns, str) else patterns
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in named):
            nearest_the_top = sorted(named, key=lambda name: name.count("."))[:12]
            raise InputError(f"The module has no layer {pattern!r}. Its layers include {', '.join(nearest_the_top)}.")
    return [layer for name, layer in named.items() if any(fnmatchcase(name, pattern) for pattern in patterns)]

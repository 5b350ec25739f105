"""Matrix products by oneDNN, which PyTorch ships. These are the operators that `torch.compile` emits.

`torch.nn.functional.linear` repacks its weights on every call, and in float32 it leaves AMD's AVX-512 unused.
"""

from typing import Any

import torch
from torch import Tensor

IS_USABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
"""Only x86 processors are known to gain."""
_USUAL_ROWS = 1024
_NO_ACTIVATION: tuple[Any, ...] = ("none", [], "")


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """inputs · weightᵀ + bias on the CPU, without gradients. The weight may be `packed`."""
    if not IS_USABLE or not weight.numel():
        return torch.nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, *_NO_ACTIVATION)


def packed(weight: Tensor) -> Tensor:
    """The weight in the layout that `linear` reads fastest."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS) if IS_USABLE else weight

"""Fused Adam as a plain function call: `torch.optim`'s classes import the compiler, and double a small step's cost."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """Changes `weights` in place. `decay` is decoupled, as in AdamW."""

    def __init__(self, weights: Sequence[Tensor], decay: float = 0.0, beta2: float = 0.999) -> None:
        self._weights, self._decay, self._beta2 = list(weights), decay, beta2
        self._means, self._squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
        self._steps = [weight.new_zeros(()) for weight in weights]

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adamw(
            self._weights,
            list(gradients),
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            lr=rate,
            beta1=0.9,
            beta2=self._beta2,
            eps=1e-8,
            weight_decay=self._decay,
            amsgrad=False,
            maximize=False,
        )

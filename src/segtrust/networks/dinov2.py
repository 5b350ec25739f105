"""DINOv2's forward pass for the CPU, straight from its safetensors.

It gives the hidden states of `transformers.Dinov2Model` in a fraction of the time, and spares the seconds that
importing `transformers` takes.
"""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from segtrust._runtime.parallel import threads, together
from segtrust._runtime.torch_threads import one_thread
from segtrust.networks import onednn
from segtrust.networks.int8 import Int8Linear, int8_attention

_WEIGHTS = "model.safetensors"
_DESIGN = {"model_type": "dinov2", "hidden_act": "gelu", "mlp_ratio": 4, "use_swiglu_ffn": False, "qkv_bias": True}
_SIZES = {"hidden_size", "num_hidden_layers", "num_attention_heads", "layer_norm_eps"}
_SCORES_AT_ONCE = 2**19
"""Short sequences' heads are batched up to so many attention scores, which still fit the processor's cache."""
_INT8_WIDTH = 128
"""Int8 needs rows of whole vectors, and pays only for wide ones. All released widths are multiples of this."""
_FEWEST_FOR_INT8 = 500
"""Tokens. With fewer, rounding and packing each head's keys costs more than attention in int8 saves."""
_MOST_THREADS = 6
"""In int8. The small model has so many heads, and more threads would mostly wait for Python's lock."""

Step = Callable[..., Tensor]


def is_plain_dinov2(folder: str, config: Mapping[str, Any]) -> bool:
    """Whether `Dinov2` can run this model. Its relatives with registers, SwiGLU or a head go through `transformers`."""
    return (
        _DESIGN.items() <= config.items()
        and config.keys() >= _SIZES
        and config.get("architectures") == ["Dinov2Model"]
        and Path(folder, _WEIGHTS).is_file()
    )


class Dinov2:
    """`precision` is float32, bfloat16 or int8. With int8, all but the blocks' matrix products stays float32."""

    def __init__(self, folder: str, config: Mapping[str, Any], precision: torch.dtype) -> None:
        weights = {name: values.float() for name, values in load_file(Path(folder, _WEIGHTS)).items()}
        if precision == torch.int8 and config["hidden_size"] % _INT8_WIDTH:
            precision = torch.float32
        self._dtype = torch.float32 if precision == torch.int8 else precision
        projection = weights["embeddings.patch_embeddings.projection.weight"]
        self.patch_size = projection.shape[-1]
        self._project = _linear(
            projection.flatten(1), weights["embeddings.patch_embeddings.projection.bias"], self._dtype
        )
        positions = weights["embeddings.position_embeddings"]
        self._class_token = (weights["embeddings.cls_token"] + positions[:, :1]).to(self._dtype)
        self._positions = lru_cache(8)(partial(_resized_positions, positions[0, 1:].clone(), self._dtype))
        self._blocks = [
            _Block(weights, f"encoder.layer.{i}", config, precision) for i in range(config["num_hidden_layers"])
        ]

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        """The middle and the last hidden state, (images, tokens, width), of normalised (images, 3, height, width)."""
        side = self.patch_size
        patches = pixels.to(self._dtype).unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        tokens = self._project(patches.flatten(3).flatten(1, 2)) + self._positions(patches.shape[1:3])
        tokens = torch.cat([self._class_token.expand(len(tokens), -1, -1), tokens], 1)
        states, middle = [], (len(self._blocks) + 1) // 2
        for blocks in (self._blocks[:middle], self._blocks[middle:]):
            for block in blocks:
                tokens = block(tokens)
            states.append(tokens)
        return states


class _Block:
    """Attention and an MLP, each after a layer norm and added to the tokens."""

    def __init__(
        self, weights: Mapping[str, Tensor], prefix: str, config: Mapping[str, Any], precision: torch.dtype
    ) -> None:
        def layer(name: str, scale: str | None = None) -> tuple[Tensor, Tensor]:
            """Its weight and bias, times the layer scale that follows it."""
            weight, bias = weights[f"{prefix}.{name}.weight"], weights[f"{prefix}.{name}.bias"]
            if scale is None:
                return weight, bias
            factor = weights[f"{prefix}.{scale}.lambda1"]
            return weight * factor[:, None], bias * factor

        def norm(name: str) -> Step:
            weight, bias = (part.to(dtype, copy=True) for part in layer(name))
            return lambda tokens: functional.layer_norm(tokens, weight.shape, weight, bias, config["layer_norm_eps"])

        dtype = torch.float32 if precision == torch.int8 else precision
        self._heads, self._precision = config["num_attention_heads"], precision
        self._norm1, self._norm2 = norm("norm1"), norm("norm2")
        parts = [layer(f"attention.attention.{name}") for name in ("query", "key", "value")]
        weight, bias = map(torch.cat, zip(*parts, strict=True))
        self._query_key_value = _linear(weight, bias, precision)
        self._merge_heads = _linear(*layer("attention.output.dense", "layer_scale1"), precision)
        self._expand = _linear(*layer("mlp.fc1"), precision)
        self._contract = _linear(*layer("mlp.fc2", "layer_scale2"), precision)

    def __call__(self, tokens: Tensor) -> Tensor:
        """(images, tokens, width) before and after."""
        if self._precision == torch.int8 and tokens.shape[1] >= _FEWEST_FOR_INT8:
            with one_thread():
                return self._forward(tokens, int8_attention, _in_parallel)
        attention = _bfloat16_attention if self._precision == torch.bfloat16 else _float32_attention
        return self._forward(tokens, attention, operator.call)

    def _forward(self, tokens: Tensor, attention: Step, run: Step) -> Tensor:
        """`run(step, *tensors)` does a step in which the entries along the first axis are independent."""
        images, count, width = tokens.shape
        rows = tokens.view(-1, width)
        heads = run(self._before_attention, rows).view(images, count, 3, self._heads, -1)
        query, key, value = heads.permute(2, 0, 3, 1, 4).flatten(1, 2)
        attended = run(attention, query, key, value).unflatten(0, (images, self._heads))
        return run(self._after_attention, rows, attended.transpose(1, 2).reshape(rows.shape)).view(tokens.shape)

    def _before_attention(self, rows: Tensor) -> Tensor:
        return self._query_key_value(self._norm1(rows))

    def _after_attention(self, rows: Tensor, attended: Tensor) -> Tensor:
        rows = self._merge_heads(attended).add_(rows)
        hidden = torch.ops.aten.gelu_(self._expand(self._norm2(rows)))  # In place: this is the largest tensor.
        return self._contract(hidden).add_(rows)


def _in_parallel(step: Step, *tensors: Tensor) -> Tensor:
    """Share the tensors' first axis out among segtrust's threads. PyTorch's own would idle during int8's kernels."""

    def run(parts: tuple[Tensor, ...]) -> Tensor:
        with torch.inference_mode(), one_thread():
            return step(*parts)

    count = min(threads(), _MOST_THREADS)
    results = together(run, list(zip(*(tensor.chunk(count) for tensor in tensors), strict=True)))
    return torch.cat(results) if len(results) > 1 else results[0]


def _linear(weight: Tensor, bias: Tensor, precision: torch.dtype) -> Step:
    if precision == torch.int8:
        return Int8Linear(weight, bias)
    return partial(
        onednn.linear, weight=onednn.packed(weight.to(precision, copy=True)), bias=bias.to(precision, copy=True)
    )


def _float32_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """softmax(query · keyᵀ / √width) · value, each (heads, tokens, width)."""
    return functional.scaled_dot_product_attention(query[None], key[None], value[None])[0]


def _bfloat16_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """PyTorch's fused attention leaves AVX-512's bfloat16 instructions unused, but its plain products do not."""
    tokens, width = query.shape[1:]
    # Centred keys give the same softmax from smaller scores, which bfloat16 rounds less.
    key = (key - key.mean(1, keepdim=True)) * width**-0.5
    heads_at_once = max(_SCORES_AT_ONCE // tokens**2, 1)
    groups = zip(query.split(heads_at_once), key.split(heads_at_once), value.split(heads_at_once), strict=True)
    return torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in groups])


def _resized_positions(positions: Tensor, dtype: torch.dtype, grid: tuple[int, int]) -> Tensor:
    """The position embeddings of a square of patches, (patches, width), for another grid."""
    side = round(len(positions) ** 0.5)
    square = positions.view(1, side, side, -1).permute(0, 3, 1, 2)
    return functional.interpolate(square, grid, mode="bicubic")[0].flatten(1).T.contiguous().to(dtype)

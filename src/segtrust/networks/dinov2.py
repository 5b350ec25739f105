"""DINOv2's forward pass for the CPU, straight from its safetensors.

It gives the hidden states of `transformers.Dinov2Model` in a fraction of the time, and spares the seconds that
importing `transformers` takes.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from segtrust.networks import onednn
from segtrust.networks.int8 import HEAD_WIDTH, Int8Block

_WEIGHTS = "model.safetensors"
_DESIGN = {"model_type": "dinov2", "hidden_act": "gelu", "mlp_ratio": 4, "use_swiglu_ffn": False, "qkv_bias": True}
_SIZES = {"hidden_size", "num_hidden_layers", "num_attention_heads", "layer_norm_eps"}
_SCORES_AT_ONCE = 2**19
"""Short sequences' heads are batched up to so many attention scores, which still fit the processor's cache."""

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
        if precision == torch.int8 and config["hidden_size"] != HEAD_WIDTH * config["num_attention_heads"]:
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
            _block(weights, f"encoder.layer.{i}", config, precision) for i in range(config["num_hidden_layers"])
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


def _block(weights: Mapping[str, Tensor], prefix: str, config: Mapping[str, Any], precision: torch.dtype) -> Step:
    """Attention and an MLP, each after a layer norm and added to the tokens, which are (images, tokens, width)."""

    def layer(name: str, scale: str | None = None) -> tuple[Tensor, Tensor]:
        """Its weight and bias, times the layer scale that follows it."""
        weight, bias = weights[f"{prefix}.{name}.weight"], weights[f"{prefix}.{name}.bias"]
        if scale is None:
            return weight, bias
        factor = weights[f"{prefix}.{scale}.lambda1"]
        return weight * factor[:, None], bias * factor

    parts = [layer(f"attention.attention.{name}") for name in ("query", "key", "value")]
    norms, epsilon = [layer("norm1"), layer("norm2")], config["layer_norm_eps"]
    linears = [
        (torch.cat([weight for weight, _ in parts]), torch.cat([bias for _, bias in parts])),
        layer("attention.output.dense", "layer_scale1"),
        layer("mlp.fc1"),
        layer("mlp.fc2", "layer_scale2"),
    ]
    if precision == torch.int8:
        return Int8Block(norms, linears, epsilon)
    norm1, norm2 = (_layer_norm(*each, epsilon, precision) for each in norms)
    query_key_value, merge_heads, expand, contract = (_linear(*each, precision) for each in linears)
    attention = _bfloat16_attention if precision == torch.bfloat16 else _float32_attention

    def forward(tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, 1)
        heads = query_key_value(norm1(rows)).view(*tokens.shape[:2], 3, config["num_attention_heads"], -1)
        attended = attention(*heads.permute(2, 0, 3, 1, 4).flatten(1, 2)).unflatten(0, (len(tokens), -1))
        rows = merge_heads(attended.transpose(1, 2).reshape(rows.shape)).add_(rows)
        hidden = torch.ops.aten.gelu_(expand(norm2(rows)))  # In place: this is the largest tensor.
        return contract(hidden).add_(rows).view(tokens.shape)

    return forward


def _layer_norm(weight: Tensor, bias: Tensor, epsilon: float, dtype: torch.dtype) -> Step:
    weight, bias = weight.to(dtype, copy=True), bias.to(dtype, copy=True)
    return lambda rows: functional.layer_norm(rows, weight.shape, weight, bias, epsilon)


def _linear(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> Step:
    return partial(onednn.linear, weight=onednn.packed(weight.to(dtype, copy=True)), bias=bias.to(dtype, copy=True))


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

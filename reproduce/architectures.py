"""The papers' architectures. All start from random weights and take RGB in 0..1 of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from segtrust import InputError

# VGG-16's five blocks, at half its width: (channels, convolutions).
VGG = ((32, 2), (64, 2), (128, 3), (256, 3), (256, 3))


def _convolutions(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(
            nn.Sequential(nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True))
            for before, after in pairwise(widths)
        )
    )


def _enlarged(scores: torch.Tensor, factor: int) -> torch.Tensor:
    return functional.interpolate(scores, scale_factor=factor, mode="bilinear")


class Vgg(nn.Module):
    def __init__(self, with_indices: bool) -> None:
        super().__init__()
        inputs = [3, *(width for width, _ in VGG[:-1])]
        self.blocks = nn.ModuleList(
            nn.Sequential(_convolutions(before, *[width] * count), nn.MaxPool2d(2, return_indices=with_indices))
            for before, (width, count) in zip(inputs, VGG, strict=True)
        )


class Fcn8(Vgg):
    """Long, Shelhamer and Darrell: scores at 1/32 of the size, refined by those at 1/16 and 1/8."""

    def __init__(self, classes: int) -> None:
        super().__init__(with_indices=False)
        self.top = _convolutions(VGG[-1][0], 512, 512)
        self.scores = nn.ModuleList(nn.Conv2d(width, classes, 1) for width in (VGG[2][0], VGG[3][0], 512))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        levels = []
        for block in self.blocks:
            levels.append(features := block(features))
        scores = self.scores[2](self.top(features))
        scores = _enlarged(scores, 2) + self.scores[1](levels[3])
        scores = _enlarged(scores, 2) + self.scores[0](levels[2])
        return _enlarged(scores, 8)


class SegNet(Vgg):
    """Badrinarayanan, Kendall and Cipolla: the decoder puts values back where the encoder's maxima were."""

    def __init__(self, classes: int) -> None:
        super().__init__(with_indices=True)
        outputs = [VGG[0][0], *(width for width, _ in VGG[:-1])]
        self.decoder = nn.ModuleList(
            _convolutions(*[width] * count, after) for after, (width, count) in zip(outputs, VGG, strict=True)
        )
        self.scores = nn.Conv2d(VGG[0][0], classes, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        places = []
        for block in self.blocks:
            features, indices = block(features)
            places.append(indices)
        for block in reversed(self.decoder):
            features = block(functional.max_unpool2d(features, places.pop(), 2))
        return self.scores(features)


def _from_library(name: str, options: dict[str, Any], classes: int) -> nn.Module:
    try:
        import segmentation_models_pytorch
    except ModuleNotFoundError as error:
        raise InputError(f"{name} needs {error.name}: pip install -r reproduce/requirements.txt") from error
    return getattr(segmentation_models_pytorch, name)("resnet18", encoder_weights=None, classes=classes, **options)


@dataclass(frozen=True)
class Architecture:
    build: Callable[[int], nn.Module]
    dropout_after: list[str] | None = None
    """By default the pooling layers. A ResNet's blocks end in none, so its stages are named."""


_STAGES = ["body.encoder.layer?"]
ARCHITECTURES = {
    "FCN-8": Architecture(Fcn8),
    "SegNet": Architecture(SegNet),
    "PSPNet": Architecture(partial(_from_library, "PSPNet", {}), _STAGES),
    "U-Net": Architecture(partial(_from_library, "Unet", {}), _STAGES),
    "DeepLabV3+": Architecture(partial(_from_library, "DeepLabV3Plus", {"decoder_atrous_rates": (6, 12, 18)}), _STAGES),
}


class Segmenter(nn.Module):
    """An architecture with its normalisation, padded to the multiple of 32 that it needs."""

    def __init__(self, architecture: str, classes: int) -> None:
        super().__init__()
        self.body = ARCHITECTURES[architecture].build(classes)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        height, width = pictures.shape[2:]
        padded = functional.pad((pictures - 0.4) * 4, (0, -width % 32, 0, -height % 32))
        return self.body(padded.contiguous(memory_format=torch.channels_last))[..., :height, :width]

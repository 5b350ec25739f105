"""A tiny segmentation network, trained too briefly to be right everywhere."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from segtrust._runtime.progress import track

BATCH, CROP = 8, 96
_RARITY_POWER = 0.3
"""A class's weight is its count to minus this power. Without it, so short a training never finds the rare classes."""


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class TinyNetwork(nn.Module):
    """A U-Net of three levels. Its logits have half the resolution of the picture."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.half_size = _layer(3, 16, 2)
        self.quarter_size = nn.Sequential(_layer(16, 24, 2), _layer(24, 24))
        self.eighth_size = nn.Sequential(_layer(24, 32, 2), _layer(32, 32, dilation=2), _layer(32, 24, dilation=3))
        self.merge = _layer(24, 16)
        self.head = nn.Sequential(_layer(16, 16), nn.Conv2d(16, n_classes, 1))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        half = self.half_size(pictures.contiguous(memory_format=torch.channels_last) - 0.5)
        quarter = self.quarter_size(half)
        quarter = self.merge(quarter + functional.interpolate(self.eighth_size(quarter), scale_factor=2))
        return self.head(half + functional.interpolate(quarter, scale_factor=2))


def train(pictures: np.ndarray, labels: np.ndarray, n_classes: int, steps: int) -> TinyNetwork:
    """Train on random crops of uint8 pictures (frames, H, W, 3) with labels (frames, H, W)."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = TinyNetwork(n_classes)
    rng = np.random.default_rng(0)
    counts = np.bincount(labels[:, ::4, ::4].ravel(), minlength=n_classes) + 1
    weights = torch.from_numpy(counts**-_RARITY_POWER).float()
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=steps, pct_start=0.15)
    for _ in track(range(steps), "Training a tiny network"):
        corners = rng.integers(np.subtract(labels.shape, (0, CROP, CROP)), size=(BATCH, 3))
        crops = [np.s_[frame, top : top + CROP, left : left + CROP] for frame, top, left in corners]
        inputs = torch.from_numpy(np.stack([pictures[crop] for crop in crops])).permute(0, 3, 1, 2) / 255
        targets = torch.from_numpy(np.stack([labels[crop][::2, ::2] for crop in crops])).long()
        optimiser.zero_grad()
        functional.cross_entropy(network(inputs), targets, weights).backward()
        optimiser.step()
        schedule.step()
    return network.eval()

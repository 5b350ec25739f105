"""The one training loop. The data stays on the device, and on a GPU each step is replayed as a CUDA graph."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch.nn import functional

from reproduce.architectures import Segmenter
from reproduce.data import UNLABELLED, files

BATCH, RATE = 6, 2e-3
WARM_UP = 0.05  # The share of the steps over which the rate rises. Then it falls along a cosine.
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(architecture: str, classes: int, part: Path, frames: int | None, steps: int, seed: int, target: Path) -> None:
    """Train on the frames of `part`, or on so many of them, and save the weights."""
    pictures, labels = (
        torch.from_numpy(np.stack([np.load(file) for file in files(part / kind, frames)])).to(DEVICE)
        for kind in ("images", "labels")
    )
    on_gpu = DEVICE.type == "cuda"
    torch.manual_seed(seed)
    network = Segmenter(architecture, classes).to(DEVICE, memory_format=torch.channels_last)
    rate = torch.zeros((), device=DEVICE)  # A tensor, because a recorded step must see it change.
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True, capturable=on_gpu)

    def step() -> None:
        chosen = torch.randint(len(labels), (BATCH,), device=DEVICE)
        inputs, targets = augment(pictures[chosen], labels[chosen])
        optimiser.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=on_gpu, cache_enabled=False):
            scores = network(inputs)
        # The mean is taken apart from the loss, whose own is slow on a GPU and NaN if nothing is labelled.
        functional.cross_entropy(scores.float(), targets, ignore_index=UNLABELLED, reduction="none").mean().backward()
        optimiser.step()

    take_step = _recorded(step) if on_gpu else step
    for done in np.arange(0.5, steps) / steps:
        rate.fill_(RATE * min(done / WARM_UP, (1 + math.cos(math.pi * done)) / 2))
        take_step()
    save_file({name: tensor.contiguous() for name, tensor in network.state_dict().items()}, target)


def augment(pictures: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Zoom, shift, mirror and dim uint8 (batch, H, W, 3) and (batch, H, W) into a network's inputs and targets."""
    zoom, across, down, mirror, light = torch.rand(5, len(labels), device=labels.device) * 2 - 1
    view, none = 0.9 + 0.3 * zoom, torch.zeros_like(zoom)
    slack = (1 - view).abs()
    moves = torch.stack([view.copysign(mirror), none, across * slack, none, view, down * slack], 1).view(-1, 2, 3)
    grid = functional.affine_grid(moves, [len(labels), 1, *labels.shape[1:]], align_corners=False)
    inputs = functional.grid_sample(pictures.permute(0, 3, 1, 2) / 255, grid, align_corners=False)
    # What lies outside the frame is sampled as 0, so labels are counted from UNLABELLED.
    targets = functional.grid_sample(labels[:, None].float() - UNLABELLED, grid, "nearest", align_corners=False)
    return (inputs * 1.4 ** light.view(-1, 1, 1, 1)).clamp(max=1), targets[:, 0].long() + UNLABELLED


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """Launching a small network's kernels one by one takes longer than running them."""
    torch.backends.cudnn.benchmark = True
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):  # Allocations and the choice of kernels must happen before the recording.
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    finished = torch.cuda.Event(blocking=True)

    def replay() -> None:
        graph.replay()
        finished.record()
        finished.synchronize()  # Sleeps, whereas waiting on a full queue would keep a core from the other jobs.

    return replay

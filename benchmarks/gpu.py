"""Scores that lie on a GPU, beside copying them to the host and working there. No rows without a CUDA device."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import segtrust
from benchmarks.assessing import full_size_case
from benchmarks.timing import Row, median_seconds


def rows(workloads: Path | None) -> Iterator[Row]:
    if not torch.cuda.is_available():
        return
    estimator, probabilities, image = full_size_case(workloads)
    there = torch.tensor(probabilities, device="cuda")
    qipf = segtrust.QIPF(factor=1).fit([there])
    tasks = {
        "`segment_graph`": segtrust.segment_graph,
        "`assess`": lambda scores: estimator.assess(scores, image).segments,
        "`assess` with pixels": partial(estimator.assess, image=image, pixels=True),
        "QIPF": lambda scores: float(qipf.uncertainty(scores)[0, 0]),  # Reading a value waits for the GPU.
    }
    for name, task in tasks.items():
        copied = median_seconds(lambda task=task: task(there.cpu()))
        yield Row(
            f"{name}, 19×1024×2048 on the GPU", median_seconds(partial(task, there)), "copied to the host", copied
        )

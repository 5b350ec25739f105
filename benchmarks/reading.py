"""Reading frames: files, conversions and listings, each beside the usual way to do it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Row, side_by_side
from segtrust import segment_graph
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from tests.scenes import scene


def rows(workloads: Path | None) -> Iterator[Row]:
    coarse = scene(0, 19, (256, 512))[0]
    size = (1024, 2048)
    yield side_by_side(
        "resize 19×256×512 logits by four",
        lambda: as_frame(coarse, conventions=Conventions(size=size)),
        "PyTorch's interpolate",
        lambda: torch.nn.functional.interpolate(torch.from_numpy(coarse)[None], size, mode="bilinear"),
    )
    frame = as_frame(coarse, conventions=Conventions(size=size))
    label_ids = (frame.scores.argmax(0) + 15).astype(np.uint8)
    lookup, cityscapes = np.arange(256, dtype=np.int16), Conventions(classes="cityscapes")
    yield side_by_side(
        "check a frame and map its Cityscapes labelIds",
        lambda: as_frame(frame.scores, label_ids, conventions=cityscapes),
        "a lookup table, no checks",
        lambda: lookup[label_ids],
    )
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "frame.npy"), frame.scores)
        yield side_by_side(
            "graph of a 19×1024×2048 .npy file",
            lambda: segment_graph(path),
            "numpy.load, then the graph",
            lambda: segment_graph(np.load(path)),
        )
        spec = open_dataset(folder).spec
        for number in range(100_000):
            Path(folder, f"{number}.npy").touch()
        yield side_by_side(
            "list 100,000 frames",
            lambda: open_dataset(folder, conventions=spec),
            "sorted(Path.rglob)",
            lambda: sorted(Path(folder).rglob("*.npy")),
        )

"""The backbone's opinions on a frame, against the forward pass alone of the same model in float32 `transformers`.

It needs `dinov2`'s weights. Nothing is read from the cache of embeddings.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.timing import Row, median_seconds
from segtrust.data.frame import Frame
from segtrust.networks.backbone import KNOWN, Backbone, fastest_precision
from segtrust.networks.embedding_cache import LIMIT_VARIABLE
from segtrust.opinions.advisor import Advisor
from segtrust.opinions.patches import Patching
from segtrust.opinions.teaching import Picture, Sampler, teach
from tests.scenes import scene

CLASSES, BACKBONE = 11, "dinov2"
SHAPES = [(64, 64), (360, 480), (10, 128, 128), (1024, 2048)]
_TURNS, _SECONDS = 3, 0.6


def made_up_frame(shape: tuple[int, ...]) -> Frame:
    logits, labels, image = scene(0, CLASSES, tuple(min(length, 64) for length in shape))
    places = np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, labels.shape, strict=True)))
    return Frame(np.ascontiguousarray(logits[:, *places]), "logits", image=image[places])


def trained_advisor() -> Advisor:
    """One with read-outs of the usual size."""
    _, labels, image = scene(0, CLASSES)
    picture = Picture(image, None, dict.fromkeys(("taught", "own"), labels.astype(np.int16)))
    sampler = Sampler(Backbone(BACKBONE, device="cpu"), Patching(), CLASSES, 1, seed=0)
    return teach(sampler, sampler.samples([lambda: picture]), None).for_new_frames


def compare(advisor: Advisor, plain: torch.nn.Module, shape: tuple[int, ...]) -> Row:
    frame, side = made_up_frame(shape), plain.config.patch_size
    sizes = [piece.features.shape[:3] for piece in advisor.patching.pieces(advisor.backbone, frame.image, None)]
    batches = [torch.randn(count, 3, side * rows, side * columns) for count, rows, columns in sizes]

    @torch.inference_mode()
    def forward() -> None:
        for batch in batches:
            plain(pixel_values=batch)

    precision = str(fastest_precision(torch.device("cpu"))).removeprefix("torch.")
    name = f"opinions on {'×'.join(map(str, shape))}, {np.prod(sizes, 1).sum():,} patches, {precision}"
    works = lambda: advisor.opinions(frame), forward
    turns = [[median_seconds(work, _SECONDS, warm_up=not turn) for work in works] for turn in range(_TURNS)]
    ours, theirs = np.median(turns, 0)
    return Row(name, ours, "float32 transformers", theirs)


def rows(workloads: Path | None) -> Iterator[Row]:
    import transformers

    repository, revision = KNOWN[BACKBONE]
    with patch.dict(os.environ, {LIMIT_VARIABLE: "0"}):
        advisor = trained_advisor()
        plain = transformers.AutoModel.from_pretrained(repository, revision=revision).eval()
        for shape in SHAPES:
            yield compare(advisor, plain, shape)

"""The labelled batches of a loop, as the frames that `fit` reads."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import as_numbers, on_host
from segtrust.data.batches import frames_of

_ALIGNMENT = 64  # bytes


def unbatched(outputs: Any, labels: Any, images: Any) -> tuple[Any, ...]:
    """The arguments of `fit` with an item for each frame, also where `outputs` are batches that hold the labels."""
    is_loop = np.iterable(outputs) and not (isinstance(outputs, str | Mapping) or hasattr(outputs, "shape"))
    if labels is not None or not is_loop or callable(outputs):
        return outputs, labels, images
    first = next(batches := iter(outputs), None)
    if not (isinstance(first, tuple | list) and len(first) in (2, 3)):
        raise InputError(
            "There are no labels. Give them as a folder or a sequence, or give batches that are each a tuple "
            "(scores, labels) or (scores, labels, images)."
        )
    if len(first) == 3 and images is not None:
        raise InputError("The images are given twice: in the batches, and beside them. Keep one.")
    return (*_kept_frames(chain([first], batches)), images)[:3]


def _kept_frames(batches: Iterable[Sequence[Any]]) -> tuple[list[np.ndarray], ...]:
    """The scores, the labels and any images of all batches, as a list of frames each.

    Fitting reads a frame several times, and a loop may reuse its buffers. So they are copied to a nameless temporary
    file, which keeps memory bounded and is gone with the last of the arrays.
    """
    places: list[list[tuple[int, np.dtype, tuple[int, ...]]]] = []
    with tempfile.TemporaryFile() as file:
        for number, batch in enumerate(batches):
            if not isinstance(batch, tuple | list) or len(batch) != len(places[0] if places else batch):
                raise InputError(f"Batch {number} is unlike the first. Give each as (scores, labels[, images]).")
            places.append([])
            for part, name in zip(batch, ("scores", "labels", "images"), strict=False):
                values = on_host(as_numbers(part, f"the {name} of batch {number}"))
                frames_of(values, name, places[-1][0][2][0] if places[-1] else None)
                places[-1].append((file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR), values.dtype, values.shape))
                file.write(np.ascontiguousarray(values).data)
        file.flush()
        stored = np.memmap(file, mode="r")
    return tuple(
        [frame for offset, kind, shape in column for frame in np.ndarray(shape, kind, stored, offset)]
        for column in zip(*places, strict=True)
    )

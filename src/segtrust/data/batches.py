"""The batches of a validation loop, as frames."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import as_numbers, is_tensor, on_host, stays_on_device
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame, frame_like, is_taken_as_given
from segtrust.data.spec import InputSpec
from segtrust.io.limits import dimensions

_ALIGNMENT = 64


def batch_frames(scores: Any, images: Any, valid: Any, heatmaps: Mapping[str, Any], spec: InputSpec) -> Iterator[Frame]:
    """Each frame of a batch, read as it would be alone."""
    shape = getattr(scores, "shape", None)
    has_class_axis = not spec.masks and spec.layout != "single"
    if shape is not None and len(shape) < 1 + has_class_axis + spec.dimensions:
        raise InputError(
            f"The scores are {dimensions(shape)}, which is no batch of {spec.dimensions}D frames. "
            "Put the frames along a first axis, or call assess for one frame."
        )
    scores = scores.detach() if is_tensor(scores) and stays_on_device(scores) else _items(scores, "scores")
    others = {"images": images, "valid masks": valid} | {f"heatmaps {name}": each for name, each in heatmaps.items()}
    columns = [
        [None] * len(scores) if each is None else _items(each, name, len(scores)) for name, each in others.items()
    ]
    # Where the frames are one array, all that their shape decides is decided for the first.
    is_alike, first = isinstance(scores, np.ndarray) and valid is None and not heatmaps, None
    is_alike &= images is None or isinstance(columns[0], np.ndarray)
    for number, (own, image, has_data, *maps) in enumerate(zip(scores, *columns, strict=True)):
        origin = f"frame {number} of the batch"
        frame = first and frame_like(first, own, image, spec, origin)
        frame = frame or as_frame(own, None, image, has_data, dict(zip(heatmaps, maps, strict=True)), spec, origin)
        if is_alike and not number and is_taken_as_given(frame, own, image, spec):
            first = frame
        yield frame


def _items(batch: Any, name: str, frames: int | None = None) -> Sequence[Any]:
    """A tensor comes to the host whole, which is quicker than frame by frame."""
    if isinstance(batch, str | os.PathLike | Mapping) or not isinstance(batch, Sized) or getattr(batch, "ndim", 1) == 0:
        raise InputError(
            f"Give a batch's {name} as an array, a tensor or a list of frames, not a {type(batch).__name__}. "
            "For a folder, use assess_folder."
        )
    if frames not in (None, len(batch)):
        raise InputError(f"The batch has {frames} frames of scores, but {len(batch)} {name}. Give one for each frame.")
    items: Any = on_host(batch) if is_tensor(batch) else batch
    return items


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
                _items(values, name, places[-1][0][2][0] if places[-1] else None)
                places[-1].append((file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR), values.dtype, values.shape))
                file.write(np.ascontiguousarray(values).data)
        file.flush()
        stored = np.memmap(file, mode="r")
    return tuple(
        [frame for offset, kind, shape in column for frame in np.ndarray(shape, kind, stored, offset)]
        for column in zip(*places, strict=True)
    )

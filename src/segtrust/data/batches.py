"""The batches of a validation loop, as frames."""

import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from segtrust._runtime import tensors
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import as_numbers, is_float, is_tensor, on_host
from segtrust.data.frame import Frame
from segtrust.data.images import as_image, bands_last, denormalised, image_views
from segtrust.data.reading import as_frame
from segtrust.data.scores.kinds import plain_kinds
from segtrust.data.scores.layout import is_plainly_first
from segtrust.data.spec import InputSpec
from segtrust.io.geometry import Raster
from segtrust.io.limits import spell_shape


def batch_frames(scores: Any, images: Any, valid: Any, heatmaps: Mapping[str, Any], spec: InputSpec) -> Iterator[Frame]:
    """Each frame of a batch, read as it would be alone."""
    shape = getattr(scores, "shape", None)
    has_class_axis = not spec.masks and spec.layout != "single"
    if shape is not None and len(shape) < 1 + has_class_axis + spec.dimensions:
        raise InputError(
            f"The scores are {spell_shape(shape)}, which is no batch of {spec.dimensions}D frames. "
            "Put the frames along a first axis, or call assess for one frame."
        )
    scores = scores.detach() if is_tensor(scores) and tensors.stays_on_device(scores) else frames_of(scores, "scores")
    others = {"images": images, "valid masks": valid} | {f"heatmaps {name}": each for name, each in heatmaps.items()}
    columns = [
        [None] * len(scores) if each is None else frames_of(each, name, len(scores)) for name, each in others.items()
    ]
    parts = list(zip(scores, *columns, strict=True))

    def read(number: int) -> Frame:
        own, image, has_data, *maps = parts[number]
        return as_frame(own, None, image, has_data, dict(zip(heatmaps, maps, strict=True)), spec, _origin(number))

    if len(parts) < 2 or valid is not None or heatmaps:
        return map(read, range(len(parts)))
    first, images = read(0), None if images is None else columns[0]
    if first.scores is not parts[0][0] or first.valid is not None or not _is_plain(scores, images, spec):
        return chain([first], map(read, range(1, len(parts))))
    return (frame or read(number) for number, frame in enumerate(_frames_like(first, scores, images, spec)))


def _origin(number: int) -> str:
    return f"frame {number} of the batch"


def _is_plain(scores: Any, images: Any, spec: InputSpec) -> bool:
    """Whether these are arrays whose shapes alone tell their axes, so that the first frame speaks for the others."""
    if type(scores) is not np.ndarray or not is_float(scores):
        return False
    if images is None:
        return is_plainly_first(scores.shape[1:], [], spec)
    if type(images) is not np.ndarray or as_numbers(images, "the images") is not images:
        return False
    return is_plainly_first(scores.shape[1:], [view.shape[:-1] for view in image_views(Raster(images[0], ""))], spec)


def _frames_like(first: Frame, scores: Any, images: Any, spec: InputSpec) -> Iterator[Frame | None]:
    """What `as_frame` would give, for a first frame whose scores it kept. None where the values need a closer look.

    Deciding anew for each frame would take a third of a tile's time.
    """
    kinds = plain_kinds(scores)
    if images is not None:
        view = bands_last(Raster(images[0], ""), spec.dimensions, [first.shape], spec.image_bands)
        images = as_strided(images, (len(images), *view.shape), (images.strides[0], *view.strides))
    for number, kind in enumerate(kinds):
        if not kind == kinds[0] == first.kind:
            yield None
            continue
        origin, image = _origin(number), None
        if images is not None:
            image = as_image(denormalised(Raster(images[number], f"the image of {origin}"), spec.options), None, spec)
        yield Frame(scores[number], first.kind, image=image, origin=origin)


def frames_of(batch: Any, name: str, frames: int | None = None) -> Sequence[Any]:
    """One part of a batch, which must hold so many `frames`. A tensor comes to the host whole, which is quicker."""
    if isinstance(batch, str | os.PathLike | Mapping) or not isinstance(batch, Sized) or getattr(batch, "ndim", 1) == 0:
        raise InputError(
            f"Give a batch's {name} as an array, a tensor or a list of frames, not a {type(batch).__name__}. "
            "For a folder, use assess_folder."
        )
    if frames not in (None, len(batch)):
        raise InputError(f"The batch has {frames} frames of scores, but {len(batch)} {name}. Give one for each frame.")
    items: Any = on_host(batch) if is_tensor(batch) else batch
    return items

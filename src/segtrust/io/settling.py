"""What `fit` settles from a few frames, so that every later frame is read in the same way."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from segtrust.errors import InputError
from segtrust.io.arrays import Seen
from segtrust.io.conventions import NO_BACKGROUND, Conventions
from segtrust.io.images import image_range
from segtrust.io.schemes import ClassTable

if TYPE_CHECKING:
    from segtrust.io.dataset import Dataset, Source

_PROBES = 3
_MOST_PROBES = 24


class _Probe(NamedTuple):
    seen: Seen
    classes: int
    shape: tuple[int, ...]
    resolution: float
    bands: int | None
    image_range: str | None


def spread_out(dataset: "Dataset", count: int) -> Iterator["Source"]:
    """Up to `count` sources, in an order whose every beginning is spread over the dataset."""
    places = np.linspace(0, len(dataset) - 1, min(count, len(dataset))).round().astype(int)
    return (dataset[int(places[i])] for i in np.argsort(np.arange(len(places)) * 0.618 % 1))


def settle(dataset: "Dataset", found: ClassTable | None) -> Conventions:
    """The user's conventions, completed. `found` is a class table that lay beside the outputs."""
    said, probes = dataset.conventions, _probe(dataset)
    count, axes = _usual((probe.classes, len(probe.shape)) for probe in probes)
    probes = [probe for probe in probes if (probe.classes, len(probe.shape)) == (count, axes)]
    tables = [probe.seen.table for probe in probes if probe.seen.table]
    table = max(tables, key=lambda table: len(table.ids), default=None)  # One mask with labelIds speaks for all.
    if table is None and found and len(found.names) == count:
        table = found
    background = said.background
    if background is None:
        first_is_background = table is not None and table.names[0].casefold() == "background"
        from_nnunet = any(probe.seen.producer == "nnunet" for probe in probes)
        background = 0 if count == 2 or axes == 3 or from_nnunet or first_is_background else NO_BACKGROUND
    resized = [probe for probe in probes if probe.shape != probe.seen.score_size]
    resizes = 2 * len(resized) > len(probes)
    zooms = [np.divide(probe.shape, probe.seen.score_size) for probe in resized]
    ranges = {probe.image_range for probe in probes}
    objects = {probe.seen.object_is_255 for probe in probes}
    return replace(
        said,
        classes=table,
        background=background,
        class_count=count,
        dimensions=axes,
        seen_layout=_usual(probe.seen.layout for probe in probes),
        seen_kind=_usual(probe.seen.kind for probe in probes),
        resolution=_usual(probe.resolution for probe in probes),
        zoom=tuple(np.median(zooms, 0).tolist()) if resizes else None,
        frame_size=resized[0].shape if resizes and len({probe.shape for probe in probes}) == 1 else None,
        nifti_reversed=_usual(probe.seen.nifti_reversed for probe in probes),
        object_is_255=False if False in objects else True if True in objects else None,
        image_bands=max(probe.bands or 0 for probe in probes) or None,
        image_range=ranges.pop() if len(ranges) == 1 else "other",
    )


def _probe(dataset: "Dataset") -> list[_Probe]:
    """Read a few frames; more while a question is open. A frame that is unclear alone may be clear beside others."""
    probes: list[_Probe] = []
    errors = []
    for source in spread_out(dataset, _MOST_PROBES):
        try:
            frame, seen = source.read()
        except InputError as error:
            errors.append(error)
            if len(errors) > 2 * _PROBES and not probes:
                break
            continue
        bands, scale = (None, None) if frame.image is None else (frame.image.shape[-1], image_range(frame.image))
        probes.append(_Probe(seen, frame.classes, frame.shape, frame.resolution, bands, scale))
        # A mask of 0 and 255 shows an object, unless another mask of the set has 1 for it.
        open_255 = (
            frame.classes == 2 and frame.labels is not None and all(p.seen.object_is_255 is not False for p in probes)
        )
        open_order = (
            frame.geometry and frame.geometry.format == "nifti" and all(p.seen.nifti_reversed is None for p in probes)
        )
        if len(probes) >= _PROBES and not (
            open_255 or open_order or frame.shape != seen.score_size and len(probes) < 8
        ):
            break
    if not probes:
        raise errors[0]
    return probes


def _usual(values: Iterable[Any]) -> Any:
    """The commonest value that is not None."""
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)

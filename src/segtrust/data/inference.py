"""What `fit` settles from a few frames, so that every later frame is read in the same way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import NO_BACKGROUND, Conventions
from segtrust.data.reading import Seen
from segtrust.data.source import Source

_PROBES = 3
_MOST_PROBES = 24


class _Probe(NamedTuple):
    seen: Seen
    classes: int
    shape: tuple[int, ...]
    resolution: float
    image_bands: int = 0
    image_type: str = ""
    image_peak: float = 0.0


def spread_out(sources: Sequence[Source], count: int) -> Iterator[Source]:
    """Up to `count` sources, in an order whose every beginning is spread over them all."""
    places = np.linspace(0, len(sources) - 1, min(count, len(sources))).round().astype(int)
    return (sources[int(places[i])] for i in np.argsort(np.arange(len(places)) * 0.618 % 1))


def settle(sources: Sequence[Source], options: Conventions) -> Conventions:
    """What the user said, completed from a few of the frames."""
    probes = _probe(sources, options)
    count, axes = _usual((probe.classes, len(probe.shape)) for probe in probes)
    probes = [probe for probe in probes if (probe.classes, len(probe.shape)) == (count, axes)]
    tables = [probe.seen.table for probe in probes if probe.seen.table]
    table = max(tables, key=lambda table: len(table.ids), default=None)  # One mask with labelIds speaks for all.
    background = options.background
    if background is None:
        named_so = table is not None and table.names[0].casefold() == "background"
        from_nnunet = any(probe.seen.producer == "nnunet" for probe in probes)
        background = 0 if count == 2 or axes == 3 or from_nnunet or named_so else NO_BACKGROUND
    zooms = [np.divide(probe.shape, probe.seen.score_size) for probe in probes if probe.shape != probe.seen.score_size]
    resizes = 2 * len(zooms) > len(probes)
    images = [probe for probe in probes if probe.image_bands]
    return replace(
        options,
        classes=table,
        background=background,
        n_classes=count,
        dimensions=axes,
        seen_layout=_usual(probe.seen.layout for probe in probes),
        seen_kind=_usual(probe.seen.kind for probe in probes),
        resolution=_usual(probe.resolution for probe in probes),
        zoom=tuple(np.median(zooms, 0).tolist()) if resizes else None,
        frame_size=probes[0].shape if resizes and len({probe.shape for probe in probes}) == 1 else None,
        nifti_reversed=_usual(probe.seen.nifti_reversed for probe in probes),
        mask_values=_mask_values(probes),
        image_bands=max((probe.image_bands for probe in images), default=None),
        image_type=_usual(probe.image_type for probe in images),
        image_peak=max((probe.image_peak for probe in images), default=None),
    )


def settle_masks(sources: Sequence[Source], settled: Conventions) -> Conventions:
    """Another set of a binary task's labels may mark the object otherwise than the fitting set did."""
    try:
        shown = _mask_values(_probe(sources, replace(settled, mask_values=None)))
    except InputError:  # Each frame will say so itself.
        return settled
    return replace(settled, mask_values=shown) if shown and settled.mask_values != "0/1/255" else settled


def _probe(sources: Sequence[Source], conventions: Conventions) -> list[_Probe]:
    """Read a few frames; more while a question is open. A frame that is unclear alone may be clear beside others."""
    probes: list[_Probe] = []
    errors = []
    for source in spread_out(sources, _MOST_PROBES):
        try:
            frame, seen = replace(source, conventions=conventions).read()
        except InputError as error:
            errors.append(error)
            if len(errors) > 2 * _PROBES and not probes:
                break
            continue
        probes.append(_Probe(seen, frame.n_classes, frame.shape, frame.resolution, *_about_image(frame.image)))
        open_masks = frame.n_classes == 2 and frame.labels is not None and _mask_values(probes) != "0/1/255"
        in_nifti = frame.geometry is not None and frame.geometry.format == "nifti"
        open_order = in_nifti and all(probe.seen.nifti_reversed is None for probe in probes)
        open_size = frame.shape != seen.score_size and len(probes) < 8
        if len(probes) >= _PROBES and not (open_masks or open_order or open_size):
            break
    if not probes:
        raise errors[0]
    return probes


def _about_image(image: np.ndarray | None) -> tuple[Any, ...]:
    return () if image is None else (image.shape[-1], image.dtype.name, max(float(image.max()), -float(image.min())))


def _mask_values(probes: list[_Probe]) -> str | None:
    shown = {probe.seen.mask_values for probe in probes}
    return next((values for values in ("0/1/255", "0/1", "0/255") if values in shown), None)


def _usual(values: Iterable[Any]) -> Any:
    """The commonest value that is not None."""
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)

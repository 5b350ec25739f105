"""How to read a user's scores, labels and images: what the user said, and what `fit` settled."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.labels.schemes import ClassTable, class_table, distinct_colours
from segtrust.io.limits import MAX_CLASSES, MAX_PIXELS

LAYOUTS = ("first", "last", "single")
KINDS = ("logits", "probabilities", "weights")
NO_BACKGROUND = -1


@dataclass(frozen=True)
class Conventions:
    """None means "not said" or "not settled". The first seven fields are the user's; `fit` adds the others."""

    ignore: Any = None
    """Label values that mean "unlabelled": one or several, kept as a tuple."""
    layout: str | None = None
    """Where the classes are: on the "first" axis, on the "last", or a "single" channel for a binary task."""
    kind: str | None = None
    """One of "logits", "probabilities", or "weights": non-negative scores that are divided by their sum."""
    classes: Any = None
    """A scheme's name, a class table's path or a list of names, kept as a ClassTable."""
    background: int | None = None
    """The background class, or -1 for none. Once settled: a class, or None for none."""
    size: Sequence[int] | None = None
    """The frames' size, for scores of another size that come without a label or an image."""
    threshold: float | None = None
    """The probability above which a binary task's pixel is the object."""

    n_classes: int | None = None
    dimensions: int | None = None
    seen_layout: str | None = None
    seen_kind: str | None = None
    resolution: float = 0.0
    """The step of the probabilities that `fit` saw, if they were quantised."""
    zoom: Sequence[float] | None = None
    """By how much `fit` had to resize the scores."""
    frame_size: Sequence[int] | None = None
    """The size that `fit` resized the scores to, if it was always the same."""
    nifti_reversed: bool | None = None
    """Whether arrays of scores are (z, y, x) beside NIfTI files, which are (x, y, z)."""
    mask_values: str | None = None
    """What a binary task's labels hold: "0/1", "0/255" (255 is the object) or "0/1/255" (255 is unlabelled)."""
    image_bands: int | None = None
    image_type: str | None = None
    """The images were "uint8", or else "float32" once read."""
    image_peak: float | None = None
    """The largest magnitude in the images that `fit` looked at first."""

    def __post_init__(self) -> None:
        if self.ignore is not None:
            object.__setattr__(self, "ignore", _whole_numbers(self.ignore, "ignore"))
        if self.classes is not None:
            object.__setattr__(self, "classes", class_table(self.classes))
        if self.size is not None:
            object.__setattr__(self, "size", size := _whole_numbers(self.size, "size"))
            if len(size) not in (2, 3) or min(size) < 1:
                raise InputError(f"size must be (height, width) or (depth, height, width), not {size}.")
        if self.layout is not None and self.layout not in LAYOUTS:
            raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, not {self.layout!r}.")
        if self.kind is not None and self.kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {self.kind!r}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"threshold is a probability between 0 and 1, not {self.threshold}.")
        if self.background is not None:
            self._check_background()

    def _check_background(self) -> None:
        count, background = self.n_classes or MAX_CLASSES, self.background
        if not isinstance(background, int | np.integer) or not NO_BACKGROUND <= background < count:
            raise InputError(f"background must be a class from 0 to {count - 1}, or -1 for none, not {background!r}.")
        object.__setattr__(self, "background", None if self.settled and background < 0 else int(background))

    @property
    def settled(self) -> bool:
        return self.n_classes is not None

    @property
    def class_names(self) -> list[str]:
        return list(self.classes.names) if self.classes else [str(c) for c in range(self.n_classes or 0)]

    @property
    def class_colours(self) -> np.ndarray:
        """(classes, 3) uint8: the table's colours, or else some that are easy to tell apart."""
        if self.classes and self.classes.colours:
            return np.array(self.classes.colours, np.uint8)
        return distinct_colours(len(self.class_names))

    @cached_property
    def text(self) -> str:
        """Equal for equal conventions. Every frame's fingerprint holds it, and it takes long to spell out."""
        return repr(self)

    def amended(self, options: "Conventions") -> "Conventions":
        """These conventions with whatever the user says now in place of what they said to `fit`."""
        changes = {field.name: getattr(options, field.name) for field in fields(self)[:7]}
        return replace(self, **{name: value for name, value in changes.items() if value is not None})

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Conventions":
        """Take back a `state()` that may be hostile. It never names a file to read."""
        values = {field.name: state[field.name] for field in fields(cls)}
        for name, is_valid in _SETTLED.items():
            if values[name] is not None and not is_valid(values[name]):
                raise ValueError(f"bad {name}")
            if isinstance(values[name], list):
                values[name] = tuple(values[name])
        if values["classes"] is not None:
            values["classes"] = ClassTable.restore(values["classes"])
            if values["n_classes"] not in (None, len(values["classes"].names)):
                raise ValueError("bad classes")
        values["resolution"] = float(values["resolution"])
        return cls(**values)


def _whole_numbers(given: Any, option: str) -> tuple[int, ...]:
    try:
        return (given,) if type(given) is int else tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        raise InputError(f"{option} takes whole numbers, not {given!r}.") from None


def _between(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _per_axis(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and len(value) in (2, 3) and all(map(is_valid, value))


_SETTLED: dict[str, Callable[[Any], bool]] = {
    "n_classes": _between(2, MAX_CLASSES),
    "dimensions": _between(2, 3),
    "seen_layout": lambda value: value in LAYOUTS,
    "seen_kind": lambda value: value in KINDS,
    "resolution": lambda value: 0 <= value <= 1,
    "zoom": _per_axis(lambda value: 0 < value <= 1024),
    "frame_size": _per_axis(_between(1, MAX_PIXELS)),
    "nifti_reversed": lambda value: isinstance(value, bool),
    "mask_values": lambda value: value in ("0/1", "0/255", "0/1/255"),
    "image_bands": _between(1, MAX_CLASSES),
    "image_type": lambda value: value in ("uint8", "float32"),
    "image_peak": lambda value: 0 <= value < 1e39,
}

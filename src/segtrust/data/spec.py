"""InputSpec: how a set of frames is read. It is decided once, stored with the model, and applied from then on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import (
    KINDS,
    LARGEST_SCALE,
    LAYOUTS,
    LEAST_SCALE,
    MAPPINGS,
    MASKS,
    NO_OPTIONS,
    Conventions,
    check_background,
)
from segtrust.data.frame import Shape
from segtrust.data.labels.schemes import ClassTable, distinct_colours, table_for
from segtrust.io.limits import MAX_CLASSES, MAX_PIXELS, spell_shape

WITH_UNLABELLED, OBJECT_IS_1, OBJECT_IS_255 = MASK_VALUES = ("0/1/255", "0/1", "0/255")
"""What a binary task's masks can hold. If a set shows several of these, the first in this order counts."""
STRIDE = "stride"
"""The mapping of scores that are smaller than their frame by a whole factor."""
_LARGEST_ZOOM = 1024


class Encoding(NamedTuple):
    """What the numbers in the scores are."""

    kind: str
    scale: float = 1.0
    """The stored number that stands for 1."""
    floats: bool = True
    """Whether they are stored as floats, and not as whole numbers."""


class Resizing(NamedTuple):
    """How scores of another size map onto their frame."""

    mapping: str
    """STRIDE, or one of MAPPINGS."""
    zoom: tuple[float, ...] | None = None
    """The frame's pixels for each of the scores', along each axis, if that is fixed."""
    score_size: Shape | None = None
    frame_size: Shape | None = None
    """Both sizes, if they were always the same."""


class MaskForm(NamedTuple):
    """How predicted masks hold their classes. Labels may do so in another way."""

    ids: tuple[tuple[int, int], ...] = ()
    """(value, class). If there are none, each value is its class."""
    by_colour: bool = False
    """Whether a palette's colours tell the classes, and not its indices."""
    marks_with_255: bool = False
    is_open: bool = False
    """Whether the last class is a spare one, which takes those that were not seen when this was decided."""
    by_structure: bool = False
    """Whether each frame is a folder with a file for each structure."""


@dataclass(frozen=True)
class InputSpec:
    """Where the classes are, what the numbers are, how scores map onto the frame, and what labels' values mean."""

    options: Conventions
    """What the user said. It wins over all that follows, which is what the data showed."""
    n_classes: int
    dimensions: int
    layout: str
    encoding: Encoding | None
    """None where the user has named the kind since, so that there is nothing to verify."""
    resizing: Resizing | None = None
    nifti_reversed: bool | None = None
    """Whether arrays of scores are (z, y, x) beside NIfTI files, which are (x, y, z)."""
    table: ClassTable | None = None
    background: int | None = None
    mask_values: str | None = None
    """Of a binary task: one of MASK_VALUES."""
    by_palette_colour: bool = False
    """Whether a palette mask's colours tell its classes, and not its indices."""
    palette: tuple[tuple[int, int], ...] = ()
    """Otherwise, the (packed colour, index) pairs that the masks have shown, which all masks must share."""
    image_bands: int | None = None
    image_type: str | None = None
    """The images were "uint8", or else "float32" once read."""
    image_peak: float | None = None
    """The largest magnitude in the sample's images."""
    masks: MaskForm | None = None
    """If the outputs are predicted masks, and not scores."""

    @property
    def n_channels(self) -> int:
        """Those of the network, before any are merged. A single channel counts as two."""
        return self.table.n_channels if self.table else self.n_classes

    @property
    def regions(self) -> tuple[tuple[int, ...], ...]:
        """For nested regions, the classes that are reported together under each class's name."""
        return self.table.regions if self.table else ()

    @property
    def class_names(self) -> list[str]:
        if self.table:
            return list(self.table.names)
        *names, last = map(str, range(self.n_classes))
        return [*names, f"{last} or more" if self.masks and self.masks.is_open else last]

    @property
    def class_colours(self) -> np.ndarray:
        """(classes, 3) uint8: the table's colours, or else some that are easy to tell apart."""
        if self.table and self.table.colours:
            return np.array(self.table.colours, np.uint8)
        return distinct_colours(self.n_classes)

    @cached_property
    def text(self) -> str:
        """Equal for equal specs. Every frame's fingerprint holds it, and it takes long to spell out."""
        return repr(self)

    def amended(self, options: Conventions | None) -> "InputSpec":
        """This spec for other files, of which the user says something new."""
        if options is None or options == NO_OPTIONS:
            return self
        if options.kind and (options.kind == MASKS) != bool(self.masks):
            fitted = "masks" if self.masks else "scores"
            raise InputError(f"The model was fitted on {fitted}, so it cannot rate {options.kind}. Fit again on those.")
        options = replace(options, kind=None) if self.masks else options
        earlier = replace(self.options, scale=None) if options.kind else self.options
        changes: dict[str, Any] = {"options": earlier._amended(options)}
        if options.kind:
            changes["encoding"] = None
        if options.mapping and self.resizing:
            changes["resizing"] = self.resizing._replace(mapping=options.mapping, zoom=None)
        if options.classes:
            changes["table"] = self._other_table(options.classes, changes["options"].ignore)
        if options.background is not None:
            check_background(options.background, self.n_classes)
            changes["background"] = None if options.background < 0 else int(options.background)
            if self.background not in (None, changes["background"]):
                raise InputError(
                    f"The model was fitted with {self.background} as the background, and has not learned to rate that "
                    f"class. Leave out background, or fit again with --background {options.background}."
                )
        return replace(self, **changes)

    def _other_table(self, given: ClassTable, ignore: tuple[int, ...] | None) -> ClassTable:
        """A table for other label files. It cannot change which of the network's channels form a class."""
        table = table_for(given, self.n_classes, ignore)
        channels = self.table.channels if self.table else ()
        if len(table.names) != self.n_classes or table.channels not in ((), channels):
            raise InputError(
                f"The class table has {len(table.names)} classes, which are not the model's {self.n_classes}. "
                "Give a table for the same classes, or fit again with this one."
            )
        return replace(table, channels=channels, regions=self.regions)

    def describe(self) -> str:
        """A few lines on how frames are read."""
        lines = {"Masks": self._describe_masks(self.masks)} if self.masks else {"Scores": self._describe_scores()}
        lines |= {"Size": self._describe_size(), "Labels": self._describe_labels(), "Images": self._describe_images()}
        return "\n".join(f"{title + ':':8}{line}" for title, line in lines.items())

    def __str__(self) -> str:
        return self.describe()

    def _describe_masks(self, form: MaskForm) -> str:
        meanings = {
            "a file for each structure": form.by_structure,
            "palette colours by the class table": form.by_colour,
            "ids by the class table": form.ids,
            "255 is the object": form.marks_with_255,
        }
        meaning = next((text for text, holds in meanings.items() if holds), "each value is its class")
        count = f"{self.n_classes - form.is_open} classes" + " and a spare one for any other" * form.is_open
        return f"predicted classes without scores, {meaning}, {self.dimensions}D, {count}"

    def _describe_scores(self) -> str:
        seen = self.encoding or Encoding("")
        kind, scale = self.options.kind or seen.kind, self.options.scale or seen.scale
        where = {"first": "classes first", "last": "classes last", "single": "a single channel"}[self.layout]
        facts = [kind + f" times {scale:g}" * (scale != 1), where, f"{self.dimensions}D", f"{self.n_classes} classes"]
        if self.regions:
            facts[-1] += f" from {self.n_classes - 1} nested regions"
        elif self.n_channels != self.n_classes:
            facts[-1] += f" merged from {self.n_channels}"
        if self.options.threshold:
            facts.append(f"the object above {self.options.threshold:g}")
        if self.nifti_reversed is not None:
            facts.append("axes " + ("(z, y, x)" if self.nifti_reversed else "(x, y, z)"))
        return ", ".join(facts)

    def _describe_size(self) -> str:
        if self.resizing is None:
            return "the scores have their frame's size, or their header places them"
        mapping, zoom, score_size, frame_size = self.resizing
        how = f"a stride of {max(zoom):g}" if mapping == STRIDE and zoom else f"mapping {mapping}"
        return how + (
            f", from {spell_shape(score_size)} to {spell_shape(frame_size)}" if score_size and frame_size else ""
        )

    def _describe_labels(self) -> str:
        table, ignore = self.table, self.options.ignore
        if self.by_palette_colour or table and table.ids:
            meaning = f"{'palette colours' if self.by_palette_colour else 'ids'} by the class table"
        else:
            meaning = "255 is the object" if self.mask_values == OBJECT_IS_255 else "each value is its class"
            meaning += ", and colours go by the class table" * bool(table and table.colours)
        if ignore is None:
            ignore = (255,) if self.n_classes <= 255 and self.mask_values != OBJECT_IS_255 else ()
        facts = [meaning + (f" ({table.scheme})" if table and table.scheme else "")]
        facts += [f"{', '.join(map(str, ignore))} is unlabelled"] * bool(ignore)
        return "; ".join([*facts, "no background" if self.background is None else f"background {self.background}"])

    def _describe_images(self) -> str:
        if self.image_bands is None:
            return "none"
        values = "8 bits" if self.image_type == "uint8" else f"values up to {self.image_peak or 0:.4g}"
        undone = ", once their normalisation is undone" * bool(self.options.image_mean or self.options.image_std)
        return f"{self.image_bands} band{'s' * (self.image_bands > 1)} of {values}{undone}"

    def state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if not self.masks:
            del plain["masks"]
        return plain | {"options": self.options._state(), "table": self.table and vars(self.table)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "InputSpec":
        """Take back a `state()` that may be hostile."""
        state = {"masks": None, **state}
        values = {name: _tuples(state[name]) for name in cls.__dataclass_fields__}
        for name, is_valid in _CHECKS.items():
            if (values[name] is not None or name in _REQUIRED) and not is_valid(values[name]):
                raise ValueError(f"bad {name}")
        values["options"] = Conventions._restore(state["options"])
        values["table"] = None if state["table"] is None else ClassTable.restore(state["table"])
        for name, form in (("encoding", Encoding), ("resizing", Resizing), ("masks", MaskForm)):
            values[name] = None if values[name] is None else form(*values[name])
        spec = cls(**values)
        if spec.table and len(spec.table.names) != spec.n_classes or (spec.background or 0) >= spec.n_classes:
            raise ValueError("bad classes")
        if spec.masks and not all(-1 <= c < spec.n_classes for _, c in spec.masks.ids):
            raise ValueError("bad masks")
        return spec


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def _between(low: int, high: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _per_axis(values: Any, is_valid: Callable[[Any], bool]) -> bool:
    return values is None or isinstance(values, tuple) and len(values) in (2, 3) and all(map(is_valid, values))


def _is_resizing(value: Any) -> bool:
    mapping, zoom, *sizes = value
    has_sizes = len(sizes) == 2 and all(_per_axis(size, _between(1, MAX_PIXELS)) for size in sizes)
    return mapping in (STRIDE, *MAPPINGS) and _per_axis(zoom, lambda step: 0 < step <= _LARGEST_ZOOM) and has_sizes


_REQUIRED = ("n_classes", "dimensions", "layout", "palette")
_CHECKS: dict[str, Callable[[Any], bool]] = {
    "n_classes": _between(2, MAX_CLASSES),
    "dimensions": _between(2, 3),
    "layout": lambda value: value in LAYOUTS,
    "encoding": lambda value: value[0] in KINDS and LEAST_SCALE < value[1] < LARGEST_SCALE,
    "resizing": _is_resizing,
    "nifti_reversed": lambda value: isinstance(value, bool),
    "background": _between(0, MAX_CLASSES),
    "mask_values": lambda value: value in MASK_VALUES,
    "palette": lambda value: all(type(colour) is type(index) is int for colour, index in value),
    "masks": lambda value: (
        all(type(stored) is type(c) is int for stored, c in value[0]) and [*map(type, value[1:])] == [bool] * 4
    ),
    "image_bands": _between(1, MAX_CLASSES),
    "image_type": lambda value: value in ("uint8", "float32"),
    "image_peak": lambda value: 0 <= value < 1e39,
}

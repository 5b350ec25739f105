"""What a user can say about how to read their scores, labels and images."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import Classes
from segtrust.data.labels.schemes import ClassTable, class_table
from segtrust.io.limits import MAX_CLASSES

LAYOUTS = ("first", "last", "single")
MASKS = "masks"
KINDS = ("logits", "probabilities", "weights", MASKS)
MAPPINGS = ("resize", "pad", "pad-centre", "letterbox", "letterbox-corner", "crop", "crop-corner", "resize-crop")
NO_BACKGROUND = -1
LEAST_SCALE, LARGEST_SCALE = 1e-9, 1e12
"""Scores are divided by their scale in float32, which must neither overflow nor vanish."""

Numbers = float | Sequence[float] | str
"""One number, several, or a text with commas between them."""


@dataclass(frozen=True, init=False)
class Conventions:
    """Options for reading frames. What is left out is decided from the data; what is given always wins.

    Parameters
    ----------
    ignore : int or sequence of int, optional
        Label values that mean "unlabelled". By default 255, wherever it cannot be a class.
    layout : {"first", "last", "single"}, optional
        The axis of the scores that holds the classes, or a single channel for a binary task.
    kind : {"logits", "probabilities", "weights", "masks"}, optional
        What the outputs are. Weights are never negative, and are divided by their sum. Masks hold predicted classes.
    classes : str, path or list of str, optional
        A scheme's name, a class table's path, or the classes' names.
    background : int, optional
        The class that stays out of metrics and means, or -1 for none.
    size : sequence of int, optional
        The frames' size, for scores of another size that come without a label or an image.
    threshold : float, optional
        The probability above which a binary task's pixel is the object.
    scale : float, optional
        The stored number that stands for 1, such as 100 for percentages.
    mapping : str, optional
        How the frame became the network's input: "resize", "pad", "pad-centre", "letterbox", "letterbox-corner",
        "crop", "crop-corner" or "resize-crop".
    image_mean, image_std : float or sequence of float, optional
        What was subtracted from float images, and what they were then divided by. Reading undoes both.

    Examples
    --------
    >>> conventions = segtrust.Conventions(ignore=255, classes=["sky", "road", "car", "person"])
    >>> frames = segtrust.Inputs("labelled/outputs", "labelled/labels", conventions=conventions)
    """

    ignore: tuple[int, ...] | None
    layout: str | None
    kind: str | None
    classes: ClassTable | None
    background: int | None
    size: tuple[int, ...] | None
    threshold: float | None
    scale: float | None
    mapping: str | None
    image_mean: tuple[float, ...] | None
    image_std: tuple[float, ...] | None

    def __init__(
        self,
        ignore: int | Sequence[int] | None = None,
        layout: str | None = None,
        kind: str | None = None,
        classes: Classes | ClassTable | None = None,
        background: int | None = None,
        size: Sequence[int] | None = None,
        threshold: float | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: Numbers | None = None,
        image_std: Numbers | None = None,
    ) -> None:
        # Each field gets one hashable form, whichever of several was given.
        vars(self).update(
            ignore=_whole_numbers(ignore, "ignore"),
            layout=layout,
            kind=kind,
            classes=None if classes is None else class_table(classes),
            background=background,
            size=_whole_numbers(size, "size"),
            threshold=threshold,
            scale=scale,
            mapping=mapping,
            image_mean=real_numbers(image_mean, "image_mean"),
            image_std=real_numbers(image_std, "image_std"),
        )
        self._check()

    def _check(self) -> None:
        for name, choices in (("layout", LAYOUTS), ("kind", KINDS), ("mapping", MAPPINGS)):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if self.size is not None and (len(self.size) not in (2, 3) or min(self.size) < 1):
            raise InputError(f"size must be (height, width) or (depth, height, width), not {self.size}.")
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"threshold is a probability between 0 and 1, not {self.threshold}.")
        if self.scale is not None and not LEAST_SCALE < self.scale < LARGEST_SCALE:
            raise InputError(f"scale is the positive number that stands for 1, not {self.scale}.")
        if self.image_std is not None and min(self.image_std) <= 0:
            raise InputError(f"image_std must be above 0, not {self.image_std}.")
        check_background(self.background, MAX_CLASSES)

    def _amended(self, other: "Conventions") -> "Conventions":
        """These options, with those that `other` gives in their place."""
        return replace(self, **{name: value for name, value in vars(other).items() if value is not None})

    def _state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def _restore(cls, state: Mapping[str, Any]) -> "Conventions":
        """Take back a `_state()` that may be hostile. It never names a file to read."""
        values: dict[str, Any] = {field.name: state.get(field.name) for field in fields(cls)}
        values["classes"] = None if values["classes"] is None else ClassTable.restore(values["classes"])
        return cls(**values)


def check_background(background: Any, n_classes: int) -> None:
    if background is not None and not (
        isinstance(background, int | np.integer) and NO_BACKGROUND <= background < n_classes
    ):
        raise InputError(f"background must be a class from 0 to {n_classes - 1}, or -1 for none, not {background!r}.")


def _whole_numbers(given: Any, option: str) -> tuple[int, ...] | None:
    if given is None:
        return None
    try:
        return tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        raise InputError(f"{option} takes whole numbers, not {given!r}.") from None


def real_numbers(given: Numbers | None, option: str) -> tuple[float, ...] | None:
    """An option's finite numbers. A text separates them by commas, or as in 512x512."""
    if given is None:
        return None
    try:
        values = np.array(re.split("[,x]", given) if isinstance(given, str) else given, float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not values.size or not np.isfinite(values).all():
        raise InputError(f"{option} takes a number, or several with commas between them, not {given!r}.")
    return tuple(values.tolist())


NO_OPTIONS = Conventions()

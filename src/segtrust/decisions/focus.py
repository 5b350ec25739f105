"""Focus: the frames and segments that a user wants to work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.spec import InputSpec
from segtrust.io.names import printable

_MOST_LISTED = 12


@dataclass(frozen=True)
class Focus:
    """Narrow the exports, the round of marks and the frames to label. Tables and cleaned masks stay whole.

    Parameters
    ----------
    worst : int, optional
        Export only so many frames, the worst ones.
    classes : sequence of str or int
        Only segments of these classes, by name or number. Frames are then ranked by the worst of these classes, and
        those with none of them are left out.
    min_size : int
        Only segments of so many pixels or more.

    Examples
    --------
    >>> focus = segtrust.Focus(worst=20, classes=["pedestrian"], min_size=50)
    """

    worst: int | None = None
    classes: Sequence[str | int] = ()
    min_size: int = 0

    def _checked(self, spec: InputSpec) -> "Focus":
        """The same focus with its classes as numbers."""
        if (self.worst is not None and self.worst < 1) or self.min_size < 0:
            raise InputError(f"worst must be 1 or more and min_size 0 or more, not {self.worst} and {self.min_size}.")
        given = [self.classes] if isinstance(self.classes, str | int) else self.classes
        return replace(self, classes=tuple(sorted({_class_number(each, spec) for each in given})))

    @property
    def _narrows_frames(self) -> bool:
        return self.worst is not None or bool(self.classes)

    def _has_class(self, classes: Any) -> np.ndarray:
        """Which of these class numbers are in focus."""
        return np.isin(classes, self.classes) if self.classes else np.ones(len(classes), bool)

    def _chooses(self, segments: Any) -> np.ndarray:
        """Which rows of a table with class, size and background are in focus."""
        return np.asarray(
            ~segments["background"] & (segments["size"] >= self.min_size) & self._has_class(segments["class"])
        )


EVERYTHING = Focus()


def _class_number(given: Any, spec: InputSpec) -> int:
    """From a class's name, in its own case or any other, or from its number."""
    names = spec.class_names
    if isinstance(given, str):
        for spellings, text in ((names, given), ([name.casefold() for name in names], given.casefold())):
            if text in spellings:
                return _class_number(spellings.index(text), spec)
        given = int(given) if given.isdecimal() else given
    if given not in range(len(names)):
        near = get_close_matches(str(given), names) or names[:_MOST_LISTED]
        raise InputError(
            f"There is no class {given!r}. Give a number from 0 to {len(names) - 1}, or a name such as "
            f"{printable(', '.join(near))}."
        )
    if given == spec.background:
        raise InputError(f"{printable(names[given])} is the background, which is not rated. Choose another class.")
    return int(given)

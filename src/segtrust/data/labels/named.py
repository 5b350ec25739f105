"""Label masks whose values stand for names, as labelling tools give them."""

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.frame import UNLABELLED
from segtrust.data.labels.schemes import VOID
from segtrust.data.spec import InputSpec
from segtrust.io.exports.rated import Legend
from segtrust.io.geometry import Raster
from segtrust.io.names import printable

_MOST_LISTED = 8


def from_names(labels: Raster, spec: InputSpec) -> np.ndarray:
    """Each pixel's class. What nobody painted is the background, or without one, unlabelled."""
    unpainted = UNLABELLED if spec.background is None else spec.background
    exported = Legend(spec.class_names, spec.class_colours, None, "").labels()
    known = {str(index): index for index in exported} | {"background": unpainted}
    for spell in (_normalised, str):
        known |= {spell(name): index for index, name in exported.items()}

    def number(name: str) -> int:
        if (found := known.get(name, known.get(_normalised(name)))) is not None:
            return found
        if VOID.fullmatch(name):
            return UNLABELLED
        if spec.table is None and spec.n_classes == 2 and len(set(labels.names or ()) - known.keys()) == 1:
            return 1  # A binary task has one thing to paint, whatever it is called.
        listed = ", ".join(spec.class_names[:_MOST_LISTED]) + ", ..." * (spec.n_classes > _MOST_LISTED)
        raise InputError(
            f"{labels.origin}: the label {name!r} is none of the classes {printable(listed)}. "
            "Name the classes in the network's order with --classes (classes= in Python), or rename the label."
        )

    classes = np.array([unpainted, *map(number, labels.names or ())], np.int16)
    if not (spec.table and spec.table.ids):  # With ids, the ignored values are no class numbers.
        classes[np.isin(classes, spec.options.ignore or ())] = UNLABELLED
    return classes[labels.values]


def _normalised(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())

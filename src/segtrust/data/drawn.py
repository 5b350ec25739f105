"""Labels that come from a labelling tool: pairing them with frames, and their names with classes."""

import hashlib
import logging
import pickle
from collections.abc import Sequence
from dataclasses import dataclass

from segtrust._runtime.errors import InputError
from segtrust.data.pairing import Listing, Unpaired, absolute, pair
from segtrust.io.drawings.exports import Painter, read_tool_export
from segtrust.io.drawings.shapes import Drawing
from segtrust.io.files import Location, split_suffix
from segtrust.io.geometry import Raster
from segtrust.io.names import printable
from segtrust.io.readers import SUFFIXES

_log = logging.getLogger("segtrust")


@dataclass(frozen=True, eq=False)
class Drawn:
    """One frame's labels in a tool's export. Calling it paints them."""

    paint: Painter

    def __call__(self) -> Raster:
        return self.paint()

    def fingerprint(self) -> bytes:
        return hashlib.sha256(pickle.dumps(self.paint, 4)).digest()


def drawn_labels(names: Sequence[str], path: Location) -> list[Drawn | Unpaired | None]:
    """Each frame's labels, or None: a tool usually holds only some of the frames."""
    path = absolute(path)
    painters = {
        name if split_suffix(name)[1] in SUFFIXES["image"] else f"{name}.png": painter
        for name, painter in read_tool_export(path).items()
    }
    found: list[Drawn | Unpaired | None] = []
    for partner in pair(names, Listing(path, sorted(painters)), "image"):  # They are named like the images.
        if isinstance(partner, Unpaired):
            found.append(None if partner.is_absent else partner)
        else:
            found.append(Drawn(painters[partner]) if isinstance(partner, str) else None)
    if not (drawn := [each.paint for each in found if isinstance(each, Drawn)]):
        raise InputError(
            f"{path}: none of its images is named like a frame. It has {printable(min(painters))}, for one, "
            f"and the frames have {printable(names[0])}."
        )
    if len(drawn) < len(names):
        _log.warning("%s has labels for %d of the %d frames.", path, len(drawn), len(names))
    if empty := sum(isinstance(each, Drawing) and not each.shapes for each in drawn):
        _log.warning("%s: %d of its images have no shape. They count as showing nothing.", path, empty)
    return found

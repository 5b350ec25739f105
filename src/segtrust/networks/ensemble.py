"""The passes of an ensemble of networks."""

from collections.abc import Iterable, Iterator
from typing import Any

from segtrust.data.images import read_image
from segtrust.networks.network import as_network


def ensemble_passes(members: Iterable[Any], image: Any) -> Iterator[Any]:
    """Each member's scores (classes, *spatial) for one image, one member at a time.

    Members are `Network`s or anything that one takes. Wrap files once, or they are loaded again for every image.
    """
    image = read_image(image)
    for member in members:
        yield as_network(member)(image)

"""The passes of an ensemble of networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from segtrust._runtime.types import ArrayOrPath, NetworkLike
from segtrust.data.images import read_image
from segtrust.networks.network import as_network


def ensemble_passes(members: Iterable[NetworkLike], image: ArrayOrPath) -> Iterator[Any]:
    """Run each member of an ensemble on one image, one at a time.

    Parameters
    ----------
    members : iterable of networks
        Each is a `Network`, or anything that one takes. Wrap files once, or they are loaded again for every image.
    image : array, tensor or path
        The picture or scan.

    Yields
    ------
    array or tensor
        A member's scores, (classes, *spatial).

    Examples
    --------
    >>> from torch import nn
    >>> members = [nn.Conv2d(3, 4, 1), nn.Conv2d(3, 4, 1)]
    >>> segtrust.disagreement(segtrust.ensemble_passes(members, "new/images/000.png")).passes
    2
    """
    image = read_image(image)
    for member in members:
        yield as_network(member)(image)

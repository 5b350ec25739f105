"""An ensemble's other members, or dropout passes: their disagreement as heatmaps, and their mean as an opinion."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.frame import Frame
from segtrust.data.pairing import Unpaired
from segtrust.data.source import Source
from segtrust.networks.network import Network
from segtrust.networks.outputs import as_outputs
from segtrust.opinions.disagreement import Disagreement, disagreement_of

ENSEMBLE = "ensemble"
Passes = Callable[[Any], Iterable[Any]]
"""From an image to scores, such as `functools.partial(dropout_passes, module, passes=20)`."""


def with_disagreement(dataset: Dataset, ensemble: Sequence[Any] = (), passes: Passes | None = None) -> Dataset:
    """The same frames with the heatmaps of `Disagreement`, or `dataset` itself if there is nothing to disagree.

    A frame's own scores are the first pass. Each member of `ensemble` adds one: it is a folder of outputs with the
    same frame names, a sequence in the same order, or a network. Networks and `passes` need the dataset's images.
    """
    if isinstance(ensemble, str | os.PathLike):
        raise InputError(f"ensemble takes a list of members: [{os.fspath(ensemble)!r}].")
    members = [as_outputs(member) for member in ensemble]
    if not members and passes is None:
        return dataset
    if dataset.images is None and (passes or any(isinstance(member, Network) for member in members)):
        raise InputError("Networks in an ensemble, and dropout passes, need the images. Pass them too.")
    columns = [member if isinstance(member, Network) else _paired(dataset, member) for member in members]
    return dataset.with_side_input(ENSEMBLE, partial(_of_frame, columns, passes))


def _paired(dataset: Dataset, member: Any) -> list[Any]:
    """The member's scores for each frame, not yet read."""
    other = open_dataset(member, conventions=dataset.spec)
    has_names = isinstance(member, str | os.PathLike)
    if not has_names or (len(other) == len(dataset) == 1 and not os.path.isdir(member)):
        if len(other) != len(dataset):
            raise InputError(f"There are {len(dataset)} outputs, but an ensemble member has {len(other)}.")
        return [other.scores(i) for i in range(len(other))]
    places = {name: i for i, name in enumerate(other.names)}
    if places.keys().isdisjoint(dataset.names):
        raise InputError(f"{member} has no frame {dataset.names[0]}, nor any other. Members must name frames alike.")
    return [
        other.scores(places[name]) if name in places else Unpaired(f"{member} has no frame {name}.")
        for name in dataset.names
    ]


def _of_frame(members: Sequence[Any], passes: Passes | None, position: int) -> "OtherPasses":
    return OtherPasses([each if isinstance(each, Network) else each[position] for each in members], passes)


@dataclass(frozen=True, eq=False)
class OtherPasses:
    """One frame's side input: its scores by other members, each a network or a part of a Source, and dropout passes."""

    members: Sequence[Any]
    passes: Passes | None

    def attach(self, frame: Frame, source: Source) -> Frame:
        found = self.disagreement(frame, source)
        opinions = {**frame.opinions, ENSEMBLE: found.opinion()}
        return replace(frame, heatmaps={**frame.heatmaps, **found.heatmaps}, opinions=opinions)

    def disagreement(self, own: Frame, source: Source) -> Disagreement:
        def frames() -> Iterator[Frame]:
            yield own
            image = source.image() if callable(source.image) else source.image
            for member in self.members:
                is_network = isinstance(member, Network)
                yield source.with_scores(member(image) if is_network else member, member if is_network else None).load()
            for scores in self.passes(image) if self.passes else ():
                yield source.with_scores(scores).load()

        return disagreement_of(frames())

    def fingerprint(self, source: Source) -> str:
        members = [
            m._fingerprint if isinstance(m, Network) else source.with_scores(m).fingerprint() for m in self.members
        ]
        return repr((members, self.passes))

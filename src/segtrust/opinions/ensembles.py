"""Datasets whose frames carry the disagreement of an ensemble, or of dropout passes, as heatmaps."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.frame import Frame
from segtrust.data.pairing import Unpaired
from segtrust.data.reading import Seen
from segtrust.data.source import Source
from segtrust.networks.network import Network
from segtrust.networks.outputs import as_outputs
from segtrust.opinions.disagreement import Disagreement, disagreement_of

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
    return _EnsembleDataset(**vars(dataset), members=columns, passes=passes)


def _paired(dataset: Dataset, member: Any) -> list[Any]:
    """The member's scores for each frame, not yet read."""
    other = open_dataset(member, conventions=dataset.conventions)
    if not isinstance(member, str | os.PathLike) or len(other) == len(dataset) == 1 and not os.path.isdir(member):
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


@dataclass(frozen=True, eq=False)
class EnsembleSource(Source):
    members: Sequence[Any] = ()
    passes: Passes | None = None

    def read(self) -> tuple[Frame, Seen]:
        frame, seen = super().read()
        return replace(frame, heatmaps={**frame.heatmaps, **self.disagreement(frame).heatmaps}), seen

    def disagreement(self, own: Frame) -> Disagreement:
        def frames() -> Iterator[Frame]:
            yield own
            image = self.image() if callable(self.image) else self.image
            for member in self.members:
                yield self._with(member(image) if isinstance(member, Network) else member).load()
            for scores in self.passes(image) if self.passes else ():
                yield self._with(scores).load()

        return disagreement_of(frames())

    def fingerprint(self) -> str:
        marks = [m.fingerprint if isinstance(m, Network) else self._with(m).fingerprint() for m in self.members]
        return hashlib.sha256(repr((super().fingerprint(), marks, self.passes)).encode()).hexdigest()[:32]

    def _with(self, scores: Any) -> Source:
        """Beside the same label and image, other scores are turned and resized as the frame's own are."""
        return Source(self.name, scores, self.labels, self.image, conventions=self.conventions)


@dataclass(frozen=True, eq=False)
class _EnsembleDataset(Dataset):
    members: Sequence[Any] = ()
    passes: Passes | None = None

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return super().__getitem__(index)
        members = [member if isinstance(member, Network) else member[index] for member in self.members]
        return EnsembleSource(**vars(super().__getitem__(index)), members=members, passes=self.passes)

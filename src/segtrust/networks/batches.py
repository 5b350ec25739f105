"""Running a network once for each image and in batches, although its scores are asked for one frame at a time."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import Conventions
from segtrust.data.images import read_image

_KEPT_BYTES = 2**30
"""The memory for the scores of the sampled frames. Beyond it, the network runs on them again."""


class Batches:
    """The first frame of a batch that is asked for runs them all. Only the two latest batches are kept.

    The frames from which the spec is decided are read again later, so their scores are kept too, within a limit.
    """

    def __init__(self, run: Callable[[list[Any]], list[Any]], size: int, options: Conventions) -> None:
        self.run, self.size, self.options = run, size, options
        self._latest: deque[tuple[Sequence[Any], list[Any]]] = deque(maxlen=2)
        self._kept: dict[int, Any] = {}
        self._lock = threading.Lock()

    def scorers(self, images: Sequence[Any], sampled: Sequence[int]) -> list[Callable[[], Any]]:
        """For each image, a function that gives its scores."""
        found = {position: partial(self._kept_scores, position, images[position]) for position in sampled}
        rest = [position for position in range(len(images)) if position not in found]
        for first in range(0, len(rest), self.size):
            positions = rest[first : first + self.size]
            batch = [images[position] for position in positions]
            found |= {position: partial(self._scores, batch, place) for place, position in enumerate(positions)}
        return [found[position] for position in range(len(images))]

    def _kept_scores(self, position: int, image: Any) -> Any:
        with self._lock:
            if (scores := self._kept.get(position)) is None:
                scores = self.run([self._read(image)])[0]
                if sum(each.nbytes for each in (scores, *self._kept.values())) <= _KEPT_BYTES:
                    self._kept[position] = scores
            return scores

    def _scores(self, batch: Sequence[Any], place: int) -> Any:
        if len(batch) > 1:
            with suppress(InputError):  # A bad image must not take its neighbours with it.
                return self._scores_of_batch(batch)[place]
        return self.run([self._read(batch[place])])[0]

    def _scores_of_batch(self, batch: Sequence[Any]) -> list[Any]:
        with self._lock:
            for known, scores in self._latest:
                if known is batch:
                    return scores
            scores = self.run([self._read(image) for image in batch])
            self._latest.append((batch, scores))
            return scores

    def _read(self, image: Any) -> Any:
        """An item of a lazy sequence is fetched only now."""
        return read_image(image() if callable(image) else image, self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self.run, self.size, self.options)

"""Running images in batches, although their scores are asked for one frame at a time."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.data.images import read_image


class Batches:
    """The first frame of a batch that is asked for runs them all. Only the two latest batches are kept."""

    def __init__(self, run: Callable[[list[Any]], list[Any]], size: int) -> None:
        self.run, self.size = run, size
        self._latest: deque[tuple[Sequence[Any], list[Any]]] = deque(maxlen=2)
        self._lock = threading.Lock()

    def scorers(self, images: Sequence[Any]) -> list[Callable[[], Any]]:
        """For each image, a function that gives its scores."""
        batches = (images[first : first + self.size] for first in range(0, len(images), self.size))
        return [partial(self._scores, batch, place) for batch in batches for place in range(len(batch))]

    def _scores(self, batch: Sequence[Any], place: int) -> Any:
        if len(batch) > 1:
            with suppress(InputError):  # A bad image must not take its neighbours with it.
                return self._whole(batch)[place]
        return self.run([_read(batch[place])])[0]

    def _whole(self, batch: Sequence[Any]) -> list[Any]:
        with self._lock:
            for known, scores in self._latest:
                if known is batch:
                    return scores
            scores = self.run([_read(image) for image in batch])
            self._latest.append((batch, scores))
            return scores

    def __reduce__(self) -> tuple[Any, ...]:
        return Batches, (self.run, self.size)


def _read(image: Any) -> Any:
    return read_image(image() if callable(image) else image)  # An item of a lazy sequence is fetched only now.

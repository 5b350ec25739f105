"""The interface that every pixel uncertainty shares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from segtrust._runtime.arrays import beside
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.tensors import on_host
from segtrust._runtime.types import (
    Array,
    ArrayOrPath,
    Classes,
    Outputs,
    PerFrame,
)
from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.dataset import Dataset
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from segtrust.networks.outputs import open_frames
from segtrust.pixels.maps import SoftmaxMaps
from segtrust.pixels.softmax import softmax_maps
from segtrust.segments.runs import find_components, paint

Result = TypeVar("Result")

_MOST_PIXELS, _MOST_VALUES = 400_000, 8_000_000  # In a sample of all frames. They bound its time and memory.


class PixelMethod:
    """A map from a frame's scores. Larger is less certain. A subclass has `rate`, and `_learn` if it needs data."""

    spec: InputSpec | None = None
    """How the fitting frames were read."""
    kind: str | None = None
    """What the scores were in fitting, for a method to which logits and their probabilities differ."""
    _arguments: Mapping[str, Any] = {}
    _needs_fit = True

    def fit(
        self,
        outputs: Outputs,
        labels: PerFrame | None = None,
        images: PerFrame | None = None,
        ignore: int | Sequence[int] | None = None,
        *,
        classes: Classes | None = None,
        layout: str | None = None,
        kind: str | None = None,
    ) -> Self:
        """Learn from a set of frames, one at a time.

        Parameters
        ----------
        outputs : folder, sequence or network
            Each frame's scores, (classes, *spatial), or the network that makes them from `images`.
        labels, images : folder or sequence, optional
            Folders are paired with the outputs by name, and sequences by position.
        ignore, classes, layout, kind : optional
            How to read the frames; see `Conventions`.

        Returns
        -------
        Self
            This method, fitted.

        Examples
        --------
        >>> segtrust.DDU().fit("labelled/outputs", "labelled/labels")
        DDU(fitted on 4 classes)
        """
        return self._learn(open_frames(outputs, labels, images, Conventions(ignore, layout, kind, classes)))

    def _learn(self, dataset: Dataset) -> Self:
        """`fit` for an open dataset."""
        self.spec = dataset.spec
        return self

    def rate(self, frame: Frame, maps: SoftmaxMaps) -> Any:
        """Compute the map of a checked frame. A subclass defines this, and users call `uncertainty`.

        Parameters
        ----------
        frame : Frame
            Its `scores` are (classes, *spatial), and its `kind` says whether they are "logits" or "probabilities".
        maps : SoftmaxMaps
            Each pixel's `predicted` class, `entropy` and `doubt`, which is 1 minus the highest probability.

        Returns
        -------
        array or tensor
            Float32 of the frame's shape; higher is less certain. It may hold anything where there is no data.

        Examples
        --------
        >>> class Product(segtrust.Softmax):
        ...     def rate(self, frame, maps):
        ...         return maps.entropy * maps.doubt
        >>> Product().uncertainty("new/outputs/000.npy").shape
        (48, 64)
        """
        raise NotImplementedError

    def uncertainty(self, scores: ArrayOrPath, valid: Array | None = None, per_segment: bool = False) -> Any:
        """Compute the uncertainty of each pixel of one frame. Higher is less certain.

        Parameters
        ----------
        scores : array, tensor or path
            Logits or probabilities, (classes, H, W) or (classes, D, H, W).
        valid : array of bool, optional
            Of the frame's shape, and False for pixels without data.
        per_segment : bool, default False
            Give each pixel the mean of its predicted segment.

        Returns
        -------
        array or tensor
            Float32, (H, W) or (D, H, W), and 0 where there is no data. A tensor on a GPU gives a tensor there.

        Examples
        --------
        >>> segtrust.Softmax().uncertainty("new/outputs/000.npy", per_segment=True).shape
        (48, 64)
        """
        frame = as_frame(scores, valid=valid, conventions=self.spec or NO_OPTIONS)
        maps = self._checked_maps(frame)
        values = self.rate(frame, maps)
        if frame.valid is not None:
            values[maps.predicted < 0] = 0
        if per_segment:
            return beside(segment_means(on_host(values), segment_map_of(on_host(maps.predicted))), values)
        return values

    def _checked_maps(self, frame: Frame) -> SoftmaxMaps:
        """The frame's softmax maps, if its scores are of the sort that was fitted."""
        given = frame.n_classes, len(frame.shape)
        if self.spec and given != (fitted := (self.spec.n_classes, self.spec.dimensions)):
            raise InputError(
                f"{frame.origin}: {type(self).__name__} was fitted for (classes, dimensions) = {fitted}, not {given}."
            )
        if self.kind not in (None, frame.kind):
            raise InputError(
                f"{frame.origin}: {type(self).__name__} was fitted on {self.kind}, and cannot rate {frame.kind}."
            )
        return softmax_maps(frame)

    def _require_fit(self) -> InputSpec:
        if self.spec is None:
            raise InputError(f"{type(self).__name__} is not fitted. Call fit first.")
        return self.spec

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments, from which `sklearn.clone` makes an unfitted copy.

        Parameters
        ----------
        deep : bool, default True
            For scikit-learn, which passes it. No argument has parameters of its own.

        Returns
        -------
        dict
            The arguments by name, as they were given.

        Examples
        --------
        >>> segtrust.Softmax("margin").get_params()
        {'score': 'margin'}
        """
        return dict(self._arguments)

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in self._arguments.items()]
        if self._needs_fit:
            parts.append(f"fitted on {self.spec.n_classes} classes" if self.spec else "not fitted")
        return f"{type(self).__name__}({', '.join(parts)})"


def each_frame(
    dataset: Dataset, description: str, work: Callable[[int, Frame, SoftmaxMaps], Result], kind: str | None = None
) -> Iterator[Result]:
    """`work(number, frame, maps)` for every frame, in order and on several threads. All must be of `kind`, if given."""

    def run(number: int) -> Result:
        frame = dataset[number].load()
        if kind not in (None, frame.kind):
            raise InputError(f"{frame.origin} holds {frame.kind}, but other frames hold {kind}. Give one of the two.")
        return work(number, frame, softmax_maps(frame))

    yield from track(bounded_map(run, range(len(dataset))), description, len(dataset))


def uniform_pixels(frame: Frame, n_frames: int, seed: Any) -> np.ndarray:
    """The flat indices of this frame's share of a bounded sample: labelled pixels, or else any with data."""
    usable = frame.valid if frame.labels is None else frame.labels != UNLABELLED
    pixels = np.flatnonzero(np.ones(frame.shape, bool) if usable is None else usable)
    count = max(min(_MOST_PIXELS, _MOST_VALUES // frame.n_classes) // n_frames, 1)
    return np.sort(np.random.default_rng(seed).choice(pixels, min(count, len(pixels)), replace=False))


def segment_map_of(predicted: np.ndarray) -> np.ndarray:
    """Each pixel's connected component of the prediction, or -1 where there is no data."""
    runs, segment_map = find_components(predicted), np.empty(predicted.shape, np.int32)
    paint(runs, segment_map.reshape(-1, runs.width))
    return segment_map


def segment_means(values: np.ndarray, segment_map: np.ndarray) -> np.ndarray:
    """Each pixel's value replaced by the mean of its segment."""
    ids = segment_map.reshape(-1) + np.intp(1)
    means = np.bincount(ids, values.reshape(-1)) / np.maximum(np.bincount(ids), 1)
    return means.astype(np.float32)[ids].reshape(values.shape)

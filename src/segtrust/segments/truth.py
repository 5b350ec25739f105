"""What labels say of predicted segments. Nothing here reaches a feature."""

from dataclasses import dataclass

import numpy as np

from segtrust._kernels.jit import kernel
from segtrust.data.frame import UNLABELLED, Frame
from segtrust.segments.pairs import overlaps
from segtrust.segments.runs import Runs, find_components


@dataclass(frozen=True, eq=False)
class Truth:
    iou: np.ndarray
    """Each segment's adjusted IoU, or NaN if none of its pixels is labelled."""
    segments: np.ndarray
    classes: np.ndarray
    pixels: np.ndarray
    """Row by row with `segments` and `classes`: that many pixels of the segment carry that label. Pairs repeat."""

    def shares(self, slots: np.ndarray) -> np.ndarray:
        """For some classes of each segment, the share of its labelled pixels that they have."""
        row, slot = np.nonzero(slots[self.segments] == self.classes[:, None])
        pixels = np.bincount(self.segments[row] * slots.shape[1] + slot, self.pixels[row], slots.size)
        labelled = np.bincount(self.segments, self.pixels, len(slots))
        return (pixels.reshape(slots.shape) / labelled.clip(1)[:, None]).astype(np.float32)

    def class_counts(self, predicted: np.ndarray, n_classes: int) -> np.ndarray:
        """(3, classes): labelled pixels that are hits, that are predicted as each class, and that belong to it."""
        ours = predicted[self.segments]
        counted = ((ours, self.pixels * (ours == self.classes)), (ours, self.pixels), (self.classes, self.pixels))
        return np.stack([np.bincount(by, weights, n_classes) for by, weights in counted])


def true_components(frame: Frame) -> Runs:
    assert frame.labels is not None
    return find_components(frame.labels if frame.valid is None else np.where(frame.valid, frame.labels, UNLABELLED))


def compare(predicted: Runs, classes: np.ndarray, truth: Runs) -> Truth:
    pairs, pixels = overlaps(predicted, truth)
    iou, true_classes = _adjusted_iou(pairs, pixels, classes, truth)
    return Truth(iou, pairs[:, 1], true_classes, pixels)


@kernel
def _adjusted_iou(
    pairs: np.ndarray, shared: np.ndarray, classes: np.ndarray, truth: Runs
) -> tuple[np.ndarray, np.ndarray]:
    """The union is a segment's labelled pixels, and what no segment of its class covers of the true ones it hits."""
    true_class, uncovered = np.empty(truth.count, np.int64), np.zeros(truth.count, np.int64)
    for run in range(len(truth.segment)):
        if truth.segment[run] >= 0:
            true_class[truth.segment[run]] = truth.value[run]
    hits, union, labels = np.zeros(len(classes)), np.zeros(len(classes)), np.empty(len(pairs), np.int64)
    for row in range(len(pairs)):
        theirs, ours, pixels = pairs[row, 0], pairs[row, 1], shared[row]
        labels[row] = true_class[theirs]
        if labels[row] != classes[ours]:
            uncovered[theirs] += pixels
    for row in range(len(pairs)):
        theirs, ours, pixels = pairs[row, 0], pairs[row, 1], shared[row]
        union[ours] += pixels
        if labels[row] == classes[ours]:
            hits[ours] += pixels
            union[ours] += uncovered[theirs]
    for segment in range(len(classes)):
        hits[segment] = hits[segment] / union[segment] if union[segment] else np.nan
    return hits, labels

"""The frame before as an opinion, and segments that last from one frame to the next."""

from dataclasses import replace

import numpy as np

from segtrust._runtime.arrays import beside
from segtrust._runtime.errors import InputError, import_extra
from segtrust._runtime.tensors import on_host
from segtrust.data.frame import Frame
from segtrust.data.images import as_rgb
from segtrust.data.opinion import Opinion
from segtrust.data.source import Source
from segtrust.opinions.advisor import predicted_classes
from segtrust.pixels.method import segment_map_of
from segtrust.pixels.softmax import logits_at
from segtrust.segments.graph import SegmentGraph

VIDEO, PREVIOUS = "video", "previous"
"""The name of the source, and that of its opinion."""
_SMALLEST_FOR_FLOW = 32
"""Pixels. OpenCV's optical flow needs room for its pyramid of patches."""


class FrameBefore(Opinion):
    """The scores of the frame before, moved along the optical flow if both frames have an image."""

    def __init__(self, frame: Frame, before: Frame) -> None:
        super().__init__(frame.shape, frame.n_classes)
        self._before, self._origin_of = before, _flow(frame, before).ravel()

    def logits_at(self, pixels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(on_host(logits_at(self._before, beside(self._origin_of[pixels], self._before.scores))))

    def continued(self, graph: SegmentGraph) -> np.ndarray:
        """For each segment, the one of its class in the frame before that it continues, or -1.

        Two segments must each be the other's largest overlap, so a track neither splits nor merges.
        """
        classes = predicted_classes(self._before)
        predicted = graph.predicted.ravel()
        keeps_class = (classes.ravel()[self._origin_of] == predicted) & (predicted >= 0)
        earlier = segment_map_of(classes).ravel()[self._origin_of][keeps_class]
        now = graph.segment_map.ravel()[keeps_class]
        pairs, overlap = np.unique(earlier.astype(np.int64) * len(graph) + now, return_counts=True)
        # With the largest overlaps first, a segment's first pair is its best.
        earlier, now = np.divmod(pairs[np.argsort(-overlap, kind="stable")], max(len(graph), 1))
        mutual = np.intersect1d(np.unique(earlier, return_index=True)[1], np.unique(now, return_index=True)[1])
        continued = np.full(len(graph), -1)
        continued[now[mutual]] = earlier[mutual]
        return continued


class Video:
    """A side input: the frame before, where there is one."""

    def attach(self, frame: Frame, source: Source) -> Frame:
        try:
            before = source.previous.load() if source.previous else None
        except InputError:  # It fails under its own name, and this frame starts anew.
            before = None
        return with_frame_before(frame, before)

    def fingerprint(self, source: Source) -> str:
        return PREVIOUS


def with_frame_before(frame: Frame, before: Frame | None) -> Frame:
    """The frame with the one before as an opinion. A frame of another size starts another video."""
    if len(frame.shape) != 2:
        raise InputError(f"{frame.origin}: a video's frames are 2D, and this is a volume. Leave out --video.")
    opinion = FrameBefore(frame, before) if before and before.shape == frame.shape else None
    return replace(frame, opinions={**frame.opinions, PREVIOUS: opinion})


class Tracks:
    """Numbers the chains of segments that continue each other, through the frames of one video after another."""

    def __init__(self) -> None:
        self._count, self._track, self._age = 0, np.zeros(0, np.int64), np.zeros(0, np.int64)

    def follow(self, continued: np.ndarray) -> dict[str, np.ndarray]:
        """The next frame's `track` and `age`: the frames that each track has lasted, this one included."""
        is_new = (continued < 0) | (continued >= len(self._track))
        track, age = self._count + is_new.cumsum() - 1, np.ones(len(continued), np.int64)
        track[~is_new], age[~is_new] = self._track[continued[~is_new]], self._age[continued[~is_new]] + 1
        self._count, self._track, self._age = self._count + int(is_new.sum()), track, age
        return {"track": track, "age": age}


def _flow(frame: Frame, before: Frame) -> np.ndarray:
    """For each pixel, the flat index of where it was."""
    (height, width), (y, x) = frame.shape, np.indices(frame.shape, np.float32)
    if frame.image is not None and before.image is not None and min(height, width) >= _SMALLEST_FOR_FLOW:
        cv2 = import_extra("cv2", "video")
        now, then = (
            cv2.cvtColor(np.ascontiguousarray(as_rgb(image, each.valid)), cv2.COLOR_RGB2GRAY)
            for each, image in ((frame, frame.image), (before, before.image))
        )
        flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(now, then, None)
        y, x = y + flow[..., 1], x + flow[..., 0]
    return np.rint(y).clip(0, height - 1).astype(np.int64) * width + np.rint(x).clip(0, width - 1).astype(np.int64)

"""Rating a video frame by frame."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from segtrust._runtime.tensors import float_copy
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from segtrust.estimator.assessment import Assessment
from segtrust.opinions.video import Tracks, with_frame_before


class VideoAssessor:
    """Rates one video's frames in their order. `QualityEstimator.video` makes one."""

    def __init__(self, assess_frame: Callable[[Frame, bool], Assessment], spec: InputSpec) -> None:
        self._assess_frame, self._spec, self._tracks = assess_frame, spec, Tracks()
        self._before: Frame | None = None

    def assess(
        self,
        scores: Any,
        image: Any = None,
        pixels: bool = False,
        *,
        valid: Any = None,
        heatmaps: Mapping[str, Any] | None = None,
    ) -> Assessment:
        """Rate the next frame. The parameters are those of `QualityEstimator.assess`.

        Returns
        -------
        Assessment
            Its segments also have a `track`, and its `age`: the frames that it has lasted, this one included.
        """
        frame = as_frame(scores, None, image, valid, heatmaps, self._spec)
        result = self._assess_frame(with_frame_before(frame, self._before), pixels)
        # Copies, because a camera's loop often writes the next frame into the same buffers.
        own_image = None if frame.image is None else frame.image.copy()
        self._before = replace(frame, scores=float_copy(frame.scores), image=own_image, heatmaps={})
        columns = dict(result.segment_columns)
        tracks = self._tracks.follow(columns.pop("continues"))
        return replace(result, segment_columns=columns | tracks)

"""From a stack of frames and what `fit` learned to an Assessment for each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from segtrust.data.frame import Frame
from segtrust.data.stack import Stack
from segtrust.decisions.descriptor import describe_stack
from segtrust.decisions.sizes import world_sizes
from segtrust.decisions.traits import likely_there, traits_of
from segtrust.estimator.assessment import Assessment
from segtrust.estimator.fit import Fitted
from segtrust.estimator.heads import rated_classes
from segtrust.estimator.missed import MissedObjects
from segtrust.models.heads.classes import ClassEstimates
from segtrust.models.heads.evidence import Evidence, gather, true_counts
from segtrust.models.heads.means import dice_of, estimated_mean, p_nothing, soft_mean, true_mean
from segtrust.models.heads.reasons import Explainer
from segtrust.models.heads.tables import class_columns, listed, true_columns
from segtrust.models.protocol import Rating, View
from segtrust.opinions.video import PREVIOUS, FrameBefore
from segtrust.pixels.error_map.model import FrameSegments
from segtrust.segments.graph import SegmentGraph, side_by_side, start_scan
from segtrust.segments.proposals import coarse_views, misses

Columns = dict[str, np.ndarray]


def assess(fitted: Fitted, frames: Sequence[Frame], pixels: bool, lacks: tuple[str, ...] = ()) -> list[Assessment]:
    """Rate frames that can be one `Stack`. All tables are computed for the stack, and cut into frames at the end.

    `lacks` are the sources of opinions that the estimator has, and that this stage of it does without.
    """
    spec, rated, opinions = fitted.spec, rated_classes(fitted.spec), fitted.extractor.opinions
    stack = Stack([fitted.qipf._with_heatmaps(frame) for frame in frames] if fitted.qipf else frames)
    scan = start_scan(stack, fitted.extractor.cell)
    (graph, view, blocks), coarse = side_by_side(
        scan.predicted.size,
        lambda: fitted.extractor.extract(stack, scan=scan),
        lambda: coarse_views(stack, scan.predicted, opinions) if fitted.missed else [],
    )
    rating = fitted.ensemble.rate(view)
    segments = _segment_columns(fitted, stack, graph, view, rating)
    evidence = gather(view, rating, stack.n_classes, spec.regions)
    estimates = fitted.heads.class_model.predict(evidence)
    classes = class_columns(estimates, fitted.heads.class_intervals, view.frame_sums(view.sizes))
    fields = _frame_means(graph, view, evidence, estimates, classes, rated) | _drift(fitted, stack, graph, view, rating)
    if graph.truth is not None:
        fields["true_counts"] = true_counts(graph, stack.n_classes, spec.regions)[None]
        classes |= true_columns(estimates, fields["true_counts"])
        fields["true_miou"], fields["true_dice"] = (
            true_mean(classes[name], estimates, rated) for name in ("iou", "dice")
        )
    shown, drifted = listed(estimates, rated), fields["drift"] > 1
    fields["predicted"], fields["segment_map"] = graph.frame_maps()
    repaired = np.where(drifted[view.frames], view.classes, fitted.repair.segment_classes(view, rating))
    meanings, centres = [(block.meaning, block.width) for block in blocks], graph.centres
    parts = zip(
        stack.frames,
        _rows(fields),
        pairwise(graph.starts.tolist()),
        _cut({name: column[shown] for name, column in classes.items()}, np.append(0, shown.sum(1).cumsum())),
        graph.frame_edges(),
        strict=True,
    )
    results = []
    for number, (frame, own, (start, stop), its_classes, edges) in enumerate(parts):
        its_segments = {name: column[start:stop] for name, column in segments.items()}
        missed = MissedObjects(fitted.missed, coarse[number], spec.background) if fitted.missed else None
        repair, p_error = fitted.repair.cautious() if own["drift"] > 1 else fitted.repair, None
        if missed and graph.truth is not None:
            own["true_misses"] = misses(frame, graph, missed.proposals, spec.background)
        if pixels:
            its_estimates = its_segments["p_false"], its_segments["iou_estimate"]
            its_graph = FrameSegments(own["segment_map"], its_segments["size"])
            p_error = fitted.error_map.predict(frame, its_graph, its_estimates)
        results.append(
            Assessment(
                segment_columns=its_segments,
                class_columns=_with_world_sizes(its_classes, frame),
                p_error=p_error,
                edges=edges,
                centres=centres[start:stop],
                image=frame.image,
                spec=spec,
                reasons=Explainer(fitted.ensemble, fitted.typical, view, number, meanings),
                missed_objects=missed,
                repaired_classes=repaired[start:stop],
                repaired_pixels=repair.pixel_classes(frame, opinions, own["predicted"]),
                lacks=lacks,
                **own,
            )
        )
    return results


def _segment_columns(fitted: Fitted, stack: Stack, graph: SegmentGraph, view: View, rating: Rating) -> Columns:
    p_false, iou = fitted.heads.calibrator.estimates(rating)
    low, high = fitted.heads.calibrator.interval(iou)
    columns = {"id": np.arange(len(graph)) - graph.starts[graph.frames], "class": graph.classes, "size": graph.sizes}
    columns |= {"box": graph.boxes, "p_false": p_false, "iou_estimate": iou, "iou_low": low, "iou_high": high}
    columns |= {"runner_up": view.runner_up, "background": graph.classes == fitted.spec.background}
    if PREVIOUS in stack.joined.opinions:
        before = stack.joined.opinions[PREVIOUS]
        columns["continues"] = before.continued(graph) if isinstance(before, FrameBefore) else np.full(len(graph), -1)
    if graph.truth is not None:
        columns["iou"] = graph.truth.iou
    return columns


def _frame_means(
    graph: SegmentGraph, view: View, evidence: Evidence, estimates: ClassEstimates, classes: Columns, rated: np.ndarray
) -> Columns:
    return {
        "miou": estimated_mean(classes["iou_estimate"], estimates, rated),
        "dice": estimated_mean(classes["dice_estimate"], estimates, rated),
        "p_nothing": p_nothing(estimates, rated),
        "expected_error": evidence.wrong,
        "soft_iou": soft_mean(evidence.soft_iou, evidence, rated),
        "soft_dice": soft_mean(dice_of(evidence.soft_iou), evidence, rated),
        "mean_entropy": view.frame_sums(graph.entropy * view.sizes) / np.maximum(view.frame_sums(view.sizes), 1),
    }


def _drift(fitted: Fitted, stack: Stack, graph: SegmentGraph, view: View, rating: Rating) -> Columns:
    """Each frame's drift, and what the test of a whole folder needs of it."""
    descriptors, test = describe_stack(stack, graph), fitted.heads.folder_drift
    blank = view.frame_sums(likely_there(rating.p_false, view.classes == fitted.spec.background)) == 0
    drift, offsets = fitted.drift.score(descriptors), np.empty((len(stack), 0), np.float32)
    if test:
        offsets = test.offsets(np.hstack([traits_of(descriptors, graph), view.opinion_traits]), blank)
        drift = np.maximum(drift, test.frame_score(offsets, blank))
    return {"drift": drift, "descriptor": descriptors, "trait_offsets": offsets, "blank": blank}


def _with_world_sizes(classes: Columns, frame: Frame) -> Columns:
    """They come before the truth."""
    if frame.geometry is None:
        return classes
    truth = {name: classes.pop(name) for name in ("iou", "dice", "true_size") if name in classes}
    return classes | world_sizes(classes, frame.geometry) | truth


def _rows(columns: Mapping[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    """Each frame's values, with single ones as Python's own."""
    values = (column.tolist() if column.ndim == 1 else column for column in columns.values())
    return (dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True))


def _cut(columns: Columns, starts: np.ndarray) -> Iterator[Columns]:
    return ({name: column[start:stop] for name, column in columns.items()} for start, stop in pairwise(starts.tolist()))

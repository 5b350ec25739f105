"""From a frame and what `fit` learned to an Assessment."""

from typing import Any

import numpy as np

from segtrust.data.frame import Frame
from segtrust.decisions.descriptor import describe
from segtrust.decisions.sizes import world_sizes
from segtrust.decisions.traits import is_blank, traits_of
from segtrust.estimator.assessment import Assessment
from segtrust.estimator.fit import Fitted
from segtrust.estimator.heads import rated_classes
from segtrust.estimator.missed import MissedObjects
from segtrust.models.heads.evidence import gather, true_counts
from segtrust.models.heads.means import dice_of, estimated_mean, p_nothing, soft_mean, true_mean
from segtrust.models.heads.reasons import Explainer
from segtrust.models.heads.tables import class_columns, listed, true_columns
from segtrust.opinions.video import PREVIOUS, FrameBefore
from segtrust.segments.proposals import coarse_view, misses


def assess(fitted: Fitted, frame: Frame, pixels: bool, lacks: tuple[str, ...] = ()) -> Assessment:
    """`lacks` are the sources of opinions that the estimator has, and that this stage of it does without."""
    spec, heads = fitted.spec, fitted.heads
    frame = fitted.qipf._with_heatmaps(frame) if fitted.qipf else frame
    graph, view, blocks = fitted.extractor.extract(frame)
    rating = fitted.ensemble.rate(view)
    estimates = heads.calibrator.estimates(rating)
    low, high = heads.calibrator.interval(estimates.iou)
    segments = {"id": np.arange(len(graph)), "class": graph.classes, "size": graph.sizes, "box": graph.boxes}
    segments |= {"p_false": estimates.p_false, "iou_estimate": estimates.iou, "iou_low": low, "iou_high": high}
    segments |= {"runner_up": view.runner_up, "background": graph.classes == spec.background}

    evidence, rated, area = (
        gather(view, rating, frame.n_classes, spec.regions, view.class_features),
        rated_classes(spec),
        graph.sizes.sum(),
    )
    of_classes = heads.class_model.predict(evidence)
    classes = class_columns(of_classes, heads.class_intervals, area)
    classes |= world_sizes(classes, frame.geometry)
    opinions = fitted.extractor.opinions
    missed = None
    if fitted.missed:
        missed = MissedObjects(fitted.missed, coarse_view(frame, graph.predicted, opinions), spec.background)
    if PREVIOUS in frame.opinions:
        before = frame.opinions[PREVIOUS]
        segments["continues"] = before.continued(graph) if isinstance(before, FrameBefore) else np.full(len(graph), -1)
    truth: dict[str, Any] = {}
    if graph.truth is not None:
        segments["iou"], truth["true_counts"] = graph.truth.iou, true_counts(graph, frame.n_classes, spec.regions)
        truth["true_misses"] = missed and misses(frame, graph, missed.proposals, spec.background)
        classes |= true_columns(of_classes, truth["true_counts"])
        truth["true_miou"], truth["true_dice"] = (
            true_mean(classes[name], of_classes, rated) for name in ("iou", "dice")
        )

    descriptor, blank = describe(frame, graph), is_blank(rating.p_false, segments["background"])
    drift, offsets = fitted.drift.score(descriptor), np.empty(0, np.float32)
    if heads.folder_drift:
        offsets = heads.folder_drift.offsets(np.append(traits_of(descriptor, graph), view.opinion_traits), blank)
        drift = max(drift, heads.folder_drift.frame_score(offsets, blank))
    shown, repair = listed(of_classes, rated), fitted.repair.cautious() if drift > 1 else fitted.repair
    return Assessment(
        graph.segment_map,
        graph.predicted,
        segments,
        {name: column[shown] for name, column in classes.items()},
        miou=estimated_mean(classes["iou_estimate"], of_classes, rated),
        dice=estimated_mean(classes["dice_estimate"], of_classes, rated),
        p_nothing=p_nothing(of_classes, rated),
        expected_error=evidence.wrong,
        soft_iou=soft_mean(evidence.soft_iou, evidence, rated),
        soft_dice=soft_mean(dice_of(evidence.soft_iou), evidence, rated),
        mean_entropy=float(graph.entropy @ graph.sizes / max(area, 1)),
        drift=drift,
        descriptor=descriptor,
        trait_offsets=offsets,
        blank=blank,
        p_error=fitted.error_map.predict(frame, graph, estimates) if pixels else None,
        edges=graph.edges,
        centres=graph.centres,
        image=frame.image,
        spec=spec,
        reasons=Explainer(fitted.ensemble, fitted.typical, view, [(block.meaning, block.width) for block in blocks]),
        missed_objects=missed,
        repaired_classes=repair.segment_classes(view, rating),
        repaired_pixels=repair.pixel_classes(frame, opinions, graph.predicted),
        lacks=lacks,
        **truth,
    )

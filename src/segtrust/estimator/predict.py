"""From a frame and what `fit` learned to an Assessment."""

import numpy as np

from segtrust.data.frame import Frame
from segtrust.decisions.descriptor import describe
from segtrust.estimator.assessment import Assessment
from segtrust.estimator.fit import Fitted
from segtrust.models.heads.classes import frame_mean, gather, true_iou, true_mean
from segtrust.models.heads.reasons import Explainer


def assess(fitted: Fitted, frame: Frame, pixels: bool) -> Assessment:
    frame = fitted.qipf.with_heatmaps(frame) if fitted.qipf else frame
    graph, view, blocks = fitted.extractor.extract(frame)
    rating = fitted.ensemble.rate(view)
    estimates = fitted.calibrator.estimates(rating)
    low, high = fitted.calibrator.interval(estimates.iou)
    segments = {"id": np.arange(len(graph)), "class": graph.classes, "size": graph.sizes, "box": graph.boxes}
    segments |= {"p_false": estimates.p_false, "iou_estimate": estimates.iou, "iou_low": low, "iou_high": high}
    segments |= {"runner_up": view.runner_up, "background": graph.classes == fitted.spec.background}

    evidence = gather(view, rating, frame.n_classes)
    classes = fitted.class_model.predict(evidence)
    rated = classes["class"] != fitted.spec.background
    weight, truth = classes.pop("weight") * rated, {}
    if graph.truth is not None:
        segments["iou"] = graph.truth.iou
        classes["iou"] = true_iou(graph.truth.class_counts(graph.classes, frame.n_classes))
        classes["dice"] = 2 * classes["iou"] / (1 + classes["iou"])
        truth = {"true_miou": true_mean(classes["iou"], rated), "true_dice": true_mean(classes["dice"], rated)}
    descriptor, area = describe(frame, graph), max(graph.sizes.sum(), 1)
    listed = rated & (weight >= min(weight.max(), 0.5))
    return Assessment(
        graph.segment_map,
        graph.predicted,
        segments,
        {name: column[listed] for name, column in classes.items()},
        miou=frame_mean(classes["iou_estimate"], weight),
        dice=frame_mean(classes["dice_estimate"], weight),
        expected_error=float((graph.sizes.sum() - evidence.hits.sum()) / area),
        mean_entropy=frame_mean(graph.entropy, graph.sizes),
        drift=float(fitted.drift.score(descriptor)),
        descriptor=descriptor,
        p_error=fitted.error_map.predict(frame, graph, estimates) if pixels else None,
        edges=graph.edges,
        centres=graph.centres,
        image=frame.image,
        spec=fitted.spec,
        reasons=Explainer(fitted.ensemble, fitted.typical, view, [(block.meaning, block.width) for block in blocks]),
        **truth,
    )

"""What a fitted model tells of itself."""

from typing import Any

import numpy as np

from segtrust.decisions.risk import lowest_rate
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.io.names import printable

_CONFIDENCE = 0.9


def facts_of(estimator: QualityEstimator) -> dict[str, Any]:
    """As plain values."""
    fitted, calibration = estimator._fitted, estimator._fitted.heads.calibration
    counts, spec = np.bincount(calibration.classes, minlength=fitted.spec.n_classes).tolist(), fitted.spec
    units = len(np.unique(calibration.unit))
    return {
        "model": fitted.ensemble.members[0].spec,
        "seed": estimator.seed,
        "network": estimator.network,
        "opinions": estimator.opinions,
        "backbone": estimator.advisor and estimator.advisor.backbone.state(),
        "heatmaps": [*fitted.heatmaps, *(fitted.qipf._heatmap_names if fitted.qipf else ())],
        "classes": [
            {"class": index, "name": name, "segments": counts[index]}
            for index, name in enumerate(spec.class_names)
            if index != spec.background
        ],
        "calibration": {"segments": sum(counts), "units": units, "lowest_rate": lowest_rate(units, _CONFIDENCE)},
        "input": spec.describe().splitlines(),
        "validation": estimator.validation,
    }


def describe_model(estimator: QualityEstimator) -> str:
    facts = facts_of(estimator)
    network, calibration, rate = facts["network"], facts["calibration"], facts["calibration"]["lowest_rate"]
    source = (
        "saved outputs"
        if network is None
        else f"a network with the weights {str(network['weights'] or 'unknown')[:16]}"
    )
    allowed = (
        "too few for any"
        if rate is None
        else f"enough for no rate under {np.ceil(1000 * rate) / 10:g}% at {_CONFIDENCE:.0%} confidence"
    )
    lines = {
        "Model": f"{facts['model']}, seed {facts['seed']}",
        "Fitted on": f"{facts['validation']['frames']:,} frames, from {source}",
        "Opinions": ", ".join(facts["opinions"]) or "none",
        "Backbone": "{name}, with the weights {weights:.16}".format(**facts["backbone"])
        if facts["backbone"]
        else "none",
        "Heatmaps": ", ".join(facts["heatmaps"]) or "none",
        "Promises": f"rest on {calibration['segments']:,} segments in {calibration['units']:,} units: {allowed}",
        "Classes": ", ".join(f"{each['name']} ({each['segments']:,} segments)" for each in facts["classes"]),
    }
    return (
        "\n".join(printable(f"{title + ':':11}{line}") for title, line in lines.items()) + f"\n\n{estimator.summary()}"
    )

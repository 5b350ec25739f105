"""What each part of the default model adds, out of fold inside `fit`: python -m benchmarks.ablation WORKLOAD."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import workloads
from segtrust._learn.folds import frame_folds
from segtrust.estimator.examples import collect
from segtrust.estimator.fit import extractor_for
from segtrust.metrics.segments import auroc, r2
from segtrust.models.default.model import DefaultModel
from segtrust.models.ensemble import Ensemble
from segtrust.models.protocol import View

CONTEXT = ("shape", "border", "windows", "sides", "image")
LEFT_OUT = [(), ("copies",), *((group,) for group in CONTEXT), ("windows", "sides"), CONTEXT, ("copies", *CONTEXT)]


def _with(view: View, columns: np.ndarray, copies: bool) -> View:
    """Without copies, the frame itself takes their places, so that training takes as many steps."""
    narrowed = replace(view, features=np.ascontiguousarray(view.features[:, columns]), variants=())
    return replace(narrowed, variants=[_with(each, columns, True) if copies else narrowed for each in view.variants])


def main(workload: Path) -> None:
    dataset = workloads.inputs(workload.parent, workload.name, "fit")._open()
    extractor, groups = extractor_for("default", first := dataset[0].load())
    groups = np.array(groups)
    examples, units, _ = collect(dataset, extractor, perturb=True)
    folds, iou = frame_folds(units), np.concatenate([example.view.iou for example in examples])
    known = ~np.isnan(iou)
    print("| without | AUROC | R² |\n| --- | ---: | ---: |")
    for left_out in LEFT_OUT:
        columns = ~np.isin(groups, left_out)
        views = [_with(example.parts[0], columns, "copies" not in left_out) for example in examples]
        new = partial(DefaultModel, first.n_classes, groups[columns])
        ensemble = Ensemble.fit(new, views, units, 0, "cpu")
        rating = np.concatenate(
            [np.column_stack(ensemble.rate(view, fold)) for view, fold in zip(views, folds, strict=True)]
        )[known]
        scores = auroc(iou[known] == 0, rating[:, 0]), r2(iou[known], rating[:, 1])
        print(f"| {', '.join(left_out) or 'nothing'} | {100 * scores[0]:.1f} | {100 * scores[1]:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="WORKLOADS/NAME")
    main(parser.parse_args().workload)

"""Whether `rank` puts two networks in their true order: python -m benchmarks.ranking WORKLOADS [--part fit]"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import segtrust
from benchmarks import workloads
from segtrust.models.heads.evidence import true_counts, true_iou
from segtrust.segments.graph import build_graph

RIVALS = {name: f"{name}/{{}}/rival" for name in ("aerial", "clothes", "defects", "polyps")} | {
    "strong": "weak/{}/outputs"
}


def true_miou(inputs: segtrust.Inputs) -> float:
    """Over all pixels, as benchmarks have it."""
    dataset = replace(inputs._open(), checks_labels=False)
    iou = true_iou(sum(true_counts(build_graph(source.load()), dataset.spec.n_classes) for source in dataset))
    return float(np.nanmean(iou[np.arange(len(iou)) != dataset.spec.background]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--part", help="by default held and new")
    arguments = parser.parse_args()
    for name, rival in RIVALS.items():
        for part in [arguments.part] if arguments.part else workloads.parts(arguments.root, name):
            own = workloads.inputs(arguments.root, name, part)
            pair = own, replace(own, outputs=arguments.root / rival.format(part))
            best = segtrust.rank([replace(each, labels=None) for each in pair])[0]
            gap, sign = best["differences"][0], -1 if best["position"] else 1
            lead, (low, high) = 100 * sign * gap["difference"], sorted(100 * sign * gap[end] for end in ("low", "high"))
            truth = 100 * (true_miou(pair[0]) - true_miou(pair[1]))
            print(f"{name}/{part}: true lead {truth:+.1f}; rank {lead:+.1f} ({low:+.1f} to {high:+.1f})", flush=True)


if __name__ == "__main__":
    main()

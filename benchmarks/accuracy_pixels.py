"""How well each pixel score finds wrong pixels: on held frames, under corruption, and with further heatmaps.

python -m benchmarks.accuracy_pixels WORKLOADS [table] [readout] [shift] [additions] [others] [--keep DIR]

With --keep, fitted models are stored in DIR and used again.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import segtrust
from benchmarks.corruptions import CORRUPTIONS, paste_objects
from segtrust._learn.logistic import sigmoid
from segtrust._learn.perceptron_training import Examples, train
from segtrust.cli.compare_pixels import show
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.metrics.pixels import PixelMetrics
from segtrust.metrics.segments import auroc, r2
from segtrust.pixels.method import uniform_pixels
from segtrust.pixels.qipf.probes import READOUT_WIDTHS
from segtrust.pixels.softmax import softmax_maps
from tests.conftest import SHARED

VOID, SEVERITY = 11, 3


class Bench:
    def __init__(self, workloads: Path, keep: Path) -> None:
        self.workloads, self.keep, self.bank = workloads, keep, workloads / "strong" / "bank" / "outputs"

    def folders(self, part: str, workload: str = "strong") -> list[Path]:
        return [self.workloads / workload / part / name for name in ("outputs", "labels", "images")]

    def frames(self, part: str, step: int = 1):
        return (source.load() for source in open_dataset(*self.folders(part), Conventions(VOID))[::step])

    def qipf(self, scope: str, readout: str) -> segtrust.QIPF:
        """The two defaults without labels see the bank alone. The others choose their factor on the labels of fit."""
        if not (path := self.keep / f"{scope}-{readout}.qipf").exists():
            qipf = segtrust.QIPF(scope, readout=readout)
            if readout in ("contrast", "potential"):
                qipf.fit(self.bank).save(path)
            else:
                qipf.fit(*self.folders("fit")[:2], ignore=VOID, bank=self.bank).save(path)
        return segtrust.QIPF.load(path)

    def estimator(self, workload: str = "strong", addition: str = "plain", **options) -> segtrust.QualityEstimator:
        if not (path := self.keep / f"{workload}-{addition}.segtrust").exists():
            ignore = None if workload == "hippocampus" else VOID
            segtrust.QualityEstimator().fit(*self.folders("fit", workload), ignore, quiet=True, **options).save(path)
        return segtrust.load(path)

    def table(self) -> None:
        methods = {name: name for name in ("softmax", "entropy", "margin", "logit", "energy", "temperature", "ddu")}
        choices = "class:contrast class:potential class:learned class:mode patch:mode pixel:mode"
        qipfs = {f"qipf:{choice}": self.qipf(*choice.split(":")) for choice in choices.split()}
        for name, qipf in qipfs.items():
            print(f"{name}: factor {qipf.factor}, offsets {qipf.offsets.min():.1g} to {qipf.offsets.max():.1g}")
        outputs, labels, images = self.folders("held")
        found = segtrust.compare_pixels(
            *self.folders("fit"),
            VOID,
            methods=methods | qipfs | {"p_error": self.estimator()},
            test_outputs=outputs,
            test_labels=labels,
            test_images=images,
            bank=self.bank,
            ensemble=self.folders("fit", "weak")[:1],
            test_ensemble=self.folders("held", "weak")[:1],
        )
        show(found.table)
        found.curves_plot().savefig(self.keep / "patch_curves.png")
        found.maps_plot().savefig(self.keep / "segment_maps.png")

    def readout(self) -> None:
        """Which of the learned read-out's inputs do the work, on 2,000 pixels of each frame."""
        qipf, sets = self.qipf("class", "learned"), []
        for part in ("fit", "held"):
            rows = []
            for number, frame in enumerate(self.frames(part)):
                maps, pixels = softmax_maps(frame), uniform_pixels(frame, 200, number)
                planes = [np.log(maps.doubt), np.log(maps.second), *qipf._with_heatmaps(frame).heatmaps.values()]
                features = np.stack([plane.ravel()[pixels] for plane in planes], 1)
                rows.append((features, *(m.ravel()[pixels] for m in (*maps[:2], maps.predicted != frame.labels))))
            columns = list(map(np.concatenate, zip(*rows, strict=True)))
            sets.append(Examples(*columns, np.ones(len(columns[0]))))
        for name, columns, rival in (("moments", np.s_[2:], 0), ("softmax", np.s_[:2], 1), ("both", np.s_[:], 1)):
            fit, held = (
                e._replace(features=e.features[:, columns].copy(), runner_up=e.runner_up * rival) for e in sets
            )
            metrics = PixelMetrics()
            metrics.add(sigmoid(train(fit, 11, READOUT_WIDTHS, 0)[0].log_odds(*held[:3])), held.wrong)
            print(f"read-out on {name}: {_figures(metrics.summary())}")

    def shift(self) -> None:
        """On every fourth held frame: AUROC for wrong pixels, for corrupted frames, and for pasted pixels."""
        network = segtrust.Network(SHARED / "networks" / "strong.onnx")
        advised = self.estimator(addition="backbone", backbone="dinov2")
        estimator = advised.without()
        methods = {"softmax": segtrust.Softmax(), "energy": segtrust.Softmax("energy")}
        methods |= {"ddu": segtrust.DDU().fit(self.bank)}
        methods |= {f"qipf:{name}": self.qipf("class", name) for name in ("potential", "contrast", "learned")}
        metrics, means = defaultdict(PixelMetrics), defaultdict(list)
        for number, frame in enumerate(self.frames("held", 4)):
            images = {name: spoil(frame.image, SEVERITY, number) for name, spoil in CORRUPTIONS.items()}
            pasted, mask = paste_objects(frame.image, seed=number)
            for case, image in ({"clean": frame.image} | images | {"pasted": pasted}).items():
                scores = frame.scores if case == "clean" else network(image)
                result = estimator.assess(scores, image, pixels=True)
                maps = {name: method.uncertainty(scores) for name, method in methods.items()}
                truth = (mask, None) if case == "pasted" else (result.predicted != frame.labels, frame.labels >= 0)
                maps |= {"p_error": result.p_error, "with backbone": advised.assess(scores, image, True).p_error}
                for name, values in maps.items():
                    metrics[name, case].add(values, *truth)
                    means[name, case].append(values.mean())
        table = defaultdict(dict)
        for (name, case), found in metrics.items():
            table[name][case], table["positives"][case] = map(found.summary().get, ("auroc", "error_rate"))
            if case in CORRUPTIONS:
                both = np.array(means[name, "clean"] + means[name, case])
                table[name][f"{case} frames"] = auroc(np.arange(len(both)) >= len(both) // 2, both)
        print((100 * pd.DataFrame(table).T).round(1).to_string())
        print(
            "average precision and calibration error:",
            {
                key: _figures(m.summary())
                for key, m in metrics.items()
                if key[0] in ("softmax", "p_error", "with backbone")
            },
        )

    def additions(self) -> None:
        """What a QIPF's modes, and the weak network as a second ensemble member, add to the estimator."""
        fit, held = (self.folders(part, "weak")[:1] for part in ("fit", "held"))
        self._evaluate("nothing", self.estimator())
        self._evaluate("QIPF", self.estimator(addition="qipf", qipf=self.qipf("class", "contrast")))
        self._evaluate("ensemble", self.estimator(addition="ensemble", ensemble=fit), ensemble=held)

    def others(self) -> None:
        """The error map without images, and on the other workloads beside their softmax."""
        found = segtrust.evaluate(self.estimator(), *self.folders("held")[:2], pixels=True, resamples=0)
        print(f"strong, without images: {_figures(found.metrics['pixels'])}")
        for workload in ("weak", "hippocampus"):
            estimator, plain = self.estimator(workload), PixelMetrics()
            self._evaluate(workload, estimator, workload)
            for source in estimator._open(segtrust.Inputs(*self.folders("held", workload))):
                maps = softmax_maps(frame := source.load())
                plain.add(maps.doubt, maps.predicted != frame.labels, frame.labels >= 0)
            print(f"{workload}, softmax: {_figures(plain.summary())}")

    def _evaluate(self, title: str, estimator: segtrust.QualityEstimator, workload: str = "strong", **options) -> None:
        found = segtrust.evaluate(estimator, *self.folders("held", workload), pixels=True, resamples=0, **options)
        iou, p_false, estimate = (found.segments[name].to_numpy() for name in ("iou", "p_false", "iou_estimate"))
        segments = f"segments AUROC {100 * auroc(iou == 0, p_false):.1f}, R² {100 * r2(iou, estimate):.1f}"
        print(f"{title}: {segments}; p_error {_figures(found.metrics['pixels'])}", flush=True)


def _figures(summary: dict[str, float]) -> str:
    ranking = f"AUROC {100 * summary['auroc']:.1f}, AP {100 * summary['average_precision']:.1f}"
    return f"{ranking}, calibration error {summary['calibration_error']:.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("parts", nargs="*", default=["table", "readout", "shift", "additions", "others"])
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.parts:
            getattr(Bench(given.workloads, given.keep or Path(scratch)), name)()

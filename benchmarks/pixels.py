"""QIPF beside its reference and beside many passes of a network; the error map; and the pixel metrics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torchmetrics.functional.classification import binary_auroc, binary_average_precision

import segtrust
from benchmarks.timing import Row, median_seconds, peak_bytes, side_by_side
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.metrics.pixels import PixelMetrics
from segtrust.models.protocol import Estimates
from segtrust.pixels.softmax import softmax_maps
from segtrust.segments.graph import build_graph
from tests.conftest import SHARED
from tests.reference import qipf as reference
from tests.scenes import scenes

_CHUNK = 2048  # The reference is fastest at about this many pixels a call.


def reference_modes(qipf: segtrust.QIPF, scores: np.ndarray) -> np.ndarray:
    queries = scores.reshape(len(scores), -1).T.astype(np.float32)
    predicted, modes = queries.argmax(1), np.empty((len(queries), qipf.modes), np.float32)
    for c, (samples, width) in enumerate(zip(qipf.fields.samples, qipf.fields.widths, strict=True)):
        members = np.flatnonzero(predicted == c)
        for chunk in np.split(members, range(_CHUNK, len(members), _CHUNK)):
            with np.errstate(all="ignore"):
                modes[chunk] = reference.modes(queries[chunk], samples.T, float(width), qipf.modes)
    return modes


def _frames(workloads: Path | None, part: str):
    if workloads is None:
        return open_dataset(*scenes(6, classes=11, shape=(360, 480)))
    folders = (workloads / "strong" / part / name for name in ("outputs", "labels", "images"))
    return open_dataset(*folders, Conventions(ignore=11))


def _some(dataset) -> tuple[list, list, list]:
    frames = [source.load() for source in dataset[:: len(dataset) // 6]]
    return [frame.scores for frame in frames], [frame.labels for frame in frames], [frame.image for frame in frames]


def qipf_rows(workloads: Path | None) -> Iterator[Row]:
    (scores, labels, _), frame = _some(_frames(workloads, "fit")), _frames(workloads, "held")[0].load()
    plain, learned = segtrust.QIPF().fit(scores), segtrust.QIPF().fit(scores, labels, ignore=-1)
    theirs = median_seconds(lambda: reference_modes(plain, frame.scores))
    for name, work in (
        ("12 moments", plain.moments),
        ("contrast", plain.uncertainty),
        ("learned", learned.uncertainty),
    ):
        ours = median_seconds(lambda work=work: work(frame.scores)), peak_bytes(lambda work=work: work(frame.scores))
        yield Row(f"QIPF, 11×360×480, {name}", ours[0], "the reference in float32 chunks", theirs, ours[1])
    if (path := SHARED / "networks" / "strong.onnx").exists():
        network, ours = segtrust.Network(path), median_seconds(lambda: plain.moments(frame.scores))
        network(frame.image)
        for count, what in ((8, "ensemble members"), (100, "dropout passes, without the masks' own cost")):
            passes = (network(frame.image) for _ in range(count))
            theirs = median_seconds(lambda passes=passes: segtrust.disagreement(passes), 0, warm_up=False)
            yield Row("QIPF, 12 moments", ours, f"{count} {what}", theirs)


def error_map_rows(workloads: Path | None) -> Iterator[Row]:
    estimator = segtrust.QualityEstimator("linear").fit(*_some(_frames(workloads, "fit")), ignore=-1, quiet=True)
    frame = _frames(workloads, "held")[0].load()
    graph, segments = build_graph(frame), estimator._assess_frame(frame).segments
    estimates = Estimates(segments.p_false.to_numpy(), segments.iou_estimate.to_numpy())
    yield side_by_side(
        "p_error alone, 11×360×480",
        lambda: estimator._fitted.error_map.predict(frame, graph, estimates),
        "1 − top probability in NumPy",
        lambda: 1 - 1 / np.exp((logits := frame.scores.astype(np.float32)) - logits.max(0)).sum(0),
    )


def metric_rows(workloads: Path | None) -> Iterator[Row]:
    frames = []
    for source in _frames(workloads, "held"):
        maps = softmax_maps(frame := source.load())
        frames.append((maps.doubt.copy(), maps.predicted != frame.labels, frame.labels >= 0))
    scores, wrong = (np.concatenate([frame[part][frame[2]] for frame in frames]) for part in (0, 1))
    tensors = torch.from_numpy(scores), torch.from_numpy(wrong).long()

    def ours() -> dict[str, float]:
        metrics = PixelMetrics()
        for frame in frames:
            metrics.add(*frame)
        return metrics.summary()

    peers = {
        "scikit-learn": lambda: (roc_auc_score(wrong, scores), average_precision_score(wrong, scores)),
        "torchmetrics": lambda: [f(*tensors, validate_args=False) for f in (binary_auroc, binary_average_precision)],
    }
    seconds, name = min((median_seconds(peer, 0, warm_up=False), name) for name, peer in peers.items())
    task = f"five pixel metrics, {len(scores) / 1e6:.0f} million pixels"
    yield Row(task, median_seconds(ours), f"AUROC and AP by {name}", seconds, peak_bytes(ours))


def rows(workloads: Path | None) -> Iterator[Row]:
    for part in (qipf_rows, error_map_rows, metric_rows):
        yield from part(workloads)

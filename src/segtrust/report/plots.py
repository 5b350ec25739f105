"""Plots of an evaluation and of an architecture search. They take tables and return Matplotlib figures."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from segtrust.io.atomic import writing
from segtrust.metrics.calibration import calibration_error, reliability
from segtrust.metrics.frames import risk_coverage
from segtrust.metrics.segments import Ranking, auroc_of_counts, r2, spearman

_MOST_DOTS = 20_000
_TOP_TRIALS = 80


def save(figure: Figure, path: str | Path) -> None:
    """Write the figure, whole or not at all."""
    with writing(path) as temporary:
        figure.savefig(temporary, dpi=130)


def _unit_square(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((5, 5), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect=1)
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    return figure, axes


def roc_plot(segments: pd.DataFrame) -> Figure:
    """The ROC curve of `p_false`, with and without the specks."""
    figure, axes = _unit_square(
        "Finding false segments", "share of right segments flagged", "share of false ones found"
    )
    for name, rows in (("all segments", segments), ("50 pixels and more", segments[segments["size"] >= 50])):
        counts = Ranking(rows.iou.to_numpy() == 0, rows.p_false.to_numpy()).counts()
        if counts.sum(1).all():
            found, flagged = np.pad(counts.cumsum(1) / counts.sum(1, keepdims=True), ((0, 0), (1, 0)))
            axes.plot(flagged, found, label=f"{name}: AUROC {auroc_of_counts(counts):.3f}")
            axes.legend(loc="lower right")
    return figure


def scatter_plot(segments: pd.DataFrame) -> Figure:
    """Each segment's true IoU over its estimate."""
    score = r2(segments.iou.to_numpy(), segments.iou_estimate.to_numpy())
    figure, axes = _unit_square(f"Segments, drawn by size: R² {score:.3f}", "estimated IoU", "true IoU")
    dots = segments.iloc[:: len(segments) // _MOST_DOTS + 1]
    axes.scatter(dots.iou_estimate, dots.iou, 1 + np.log10(dots["size"]) ** 2, alpha=0.25, linewidths=0)
    return figure


def reliability_plot(segments: pd.DataFrame) -> Figure:
    """The share of false segments in each bin of `p_false`."""
    false, p_false = segments.iou.to_numpy() == 0, segments.p_false.to_numpy()
    figure, axes = _unit_square(f"Calibration error {calibration_error(false, p_false):.3f}", "p_false", "share")
    count, expected, observed = reliability(false, p_false)
    axes.stairs(
        count / max(count.sum(), 1), np.linspace(0, 1, len(count) + 1), fill=True, color="0.85", label="segments in bin"
    )
    used = count > 0
    axes.plot(expected[used] / count[used], observed[used] / count[used], "o-", label="false among them")
    axes.legend(loc="upper left")
    return figure


def frames_plot(frames: pd.DataFrame) -> Figure:
    """Each frame's true mIoU over its estimate."""
    frames = frames.dropna(subset=["miou", "miou_estimate"])
    score = spearman(frames.miou.to_numpy(), frames.miou_estimate.to_numpy())
    figure, axes = _unit_square(f"Frames: Spearman {score:.3f}", "estimated mIoU", "true mIoU")
    axes.scatter(frames.miou_estimate, frames.miou, 14, alpha=0.6, linewidths=0)
    return figure


def risk_coverage_plot(frames: pd.DataFrame) -> Figure:
    """What is left of the error if only the best rated frames are accepted."""
    frames = frames.dropna(subset=["miou"])
    figure = Figure((5, 5), layout="constrained")
    axes = figure.add_subplot(
        title="Risk against coverage", xlabel="share of frames accepted", ylabel="1 − true mIoU among them", xlim=(0, 1)
    )
    orders = {"segtrust": ("miou_estimate", "-"), "soft IoU": ("soft_miou", "-"), "by the truth": ("miou", ":")}
    for name, (column, style) in orders.items() if len(frames) else ():
        risks = risk_coverage(frames.miou.to_numpy(), frames[column].to_numpy())
        axes.plot(np.arange(1, len(risks) + 1) / len(risks), risks, style, label=f"{name}: area {risks.mean():.3f}")
        axes.legend(loc="lower right")
    return figure


def search_plot(trials: pd.DataFrame, metric: str) -> Figure:
    """The four panels of the paper's figure 3: all trials by rank, then what the best 80 are made of."""
    ranked = trials.dropna(subset="score").sort_values("score", ascending=False, ignore_index=True)
    top = ranked.head(_TOP_TRIALS)
    figure = Figure((10, 7.5), layout="constrained")
    figure.suptitle(f"The best {len(top)} of {len(trials)} architectures")
    ranks, depths, rates, widths = figure.subplots(2, 2).flat

    for outcome, rows in ranked.groupby("outcome"):
        ranks.plot(rows.index + 1, rows.score, "o", markersize=4, label=outcome)
    ranks.set(title="(a) Score by rank", xlabel="rank", ylabel=f"validation {metric}")
    depths.hist([top.graph_layers, top.depth], np.arange(6) - 0.5, label=["graph layers", "all layers"])
    depths.set(title="(b) Depth", xlabel="layers", xticks=range(5))
    rates.hist(top.rate, np.geomspace(0.001, 0.2, 16))
    rates.set(title="(c) Learning rate", xlabel="learning rate", xscale="log")
    neurons = top.filter(like="width_").rename(columns=lambda name: name.replace("width_", "layer "))
    for name, column in neurons.assign(total=neurons.sum(axis=1)).items():
        widths.hist(column.dropna(), np.arange(0, 1201, 50), histtype="step", linewidth=1.5, label=name)
    widths.set(title="(d) Width", xlabel="neurons")

    for axes in (depths, rates, widths):
        axes.set_ylabel("architectures")
    for axis in (ranks.xaxis, depths.yaxis, rates.yaxis, widths.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    for axes in (ranks, depths, widths):
        axes.legend()
    return figure

"""Draw the README's picture: segtrust demo && python docs/demo_picture.py segtrust-demo docs/demo.png"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

import segtrust
from segtrust.report.colours import ERROR, QUALITY, ramp

demo, target = map(Path, sys.argv[1:])
frame = pd.read_csv(demo / "frames.csv")["frame"].iloc[0]  # The one that segtrust rates worst.
new = demo / "synthetic" / "new"
scores, labels = new / "outputs" / f"{frame}.npy", np.asarray(Image.open(new / "labels" / f"{frame}.png"))
result = segtrust.load(demo / "demo.segtrust").assess(scores, new / "images" / f"{frame}.png", pixels=True)
estimated_iou, true_iou = result.segments["iou_estimate"].to_numpy(), segtrust.segment_graph(scores, labels).iou

quality, error = (ListedColormap(ramp(stops) / 255) for stops in (QUALITY, ERROR))
panels = [
    ("A synthetic scene", result.image, None),
    ("segtrust, without labels: each segment's IoU", estimated_iou[result.segment_map], quality),
    ("segtrust, without labels: chance of a wrong pixel", result.p_error, error),
    ("A tiny network's prediction", result.spec.class_colours[result.predicted], None),
    ("The truth: each segment's IoU", true_iou[result.segment_map], quality),
    ("The truth: wrong pixels", result.predicted != labels, error),
]
figure = Figure((12, 5.6), dpi=100, layout="compressed")
for axes, (title, values, colours) in zip(figure.subplots(2, 3).flat, panels, strict=True):
    drawn = axes.imshow(values, colours, vmin=0, vmax=1, interpolation="nearest" if colours else "bilinear")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_title(title, fontsize=10)
    if colours:
        figure.colorbar(drawn, cax=axes.inset_axes((1.02, 0, 0.03, 1)), ticks=[0, 1])
figure.savefig(target, bbox_inches="tight", pil_kwargs={"optimize": True})

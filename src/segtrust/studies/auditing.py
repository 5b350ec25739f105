"""`audit`: likely mistakes in the labels, ranked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from segtrust._learn.folds import FOLDS, assign_folds, group_numbers
from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.progress import track
from segtrust._runtime.types import Classes, Groups, Outputs, PerFrame
from segtrust.auditing.cells import cut
from segtrust.auditing.regions import Search, find_regions
from segtrust.auditing.suspicion import Findings, examine, rank_mistakes
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.pairing import absolute
from segtrust.decisions.focus import EVERYTHING, Focus
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import Location
from segtrust.io.names import readable
from segtrust.opinions.advice import Advice
from segtrust.studies.audit_files import AuditFiles

_ROUNDS = 500  # Of planting, in all frames together: about 1,500 examples for the regression's 33 features.
_PLANTED_FRAMES = 100  # Rounds are spread over about so many frames, since preparing one takes time.
_MOST_ROUNDS = 25  # In one frame, beyond which its few objects only repeat.


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Likely mistakes, likeliest first. A `score` runs from 0 to 1, and a higher one is more suspect."""

    regions: pd.DataFrame
    """frame, score, label, predicted, label_name, predicted_name, size, box."""
    frames: pd.DataFrame
    """frame, the score of its most suspect region, and how many of its regions score above 0.5."""
    _dataset: Dataset
    _search: Search
    _rows: dict[str, tuple[int, np.ndarray]]
    """For each frame, its place in the dataset and the row of each of its disagreements."""
    _pixels: dict[str, int]
    """Each frame's size."""

    def region_map(self, frame: str) -> np.ndarray:
        """Each pixel's row in `regions`, or -1. The frame is read again."""
        return self._read(frame)[2]

    def save(self, folder: Location, crops: int = 50, exports: Sequence[str] = (), focus: Focus = EVERYTHING) -> str:
        """Write both tables and the review page.

        Parameters
        ----------
        folder : path
        crops : int
            So many frames get pictures on the page, and so many regions a PNG, three a frame at most.
        exports : sequence of str
            Any of "cvat", "label-studio", "slicer" and "gpkg". They hold the labels, with the suspect regions apart.
        focus : Focus, optional
            What to export. By default, the frames that have a suspect region.

        Returns
        -------
        str
            The page's path.
        """
        if crops < 0:
            raise InputError(f"crops is a number of regions, 0 or more, not {crops}.")
        files = AuditFiles(self.regions, self.frames, self._dataset, self._read, self.summary(), self._pixels)
        return files.write(absolute(folder), crops, exports, focus)

    def _read(self, name: str) -> tuple[Frame, np.ndarray, np.ndarray]:
        """A frame, its prediction and its region map."""
        if name not in self._rows:
            raise InputError(f"There is no frame {name!r}. Give a name from the column `frame`.")
        place, rows = self._rows[name]
        cells = cut(frame := self._dataset[place].load())
        regions = find_regions(cells, cells.labels, self._search)
        if len(regions.sizes) != len(rows):
            raise InputError(f"{frame.origin} or its labels changed since the audit. Run it again.")
        row_of_cell = np.append(rows, -1)[regions.of_cell]
        return frame, cells.painted(cells.predicted, frame.shape), cells.painted(row_of_cell, frame.shape)

    def summary(self) -> str:
        """One line: how many regions are suspect, and in how many frames."""
        suspect = self.frames["suspect"]
        return f"Regions that score above 0.5: {suspect.sum():,}, in {(suspect > 0).sum():,} of {len(suspect):,} frames"

    def __repr__(self) -> str:
        return f"Audit({self.summary()})"


def audit(
    outputs: Outputs | Inputs,
    labels: PerFrame | None = None,
    images: PerFrame | None = None,
    ignore: int | Sequence[int] | None = None,
    groups: Groups | None = None,
    *,
    backbone: Location | None = None,
    min_size: int = 10,
    unlabelled: bool = False,
    seed: int = 0,
    classes: Classes | None = None,
    background: int | None = None,
    layout: str | None = None,
    kind: str | None = None,
    size: Sequence[int] | None = None,
    threshold: float | None = None,
) -> Audit:
    """Find likely mistakes in labels: the regions where a trusted prediction and the label disagree.

    Parameters
    ----------
    outputs, labels, images, ignore, groups : as for `QualityEstimator.fit`
        Frames that the network never trained on. Without a backbone, images serve only the pictures.
    backbone : str or path, optional
        As for `QualityEstimator.fit`. Its opinion of the images tells a wrong label from a wrong network.
    min_size : int, default 10
        Disagreements of fewer pixels are left out.
    unlabelled : bool, default False
        Also look for objects that were left unlabelled.
    seed : int, default 0
        The same seed and data give the same result.
    classes, background, layout, kind, size, threshold : optional
        How to read the frames; see `Conventions`.

    Returns
    -------
    Audit
        The tables `regions` and `frames`, most suspect first. Their `score` runs from 0 to 1, and higher is more
        suspect. `region_map(frame)` gives each pixel's row in `regions`, and `save(folder)` writes a page of pictures.

    Examples
    --------
    >>> found = segtrust.audit("new/outputs", "new-labels")
    >>> first = found.regions[["frame", "score", "label", "predicted", "box"]].head()
    """
    if min_size < 1 or seed < 0:
        raise InputError(f"min_size must be 1 or more and seed 0 or more, not {min_size} and {seed}.")
    options = Conventions(ignore, layout, kind, classes, background, size, threshold)
    inputs = gather_inputs(outputs, labels, images, groups=groups, conventions=options)
    # A single frame whose labels are flipped is what the audit is to find, so it must not stop the run.
    dataset = replace(inputs._require_labels("An audit")._open(), checks_labels=False)
    units, with_opinions = group_numbers(dataset.names, dataset.groups), dataset
    if advice := Advice.checked(dataset, backbone):
        with_opinions = advice.teach(dataset.keeping_scores(), units, seed)[1]
    background = dataset.spec.background
    search = Search(int(min_size), bool(unlabelled), -1 if background is None else int(background))
    step = max(len(dataset) // _PLANTED_FRAMES, 1)
    rounds = min(round(_ROUNDS * step / len(dataset)), _MOST_ROUNDS)

    def examine_frame(place: int) -> tuple[Findings, int]:
        frame = with_opinions[place].load()
        if frame.labels is None:
            raise InputError(f"{frame.origin} has no labels. An audit needs them for every frame.")
        rng = np.random.default_rng((seed, place))
        return examine(frame, search, 0 if place % step else rounds, rng), frame.labels.size

    examined = track(bounded_map(examine_frame, range(len(dataset))), "Auditing", len(dataset))
    findings, sizes = zip(*examined, strict=True)
    columns, rows = rank_mistakes(findings, assign_folds(units, FOLDS))
    names = [readable(name) for name in dataset.names]
    regions, frames = _tables(columns, np.array(names, object), dataset.spec.class_names)
    rows_by_name, pixels = dict(zip(names, enumerate(rows), strict=True)), dict(zip(names, sizes, strict=True))
    return Audit(regions, frames, dataset, search, rows_by_name, pixels)


def _tables(columns: dict[str, Any], names: np.ndarray, classes: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Audit.regions` and `Audit.frames`, from the columns of `rank_mistakes`."""
    place, score, worst = columns["frame"], columns["score"], np.zeros(len(names))
    class_names = np.array([*classes, "unlabelled"], object)  # The last one is that of -1.
    starts, stops = columns["box"].transpose(1, 2, 0).tolist()
    regions = {
        "frame": names[place],
        "score": score,
        "label": columns["label"],
        "predicted": columns["predicted"],
        "label_name": class_names[columns["label"]],
        "predicted_name": class_names[columns["predicted"]],
        "size": columns["size"],
        "box": list(zip(*starts, *stops, strict=True)),
    }
    np.maximum.at(worst, place, score)
    frames = {"frame": names, "score": worst, "suspect": np.bincount(place[score > 0.5], minlength=len(names))}
    by_score = pd.DataFrame(frames).sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return pd.DataFrame(regions), by_score

"""Assessment: what an estimator says of one frame."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.frame import UNLABELLED
from segtrust.data.spec import InputSpec
from segtrust.decisions.cleaning import cleaned
from segtrust.decisions.guarantee import Threshold
from segtrust.decisions.verdicts import PassMark
from segtrust.estimator.fit import fit_again
from segtrust.estimator.missed import MissedObjects
from segtrust.segments.proposals import Misses

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Quality estimates for one frame: its pixels, segments and classes.

    The background, if there is one, is in no class table or mean. The result holds no reference to the scores.
    """

    segment_map: np.ndarray
    """Each pixel's row in `segments`, or -1 where there is no data."""
    predicted: np.ndarray
    """Each pixel's class, or -1."""
    segment_columns: dict[str, np.ndarray]
    class_columns: dict[str, np.ndarray]
    miou: float
    """The estimated mean IoU over the classes that are predicted or truly there.

    An empty prediction is wholly right if nothing is there, so its estimate rises with `p_nothing`.
    """
    dice: float
    """The same for Dice."""
    p_nothing: float
    """For an empty prediction, the probability that nothing is there. For any other, 0."""
    expected_error: float
    """The expected share of wrong pixels."""
    soft_iou: float
    """The baseline for `miou`: the predicted classes' mean IoU with the probabilities in place of labels."""
    soft_dice: float
    mean_entropy: float
    drift: float
    """How unlike the fitting frames this one is. Above 1, the estimates may not hold."""
    descriptor: np.ndarray
    """What the frame looks like, for drift and for finding near-duplicates."""
    trait_offsets: np.ndarray
    blank: bool
    """These two are what the drift test of a whole folder needs of the frame."""
    p_error: np.ndarray | None
    """With pixels=True, each pixel's probability of being wrong."""
    edges: np.ndarray
    centres: np.ndarray
    image: np.ndarray | None
    spec: InputSpec
    reasons: Callable[[Sequence[int] | np.ndarray], list[list[str]]]
    """For some rows of `segments`, what most lowered their rating."""
    missed_objects: MissedObjects | None
    repaired_classes: np.ndarray
    repaired_pixels: np.ndarray | None
    """These three are behind `missed` and `repaired`."""
    lacks: tuple[str, ...]
    """The estimator's sources of second opinions that this frame was rated without, such as "backbone"."""
    true_misses: Misses | None = None
    """With labels, the objects that were missed, and which of them each proposal found."""
    true_miou: float | None = None
    true_dice: float | None = None
    """With labels, the truth: 1 if nothing is predicted and nothing is there, and NaN if they cover no prediction."""
    true_counts: np.ndarray | None = None
    """With labels, (3, classes): the labelled pixels that are hits, that are predicted, and that belong to each."""

    @cached_property
    def segments(self) -> "pd.DataFrame":
        """A row for each segment. A higher `p_false` is worse, and a higher `iou_estimate` better."""
        return with_boxes(self.segment_columns)

    @cached_property
    def missed(self) -> "pd.DataFrame":
        """A row for each place where an object may have been missed, likeliest first: class, size, box, `p_missed`.

        An object is missed if it has 30 pixels or more, and none of them is predicted as its class.
        """
        return with_boxes(self._missed_objects.columns())

    @property
    def expected_missed(self) -> np.ndarray:
        """For each class, how many objects are expected to be missed in this frame, proposed or not."""
        return self._missed_objects.expected()

    @property
    def _missed_objects(self) -> MissedObjects:
        if self.missed_objects is None:
            raise fit_again("find missed objects")
        return self.missed_objects

    def repaired(self) -> np.ndarray:
        """The best mask that segtrust can make, as a start for labellers. It carries no promise.

        With second opinions, disputed pixels go by a weighted vote. Without, whole segments may change their class.
        Where validation in `fit` showed no gain, it is the network's own mask. On a drifted frame, the network keeps
        most of the vote, and no segment changes its class.

        Returns
        -------
        numpy.ndarray
            Each pixel's class as int16, or -1 where there is no data.
        """
        if self.repaired_pixels is not None:
            return self.repaired_pixels.copy()
        return np.append(self.repaired_classes, UNLABELLED).astype(np.int16)[self.segment_map]

    @cached_property
    def classes(self) -> "pd.DataFrame":
        """A row for each class that is predicted, or likely to be there and missed."""
        import pandas as pd

        return pd.DataFrame(self.class_columns, copy=False)

    @property
    def drifted(self) -> bool:
        return self.drift > 1

    @property
    def class_names(self) -> list[str]:
        return self.spec.class_names

    def cleaned(self, threshold: Threshold, fill: str = "unlabelled", *, despite_drift: bool = False) -> np.ndarray:
        """The prediction without the segments that a threshold rejects.

        Parameters
        ----------
        threshold
            What `QualityEstimator.threshold` gave.
        fill : {"unlabelled", "runner_up"}
            What a rejected segment becomes: -1, or its second likeliest class.
        despite_drift : bool
            Clean a drifted frame too, without the threshold's promise. Otherwise nothing of it is kept: every pixel
            is -1, and a warning says why.

        Returns
        -------
        numpy.ndarray
            Each pixel's class, as int16.
        """
        mask = cleaned(self.segment_map, self.segment_columns, len(self.class_names), threshold, fill)
        return np.full_like(mask, UNLABELLED) if self._withholds("nothing of it is kept", despite_drift) else mask

    def verdicts(self, mark: PassMark, *, despite_drift: bool = False) -> tuple[str | None, "pd.DataFrame"]:
        """Whether the frame, and each of its classes, may pass or needs review.

        Parameters
        ----------
        mark : PassMark
            What `QualityEstimator.pass_mark` gave.
        despite_drift : bool
            Judge a drifted frame too, without the promise. Otherwise its verdicts are None, and a warning says why.

        Returns
        -------
        case : {"pass", "review", None}
        classes : pandas.DataFrame
            `classes` with the column `verdict`.
        """
        if self._withholds("it gets no verdict", despite_drift):
            return None, self.classes.assign(verdict=None)
        return mark.of_case(self.dice), self.classes.assign(verdict=mark.of_structures(self.class_columns))

    def _withholds(self, what: str, despite_drift: bool) -> bool:
        check_promise(self.lacks)
        if withholds := self.drifted and not despite_drift:
            logging.getLogger("segtrust").warning(
                "This frame is unlike the fitting data (drift %.2f). The promise does not hold there, so %s. "
                "Review it, or pass despite_drift=True to do without the promise.",
                self.drift,
                what,
            )
        return withholds

    def figure(self, slice_index: int | None = None, figure: "Figure | None" = None) -> "Figure":
        """Prediction, quality and graph as a Matplotlib figure. Of a volume, by default the most doubtful slice."""
        from segtrust.report.picture import draw

        return draw(
            self.segment_map,
            self.segment_columns,
            self.class_names,
            self.spec.class_colours,
            image=self.image,
            p_error=self.p_error,
            edges=self.edges,
            centres=self.centres,
            title=self._headline(),
            slice_index=slice_index,
            figure=figure,
        )

    def show(self, slice_index: int | None = None) -> None:
        """Open `figure()` in a window, or below a notebook's cell."""
        from matplotlib import pyplot

        self.figure(slice_index, pyplot.figure())
        pyplot.show()

    def _repr_png_(self) -> bytes:
        from segtrust.report.picture import png

        return png(self.figure())

    def _headline(self) -> str:
        warning = "unlike the fitting data; " if self.drifted else ""
        return f"{warning}{len(self.centres)} segments, estimated mIoU {self.miou:.2f}"

    def __repr__(self) -> str:
        return f"Assessment({self._headline()})"


def check_promise(lacks: Sequence[str]) -> None:
    """A threshold belongs to the opinions that it was found with."""
    if lacks:
        call = f"estimator.without({', '.join(map(repr, lacks))})"
        raise InputError(
            f"This is rated without the estimator's {' and '.join(lacks)}, so its thresholds and pass marks do not "
            f"hold here. Give what fit had, or take both the promise and the results from {call}."
        )


def with_boxes(columns: dict[str, np.ndarray]) -> "pd.DataFrame":
    import pandas as pd

    boxes = np.fromiter(map(tuple, columns["box"].tolist()), object, len(columns["box"]))
    return pd.DataFrame(columns | {"box": boxes}, copy=False)


def pool_classes(tables: Iterable["pd.DataFrame"]) -> "pd.DataFrame":
    """Each class's estimated IoU and Dice over all pixels of many frames, from their `classes` or earlier pools."""
    import pandas as pd

    rows = pd.concat(tables).astype({"iou_estimate": float, "union_estimate": float})
    rows["iou_estimate"] *= rows["union_estimate"]
    sizes = ["size"] + ["size_mm3"] * bool("size_mm3" in rows and rows["size_mm3"].notna().any())
    pooled = rows.groupby("class", as_index=False)[[*sizes, "iou_estimate", "union_estimate"]].sum()
    iou = pooled["iou_estimate"] = (pooled["iou_estimate"] / pooled["union_estimate"]).fillna(0)
    pooled.insert(len(pooled.columns) - 1, "dice_estimate", 2 * iou / (1 + iou))
    return pooled

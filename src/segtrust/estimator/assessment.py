"""Assessment: what an estimator says of one frame."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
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

    `QualityEstimator.assess` makes it. The tables are `segments`, `classes` and `missed`. Maps have the frame's shape,
    (H, W) or (D, H, W). The background, if there is one, is in no class table or mean.

    Attributes
    ----------
    segment_map : numpy.ndarray
        Each pixel's row in `segments`, or -1 where there is no data.
    predicted : numpy.ndarray
        Each pixel's class, or -1.
    p_error : numpy.ndarray or None
        With `pixels=True`, each pixel's probability of being wrong. Lower is better.
    miou, dice : float
        The estimated mean IoU and Dice over the classes that are predicted or truly there. Higher is better.
        An empty prediction is wholly right if nothing is there, so its estimates rise with `p_nothing`.
    p_nothing : float
        For an empty prediction, the probability that nothing is there. For any other, 0.
    expected_error : float
        The expected share of wrong pixels. Lower is better.
    soft_iou, soft_dice : float
        The baselines for `miou` and `dice`: the predicted classes' means with the probabilities in place of labels.
    mean_entropy : float
        The pixels' mean normalised entropy, a weaker baseline. Lower is more certain.
    drift : float
        How unlike the fitting frames this one is. Above 1, the estimates may not hold.
    descriptor : numpy.ndarray
        A vector of what the frame looks like, for drift and for finding near-duplicates.
    edges : numpy.ndarray
        The pairs of rows in `segments` that touch, (pairs, 2).
    centres : numpy.ndarray
        Each segment's centre in pixels, (segments, 2) or (segments, 3).
    image : numpy.ndarray or None
        The frame's image, if one was given.
    reasons : callable
        From some rows of `segments` to a list for each, of what most lowered its rating.
    lacks : tuple of str
        The estimator's sources of second opinions that this frame was rated without, such as "backbone".

    Notes
    -----
    The result holds no reference to the scores. Its other fields serve segtrust itself:

    - `segment_columns`, `class_columns`, `missed_objects`, `repaired_classes`, `repaired_pixels` and `spec` are behind
      the tables and methods.
    - `trait_offsets` and `blank` are what the drift test of a whole folder needs of the frame.
    - `true_miou`, `true_dice`, `true_counts` and `true_misses` hold the truth where the frame has labels.

    Examples
    --------
    >>> result = segtrust.load("model.segtrust").assess("new/outputs/000.npy")
    >>> worst = result.segments.nlargest(3, "p_false")
    >>> len(result.reasons(worst.id))
    3
    >>> result.segments.iou_estimate.to_numpy()[result.segment_map].shape  # a map of quality
    (48, 64)
    """

    segment_map: np.ndarray
    predicted: np.ndarray
    segment_columns: dict[str, np.ndarray]
    class_columns: dict[str, np.ndarray]
    miou: float
    dice: float
    p_nothing: float
    expected_error: float
    soft_iou: float
    soft_dice: float
    mean_entropy: float
    drift: float
    descriptor: np.ndarray
    trait_offsets: np.ndarray
    blank: bool
    p_error: np.ndarray | None
    edges: np.ndarray
    centres: np.ndarray
    image: np.ndarray | None
    spec: InputSpec
    reasons: Callable[[Sequence[int] | np.ndarray], list[list[str]]]
    missed_objects: MissedObjects | None
    repaired_classes: np.ndarray
    repaired_pixels: np.ndarray | None
    lacks: tuple[str, ...]
    true_misses: Misses | None = None
    """With labels, the objects that were missed, and which of them each proposal found."""
    true_miou: float | None = None
    true_dice: float | None = None
    """With labels, the truth: 1 if nothing is predicted and nothing is there, and NaN if they cover no prediction."""
    true_counts: np.ndarray | None = None
    """With labels, (3, classes): the labelled pixels that are hits, that are predicted, and that belong to each."""

    @cached_property
    def segments(self) -> "pd.DataFrame":
        """A row for each segment: its `id`, `class`, `size`, `box` and estimates.

        `p_false` is the probability that none of its pixels has its class: higher is worse. `iou_estimate` is its
        expected adjusted IoU, with a 90% interval from `iou_low` to `iou_high`: higher is better.
        """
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
        if self.missed_objects is None and self.spec.masks:
            raise InputError("Masks alone show no missed objects. Fit with --backbone, and give the images.")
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

        Examples
        --------
        >>> segtrust.load("model.segtrust").assess("new/outputs/000.npy").repaired().shape
        (48, 64)
        """
        if self.repaired_pixels is not None:
            return self.repaired_pixels.copy()
        return np.append(self.repaired_classes, UNLABELLED).astype(np.int16)[self.segment_map]

    @cached_property
    def classes(self) -> "pd.DataFrame":
        """A row for each class that is predicted, or likely to be there and missed.

        Higher is better in `iou_estimate`, `dice_estimate` and `recall_estimate`. `size_estimate` is the class's true
        size in pixels. Columns that end in `_low` and `_high` are 90% intervals.
        """
        import pandas as pd

        return pd.DataFrame(self.class_columns, copy=False)

    @property
    def drifted(self) -> bool:
        """Whether `drift` is above 1, so that the estimates may not hold."""
        return self.drift > 1

    @property
    def class_names(self) -> list[str]:
        """The name of each class, in the order of the scores."""
        return self.spec.class_names

    def cleaned(self, threshold: Threshold, fill: str = "unlabelled", *, despite_drift: bool = False) -> np.ndarray:
        """The prediction without the segments that a threshold rejects.

        Parameters
        ----------
        threshold : float, IouAtLeast or dict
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

        Examples
        --------
        >>> estimator = segtrust.load("model.segtrust")
        >>> result = estimator.assess("new/outputs/000.npy")
        >>> result.cleaned(estimator.threshold(0.2), fill="runner_up").shape
        (48, 64)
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
            The frame's verdict.
        classes : pandas.DataFrame
            The table `classes` with the column `verdict`.

        Examples
        --------
        >>> estimator = segtrust.load("model.segtrust")
        >>> case, classes = estimator.assess("new/outputs/000.npy").verdicts(estimator.pass_mark(0.6, risk=0.3))
        >>> to_review = classes.query("verdict == 'review'")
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
        """Draw the prediction, its quality and the segment graph.

        Parameters
        ----------
        slice_index : int, optional
            The slice of a volume. By default the most doubtful one.
        figure : matplotlib.figure.Figure, optional
            The figure to draw in. By default a new one.

        Returns
        -------
        matplotlib.figure.Figure
            The drawing.

        Examples
        --------
        >>> segtrust.load("model.segtrust").assess("new/outputs/000.npy").figure().savefig("frame.png")
        """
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
        """Open `figure()` in a window, or below a notebook's cell.

        Parameters
        ----------
        slice_index : int, optional
            The slice of a volume. By default the most doubtful one.

        Examples
        --------
        >>> segtrust.load("model.segtrust").assess("new/outputs/000.npy").show()
        """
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

    boxes = np.fromiter(zip(*columns["box"].T.tolist(), strict=True), object, len(columns["box"]))
    # The constructor's checks would take as long as assessing a small frame of a batch.
    arrays, names = list((columns | {"box": boxes}).values()), _column_index(tuple(columns)).view()
    return pd.DataFrame._from_arrays(arrays, names, pd.RangeIndex(len(boxes)), verify_integrity=False)


@cache
def _column_index(names: tuple[str, ...]) -> "pd.Index":
    import pandas as pd

    return pd.Index(names)


def pool_classes(tables: Iterable["pd.DataFrame"]) -> "pd.DataFrame":
    """Estimate each class's IoU and Dice over all pixels of many frames.

    Parameters
    ----------
    tables : iterable of pandas.DataFrame
        The frames' `Assessment.classes`, or earlier results of this function.

    Returns
    -------
    pandas.DataFrame
        A row for each `class`: its predicted `size`, `iou_estimate`, `dice_estimate` and `union_estimate`. A higher
        IoU or Dice is better.

    Examples
    --------
    >>> estimator = segtrust.load("model.segtrust")
    >>> pooled = segtrust.pool_classes(estimator.assess(f"new/outputs/00{i}.npy").classes for i in range(4))
    >>> pooled["class"].tolist()
    [0, 1, 2, 3]
    """
    import pandas as pd

    rows = pd.concat(tables).astype({"iou_estimate": float, "union_estimate": float})
    rows["iou_estimate"] *= rows["union_estimate"]
    sizes = ["size"] + ["size_mm3"] * bool("size_mm3" in rows and rows["size_mm3"].notna().any())
    pooled = rows.groupby("class", as_index=False)[[*sizes, "iou_estimate", "union_estimate"]].sum()
    iou = pooled["iou_estimate"] = (pooled["iou_estimate"] / pooled["union_estimate"]).fillna(0)
    pooled.insert(len(pooled.columns) - 1, "dice_estimate", 2 * iou / (1 + iou))
    return pooled

"""QualityAccumulator: the estimated quality of all batches of a validation loop together."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.types import Batch
from segtrust.estimator.assessment import Assessment, pool_classes
from segtrust.estimator.quality_estimator import QualityEstimator
from segtrust.estimator.together import pool_frames, reasons_for_drift

_POOLED_COLUMNS = ("class", "size", "iou_estimate", "union_estimate")
_MOST_WAITING = 1000
"""So many frames' class tables are pooled at once, since pooling costs as much as rating twenty tiles."""


class QualityAccumulator:
    """Estimate a network's mIoU over many batches without labels, in the manner of torchmetrics.

    It gives the figures that `assess_folder` gives for the same frames. It keeps sums, and no frame.

    Parameters
    ----------
    estimator : QualityEstimator
        A fitted one.

    Examples
    --------
    >>> import numpy as np
    >>> quality = segtrust.QualityAccumulator(segtrust.load("model.segtrust"))
    >>> for first in (0, 2):
    ...     results = quality.update(np.stack([np.load(f"new/outputs/00{i}.npy") for i in (first, first + 1)]))
    >>> quality.compute()["frames"]
    4
    """

    def __init__(self, estimator: QualityEstimator) -> None:
        if not isinstance(estimator, QualityEstimator) or not estimator.is_fitted:
            raise InputError("Give a fitted QualityEstimator: call its fit, or read one with segtrust.load.")
        self.estimator = estimator
        self.reset()

    def reset(self) -> None:
        """Forget all batches, as at the start of an epoch.

        Examples
        --------
        >>> segtrust.QualityAccumulator(segtrust.load("model.segtrust")).reset()
        """
        self._frames = self._ungrouped = self._flagged = 0
        self._miou_sum, self._groups = 0.0, set[Hashable]()
        self._class_tables: list[dict[str, np.ndarray]] = []
        self._trait_totals: Any = 0
        self._lacks: tuple[str, ...] = ()

    def update(
        self,
        scores: Batch,
        images: Batch | None = None,
        *,
        groups: Iterable[Hashable] | None = None,
        valid: Batch | None = None,
        heatmaps: Mapping[str, Batch] | None = None,
        layout: str | None = None,
        kind: str | None = None,
        size: Sequence[int] | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: float | Sequence[float] | None = None,
        image_std: float | Sequence[float] | None = None,
    ) -> list[Assessment]:
        """Rate a batch, and add it to the sums.

        Parameters
        ----------
        scores : array, tensor or sequence
            Logits or probabilities, (frames, classes, *spatial).
        images : array, tensor or sequence, optional
            Each frame's picture or scan.
        groups : sequence, optional
            Each frame's video or patient. The interval and the drift test count a group as one.
        valid, heatmaps, layout, kind, size, scale, mapping, image_mean, image_std : optional
            As for `QualityEstimator.assess_batch`.

        Returns
        -------
        list of Assessment
            The batch's frames, as `QualityEstimator.assess_batch` gives them.

        Examples
        --------
        >>> quality = segtrust.QualityAccumulator(segtrust.load("model.segtrust"))
        >>> len(quality.update(["new/outputs/000.npy", "new/outputs/001.npy"], groups=["clip", "clip"]))
        2
        """
        results = self.estimator.assess_batch(
            scores,
            images,
            valid=valid,
            heatmaps=heatmaps,
            layout=layout,
            kind=kind,
            size=size,
            scale=scale,
            mapping=mapping,
            image_mean=image_mean,
            image_std=image_std,
        )
        named = None if groups is None else groups.tolist() if hasattr(groups, "tolist") else list(groups)
        if named is not None and len(named) != len(results):
            raise InputError(f"There are {len(results)} frames, but {len(named)} groups. Give a group for each frame.")
        if results:
            self.merge_state(self._of(results, named))
        return results

    def _of(self, results: Sequence[Assessment], groups: list[Hashable] | None) -> QualityAccumulator:
        """The sums of one batch."""
        batch = QualityAccumulator(self.estimator)
        batch._frames, batch._lacks = len(results), _one_way([result.lacks for result in results])
        batch._groups, batch._ungrouped = set(groups or ()), len(results) * (groups is None)
        batch._flagged, batch._miou_sum = sum(each.drifted for each in results), sum(each.miou for each in results)
        batch._class_tables = [{name: each.class_columns[name] for name in _POOLED_COLUMNS} for each in results]
        if test := batch._served._fitted.heads.folder_drift:
            batch._trait_totals = test.totals((each.trait_offsets, each.blank) for each in results)
        return batch

    def merge_state(self, other: QualityAccumulator) -> None:
        """Add the batches of another accumulator, such as that of another process.

        Parameters
        ----------
        other : QualityAccumulator
            One with the same estimator, or a copy of it.

        Examples
        --------
        >>> ours, theirs = (segtrust.QualityAccumulator(segtrust.load("model.segtrust")) for _ in range(2))
        >>> results = theirs.update(["new/outputs/000.npy"])
        >>> ours.merge_state(theirs)
        >>> ours
        QualityAccumulator(frames=1)
        """
        if other.estimator is not self.estimator and other.estimator.fingerprint != self.estimator.fingerprint:
            raise InputError("These accumulators have different estimators, so their sums cannot be merged.")
        self._lacks = _one_way([each._lacks for each in (self, other) if each._frames] or [()])
        self._frames += other._frames
        self._ungrouped += other._ungrouped
        self._groups |= other._groups
        self._flagged += other._flagged
        self._miou_sum += other._miou_sum
        self._trait_totals = self._trait_totals + other._trait_totals
        self._class_tables += other._class_tables
        if len(self._class_tables) > _MOST_WAITING:
            pooled = self._pooled_classes()
            self._class_tables = [{name: pooled[name].to_numpy() for name in _POOLED_COLUMNS}]

    def compute(self) -> dict[str, Any]:
        """Estimate the quality of all frames since the last `reset`.

        Returns
        -------
        dict
            `miou` and `dice` are means over the table `classes`, which pools all pixels; higher is better. The true
            mIoU lies from `miou_low` to `miou_high` with a chance of 90%. `mean_frame_miou` is the mean of the frames'
            own estimates. `drifted` counts those of the `frames` that are unlike the fitting data. If they are so as a
            whole, `folder_drifted` is True, `drift_reasons` says why, and the interval's ends are None.

        Examples
        --------
        >>> quality = segtrust.QualityAccumulator(segtrust.load("model.segtrust"))
        >>> results = quality.update([f"new/outputs/00{i}.npy" for i in range(4)])
        >>> 0 < quality.compute()["miou"] < 1
        True
        """
        if not self._frames:
            raise InputError("There are no frames yet. Call update with a batch first.")
        fitted, frames, groups = self._served._fitted, self._frames, self._ungrouped + len(self._groups)
        classes, means = pool_frames(self._pooled_classes(), fitted, frames, groups, self._miou_sum / frames)
        if reasons := reasons_for_drift(fitted, frames, groups, self._flagged, self._trait_totals):
            means |= {"miou_low": None, "miou_high": None}
        drift = {"drifted": self._flagged, "folder_drifted": bool(reasons), "drift_reasons": reasons}
        return {"frames": frames, **means, **drift, "classes": classes}

    @property
    def _served(self) -> QualityEstimator:
        """The estimator with only the opinions that the frames had."""
        return self.estimator.without(*self._lacks) if self._lacks else self.estimator

    def _pooled_classes(self) -> Any:
        import pandas as pd

        columns = {name: np.concatenate([table[name] for table in self._class_tables]) for name in _POOLED_COLUMNS}
        return pool_classes([pd.DataFrame(columns)])

    def __repr__(self) -> str:
        return f"QualityAccumulator(frames={self._frames})"


def _one_way(lacks: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Frames with and without a second opinion have different calibrations, which no interval covers together."""
    if len(set(lacks)) > 1:
        raise InputError(
            "Some frames had images for the backbone, and others had none. Give them for all, or for none."
        )
    return lacks[0]

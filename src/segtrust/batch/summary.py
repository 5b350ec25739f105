"""What a run over a folder found."""

from dataclasses import dataclass
from typing import Any

from segtrust.batch.record import LIKELY_FALSE
from segtrust.io.names import printable

MOST_PRINTED = 10


@dataclass(frozen=True, repr=False)
class FolderSummary:
    """The result of `assess_folder`. Printing it gives what `segtrust assess` prints."""

    report: str
    """The path of report.html. The tables lie beside it."""
    frames: int
    reused: int
    """Frames that an earlier run had finished."""
    drifted: int
    miou: float
    """The folder's estimated mIoU: the mean of `classes`."""
    classes: Any
    """classes.csv as a pandas table."""
    segments: int
    likely_false: int
    kept: int | None
    """With a threshold, how many of the segments the cleaned masks keep."""
    worst: list[tuple[str, float]]
    """The few frames with the lowest estimated mIoU."""
    label_next: list[str]
    """The frames to label next, if they were asked for."""
    failed: dict[str, str]
    """Each frame that could not be assessed, and why."""

    def __repr__(self) -> str:
        drift = (
            f"DRIFT: {self.drifted:,} of {self.frames:,} frames are unlike the fitting data; their estimates may err."
            if self.drifted
            else "No drift: no frame is unlike the fitting data."
        )
        lowest = self.classes.nsmallest(3, "iou_estimate")[["class_name", "iou_estimate"]].to_numpy()
        lines = [
            drift,
            f"Frames:          {self.frames:,}" + f" ({self.reused:,} from an earlier run)" * bool(self.reused),
            f"Estimated mIoU:  {self.miou:.3f} (mean Dice {self.classes['dice_estimate'].mean():.3f})",
            f"Likely false:    {self.likely_false:,} of {self.segments:,} segments (p_false above {LIKELY_FALSE})",
            self.kept is not None and f"Cleaned masks:   keep {self.kept:,} segments",
            f"Worst classes:   {_listed(lowest)}",
            f"Worst frames:    {_listed(self.worst)}",
            self.label_next and f"Label next:      {', '.join(self.label_next[:3])}; see label_next.csv",
            f"Review page:     {self.report}",
        ]
        return "\n".join(printable(line) for line in lines if isinstance(line, str))

    def failures(self) -> str:
        reasons = [f"  {printable(reason)}" for reason in list(self.failed.values())[:MOST_PRINTED]]
        count = len(self.failed)
        return "\n".join(
            [f"{count:,} of {count + self.frames:,} frames could not be assessed; see failed.csv.", *reasons]
        )


def _listed(pairs: Any) -> str:
    return ", ".join(f"{name} ({value:.2f})" for name, value in pairs)

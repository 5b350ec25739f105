"""What a run over a folder found."""

from dataclasses import dataclass
from typing import Any

from segtrust.io.names import printable
from segtrust.report.views import DOUBTFUL_ABOVE


@dataclass(frozen=True, repr=False)
class FolderSummary:
    """The result of `assess_folder`. Printing it gives what `segtrust assess` prints."""

    report: str
    """The path of report.html. The tables lie beside it."""
    frames: int
    reused: int
    """Frames that an earlier run had finished."""
    drifted: int
    """How many frames are flagged one by one."""
    drift_reasons: list[str]
    """Why the folder as a whole is unlike the fitting data, if it is."""
    miou: float
    """The folder's estimated mIoU: the mean of `classes`, or `mean_frame_miou` if nothing is predicted."""
    miou_low: float | None
    miou_high: float | None
    """A 90% interval for the true mIoU, unless the folder has drifted. A model file of format 1 gives none."""
    dice: float
    mean_frame_miou: float
    """The mean of the frames' estimates, in which a healthy frame counts as right."""
    true_miou: float | None
    true_dice: float | None
    """With labels, the truth."""
    classes: Any
    """classes.csv as a pandas table."""
    segments: int
    likely_false: int
    expected_missed: float | None
    """How many objects are expected to be missed altogether. missed.parquet has the likeliest places."""
    opinions: list[str]
    """The sources of second opinions that the frames were rated with."""
    kept: int | None
    """With a threshold, how many of the segments the cleaned masks keep. None also if drift withheld them all."""
    verdicts: dict[str, Any] | None
    """Unless drift withheld them all: `min_dice`, `risk`, and how many `cases` and `structures` got each."""
    withheld: int
    """How many frames got no cleaned mask or verdict, because of drift."""
    promise_void: bool
    """Whether drifted frames got them all the same, as was asked."""
    worst: list[tuple[str, float]]
    """The few frames with the lowest estimated mIoU."""
    label_next: list[str]
    """The frames to label next, if they were asked for."""
    failed: dict[str, str]
    """Each frame that could not be assessed, and why."""

    @property
    def folder_drifted(self) -> bool:
        """Whether the folder as a whole is unlike the fitting data."""
        return bool(self.drift_reasons)

    def gate(self, fail_under: float | None = None, fail_on_drift: bool = False) -> list[str]:
        """Check the folder for a release.

        Parameters
        ----------
        fail_under : float, optional
            The least mIoU. The whole interval must reach it, and a drifted folder has none that does.
        fail_on_drift : bool
            Fail if the folder has drifted as a whole.

        Returns
        -------
        list of str
            Why the gate fails. It passes if there is no reason.
        """
        if self.folder_drifted and (fail_on_drift or fail_under is not None):
            return ["the folder has drifted" + ", so its estimate cannot vouch for it" * (fail_under is not None)]
        if fail_under is None:
            return []
        if self.miou_low is None:
            return ["an earlier release fitted the model, so there is no interval for the mIoU; fit again"]
        reason = f"the mIoU may be as low as {self.miou_low:.3f} (estimate {self.miou:.3f}), under {fail_under:g}"
        return [] if self.miou_low >= fail_under else [reason]

    def as_dict(self) -> dict[str, Any]:
        """All fields as plain values, which `segtrust assess --json` prints."""
        return vars(self) | {"folder_drifted": self.folder_drifted, "classes": self.classes.to_dict("records")}

    def drift_notice(self) -> list[str]:
        """What has drifted, in a sentence; then what follows from that, and what to do."""
        flagged = f"{self.drifted:,} of {self.frames:,} frames are unlike the fitting data"
        if self.folder_drifted:
            lines = [
                f"DRIFT: this folder is unlike the fitting data: {'; '.join(self.drift_reasons)}.",
                f"Its estimates may err. Taken one by one, {flagged}.",
                "Check that the network and its inputs are as in fit. If so, label frames like these and fit again.",
            ]
        elif self.drifted:
            lines = [f"No drift of the folder as a whole, but {flagged}; their estimates may err."]
        else:
            lines = ["No drift: neither the folder nor a frame is unlike the fitting data."]
        if self.miou_low is None and not self.folder_drifted:
            lines.append("An earlier release fitted this model, so only single frames were tested. Fit again for more.")
        if self.withheld:
            lines.append(
                f"The promise does not hold under drift, so {self.withheld:,} of {self.frames:,} frames get no "
                "cleaned mask or verdict. Review them, or give --despite-drift to have those without the promise."
            )
        if self.promise_void:
            lines.append("As asked, drifted frames got cleaned masks or verdicts. The promise is void for them.")
        return lines

    def __repr__(self) -> str:
        lowest = self.classes.nsmallest(3, "iou_estimate")[["class_name", "iou_estimate"]].to_numpy()
        interval = "" if self.miou_low is None else f", 90% interval {self.miou_low:.3f} to {self.miou_high:.3f}"
        lines = [
            *self.drift_notice(),
            f"Frames:          {self.frames:,}" + f" ({self.reused:,} from an earlier run)" * bool(self.reused),
            f"Estimated mIoU:  {self.miou:.3f}{interval} (mean Dice {self.dice:.3f})",
            self.true_miou is not None and f"True mIoU:       {self.true_miou:.3f} (mean Dice {self.true_dice:.3f})",
            f"Mean of frames:  {self.mean_frame_miou:.3f}",
            f"Likely false:    {self.likely_false:,} of {self.segments:,} segments (p_false above {DOUBTFUL_ABOVE})",
            self.expected_missed is not None
            and f"Likely missed:   {self.expected_missed:,.0f} objects; see missed.parquet",
            self.opinions and f"Second opinions: {', '.join(self.opinions)}",
            self.kept is not None and f"Cleaned masks:   keep {self.kept:,} segments",
            self.verdicts and f"Verdicts:        {self.verdicts_notice()}",
            len(lowest) and f"Worst classes:   {spell_scores(lowest)}",
            f"Worst frames:    {spell_scores(self.worst)}",
            self.label_next and f"Label next:      {', '.join(self.label_next[:3])}; see label_next.csv",
            f"Review page:     {self.report}",
        ]
        return "\n".join(printable(line) for line in lines if isinstance(line, str))

    def verdicts_notice(self) -> str | None:
        """How many passed, and the promise."""
        if not (found := self.verdicts):
            return None
        counts = (
            f"{found[name]['pass']:,} of {sum(found[name].values()):,} {name}" for name in ("cases", "structures")
        )
        promise = f"at most {100 * found['risk']:g}% of those are below a Dice of {found['min_dice']:g}"
        return f"{' and '.join(counts)} pass; {'without a promise' if self.promise_void else promise}"


def spell_scores(pairs: Any) -> str:
    """(name, score) pairs as text."""
    return ", ".join(f"{name} ({value:.2f})" for name, value in pairs)

"""The options that describe a set of frames, as one group that becomes an `Inputs`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from segtrust.cli import options, pixel_options
from segtrust.cli.network_options import Running

if TYPE_CHECKING:
    from segtrust.inputs import Inputs


@dataclass(frozen=True, kw_only=True)
class FrameOptions:
    """What every command takes beside its outputs and labels."""

    images: options.Images = None
    groups: options.Groups = None
    reading: options.Reading
    running: Running

    def inputs(self, outputs: str, labels: str | None, device: str | None = None) -> "Inputs":
        """`device` is where a network runs."""
        from segtrust.inputs import Inputs

        scores, conventions = self.running.outputs(outputs, device), self.reading.conventions()
        return Inputs(scores, labels, self.images, groups=self.groups, conventions=conventions, **self._side_inputs())

    def _side_inputs(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, kw_only=True)
class SideInputOptions(FrameOptions):
    """Also the further inputs that a model can be fitted with."""

    heatmaps: pixel_options.Heatmaps = None
    ensemble: pixel_options.Ensemble = None
    flips: Annotated[
        bool | None, typer.Option(help="Network: also run it on flipped and scaled images. By default as in fit.")
    ] = None
    video: Annotated[
        bool | None, typer.Option(help="A group's frames are consecutive: track segments. By default as in fit.")
    ] = None

    def _side_inputs(self) -> dict[str, Any]:
        return {
            "heatmaps": pixel_options.parse_heatmaps(self.heatmaps),
            "ensemble": self.ensemble or (),
            "flips": self.flips,
            "video": self.video,
        }

"""segtrust rank"""

from typing import Annotated

import typer

from segtrust.cli import network_options as network
from segtrust.cli import options
from segtrust.cli.frame_options import FrameOptions
from segtrust.cli.printing import print_json


def rank(
    outputs: Annotated[
        list[str], typer.Argument(metavar="OUTPUTS...", help="Two or more folders of scores or masks, or networks.")
    ],
    backbone: options.DefaultBackbone = None,
    as_json: options.Json = False,
    device: network.Device = None,
    scheduler: options.Scheduler = None,
    *,
    frames: FrameOptions,
) -> None:
    """Say which of several networks is best, without labels.

    All must have the same frames, whose images are given with --images.
    """
    from segtrust._runtime.progress import showing
    from segtrust.unlabelled.ranking import rank as rank_networks

    with showing():
        given = [frames.inputs(each, None, device) for each in outputs]
        ranking = rank_networks(given, backbone=backbone, scheduler=scheduler)
    for entry in ranking:
        entry["outputs"] = outputs[entry["position"]]
    if as_json:
        print_json(ranking)
    else:
        print(ranking)

"""The options that `check` and `rank` share."""

from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.inputs import Inputs
from segtrust.networks.backbone import NONE, Backbone

DEFAULT_BACKBONE = "dinov2"


def backbone_for(inputs: Inputs, backbone: Any, task: str) -> Backbone | None:
    """The backbone that `task` is to use: by default one if there are images. Inputs that it cannot use are refused."""
    unusable: dict[str, Any] = {
        "labels": inputs.labels is not None,
        "heatmaps": inputs.heatmaps,
        "ensemble": len(inputs.ensemble),
        "passes": inputs.passes,
        "flips": inputs.flips,
        "video": inputs.video,
    }
    if given := [name for name, is_given in unusable.items() if is_given]:
        raise InputError(f"{task} uses no {given[0]}. Leave that out, or use fit and assess.")
    if backbone == NONE or (backbone is None and inputs.images is None):
        return None
    if inputs.images is None:
        raise InputError("The backbone looks at the images. Give them with --images.")
    return backbone if isinstance(backbone, Backbone) else Backbone(backbone or DEFAULT_BACKBONE)

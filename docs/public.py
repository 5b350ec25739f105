"""Which members of the exported classes are public: those are in the API reference, and tests check their help."""

import inspect
from functools import cached_property

import segtrust

# Users never construct these, so their fields are documented as Attributes.
RESULTS = ("Assessment", "PassMark")
# These take or give segtrust's own objects, and only its other modules call them.
INTERNAL = {"learn", "open", "assess_frame", "fitted"}
INTERNAL_TO = {
    "QualityEstimator": "serving reading has_other_weights",
    "Inputs": "require_labels locations",
    "Focus": "checked narrows_frames has_class chooses",
    "Conventions": "amended state restore",
    "Network": "run require_images score_column images_at_once load settings fingerprint as_fitted",
    "PixelMethod": "rate checked_maps require_fit",
    "QIPF": "heatmap_names with_heatmaps state restore",
}


def public_members(name: str) -> list[str]:
    """The methods and properties of an exported class, in the order of its source. A function has none."""
    owners = [owner for owner in getattr(getattr(segtrust, name), "__mro__", ()) if "segtrust" in owner.__module__]
    hidden = INTERNAL.union(*(INTERNAL_TO.get(owner.__name__, "").split() for owner in owners))
    members = {member: value for owner in reversed(owners) for member, value in vars(owner).items()}
    return [
        member
        for member, value in members.items()
        if (inspect.isfunction(value) or isinstance(value, property | cached_property | classmethod))
        and (member == "__call__" or not member.startswith("_"))
        and member not in hidden
    ]

"""Bringing the state of a file from an earlier release up to today's format."""

from typing import Any

import numpy as np

State = dict[str, Any]


def upgraded(state: State, kind: str, version: int) -> State:
    """The state of an "estimator" or a "qipf" that was stored in this format, in today's."""
    if version < 2:
        state = _estimator_from_1(state) if kind == "estimator" else _qipf_from_1(state)
    return state


def _estimator_from_1(state: State) -> State:
    state["extractor"], state["typical"] = state.pop("viewer"), state.pop("sound")
    state["ensemble"]["logit_scale"] = state["ensemble"].pop("boldness")
    state["spec"] = _spec_from_1(state.pop("conventions"))
    state["qipf"] = state["qipf"] and _qipf_from_1(state["qipf"])
    state["heads"], state["fingerprints"] = _heads_from_1(state), None
    state |= {"missed": None, "repair": {"lead": None, "weights": None, "gain": 0.0}}
    state["extractor"]["opinions"] = []
    if state["ensemble"]["spec"] == "default":  # Its p_false was the network's alone.
        for member in state["ensemble"]["members"]:
            member |= {"false_trees": None, "slopes": None, "linear_share": 0.0}
    shared = {name: state.pop(name) for name in ("seed", "network")}
    return shared | {"stages": [state], "advisor": None, "video_groups": None}


def _heads_from_1(state: State) -> State:
    heads = {name: state.pop(name) for name in ("calibrator", "class_model", "calibration", "validation")}
    # Its class model had 11 features, and was all correction and no soft IoU.
    unused = {"slopes": np.zeros(1), "forest": None, "forest_share": 0.0}
    heads["class_model"] |= {"width": 11, "soft": unused, "correction": 1.0, "growth": None}
    calibration, frames = heads["calibration"], heads["validation"]["frames"]
    units = calibration.pop("units")
    if not 0 < units <= 10**7:
        raise ValueError("the number of calibration units is out of range")
    if frames < min(4, units):  # So few frames were cut into tiles, which then counted as units.
        calibration["unit"], units = calibration["unit"] * frames // units, frames
    # Its test took all units to be of one length, and started at these two thresholds.
    calibration |= {"frames": np.ones(units, np.int32), "starts": np.array([[3, 0.15], [10, 0.15]])}
    return heads | dict.fromkeys(("history", "class_intervals", "folder_drift"))


def _qipf_from_1(state: State) -> State:
    state["spec"] = _spec_from_1(state.pop("conventions"))
    return state


def _spec_from_1(old: State) -> State:
    """Format 1 kept the user's options and what `fit` found in one flat record, and knew only one way to resize."""
    table = old["classes"] and old["classes"] | {"channels": [], "regions": []}
    quantised = bool(old["resolution"])
    same = ("dimensions", "nifti_reversed", "background", "mask_values", "image_bands", "image_type", "image_peak")
    return {name: old[name] for name in same} | {
        "options": {name: old[name] for name in ("ignore", "layout", "kind", "size", "threshold")},
        "n_classes": old["class_count"],
        "layout": old["seen_layout"],
        "encoding": [old["seen_kind"], round(1 / old["resolution"]) if quantised else 1, not quantised],
        "resizing": old["zoom"] and ["resize", old["zoom"], None, old["frame_size"]],
        "table": table,
        "by_palette_colour": False,
        "palette": [],
    }

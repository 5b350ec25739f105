"""Bringing the state of a file from an earlier release up to today's format."""

from typing import Any

State = dict[str, Any]


def upgraded(state: State, kind: str, version: int) -> State:
    """The state of an "estimator" or a "qipf" that was stored in this format, in today's."""
    if version < 2:
        state = _estimator_from_1(state) if kind == "estimator" else _qipf_from_1(state)
    return state


def _estimator_from_1(state: State) -> State:
    state["extractor"], state["typical"] = state.pop("viewer"), state.pop("sound")
    state["ensemble"]["logit_scale"] = state["ensemble"].pop("boldness")
    state["conventions"] = _spec_from_1(state["conventions"])
    state["qipf"] = state["qipf"] and _qipf_from_1(state["qipf"])
    return state


def _qipf_from_1(state: State) -> State:
    state["conventions"] = _spec_from_1(state["conventions"])
    return state


def _spec_from_1(old: State) -> State:
    return old | {"n_classes": old["class_count"]}

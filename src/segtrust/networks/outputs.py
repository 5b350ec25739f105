"""A user's OUTPUTS: saved scores, or the network that makes them."""

from collections.abc import Mapping
from typing import Any

from segtrust.data.conventions import NO_OPTIONS, Conventions
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.spec import InputSpec
from segtrust.networks.network import as_network
from segtrust.networks.runners import network_format


def as_outputs(outputs: Any, fitted: Mapping[str, Any] | None = None) -> Any:
    """A `Network` if `outputs` is or names one, and otherwise `outputs` itself.

    `fitted` are the stored settings of the network that a model was fitted on, if it was fitted on one.
    """
    if network_format(outputs) is None:
        return outputs
    network = as_network(outputs)
    return network if fitted is None else network._as_fitted(fitted)


def open_frames(
    outputs: Any,
    labels: Any = None,
    images: Any = None,
    conventions: Conventions | InputSpec = NO_OPTIONS,
) -> Dataset:
    """Saved scores or a network's. Labels that hardly agree with the predictions are refused."""
    return open_dataset(as_outputs(outputs), labels, images, conventions).with_checked_labels()

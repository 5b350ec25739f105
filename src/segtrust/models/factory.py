"""From a name, a spec or a scikit-learn estimator to an unfitted model."""

from typing import Any

from segtrust.models.default import DefaultModel
from segtrust.models.protocol import MetaModel
from segtrust.models.specs import parse
from segtrust.models.tabular import BASELINES, PLUG_IN, TabularModel
from segtrust.models.two_tasks import TwoTaskModel


def new_model(spec: Any, classes: int, image_columns: int) -> MetaModel:
    """An unfitted meta-model from a name, a spec or a scikit-learn estimator."""
    return DefaultModel(classes, image_columns) if is_default(spec) else make_model(spec)


def is_default(spec: Any) -> bool:
    return isinstance(spec, str) and spec == DefaultModel.spec


def make_model(spec: Any) -> TwoTaskModel:
    """Any model but "default". Its `.spec` is text from which this function builds one that can restore its state."""
    if not isinstance(spec, str):
        return TabularModel.plug_in(spec)
    if spec in BASELINES or spec.startswith(PLUG_IN):
        return TabularModel(spec)
    architectures = parse(spec)
    from segtrust.models.graph_networks import GraphNetworks  # Imports PyTorch.

    return GraphNetworks(spec, architectures)

"""From a name, a spec or a scikit-learn estimator to an unfitted model."""

from collections.abc import Sequence
from typing import Any

from segtrust.models.default.model import DefaultModel
from segtrust.models.paper.specs import parse
from segtrust.models.paper.tabular import BASELINES, PLUG_IN, TabularModel
from segtrust.models.paper.two_tasks import TwoTaskModel
from segtrust.models.protocol import MetaModel, Needs


def new_model(spec: Any, n_classes: int, groups: Sequence[str] = ()) -> MetaModel:
    """An unfitted meta-model from a name, a spec or a scikit-learn estimator, for features of these groups."""
    is_default = isinstance(spec, str) and spec == DefaultModel.spec
    return DefaultModel(n_classes, groups) if is_default else make_model(spec)


def needs_of(spec: Any) -> Needs:
    """What the model wants of the frames. A misspelt name is refused here, before any frame is read."""
    return new_model(spec, 2).needs


def make_model(spec: Any) -> TwoTaskModel:
    """Any model but "default". Its `.spec` is text from which this function builds one that can restore its state."""
    if not isinstance(spec, str):
        return TabularModel.plug_in(spec)
    if spec in BASELINES or spec.startswith(PLUG_IN):
        return TabularModel(spec)
    architectures = parse(spec)
    from segtrust.models.paper.graph_networks import GraphNetworks  # Imports PyTorch.

    return GraphNetworks(spec, architectures)

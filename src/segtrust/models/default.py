"""The default meta-model: a gated network on context features, which also estimates each segment's true classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segtrust.models import gated
from segtrust.models.protocol import Estimates
from segtrust.models.stored import checked
from segtrust.models.views import View
from segtrust.segments.context import slot_count

_SCALING_SAMPLE = 8000


class DefaultModel:
    spec = "default"

    def __init__(self, classes: int, image_columns: int) -> None:
        """The last `image_columns` features come from the image, and may be missing."""
        self._classes, self._image_columns = classes, image_columns

    def fit(self, graphs: Sequence[View], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        from segtrust.models.gated_training import train

        step = sum(len(graph.sizes) for graph in graphs) // _SCALING_SAMPLE + 1
        self._scaling = gated.fit_scaling(np.concatenate([graph.features[::step] for graph in graphs]))
        self._weights = train(graphs, self._scaling, self._classes, self._image_columns, seed, device)

    def rate(self, graph: View) -> np.ndarray:
        """For each segment: p_false, the IoU, and the true share of each of its slots."""
        nodes = gated.class_nodes(graph.classes, graph.sizes)
        inputs = gated.Inputs(gated.scaled(graph.features, self._scaling), graph.classes, graph.runner_up, *nodes)
        outputs = gated.forward(self._weights, inputs, gated.KERNELS)[:, : graph.slots.shape[1] + 3]
        odds = np.exp(outputs.clip(-30, 30))
        totals = np.column_stack([1 + odds[:, :2], odds[:, 2:].sum(1)])
        return np.column_stack([odds[:, :2] / totals[:, :2], odds[:, 2:-1] / totals[:, 2:]])

    def predict(self, graph: View) -> Estimates:
        return Estimates(*self.rate(graph).T[:2])

    def state(self) -> dict[str, Any]:
        return {"scaling": self._scaling, "weights": self._weights}

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        self._scaling = checked(state["scaling"], np.float32, 3, features)
        shapes = gated.weight_shapes(features, self._classes, slot_count(self._classes))
        self._weights = {name: checked(state["weights"][name], np.float32, *shape) for name, shape in shapes.items()}

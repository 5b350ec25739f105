"""The default meta-model: a gated network on context features, and boosted trees that help it with the IoU."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees
from segtrust.models.default import gated
from segtrust.models.protocol import Needs, View
from segtrust.segments.context import slot_count

_SAMPLE = 8000
_FEWEST_OF_A_CLASS = 20
"""Classes with fewer segments share their weights, which would otherwise learn those segments by heart."""
_STRIPE = 8192
"""Segments that are rated together, so that memory stays bounded."""


class DefaultModel:
    spec = "default"
    needs = Needs(context=True, perturbed_copies=True, ensemble=True)

    def __init__(self, n_classes: int, image_columns: int) -> None:
        """The last `image_columns` features come from the image, and may be missing."""
        self._n_classes, self._image_columns = n_classes, image_columns

    def fit(self, graphs: Sequence[View], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        from segtrust.models.default.gated_training import train
        from segtrust.models.paper import scikit

        features, iou, own = (
            np.concatenate([getattr(graph, name) for graph in graphs]) for name in ("features", "iou", "classes")
        )
        self._scaling = gated.fit_scaling(features[:: len(features) // _SAMPLE + 1])
        is_common = np.bincount(own, minlength=self._n_classes) >= _FEWEST_OF_A_CLASS
        self._rows = is_common.cumsum(dtype=np.int64) * is_common
        self._weights = train(graphs, self._scaling, self._rows, self._image_columns, seed, device)

        known = np.flatnonzero(~np.isnan(iou))
        self._trees, self._tree_share = None, 0.15 + 0.65 * 500 / (500 + len(known))
        if len(known):
            rows = np.random.default_rng(seed).permutation(known)[:_SAMPLE]
            columns = gated.scaled(features[rows], self._scaling)[:, : features.shape[1] - self._image_columns]
            self._trees = scikit.boosted_trees(columns, iou[rows])

    def rate(self, graph: View) -> np.ndarray:
        """For each segment: p_false, the IoU, and the true share of each of its slots."""
        starts = range(0, max(len(graph.sizes), 1), _STRIPE)
        return np.concatenate([self._rate_stripe(graph, slice(start, start + _STRIPE)) for start in starts])

    def _rate_stripe(self, graph: View, stripe: slice) -> np.ndarray:
        features, own = gated.scaled(graph.features[stripe], self._scaling), graph.classes[stripe]
        nodes = gated.class_nodes(own, graph.sizes[stripe])
        inputs = gated.Inputs(features, self._rows[own], self._rows[graph.runner_up[stripe]], *nodes)
        odds = np.exp(gated.forward(self._weights, inputs, gated.KERNELS)[:, : graph.slots.shape[1] + 3].clip(-30, 30))
        odds[:, :2] /= 1 + odds[:, :2]
        odds[:, 2:] /= odds[:, 2:].sum(1, keepdims=True)
        if self._trees:
            odds[:, 1] += self._tree_share * (self._trees.predict(features).clip(0, 1) - odds[:, 1])
        return odds[:, :-1]

    def state(self) -> dict[str, Any]:
        trees = {"trees": self._trees and self._trees.state(), "tree_share": self._tree_share}
        return {"scaling": self._scaling, "rows": self._rows, "weights": self._weights} | trees

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        self._scaling = checked(state["scaling"], np.float32, 3, features)
        self._rows = checked(state["rows"], np.int64, self._n_classes).clip(0)
        shapes = gated.weight_shapes(features, self._rows.max() + 1, slot_count(self._n_classes))
        self._weights = {name: checked(state["weights"][name], np.float32, *shape) for name, shape in shapes.items()}
        self._trees = None if state["trees"] is None else Trees.restore(state["trees"], features)
        self._tree_share = float(np.clip(state["tree_share"], 0, 1))

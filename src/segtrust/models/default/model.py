"""The default meta-model: a gated network, boosted trees and, with second opinions, a logistic regression.

The network knows the fitting scenes best. The trees, and the regression even more, hold better on other scenes and on
little data. Their shares are fixed, because validation on scenes like the fitting ones would always choose the network.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from segtrust._kernels.arrays import Matrix, Vector
from segtrust._kernels.dense import COLUMNS
from segtrust._kernels.jit import kernel
from segtrust._learn.boosting import boosted_trees
from segtrust._learn.logistic import fit_logistic
from segtrust._learn.stored import checked
from segtrust._learn.trees import Trees
from segtrust.models.default import gated
from segtrust.models.protocol import Needs, View
from segtrust.segments.context import slot_count

_SCALING_ROWS, _TREE_ROWS = 8000, 20_000
"""At most so many segments set the scaling of the features, and train the trees."""
_FEWEST_OF_A_CLASS = 20
"""Classes with fewer segments share their weights, which would otherwise learn those segments by heart."""
_FEWEST_FOR_THE_NETWORK = 150
"""From fewer segments its log-odds are huge and mostly noise, so they are scaled down."""
_STRIPE = 8192
"""Segments that are rated together, so that memory stays bounded."""
_NOT_FOR_TREES = ("sides", "image")
"""These tell a scene more than a mistake, and the image may be missing."""

# Chosen on the fitting parts of all workloads, with whole groups left out.
_TREES_IN_P_FALSE, _TREES_IN_IOU = 0.6, 0.5
_LINEAR_SHARE, _LINEAR_SHARE_WITHOUT_DATA, _HALFWAY_SEGMENTS = 0.35, 0.75, 300
_PRIOR_SLOPE, _L2_PENALTY = -1.0, 20.0
"""Before any label, the log-odds of a false segment fall with its highest log-odds under each voice."""


class DefaultModel:
    spec = "default"
    needs = Needs(context=True, perturbed_copies=True, ensemble=True)

    def __init__(self, n_classes: int, groups: Sequence[str]) -> None:
        """`groups` name each feature's group. Those of the image come last, and may be missing."""
        self._n_classes, self._groups = n_classes, np.array(groups, str)

    def fit(self, graphs: Sequence[View], groups: np.ndarray, seed: int, device: str = "cpu") -> None:
        from segtrust.models.default.gated_training import train

        features, iou, own = _stacked(graphs)
        self._scaling = gated.fit_scaling(features[:: len(features) // _SCALING_ROWS + 1])
        is_common = np.bincount(own, minlength=self._n_classes) >= _FEWEST_OF_A_CLASS
        self._class_rows = is_common.cumsum(dtype=np.int64) * is_common
        self._weights = train(
            graphs, self._scaling, self._class_rows, int((self._groups == "image").sum()), seed, device
        )
        for name in ("prior", "direct", "head"):  # The terms of the log-odds of p_false.
            self._weights[name][:, 0] *= min(len(iou) / _FEWEST_FOR_THE_NETWORK, 1) ** 2
        self._fit_trees(graphs, len(iou), seed)
        self._fit_linear(features[~np.isnan(iou)], iou[~np.isnan(iou)] == 0)

    def _fit_trees(self, graphs: Sequence[View], segments: int, seed: int) -> None:
        copies = max(_TREE_ROWS // max(segments, 1) - 1, 0)
        features, iou, own = _stacked([each for graph in graphs for each in (graph, *graph.variants[:copies])])
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(iou)))[:_TREE_ROWS]
        columns = np.flatnonzero(~np.isin([*self._groups, "class"], _NOT_FOR_TREES)).astype(np.uint32)
        table = _with_class(gated.scaled(features[rows], self._scaling), own[rows])[:, columns]

        def boosted(targets: np.ndarray) -> Trees | None:
            if len(np.unique(targets)) < 2:
                return None
            trees = boosted_trees(table, targets, seed)
            return replace(trees, feature=columns[trees.feature])

        self._false_trees, self._iou_trees, self._tree_share = (
            boosted(iou[rows] == 0),
            boosted(iou[rows]),
            _TREES_IN_IOU,
        )

    def _fit_linear(self, features: np.ndarray, is_false: np.ndarray) -> None:
        self._slopes, self._linear_share = None, 0.0
        if not (highest := self._groups == "highest").any():
            return
        used = np.flatnonzero(highest | np.isin(self._groups, ("mean", "size")))
        rows = np.column_stack([np.nan_to_num(features[:, used]), np.ones(len(features))])
        prior = np.append(_PRIOR_SLOPE * highest[used] / highest.sum(), 0)
        found = fit_logistic(rows, is_false, prior, np.append(np.full(len(used), _L2_PENALTY), 0.1))
        self._slopes = np.zeros(features.shape[1] + 1, np.float32)
        self._slopes[[*used, -1]] = found
        scarcity = _HALFWAY_SEGMENTS / (_HALFWAY_SEGMENTS + len(rows))
        self._linear_share = _LINEAR_SHARE + scarcity * (_LINEAR_SHARE_WITHOUT_DATA - _LINEAR_SHARE)

    def rate(self, graph: View) -> np.ndarray:
        """For each segment: p_false, the IoU, and the true share of each of its slots."""
        # A stripe is a small frame, or a part of a large one. Its class means take in no other stripe.
        if len(graph.sizes) <= _STRIPE:
            return self._rate_stripes(graph, slice(None), graph.frames)
        place = np.arange(len(graph.sizes)) - graph.starts[graph.frames]
        stripes = (place % _STRIPE == 0).cumsum() - 1
        cuts = np.unique(stripes.searchsorted(stripes[::_STRIPE])).tolist()
        parts = (slice(*ends) for ends in pairwise([*cuts, len(stripes)]))
        return np.concatenate([self._rate_stripes(graph, part, stripes[part] - stripes[part.start]) for part in parts])

    def _rate_stripes(self, graph: View, rows: slice, stripes: np.ndarray) -> np.ndarray:
        features, own = gated.scaled(graph.features[rows], self._scaling), graph.classes[rows]
        nodes = gated.class_nodes(stripes * self._n_classes + own, graph.sizes[rows])
        inputs = gated.Segments(features, self._class_rows[own], self._class_rows[graph.runner_up[rows]], *nodes)
        logits = gated.forward(self._weights, inputs, gated.KERNELS)
        table, false, iou = _with_class(features, own), logits[:, 0], np.empty(0, np.float32)
        if self._false_trees:
            false += _TREES_IN_P_FALSE * (self._false_trees.predict(table) - false)
        if self._slopes is not None:
            linear = np.einsum("sf,f", np.nan_to_num(graph.features[rows]), self._slopes[:-1]) + self._slopes[-1]
            false += self._linear_share * (linear - false)
        if self._iou_trees:
            iou = self._iou_trees.predict(table)
        return _probabilities(logits, graph.slots.shape[1], iou, self._tree_share)

    def state(self) -> dict[str, Any]:
        return {
            "scaling": self._scaling,
            "rows": self._class_rows,
            "weights": self._weights,
            "trees": self._iou_trees and self._iou_trees.state(),
            "tree_share": self._tree_share,
            "false_trees": self._false_trees and self._false_trees.state(),
            "slopes": self._slopes,
            "linear_share": self._linear_share,
        }

    def restore(self, state: Mapping[str, Any], features: int) -> None:
        self._scaling = checked(state["scaling"], np.float32, 3, features)
        self._class_rows = checked(state["rows"], np.int64, self._n_classes).clip(0)
        width = len(state["weights"]["back"])
        if not width or width % COLUMNS:
            raise ValueError("bad width")
        shapes = gated.weight_shapes(features, self._class_rows.max() + 1, slot_count(self._n_classes), width)
        self._weights = {name: checked(state["weights"][name], np.float32, *shape) for name, shape in shapes.items()}
        self._iou_trees, self._false_trees = (
            None if state[name] is None else Trees.restore(state[name], features + 1)
            for name in ("trees", "false_trees")
        )
        self._slopes = None if state["slopes"] is None else checked(state["slopes"], np.float32, features + 1)
        self._tree_share, self._linear_share = (
            float(np.clip(state[name], 0, 1)) for name in ("tree_share", "linear_share")
        )


@kernel
def _probabilities(
    logits: Matrix[np.float32], slots: int, trees_iou: Vector[np.float32], tree_share: float
) -> np.ndarray:
    """Sigmoids for p_false and the IoU, then a softmax over the slots and the rest. `trees_iou` may be empty."""
    ratings = np.empty((len(logits), slots + 2), np.float32)
    for row in range(len(logits)):
        total = 0.0
        for column in range(slots + 3):
            odds = np.exp(np.float32(min(max(logits[row, column], -30), 30)))
            total += odds * (column >= 2)
            if column < slots + 2:
                ratings[row, column] = odds if column >= 2 else odds / (1 + odds)
        for column in range(2, slots + 2):
            ratings[row, column] /= total
        if len(trees_iou):
            ratings[row, 1] += tree_share * (min(max(trees_iou[row], 0), 1) - ratings[row, 1])
    return ratings


def _stacked(graphs: Sequence[View]) -> list[np.ndarray]:
    return [np.concatenate([getattr(graph, name) for graph in graphs]) for name in ("features", "iou", "classes")]


def _with_class(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return np.concatenate([features, classes[:, None]], axis=1, dtype=np.float32)

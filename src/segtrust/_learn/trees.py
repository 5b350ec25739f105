"""scikit-learn's tree ensembles as plain arrays, and a predictor for them that needs no scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from segtrust._kernels.arrays import Matrix, Vector
from segtrust._kernels.jit import kernel
from segtrust._learn.stored import checked

_BLOCK = 128
_LEAF = np.finfo(np.float32).max


class _Tree(NamedTuple):
    """One tree in scikit-learn's node order. A leaf's `left` is 0 or less."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees. A row steps from a node to `child`, or to `child + 1` if its feature exceeds the threshold.

    A leaf is its own child, so every row takes `depth` steps and the walk needs no branch.
    """

    root: np.ndarray
    depth: np.ndarray
    child: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray

    @classmethod
    def from_sklearn(cls, model: Any) -> "Trees":
        """Copy a fitted regressor or two-class classifier; TypeError if it is not made of trees.

        The sum is a regressor's prediction, a boosted classifier's log-odds, and a forest's or tree's probability.
        """
        from sklearn import ensemble, tree

        if isinstance(model, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor):
            names = ("left", "right", "feature_idx", "num_threshold", "value")
            trees = [_Tree(*(stage[0].nodes[name] for name in names)) for stage in model._predictors]
            return cls._join(trees, model._baseline_prediction.item())
        if isinstance(model, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
            trees = [_read(stage[0], model.learning_rate) for stage in model.estimators_]
            return cls._join(trees, model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32)).item())
        members = getattr(model, "estimators_", [model])
        if not all(isinstance(member, tree.BaseDecisionTree) for member in members):
            raise TypeError(f"{type(model).__name__} is not made of trees")
        return cls._join([_read(member, 1 / len(members)) for member in members], 0.0)

    @classmethod
    def _join(cls, trees: Sequence[_Tree], base: float) -> "Trees":
        trees = [trees[0]._replace(value=trees[0].value + base), *trees[1:]]
        roots = np.cumsum([0] + [len(tree.left) for tree in trees[:-1]])
        depths, *nodes = zip(*map(_by_level, trees, roots), strict=True)
        return cls(roots.astype(np.uint32), np.array(depths, np.uint32), *map(np.concatenate, nodes))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """The float32 sum of the trees for each of the finite (rows, features)."""
        rows = np.ascontiguousarray(rows, np.float32)
        if self._last_feature >= rows.shape[1]:
            raise ValueError(f"the trees need more than {rows.shape[1]} features")
        sums = np.zeros(len(rows), np.float32)
        _walk(rows, self.root, self.depth, self.child, self.feature, self.threshold, self.value, sums)
        return sums

    @cached_property
    def _last_feature(self) -> int:
        return int(self.feature.max())

    def state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, state: Mapping[str, Any], features: int) -> "Trees":
        """Rebuild a `state()`. The walk checks no bounds, so every index is checked here."""
        root, child = checked(state["root"], np.uint32, None), checked(state["child"], np.uint32, None)
        depth = checked(state["depth"], np.uint32, len(root))
        feature = checked(state["feature"], np.uint32, len(child))
        threshold, value = (checked(state[name], np.float32, len(child)) for name in ("threshold", "value"))
        reach = child.astype(np.int64) + (threshold < _LEAF)
        if max(root.max(), reach.max(), depth.sum()) >= len(child) or feature.max() >= features:
            raise ValueError("a tree points outside its nodes or features")
        return cls(root, depth, child, feature, threshold, value)


def _read(model: Any, scale: float) -> _Tree:
    nodes = model.tree_
    return _Tree(
        nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, scale * nodes.value[:, 0, -1]
    )


def _by_level(tree: _Tree, root: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """(depth, child, feature, threshold, value), with nodes numbered level by level so that siblings are adjacent."""
    levels = [np.zeros(1, np.intp)]
    while len(parents := levels[-1][tree.left[levels[-1]] > 0]):
        levels.append(np.stack([tree.left[parents], tree.right[parents]], 1).ravel())
    order = np.concatenate(levels)
    splits = tree.left[order] > 0
    child = root + np.where(splits, 2 * splits.cumsum() - 1, np.arange(len(order)))
    exact = np.where(splits, tree.threshold[order], _LEAF).clip(max=_LEAF)
    # Rounded down, a float32 threshold splits float32 features just as the float64 one does.
    threshold = exact.astype(np.float32)
    np.nextafter(threshold, -np.inf, out=threshold, where=threshold > exact)
    feature = np.where(splits, tree.feature[order], 0).astype(np.uint32)
    return len(levels) - 1, child.astype(np.uint32), feature, threshold, tree.value[order].astype(np.float32)


@kernel
def _walk(
    rows: Matrix[np.float32],
    root: Vector[np.uint32],
    depth: Vector[np.uint32],
    child: Vector[np.uint32],
    feature: Vector[np.uint32],
    threshold: Vector[np.float32],
    value: Vector[np.float32],
    sums: Vector[np.float32],
) -> None:
    # A block of rows descends together, so that the processor overlaps their chains of loads.
    at = np.empty(_BLOCK, np.uint32)
    for start in range(0, len(rows), _BLOCK):
        block, block_sums = rows[start : start + _BLOCK], sums[start : start + _BLOCK]
        for tree in range(len(root)):
            for i in range(len(block)):
                at[i] = root[tree]
            for _ in range(depth[tree]):
                for i in range(len(block)):
                    node = at[i]
                    # The cap keeps even an infinite feature from stepping past a leaf.
                    at[i] = child[node] + np.uint32(min(block[i, feature[node]], _LEAF) > threshold[node])
            for i in range(len(block)):
                block_sums[i] += value[at[i]]

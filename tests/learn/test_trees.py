import numpy as np
import pytest
from sklearn import ensemble, tree

from segtrust._learn.trees import Trees

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((300, 4)).astype(np.float32)
TARGET = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2]


@pytest.mark.parametrize(
    "model, method",
    [
        (ensemble.HistGradientBoostingRegressor(max_iter=8), "predict"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=300), "predict"),
        (ensemble.HistGradientBoostingClassifier(max_iter=8), "decision_function"),
        (ensemble.GradientBoostingRegressor(n_estimators=8), "predict"),
        (ensemble.GradientBoostingClassifier(n_estimators=8), "decision_function"),
        (ensemble.RandomForestRegressor(4), "predict"),
        (ensemble.ExtraTreesClassifier(4, max_depth=5), "predict_proba"),
        (tree.DecisionTreeClassifier(), "predict_proba"),
    ],
)
def test_trees_equal_scikit_learn_even_at_their_thresholds(model, method):
    model.set_params(random_state=0).fit(ROWS, TARGET if method == "predict" else TARGET > 0)
    trees = Trees.restore(Trees.from_sklearn(model).state(), 4)
    edges = np.append(trees.threshold[trees.threshold < 10], np.float32(0))
    rows = np.concatenate([ROWS, RANDOM.choice(np.append(edges, np.nextafter(edges, np.inf)), (1000, 4))])
    expected = getattr(model, method)(rows).reshape(len(rows), -1)[:, -1]
    np.testing.assert_allclose(trees.predict(rows), expected, atol=1e-5)
    assert trees.predict(rows[:0]).shape == (0,)


@pytest.fixture
def trees():
    return Trees.from_sklearn(tree.DecisionTreeRegressor(max_depth=3).fit(ROWS, TARGET))


@pytest.mark.parametrize(
    "name, value", [("child", 15), ("root", 15), ("feature", 4), ("depth", 2**31), ("threshold", 0), ("value", np.nan)]
)
def test_a_damaged_tree_is_refused(trees, name, value):
    state = trees.state()
    state[name][-1] = value
    with pytest.raises(ValueError):
        Trees.restore(state, 4)


def test_no_input_leads_outside_the_arrays(trees):
    assert np.isin(trees.predict(np.repeat([[np.inf], [np.nan], [-np.inf]], 4, 1)), trees.value).all()
    with pytest.raises(ValueError, match="features"):
        trees.predict(ROWS[:, :1])

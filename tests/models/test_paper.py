"""One suite for every model, then what is particular to networks, specs and plug-ins."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from segtrust import InputError
from segtrust._runtime import parallel
from segtrust.io.model_file import read_model, write_model
from segtrust.models.factory import make_model
from segtrust.models.paper import training
from segtrust.models.paper.specs import NAMES, TABLE_1, parse
from segtrust.models.paper.two_tasks import CollapseError
from tests.models.graphs import FEATURES, fitted, graph, graphs, scores

SAGE = "L16-S@0.02:epochs=30"
PAIR = (HistGradientBoostingRegressor(max_iter=30), RandomForestClassifier(10, min_samples_leaf=5))
every_model = pytest.mark.parametrize(
    "spec", ["linear", "boosting", SAGE, "M12-L@0.02:epochs=30", "L8-G8x2-L@0.02:epochs=20", PAIR], ids=str
)
shared = cache(fitted)


@every_model
def test_it_learns(spec):
    auroc, r2 = scores(shared(spec))
    assert auroc > 0.72 and r2 > 0.25


@every_model
def test_a_stored_or_pickled_model_gives_the_same_numbers(spec, tmp_path):
    model = shared(spec)
    write_model(tmp_path / "model", model.state(), "test")
    loaded = make_model(model.spec)
    read_model(tmp_path / "model", "test", lambda state: loaded.restore(state, FEATURES))
    for copy in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(graph(99)), model.predict(graph(99)))
    with pytest.raises(ValueError):
        make_model(model.spec).restore(model.state(), FEATURES + 1)


@every_model
@pytest.mark.parametrize("nodes", [0, 1, 7])
def test_frames_without_edges_or_segments_are_rated(spec, nodes):
    for values in shared(spec).predict(graph(0, nodes, 0)):
        assert values.shape == (nodes,) and values.dtype == np.float32 and ((values >= 0) & (values <= 1)).all()


@pytest.mark.parametrize("spec", ["linear", "boosting", SAGE])
def test_tiny_and_one_sided_data(spec):
    unlabelled = replace(graph(1), iou=np.full(40, np.nan))
    assert scores(fitted(spec, [graph(0, 0, 0), graph(2, 30, 0), unlabelled, graph(0, 0, 0)]))[0] > 0.6
    none_false = fitted(spec, [replace(each, iou=0.1 + 0.9 * each.iou) for each in graphs(3)]).predict(graph(9))
    assert (none_false.p_false == 0).all() and none_false.iou.std() > 0.02
    all_false = make_model(spec)
    all_false.restore(fitted(spec, [replace(graph(0), iou=np.zeros(40))]).state(), FEATURES)
    np.testing.assert_array_equal(all_false.predict(graph(9, 1)), [[1], [0]])
    with pytest.raises(InputError, match="labelled pixel"):
        fitted(spec, [unlabelled])


def test_edges_pay_where_neighbours_matter():
    assert scores(shared(SAGE))[1] > 0.85 > 0.65 > scores(fitted(SAGE + ":no-edges"))[1]


def test_the_seed_alone_decides_the_model(monkeypatch):
    monkeypatch.setattr(training, "_shards_per_batch", lambda *_: 2)
    frames = graphs(10, nodes=200)
    before = torch.get_num_threads(), torch.get_rng_state().tolist()

    def predictions(seed):
        return np.array(fitted("L200-S40-S@0.003:epochs=10", frames, seed).predict(graph(99)))

    monkeypatch.setattr(parallel, "_limit", 1)
    with torch.inference_mode():
        alone = predictions(0)
    monkeypatch.setattr(parallel, "_limit", 3)
    with ThreadPoolExecutor(3) as pool:
        first, other, second = pool.map(predictions, [0, 1, 0])
    assert (alone == first).all() and (alone == second).all() and (alone != other).any()
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_a_collapsed_run_is_trained_again_more_slowly(caplog):
    model = fitted("L16-L16-L@2:epochs=45")
    assert model.collapses["iou"] > 0 and "collapsed for iou" in caplog.text
    assert scores(model)[1] > 0.2


def test_a_model_that_always_collapses_is_refused():
    blind = [replace(each, features=np.ones_like(each.features)) for each in graphs(4)]
    with pytest.raises(CollapseError, match="no better than a constant"):
        fitted(SAGE, blind)


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        fitted(SAGE, device="cuda:99")


@pytest.mark.gpu
@pytest.mark.parametrize("spec", ["LS:epochs=60", "LSS:epochs=20", "M12-L@0.02:epochs=30", "L8-G8x2-L@0.02:epochs=20"])
def test_training_on_a_gpu_matches_the_cpu(spec):
    assert scores(fitted(spec, device="cuda")) == pytest.approx(scores(fitted(spec)), abs=0.05)


def test_baselines_predict_without_pytorch_or_scikit_learn(tmp_path):
    (tmp_path / "states").write_bytes(pickle.dumps({name: shared(name).state() for name in ("linear", "boosting")}))
    script = f"""
import pickle, sys, numpy as np
from segtrust.models.factory import make_model
from segtrust.models.protocol import Graph
for name, state in pickle.load(open(sys.argv[1], "rb")).items():
    model = make_model(name)
    model.restore(state, {FEATURES})
    model.predict(Graph(np.ones((2, {FEATURES}), "f4"), None, None))
print(sorted({{"torch", "sklearn"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "states"], text=True).strip() == "[]"


def test_names_select_the_rows_of_table_1():
    def stacks(spec):
        return [str(architecture) for architecture in parse(spec).values()]

    assert len(TABLE_1) == 13 and len(NAMES) == 10
    for row, stack in TABLE_1.items():
        assert stacks(row) == stacks(stack) == [stack, stack]
        assert "".join(layer.kind for layer in parse(row)["iou"].layers) == row[:-2]
    assert stacks("LS") == stacks("L242-S@0.002/L314-S@1e-3") == ["L242-S@0.002", "L314-S@0.001"]
    assert stacks("LL") == ["L317-L@0.001"] * 2 and stacks("GSSL") == stacks("GSGL_C")
    assert stacks("LS@0.1:no-edges:epochs=9")[1] == "L314-S@0.1:no-edges:epochs=9"
    assert stacks("G8x4-Gx2@0.5")[0] == "G8x4-Gx2@0.5"


@pytest.mark.parametrize(
    "spec, message",
    [
        ("ls", "default, linear, boosting, LLLL"),
        ("", "Unknown model"),
        ("LS/", "Unknown model"),
        ("L0-S@0.1", "Unknown model"),
        ("L-S@0.1", "needs a width"),
        ("L8-S8@0.1", "needs a width"),
        ("L8x2-S@0.1", "only G layers"),
        ("L8-S", "learning rate"),
        ("L8-S@0", "learning rate"),
        ("L8-S@nan", "learning rate"),
        ("LS:edges", "Options: no-edges"),
        ("LS:epochs=0", "Options: no-edges"),
        (None, "A model is a name"),
        ((), "A model is a name"),
        (StandardScaler(), "A model is a name"),
        (LogisticRegression, "A model is a name"),
        (SVC(), "predict_proba"),
        ((LinearRegression(), LinearRegression()), "one classifier and one regressor"),
    ],
)
def test_a_bad_spec_says_what_is_valid(spec, message):
    with pytest.raises(InputError, match=message):
        make_model(spec)


def test_a_plug_in_equals_scikit_learn_and_boosting_does_the_other_task():
    given, frames = LinearRegression(), graphs(24)
    estimates = fitted(given).predict(graph(99))
    assert not hasattr(given, "coef_")
    rows, iou = np.concatenate([each.features for each in frames]), np.concatenate([each.iou for each in frames])
    given.fit(rows[~np.isnan(iou)].astype(float), iou[~np.isnan(iou)])
    np.testing.assert_allclose(estimates.iou, given.predict(graph(99).features).clip(0, 1), atol=1e-4)
    np.testing.assert_array_equal(estimates.p_false, shared("boosting").predict(graph(99)).p_false)


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(25), PoissonRegressor(alpha=0)], ids=str)
def test_a_plug_in_that_is_not_plain_arrays_predicts_but_is_not_stored(estimator):
    model = fitted((estimator,))
    assert scores(model)[0] > 0.72 and scores(model)[1] > 0.25
    with pytest.raises(InputError, match=f"{type(estimator).__name__} cannot be stored"):
        model.state()


def test_a_stored_plug_in_cannot_be_fitted_by_its_name():
    with pytest.raises(InputError, match="pass the scikit-learn estimator"):
        fitted(shared(PAIR).spec)

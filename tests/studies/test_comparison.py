import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import segtrust
from segtrust.cli import app
from segtrust.models.features import FeatureExtractor
from segtrust.models.paper import graph_networks
from tests.reference.segments import describe
from tests.scenes import scenes, softmax

SAGE = "L8-S@0.02:epochs=15"


def test_the_linear_row_equals_logistic_regression_on_the_reference_features():
    outputs, labels, _ = scenes(10)
    tables = [np.column_stack(list(describe(softmax(o), t)[1].values())) for o, t in zip(outputs, labels, strict=True)]
    training, test = np.concatenate(tables[:8]), np.concatenate(tables[8:])
    oracle = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-6, max_iter=999))
    oracle.fit(training[:, :-1], training[:, -1] == 0)
    expected = roc_auc_score(test[:, -1] == 0, oracle.decision_function(test[:, :-1]))
    last_fifth = segtrust.compare(outputs, labels, ["linear"], seeds=1)
    given = segtrust.compare(
        outputs[:8], labels[:8], ["linear"], test_outputs=outputs[8:], test_labels=labels[8:], seeds=1
    )
    assert last_fifth.auroc[0] == given.auroc[0] == pytest.approx(expected, abs=0.005)


def test_graphs_are_computed_once_for_all_models_and_seeds(monkeypatch):
    look, looks = FeatureExtractor.extract, []
    monkeypatch.setattr(FeatureExtractor, "extract", lambda *arguments: looks.append(1) or look(*arguments))
    table = segtrust.compare(*scenes(10)[:2], [SAGE, "linear", LogisticRegression(max_iter=999)], seeds=2)
    assert len(looks) == 10 + 1  # One more names the features.
    assert table.model.tolist() == [SAGE, "linear", "sklearn:LogisticRegression"]
    assert table.auroc_std[0] > 0 == table.auroc_std[1] and (table.auroc > 0.6).all()


def test_a_model_that_collapses_gets_a_row_without_scores(monkeypatch):
    monkeypatch.setattr(graph_networks.Run, "best_weights", lambda _: None)
    table = segtrust.compare(*scenes(5)[:2], ["L4-L@0.1:epochs=1", "linear"], seeds=2)
    assert table.failed.tolist() == [2, 0] and table.collapsed[0] >= 8 and table.auroc.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"models": "LS"}, "list of models"),
        ({"models": ["linear", "SL"]}, "Unknown model 'SL'"),
        ({"test_outputs": scenes(1)[0]}, "both outputs and labels"),
        ({"groups": [0] * 5}, "more frames or groups"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    with pytest.raises(segtrust.InputError, match=message):
        segtrust.compare(*scenes(5)[:2], **options)


def invoke(command, workspace, *options):
    arguments = [command, workspace / "labelled/outputs", workspace / "labelled/labels", *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_compare_command_has_the_default_as_a_row(workspace):
    rows = json.loads(invoke("compare", workspace, "--model=default", "--model=linear", "--seeds=1", "--json"))[
        "models"
    ]
    assert [row["model"] for row in rows] == ["default", "linear"] and min(row["auroc"] for row in rows) > 0.6
    both = invoke("compare", workspace, "--model=linear", "--method=entropy")
    assert f"{100 * rows[1]['r2']:.2f} ± 0.00" in both and "PAvPU" in both
    assert list(json.loads(invoke("compare", workspace, "--method=entropy", "--json"))) == ["pixels"]


def test_the_search_command_names_a_winner_that_fit_takes(workspace, tmp_path):
    options = ["-o", tmp_path / "search", "--trials=3", "--epochs=12"]
    winner = invoke("search", workspace, *options).split("--model ")[1].strip()
    assert {path.name for path in (tmp_path / "search").iterdir()} == {"study.db", "trials.csv", "search.png"}
    resumed = json.loads(invoke("search", workspace, *options, "--json"))
    assert resumed["model"] == winner and len(resumed["trials"]) == 3
    invoke("fit", workspace, "--model", winner, "-o", tmp_path / "model")
    assert segtrust.load(tmp_path / "model").model == winner

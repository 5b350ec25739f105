import distributed
import numpy as np
import pytest

from segtrust import InputError
from segtrust._runtime import parallel
from segtrust.models.paper import search
from segtrust.models.paper.specs import parse
from tests.models.graphs import fitted, graphs, scores

FRAMES = graphs(10, nodes=24, links=20)


@pytest.fixture(autouse=True)
def in_turn(monkeypatch):
    monkeypatch.setattr(parallel, "_limit", 1)


def run(file, trials, frames=FRAMES, task="p_false", scheduler=None):
    return search.search_graphs(frames, np.arange(len(frames)), file, task, trials, 16, 0, "cpu", scheduler)


def test_it_stays_in_the_papers_space_prunes_and_finds_a_model_that_fits(tmp_path):
    table = run(tmp_path / "100% sure?.db", 12)
    assert (tmp_path / "100% sure?.db").exists() and len(table) == 12 and {"complete", "pruned"} <= set(table.outcome)
    for spec in table.spec:
        architecture = parse(spec)["p_false"]
        assert 2 <= len(architecture.layers) <= 4 and 0.001 <= architecture.rate <= 0.2
        assert all(10 <= layer.width <= 400 for layer in architecture.layers[:-1])
    assert table.score[0] == table.score[table.outcome == "complete"].max()
    assert scores(fitted(table.spec[0]))[0] > 0.75


def test_an_interrupted_search_repeats_only_the_trial_that_was_running(tmp_path, monkeypatch):
    real, started = search._run, []

    def dying(*arguments):
        started.append(str(arguments[-1].architecture))
        if len(started) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(search, "_run", dying)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "study.db", 4)
    table = run(tmp_path / "study.db", 4)
    assert len(started) == 5 and started[3] == started[2] and sorted(table.spec) == sorted(set(started))
    assert run(tmp_path / "study.db", 4).equals(table) and len(started) == 5


def test_trials_on_a_cluster_score_as_they_do_here(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster:
        remote = run(tmp_path / "remote.db", 3, scheduler=cluster.scheduler_address)
    assert remote.score.notna().any() and remote.equals(run(tmp_path / "local.db", 3))


def test_a_study_of_something_else_is_refused(tmp_path):
    run(tmp_path / "study.db", 1)
    with pytest.raises(InputError, match="differs in its data"):
        run(tmp_path / "study.db", 2, graphs(10))
    with pytest.raises(InputError, match="differs in its task"):
        run(tmp_path / "study.db", 2, task="iou")
    (tmp_path / "notes.db").write_text("not a database")
    with pytest.raises(InputError, match="cannot open this as a search"):
        run(tmp_path / "notes.db", 1)
    with pytest.raises(InputError, match="more labelled frames"):
        run(tmp_path / "new.db", 1, FRAMES[:1])

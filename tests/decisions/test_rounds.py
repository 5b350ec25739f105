import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, estimate_from_marks
from segtrust.cli import app
from segtrust.decisions.rounds import calibrated, draw_ranks, false_rate
from tests.scenes import scenes


def test_each_segment_is_as_likely_as_any_other_at_each_place_and_each_stratum_is_drawn_once():
    rng = np.random.default_rng(0)
    rounds = np.array([draw_ranks(13, 5, rng) for _ in range(5000)])
    assert np.abs(np.bincount(rounds.ravel()) / rounds.size * 13 - 1).max() < 0.06
    assert np.abs(np.bincount(rounds[:, 0]) / len(rounds) * 13 - 1).max() < 0.15
    assert sorted(draw_ranks(1000, 10, rng) // 100) == list(range(10))


@pytest.mark.parametrize("confidence", [0.5, 0.9])
def test_each_end_of_the_interval_holds_exactly_for_unequal_strata(confidence):
    count, rng = 12, np.random.default_rng(0)
    low, high = np.array([false_rate(1.0 * (np.arange(count) < k), 1000, confidence)[1:3] for k in range(count + 1)]).T
    assert (low[5], high[5]) == pytest.approx(binomtest(5, count).proportion_ci(confidence))
    misses = []
    for _ in range(3000):
        chances = np.where(rng.random(count) < rng.random(), rng.random(), rng.random(count) < rng.choice([0, 0.5, 1]))
        distribution = np.ones(1)
        for chance in chances:
            distribution = np.convolve(distribution, [1 - chance, chance])
        misses += [distribution[low > chances.mean()].sum(), distribution[high < chances.mean()].sum()]
    assert 0.9 < max(misses) / ((1 - confidence) / 2) <= 1


def test_skipped_draws_widen_the_interval_and_stray_late_marks_do_not_count():
    marks = np.full(100, np.nan)
    marks[:20], marks[[3, 4]], marks[90] = np.arange(20) % 2, np.nan, 1
    found = false_rate(marks, 5000)
    assert (found.marked, found.skipped, found.rate) == (18, 2, 0.5)
    assert (found.low, found.high) == pytest.approx(
        [binomtest(9, 20).proportion_ci(0.9)[0], binomtest(11, 20).proportion_ci(0.9)[1]]
    )
    assert false_rate(np.array([1.0, 0, 0, 0]), 4)[:3] == (0.25, 0.25, 0.25)


def test_marks_turn_a_ranking_into_probabilities():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.uniform(0.1, 0.7, 5000))
    truth = 1 / (1 + np.exp(-12 * (scores - 0.35)))
    errors = []
    for _ in range(20):
        drawn = draw_ranks(5000, 100, rng)
        errors.append(np.abs(calibrated(scores, scores[drawn], 1.0 * (rng.random(100) < truth[drawn])) - truth).mean())
    assert np.mean(errors) < 0.06 < 0.15 < np.abs(scores - truth).mean()


def test_the_command_counts_only_drawn_segments(tmp_path):
    options = {"round_size": 30, "focus": segtrust.Focus(min_size=3), "pictures": 0}
    segtrust.check(scenes(8)[0], tmp_path, **options)
    first = (tmp_path / "round.json").read_text()
    draws = pd.DataFrame(json.loads(first)["draws"])
    table = pd.read_parquet(tmp_path / "segments.parquet").query("size >= 3").rename(columns={"id": "segment"})
    assert {path.stem for path in (tmp_path / "report_files").iterdir()} == set(draws["key"])
    marks = table.merge(draws.drop_duplicates(["frame", "segment"]), "left", ["frame", "segment"])
    marks["mark"] = np.where(marks["score"] < draws["score"].median(), "accept", "reject")  # All others are rejected.
    marks[["frame", "segment", "mark"]].to_csv(file := tmp_path / "marks.csv", index=False)
    printed = json.loads(CliRunner().invoke(app, ["marks", str(tmp_path), str(file), "--json"]).stdout)
    assert (printed["false_rate"], printed["population"]) == (0.5, len(table))
    assert printed["ignored"] == marks["score"].isna().sum()
    found = estimate_from_marks(tmp_path, file)
    assert "50.0%, 90% interval 33.9% to 66.1%" in repr(found)
    assert pd.read_parquet(found.file).sort_values("suspicion")["p_false_marked"].is_monotonic_increasing
    segtrust.check(scenes(8)[0], tmp_path, **options)
    assert (tmp_path / "round.json").read_text() == first

    for changed, message in (
        (marks.assign(key="other"), "other predictions"),
        (marks.assign(mark="yes"), "accept or reject"),
        (marks[:0], "no marks"),
        (table, "no column mark"),
    ):
        changed.to_csv(tmp_path / "bad.csv")
        with pytest.raises(InputError, match=message):
            estimate_from_marks(tmp_path, tmp_path / "bad.csv")
    (tmp_path / "marked_segments.parquet").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        estimate_from_marks(tmp_path, file)

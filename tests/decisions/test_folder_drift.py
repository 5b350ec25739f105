from functools import cache

import numpy as np
import pytest
from scipy.stats import binom

from segtrust.data.reading import as_frame
from segtrust.decisions.descriptor import IMAGE, describe
from segtrust.decisions.folder_drift import FolderDrift, too_many_flagged
from segtrust.decisions.traits import trait_name, traits_of
from segtrust.segments.graph import build_graph
from tests.scenes import scene


@cache
def logits(seed):
    """Class 1 lies to the left and class 2 to the right, as organs keep their places."""
    return scene(seed)[0] + np.float32([0, -8, 8, 0])[:, None, None] * np.linspace(-1, 1, 64, dtype="f4")


def traits(scores):
    graph = build_graph(frame := as_frame(scores))
    return traits_of(describe(frame, graph), graph)


def fitted(table, units=None):
    return FolderDrift.fit(table, np.zeros(len(table), bool), np.arange(len(table)) if units is None else units)


def shift(drift, table, **options):
    return drift.test(((drift.offsets(row, False), False) for row in table), **options)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda z: z, None),
        (lambda z: z[[0, 2, 1, 3]], "place of"),
        (lambda z: 2 * z, "doubt"),
        (lambda z: z - np.float32([0, 0, 0, 40])[:, None, None], "class 3"),
    ],
)
def test_swapped_channels_doubled_logits_and_a_lost_class_are_drift(change, word):
    found = shift(
        fitted(np.array([traits(logits(i)) for i in range(50)])), [traits(change(logits(i))) for i in range(50, 80)]
    )
    assert (found.score > 1) == bool(word) and (word or "") in trait_name(found.column, list("0123"))


def test_the_traits_of_a_class():
    scores = logits(0) - np.float32([0, 0, 0, 40])[:, None, None]
    of_classes, (y, x) = traits(scores)[IMAGE.stop :].reshape(4, -1), np.nonzero(scores.argmax(0) == 1)
    np.testing.assert_allclose(
        of_classes[1, [0, 2, 5, 6]], [1, np.log(len(y) / 3072), y.mean() / 48, x.mean() / 64], 1e-5
    )
    assert of_classes[3, 0] == 0 and np.isnan(of_classes[3, 2:]).all()


@pytest.mark.parametrize("fitting", [10, 100])
def test_folders_of_any_size_raise_few_false_alarms_even_with_long_tails(fitting):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(25):
        drift = fitted(rng.standard_t(4, (fitting, 20)))
        alarms += [shift(drift, rng.standard_t(4, (size, 20))).score > 1 for size in (1, 2, 5, 20, 200)]
    assert np.mean(alarms) < 0.04


def test_a_folder_may_be_as_odd_as_one_group():
    rng, units = np.random.default_rng(0), np.arange(240) // 20
    drift = fitted(rng.normal(size=(12, 5))[units] + rng.normal(0, 0.2, (240, 5)), units)
    clip = 2 + rng.normal(0, 0.2, (200, 5))
    assert (
        shift(drift, clip[:20]).score < 1
        and shift(drift, clip, independent=1 / 200).score < 1 < shift(drift, clip).score
    )


def test_flagged_frames_mark_a_folder_only_beyond_chance():
    for frames in (3, 10, 30, 1000):
        least = next(count for count in range(frames + 1) if too_many_flagged(count, frames))
        assert binom.sf(least - 1, frames, 0.05) < 0.01 and least <= frames // 2 + 1

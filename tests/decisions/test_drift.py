from functools import cache

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from segtrust import InputError
from segtrust.data.reading import as_frame
from segtrust.decisions.descriptor import IMAGE, SKETCH, describe
from segtrust.decisions.drift import Drift
from segtrust.decisions.selection import label_next
from segtrust.segments.graph import build_graph
from tests.scenes import scene

SHAPES = [(48, 64), (12, 20, 24)]


def described(logits, image=None, valid=None):
    frame = as_frame(logits, None, image, valid)
    return describe(frame, build_graph(frame))


@cache
def usual(shape=SHAPES[0]):
    return np.array([described(*scene(seed, shape=shape)[::2]) for seed in range(100)])


def without_images(descriptors):
    blind = descriptors.copy()
    blind[:, IMAGE] = np.nan
    return blind


def flagged(drift, descriptors):
    return np.mean([drift.score(descriptor) > 1 for descriptor in descriptors])


CHANGES = {
    "fog": lambda logits, image, rng: (logits, image // 2 + 110),
    "noise": lambda logits, image, rng: (logits, (image + rng.normal(0, 40, image.shape)).clip(0, 255).astype("u1")),
    "blur": lambda logits, image, rng: (logits, gaussian_filter(image, 1, axes=(-3, -2))),
    "doubt": lambda logits, image, rng: (logits / 8, image),
    "doubt, without an image": lambda logits, image, rng: (logits / 8, None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_usual_frames_pass_and_changed_ones_are_flagged(shape):
    drift, rng = Drift.fit(usual(shape)[:60], np.arange(60)), np.random.default_rng(0)
    assert flagged(drift, usual(shape)[60:]) <= 0.05
    assert flagged(drift, without_images(usual(shape)[60:])) <= 0.075
    for name, change in CHANGES.items():
        changed = [described(*change(*scene(seed, shape=shape)[::2], rng)) for seed in range(100, 110)]
        assert flagged(drift, changed) >= 0.9, name


def test_a_model_fitted_without_images_ignores_them():
    drift = Drift.fit(without_images(usual()[:30]), np.arange(30))
    assert drift.score(usual()[50]) == drift.score(without_images(usual())[50])


@pytest.mark.parametrize("frames", [[0], [0, 1], [0] * 20])
def test_one_frame_or_its_copies_are_enough(frames):
    drift = Drift.fit(usual()[frames], np.arange(len(frames)))
    logits, _, image = scene(0)
    assert drift.score(usual()[0]) < 1 < drift.score(described(logits / 50, image // 50))


def test_a_few_odd_groups_do_not_widen_the_limit():
    odd = usual()[:90].copy()
    odd[:30, IMAGE.start] -= 3
    changed = usual()[90:].copy()
    changed[:, IMAGE.stop - 1] += 1
    assert flagged(Drift.fit(odd, np.arange(90) // 30), changed) == 1


def test_the_descriptor_ignores_memory_order_and_pixels_without_data():
    logits, _, image = scene(0)
    valid = np.broadcast_to(np.arange(64) < 40, (48, 64))
    other = np.asfortranarray(np.where(valid, logits, np.nan)), np.asfortranarray(image * valid[..., None])
    np.testing.assert_allclose(described(logits, image, valid), described(*other, valid), atol=1e-5)


@pytest.mark.parametrize(("shape", "has_data"), [((1, 1), True), ((1, 9), True), ((6, 6), False), ((1, 1, 1), True)])
def test_degenerate_frames_get_a_finite_score(shape, has_data):
    descriptor = described(np.full((3, *shape), -2.0), np.zeros((*shape, 3), np.uint8), np.full(shape, has_data))
    assert 1 < Drift.fit(usual(), np.arange(100)).score(descriptor) < np.inf


def test_the_distance_of_sketches_follows_the_share_of_differing_pixels():
    first = scene(0)[0]
    for width in (8, 32, 64):
        second = np.concatenate([np.roll(first, 1, 0)[..., :width], first[..., width:]], 2)
        distance = np.square(described(first) - described(second))[SKETCH].sum()
        assert distance == pytest.approx(2 * width / 64, rel=0.5)


def test_the_state_comes_back_and_a_damaged_one_is_refused():
    drift = Drift.fit(usual(), np.arange(100))
    state = drift.state()
    assert Drift.restore(state).score(usual()[3]) == drift.score(usual()[3])
    with pytest.raises(ValueError):
        Drift.restore(state | {"with_image": state["without_image"]})


@pytest.mark.parametrize("copies", [3, 40])
@pytest.mark.parametrize("images", [True, False])
def test_label_next_takes_the_most_error_and_one_of_near_duplicates(copies, images):
    rng, (logits, _, image) = np.random.default_rng(0), scene(200)
    noisy = [described(logits + rng.normal(0, 0.05, logits.shape), image) for _ in range(copies)]
    descriptors = np.vstack([usual()[:8], noisy])
    error = np.append([0.1, 0.5, 0.3, 0.95, 0.2, 0.0, 0.05, 0.4], np.linspace(0.9, 0.8, copies))
    descriptors = descriptors if images else without_images(descriptors)
    assert label_next(descriptors, error, 4).tolist() == [3, 8, 1, 7]
    assert len(label_next(descriptors, error, 100)) == 9


def test_label_next_at_its_edges():
    assert label_next(usual()[:0], np.zeros(0), 3).tolist() == label_next(usual(), np.zeros(100), 0).tolist() == []
    assert label_next(usual()[[4, 4]], np.array([0.1, 0.2]), 2).tolist() == [1]
    for error, count in ((np.zeros(100), -1), (np.zeros(99), 1)):
        with pytest.raises(InputError):
            label_next(usual(), error, count)

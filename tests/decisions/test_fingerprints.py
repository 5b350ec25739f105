import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from segtrust.data.reading import as_frame
from segtrust.decisions.fingerprints import fingerprint, independent_units, seen_before
from tests.scenes import lesions, scene, smooth_noise, softmax


def prints(outputs, **options):
    return np.stack([fingerprint(as_frame(each, **options)) for each in outputs])


@pytest.mark.parametrize("shape", [(48, 64), (12, 20, 24)])
def test_copies_are_found_in_any_order_and_groups_stay_whole(shape):
    rng = np.random.default_rng(0)
    scenes, clip = [scene(seed, shape=shape)[0] for seed in range(12)], rng.permutation([*range(12), *[0] * 70, 1, 1])
    found = prints(scenes[each] + 0.1 * smooth_noise(rng, 4, shape, 1.5) for each in clip)
    assert adjusted_rand_score(clip, independent_units(found)) == 1
    assert (
        adjusted_rand_score(
            clip // 2, independent_units(found, np.where(clip, clip // 2, 9 * (np.arange(len(clip)) % 2)))
        )
        == 1
    )


def test_a_slow_pan_is_cut_into_stretches():
    strip = scene(0, shape=(48, 460))[0]
    units = independent_units(prints(strip[..., x : x + 256] for x in range(200)))
    assert 2 <= units.max() + 1 <= 20 and (np.diff(units) >= 0).all()


def test_scans_that_share_their_anatomy_are_not_related():
    anatomy = 2 * scene(0)[0]
    assert independent_units(prints(anatomy + scene(seed)[0] / 3 for seed in range(1, 41))).max() == 39


def test_a_frame_is_known_in_every_format():
    logits = [scene(seed)[0] for seed in range(20)]
    known, probabilities = prints(logits[:10]), list(map(softmax, logits))
    forms = [each + 7 for each in logits], [p.astype("f2") for p in probabilities]
    for outputs in (*forms, [(255 * p).round().astype("u1") for p in probabilities]):
        assert seen_before(prints(outputs), known).tolist() == [True] * 10 + [False] * 10


def test_empty_predictions_are_told_apart():
    faint = [lesions(seed, 0)[0] - 6 for seed in range(20)] + [np.full((48, 48), -level, "f4") for level in (8, 9)]
    found = prints(faint)
    assert seen_before(found, found[::2]).tolist() == [True, False] * 10 + [False] * 2
    assert independent_units(found).max() == 21


def test_missing_data_relates_no_frames():
    valid = np.broadcast_to(np.arange(64) < 32, (48, 64))
    assert independent_units(prints((scene(seed)[0] for seed in range(8)), valid=valid)).max() == 7
    assert not prints([scene(0)[0]], valid=np.zeros((48, 64), bool)).any()

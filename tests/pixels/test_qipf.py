import pickle

import numpy as np
import pytest
from scipy.special import logsumexp
from skimage.measure import label
from sklearn.metrics import roc_auc_score

import segtrust
from segtrust import QIPF, InputError
from segtrust.io.model_file import write_model
from segtrust.pixels.qipf.method import as_qipf
from segtrust.pixels.qipf.probes import FACTORS
from tests.pixels.frames import DEVICES, made_frame, on_device
from tests.reference import qipf as reference
from tests.scenes import scene, scenes, softmax

LOGITS, LABELS, _ = scenes(8)
NEW, NEW_LABELS, _ = scene(100)


@pytest.fixture(scope="module")
def fitted():
    """A QIPF for each read-out."""
    given = {"contrast": QIPF().fit(LOGITS), "learned": QIPF().fit(LOGITS, LABELS)}
    return given | {name: QIPF(readout=name, factor=1).fit(LOGITS[:3]) for name in ("potential", "moment", "mode")}


def samples_of(qipf, field):
    return qipf.fields.samples[field, :, : int(qipf.fields.counts[field])].T.astype(float)


def assert_matches_reference(found, queries, samples, sigma):
    """Away from the poles, which are where the reference itself is large."""
    expected = reference.modes(queries.astype(float), samples, sigma, found.shape[1])
    calm = np.abs(expected) < 50
    assert calm.mean() > 0.8
    np.testing.assert_allclose(found[calm], expected[calm], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "shape, classes, modes, samples, factor",
    [((20, 27), 4, 12, 128, 1), ((16, 19, 20), 2, 3, 50, 3), ((30, 31), 7, 30, 8, 5)],
)
def test_class_moments_match_the_reference(shape, classes, modes, samples, factor):
    bank, new = scenes(4, classes=classes, shape=shape)[0], scene(9, classes, shape)[0]
    qipf = QIPF(modes=modes, samples=samples, factor=factor).fit(bank, layout="first")
    moments, everything = qipf.moments(new), np.concatenate([logits.reshape(classes, -1).T for logits in bank])
    assert moments.shape == (modes, *shape)
    for c in np.unique(new.argmax(0)):
        kept, here = samples_of(qipf, c), new.argmax(0) == c
        assert len(kept) == samples and (kept.argmax(1) == c).all()
        assert set(map(tuple, kept)) <= set(map(tuple, everything.astype(float)))
        assert_matches_reference(
            moments[:, here].T - qipf.offsets, new[:, here].T, kept, factor * reference.silverman(kept)
        )


@pytest.mark.parametrize("scope, side", [("pixel", 1), ("patch", 2)])
@pytest.mark.parametrize("shape", [(5, 7), (3, 4, 5)])
def test_fields_by_place_hold_that_place_of_every_frame(scope, side, shape):
    bank, new = np.random.default_rng(0).normal(0, 3, (2, 12, 3, *shape)).astype(np.float32)
    qipf = QIPF(scope, patch=2, factor=2).fit(bank, layout="first")
    moments = qipf.moments(new[0])
    for place in np.ndindex(shape):
        block = tuple(slice(i // side * side, i // side * side + side) for i in place)
        samples = np.moveaxis(bank[(..., *block)], 1, -1).reshape(-1, 3).astype(float)
        found, query = moments[(..., *place)] - qipf.offsets, new[0][(..., *place)]
        assert_matches_reference(found[None], query[None], samples, 2 * reference.silverman(samples))
    with pytest.raises(InputError, match="scope='class'"):
        qipf.moments(new[0][..., :-1])


def test_offsets_make_each_moment_start_at_zero_on_the_fitting_data(fitted):
    lowest = np.min([fitted["contrast"].moments(logits).min((1, 2)) for logits in LOGITS], 0)
    np.testing.assert_array_equal(lowest, 0)


def test_a_pixel_does_not_depend_on_the_rest_of_its_frame(fitted):
    np.testing.assert_array_equal(
        fitted["mode"].moments(NEW)[:, 5:25, 3:40], fitted["mode"].moments(NEW[:, 5:25, 3:40])
    )


def test_read_outs_follow_their_definitions(fitted):
    moments = fitted["mode"].moments(NEW)
    np.testing.assert_array_equal(fitted["mode"].uncertainty(NEW), moments.argmax(0) + 1)
    np.testing.assert_allclose(fitted["moment"].uncertainty(NEW), moments[0], atol=1e-5)
    qipf, here = fitted["potential"], NEW.argmax(0) == 1
    squared = ((NEW[:, here].T[:, None] - samples_of(qipf, 1)) ** 2).sum(2)
    expected = -logsumexp(squared / (-2 * qipf.fields.widths[1] ** 2), 1, 1 / squared.shape[1])
    np.testing.assert_allclose(qipf.uncertainty(NEW)[here], expected, rtol=1e-4)


def test_defaults_find_wrong_pixels(fitted):
    wrong = (NEW.argmax(0) != NEW_LABELS).ravel()
    plain = roc_auc_score(wrong, -softmax(NEW).max(0).ravel())
    assert (fitted["contrast"].readout, fitted["learned"].readout) == ("contrast", "learned")
    assert roc_auc_score(wrong, fitted["contrast"].uncertainty(NEW).ravel()) > 0.7
    assert roc_auc_score(wrong, fitted["learned"].uncertainty(NEW).ravel()) > plain - 0.02


def test_far_pixels_are_finite_and_the_least_certain(fitted):
    strange = NEW.copy()
    strange[:, 0, :3] = [[300, -500, 1e30], [200, -900, 0], [0, -600, -1e30], [-50, -700, 0]]
    for qipf in fitted.values():
        values = qipf.uncertainty(strange)
        assert np.isfinite(values).all() and np.isfinite(qipf.moments(strange)).all()
        assert values[0, :3].min() >= values[1:].max()


def test_a_class_that_the_bank_lacks_is_the_least_certain():
    bank = [logits - np.float32([50, 0, 0, 0])[:, None, None] for logits in LOGITS[:2]]
    mixed = np.concatenate([bank[0], NEW], 1)
    values, unseen = QIPF().fit(bank).uncertainty(mixed), mixed.argmax(0) == 0
    assert np.isfinite(values).all() and values[unseen].min() > values[~unseen].max()


def test_cross_validation_leaves_out_the_frame_itself():
    # Each pixel is among its own field's samples, which alone would make the narrowest kernel the likeliest.
    noise = np.random.default_rng(0).normal(0, 3, (30, 4, 6, 9)).astype(np.float32)
    assert QIPF("pixel").fit(noise, layout="first").factor in (1.0, 1.4)
    clusters = (20 * np.random.default_rng(1).integers(-1, 1, (30, 1, 6, 9)) + noise / 10).astype(np.float32)
    assert QIPF("pixel").fit(clusters, layout="first").factor == FACTORS[0]


def test_the_sample_is_uniform_over_the_stream_and_within_its_cap():
    bank = [logits + np.float32(1000 * i) for i, logits in enumerate([LOGITS[0]] * 5)]
    qipf = QIPF(samples=10_000, megabytes=0.03, factor=1).fit(bank, kind="logits", layout="first")
    assert 15_000 < qipf.fields.samples.nbytes <= 30_000
    shares = np.bincount((qipf.fields.samples[:, 0] / 1000).round().astype(int).ravel()) / qipf.fields.counts.sum()
    np.testing.assert_allclose(shares, 0.2, atol=0.04)
    with pytest.raises(InputError, match="megabytes"):
        QIPF("pixel", megabytes=1).fit(LOGITS)


def test_a_bank_gives_the_fields_and_labels_the_read_out():
    qipf = QIPF(factor=1).fit(LOGITS[4:], LABELS[4:], bank=LOGITS[:3])
    assert qipf.readout == "learned"
    np.testing.assert_array_equal(qipf.moments(NEW), QIPF(factor=1).fit(LOGITS[:3]).moments(NEW))


def test_segment_means(fitted):
    values, means = (fitted["contrast"].uncertainty(NEW, per_segment=flag) for flag in (False, True))
    segments = label(NEW.argmax(0) + 1, connectivity=2)
    for segment in range(1, segments.max() + 1):
        np.testing.assert_allclose(means[segments == segment], values[segments == segment].mean(), atol=1e-5)


def test_pixels_without_data_are_zero_and_change_nothing(fitted):
    frame = made_frame(100, holes=True)
    for qipf in fitted.values():
        np.testing.assert_array_equal(qipf.uncertainty(frame.scores, frame.valid), qipf.uncertainty(NEW) * frame.valid)
    with pytest.raises(InputError, match="NaN"):
        qipf.uncertainty(frame.scores)


def test_probabilities_count_as_their_logarithms():
    bank, new = [softmax(logits) for logits in LOGITS[:2]], softmax(NEW)
    qipf, on_logs = QIPF(factor=1).fit(bank), QIPF(factor=1).fit([np.log(p.clip(1e-12)) for p in bank])
    np.testing.assert_allclose(qipf.uncertainty(new), on_logs.uncertainty(np.log(new.clip(1e-12))), atol=1e-3)
    with pytest.raises(InputError, match="fitted on probabilities"):
        qipf.uncertainty(NEW)


def test_saving_pickling_and_refitting_change_nothing(fitted, tmp_path):
    for qipf in fitted.values():
        qipf.save(tmp_path / "a.qipf")
        for copy in (as_qipf(tmp_path / "a.qipf", None, None, 0), pickle.loads(pickle.dumps(qipf))):
            np.testing.assert_array_equal(copy.uncertainty(NEW), qipf.uncertainty(NEW))
            np.testing.assert_array_equal(copy.moments(NEW), qipf.moments(NEW))
    np.testing.assert_array_equal(QIPF().fit(LOGITS).moments(NEW), fitted["contrast"].moments(NEW))


@pytest.mark.parametrize(
    "part, change",
    [
        ("fields", {"samples": np.zeros((4, 4, 5), np.float32)}),
        ("fields", {"widths": np.zeros(4, np.float32)}),
        ("scope", {"name": "pixel"}),
        ("readout", {"offsets": np.zeros(3)}),
        ("readout", {"net": None}),
        ("options", {"modes": 10**9}),
    ],
)
def test_a_tampered_file_is_refused(fitted, tmp_path, part, change):
    state = fitted["learned"]._state()
    write_model(tmp_path / "bad", state | {part: state[part] | change}, "qipf")
    with pytest.raises(InputError, match="damaged"):
        QIPF.load(tmp_path / "bad")


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: QIPF("frame"), "class, pixel, patch"),
        (lambda: QIPF(modes=0), "modes"),
        (lambda: QIPF(readout="best"), "potential"),
        (lambda: QIPF("patch", readout="contrast"), "scope='class'"),
        (lambda: QIPF(readout="learned").fit(LOGITS), "needs labels"),
        (lambda: QIPF().moments(NEW), "not fitted"),
        (lambda: QIPF().uncertainty(NEW), "not fitted"),
        (lambda: QIPF(factor=1).fit(LOGITS[:1]).uncertainty(NEW[:3]), "3 classes"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_threads_change_nothing(fitted):
    large = np.tile(NEW, (1, 5, 4))
    try:
        results = [(segtrust.set_threads(count), fitted["learned"].uncertainty(large))[1] for count in (1, 3)]
    finally:
        segtrust.set_threads(None)
    np.testing.assert_array_equal(*results)


@DEVICES
def test_tensors_give_the_same(fitted, device):
    frame = made_frame(100, holes=True)
    tensor = on_device(frame, device)
    for qipf in (*fitted.values(), QIPF("patch").fit(LOGITS[:3])):
        ours, theirs = (qipf.rate(given, qipf._checked_maps(given)) for given in (frame, tensor))
        assert theirs.device.type == device
        assert np.isclose(theirs.cpu(), ours, rtol=1e-3, atol=1e-3).mean() > 0.999
    heatmaps = qipf._with_heatmaps(tensor).heatmaps
    for name, ours in qipf._with_heatmaps(frame).heatmaps.items():
        assert np.isclose(heatmaps[name].cpu(), ours, atol=1e-3).mean() > 0.99


@DEVICES
def test_tensors_can_be_fitted_on_and_stay_where_they_are(fitted, device, monkeypatch):
    import torch

    monkeypatch.setattr("segtrust._runtime.tensors.stays_on_device", lambda tensor: True)
    qipf = QIPF(readout="mode", factor=1).fit([torch.tensor(logits, device=device) for logits in LOGITS[:3]])
    np.testing.assert_array_equal(qipf.fields.samples, fitted["mode"].fields.samples)
    moments = qipf.moments(torch.tensor(NEW, device=device))
    assert moments.device.type == qipf.uncertainty(moments.new_tensor(NEW), per_segment=True).device.type == device
    np.testing.assert_allclose(moments[0].cpu(), fitted["mode"].moments(NEW)[0], atol=1e-3)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import segtrust
from segtrust._runtime import tensors
from segtrust.data.reading import as_frame
from segtrust.data.scores.resize import resized
from tests.data.forms import IMAGE, LABELS, LOGITS, PROBABILITIES, assert_same, fitted, probabilities_of, read, refused
from tests.scenes import scene, softmax

FACTOR = np.random.default_rng(0).uniform(0.3, 1.8, LABELS.shape).astype(np.float32)


def last(scores):
    return np.ascontiguousarray(np.moveaxis(scores, 0, -1))


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


FORMS = {
    "logits": (LOGITS, 1e-5),
    "shifted logits": (LOGITS + 100, 1e-4),
    "negative logits": (LOGITS - 40, 1e-4),
    "logits from zero": (LOGITS - LOGITS.min(0), 1e-5),
    "probabilities": (PROBABILITIES, 1e-6),
    "log-probabilities": (np.log(PROBABILITIES), 1e-5),
    "float16": (PROBABILITIES.astype(np.float16), 1e-3),
    "big-endian": (LOGITS.astype(">f4"), 1e-5),
    "uint8": (np.rint(255 * PROBABILITIES).astype(np.uint8), 0.01),
    "uint8 rounded down": ((255 * PROBABILITIES).astype(np.uint8), 0.02),
    "uint16": (np.rint(65535 * PROBABILITIES).astype(np.uint16), 1e-4),
    "per cent": (100 * PROBABILITIES, 1e-5),
    "weights": (FACTOR * PROBABILITIES, 1e-5),
    "large weights": (20 * FACTOR * PROBABILITIES, 1e-5),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("arrange", [np.asarray, last, lambda s: s[None], lambda s: last(s)[None]])
def test_every_kind_in_every_layout_with_or_without_help(form, arrange):
    scores, tolerance = FORMS[form]
    assert_same(read(arrange(scores)), tolerance=tolerance)
    assert_same(read(arrange(scores), LABELS), labels=LABELS, tolerance=tolerance)
    assert_same(read(arrange(scores), image=IMAGE), tolerance=tolerance)
    for spec in (fitted(scores), fitted(LOGITS), fitted(last(PROBABILITIES))):
        # Signs and sums prove another form than the fitted one. Where they prove nothing, the user must say.
        kind = "weights" if "weights" in form else "logits"
        if form in ("shifted logits", "logits from zero", "weights", "large weights") and spec.encoding.kind != kind:
            with refused("--kind"):
                as_frame(arrange(scores), conventions=spec)
            spec = spec.amended(segtrust.Conventions(kind=kind))
        assert_same(as_frame(arrange(scores), conventions=spec), tolerance=tolerance)


@pytest.mark.parametrize("form", [f for f in FORMS if f not in ("big-endian", "uint16")])
def test_tensors_that_stay_on_their_device_read_alike(form, monkeypatch):
    monkeypatch.setattr(tensors, "stays_on_device", lambda tensor: True)
    scores, tolerance = FORMS[form]
    frame = read(torch.from_numpy(last(scores))[None], torch.from_numpy(LABELS), torch.from_numpy(IMAGE))
    assert frame.on_device and isinstance(frame.image, np.ndarray)
    assert_same(frame, labels=LABELS, tolerance=tolerance)


@pytest.mark.parametrize("scores", [LOGITS, PROBABILITIES.astype(np.float16), np.asfortranarray(LOGITS), last(LOGITS)])
def test_clean_scores_are_not_copied(scores):
    assert np.shares_memory(read(scores, LABELS).scores, scores)
    assert np.shares_memory(read(torch.from_numpy(scores).requires_grad_()).scores, scores)


def test_bfloat16_tensor():
    assert_same(read(torch.from_numpy(LOGITS).bfloat16()), tolerance=0.03)


@given(
    st.sampled_from([2, 3, 5, 19, 40, 1000]),
    st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.sampled_from(["logits", "probabilities", "ties", "equal"]),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_documented_form_is_taken_as_it_is(classes, shape, kind, labelled, seed):
    logits = np.random.default_rng(seed).normal(0, 2, (classes, *shape)).astype(np.float32)
    logits = {"ties": np.abs(logits).round() * 2, "equal": np.ones_like(logits)}.get(kind, logits)
    frame = read(softmax(logits) if kind == "probabilities" else logits, logits.argmax(0) if labelled else None)
    assert_same(frame, softmax(logits))


def test_volumes_with_classes_last():
    logits, labels, _ = scene(1, 3, (20, 24, 16))
    for scores in (last(logits), last(softmax(logits)), logits[None]):
        assert_same(read(scores), softmax(logits))
        assert_same(read(scores, labels[None]), softmax(logits), labels)


def test_more_classes_than_rows_with_classes_last():
    logits = scene(1, 60, (32, 40))[0]
    assert_same(read(last(logits)), softmax(logits))


def test_an_unclear_class_axis_names_the_option_that_settles_it():
    noise = np.random.default_rng(0).normal(size=(40, 50, 3))
    with refused("--layout"):
        read(noise)
    assert read(noise, layout="last").shape == (40, 50)
    assert read(noise, layout="first").shape == (50, 3)


@pytest.mark.parametrize("arrange", [lambda c: c, lambda c: c[None], lambda c: c[None, None], lambda c: c[..., None]])
def test_a_single_channel(arrange):
    logit = LOGITS[1] - LOGITS[0]
    for channel in (logit, sigmoid(logit), np.rint(255 * sigmoid(logit)).astype(np.uint8)):
        assert_same(read(arrange(channel)), softmax(LOGITS[:2]), tolerance=0.003)
        for threshold in (0.2, 0.8):
            predicted = probabilities_of(read(arrange(channel), threshold=threshold)).argmax(0)
            clear = np.abs(sigmoid(logit) - threshold) > 0.003
            np.testing.assert_array_equal(predicted[clear], (sigmoid(logit) > threshold)[clear])


def test_a_single_channel_volume():
    logits, labels, _ = scene(1, 2, (20, 24, 16))
    logit = logits[1] - logits[0]
    assert_same(read(logit, labels), softmax(logits))
    assert_same(read(logit[None], labels), softmax(logits))
    assert_same(read(logit[None], layout="single"), softmax(logits))
    assert_same(as_frame(sigmoid(logit)[None], conventions=fitted(logit, labels)), softmax(logits))
    for unclear in (logit, logit[None]):
        with refused("--layout"):
            read(unclear)


def test_exact_zeros_and_their_logarithms():
    hard = np.eye(4, dtype=np.float32)[LABELS].transpose(2, 0, 1)
    with np.errstate(divide="ignore"):
        for scores in (hard, hard.astype(bool), np.log(hard)):
            assert_same(read(scores), hard)
            assert np.isfinite(segtrust.segment_graph(scores).matrix).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("scores", [LOGITS, PROBABILITIES, FACTOR * PROBABILITIES, LOGITS[:1], PROBABILITIES[:1]])
@pytest.mark.parametrize("where", [np.s_[0, 1, 2], np.s_[:, :30], np.s_[:]])
def test_scores_that_are_not_finite_are_refused(scores, value, where):
    scores = scores.copy()
    scores[where] = value
    with refused("NaN or infinite"):
        segtrust.segment_graph(scores)


def test_probabilities_that_overshoot_or_have_a_filler_do_not_pass_for_logits():
    overshot = 1.04 * PROBABILITIES - 0.01
    assert_same(read(overshot), tolerance=0.04)
    assert_same(read(overshot[0]), np.stack([1 - PROBABILITIES[0], PROBABILITIES[0]]), tolerance=0.04)
    with refused("valid="):
        segtrust.segment_graph(np.where(LABELS == 0, -9999, PROBABILITIES))


def test_scores_outside_the_valid_mask_may_be_anything():
    valid = np.zeros(LABELS.shape, bool)
    valid[:, 3] = True
    for filler in (np.nan, -9999, 0):
        frame = read(np.where(valid, PROBABILITIES, filler), LABELS, valid=valid)
        assert frame.kind == "probabilities" and (frame.labels[~valid] == -1).all()
        np.testing.assert_array_equal(frame.valid, valid)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (sigmoid(LOGITS), "overlapping sigmoid"),
        (np.rint(255 * sigmoid(LOGITS)).astype(np.uint8), "overlapping sigmoid"),
        (PROBABILITIES[1:], "--kind"),
        (torch.softmax(torch.from_numpy(LOGITS), 2), "over the width.*wrong axis"),
        (torch.softmax(torch.from_numpy(LOGITS), 1), "over the height.*wrong axis"),
        (torch.log_softmax(torch.from_numpy(LOGITS), 2), "over the width.*wrong axis"),
        (np.zeros((2, 4, 3, 8, 8)), "one frame at a time"),
        (np.zeros((4, 0, 8)), "empty"),
        (LOGITS.astype(complex), "numbers"),
        ({"out": LOGITS}, "numbers"),
    ],
)
def test_scores_that_cannot_be_used(scores, message):
    with refused(message):
        read(scores)


def test_a_model_fitted_on_logits_still_refuses_sigmoids_and_other_networks():
    for scores, message in [
        (sigmoid(LOGITS), "overlapping"),
        (LOGITS[:3], "3 classes.* 4"),
        (LOGITS[..., None, :].repeat(5, 2), "3D"),
    ]:
        with refused(message):
            as_frame(scores, conventions=fitted())


def test_what_the_user_says_settles_the_kind():
    assert_same(read(sigmoid(LOGITS), kind="logits"), softmax(sigmoid(LOGITS)))
    assert_same(read(sigmoid(LOGITS), kind="weights"), sigmoid(LOGITS) / sigmoid(LOGITS).sum(0))
    with refused("negative"):
        read(LOGITS, kind="probabilities")
    with refused("binary"):
        read(LOGITS, threshold=0.3)


def interpolated(scores, size):
    mode = "bilinear" if len(size) == 2 else "trilinear"
    return torch.nn.functional.interpolate(torch.from_numpy(scores)[None], size, mode=mode)[0].numpy()


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 20)), min_size=2, max_size=3))
def test_resizing_equals_pytorch(sizes):
    source, target = zip(*sizes, strict=True)
    scores = np.random.default_rng(0).normal(size=(3, *source)).astype(np.float32)
    np.testing.assert_allclose(resized(scores, target, "scores"), interpolated(scores, target), atol=1e-5)


@pytest.mark.parametrize("size", [(12, 16), (16, 16), (128, 128)])
def test_scores_of_another_size_follow_the_label_the_image_the_option_or_the_model(size):
    small = interpolated(LOGITS, size)
    expected = softmax(interpolated(small, LABELS.shape))
    assert_same(read(small, LABELS), expected)
    assert_same(
        read(last(small), image=IMAGE.transpose(2, 0, 1), mapping=None if size == (12, 16) else "resize"), expected
    )
    assert_same(read(small[None], size=LABELS.shape), expected)
    assert_same(as_frame(small, conventions=fitted(small)), expected)
    assert_same(as_frame(LOGITS, conventions=fitted(small)))


def test_weights_are_resized_before_they_are_divided():
    small = (FACTOR * PROBABILITIES)[:, ::2, ::2].copy()
    expected = interpolated(small, LABELS.shape)
    assert_same(read(small, LABELS), expected / expected.sum(0))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.T, "transposed"),
        (LABELS[:-1], "48×64.*47×64.*--mapping"),
        (scene(1, shape=(40, 70))[1], "--mapping"),
        (np.eye(4)[LABELS].transpose(2, 0, 1), "one-hot"),
    ],
)
def test_shapes_that_disagree(labels, message):
    with refused(message):
        read(LOGITS, labels)

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import segtrust
from segtrust import InputError
from segtrust.data.frame import Frame
from segtrust.metrics.calibration import calibration_error
from segtrust.models.protocol import Estimates
from segtrust.pixels.error_map import model as error_map
from segtrust.pixels.error_map import rings
from segtrust.pixels.error_map.model import ErrorMap
from segtrust.pixels.error_map.sampling import draw_pixels, sample_pixels
from segtrust.pixels.error_map.surroundings import Surroundings, column_kinds
from segtrust.pixels.error_map.windows import REACHES, window_means
from segtrust.pixels.softmax import softmax_maps
from segtrust.segments.graph import build_graph
from tests.pixels.frames import DEVICES, made_frame, on_device
from tests.scenes import softmax


def with_graph(frame):
    """Estimates that know no more than a segment's size."""
    graph = build_graph(frame)
    share = (graph.sizes / (graph.sizes + 30)).astype(np.float32)
    return frame, graph, Estimates(1 - share, share)


def fit(frames, count=2000, seed=0):
    cases = [with_graph(frame) for frame in frames]
    samples = [sample_pixels(frame, graph, count, i) for i, (frame, graph, _) in enumerate(cases)]
    return ErrorMap.fit(samples, [case[2] for case in cases], seed)


@pytest.fixture(scope="module")
def model():
    return fit([made_frame(i) for i in range(16)])


def test_it_is_calibrated_and_beats_the_softmax_and_the_image_helps(model):
    frames = [made_frame(i) for i in range(100, 120)]
    wrong = np.ravel([frame.scores.argmax(0) != frame.labels for frame in frames])
    plain = roc_auc_score(wrong, np.ravel([-softmax(frame.scores).max(0) for frame in frames]))
    seeing = np.ravel([model.predict(*with_graph(frame)) for frame in frames])
    blind = np.ravel([model.predict(*with_graph(replace(frame, image=None))) for frame in frames])
    assert seeing.dtype == np.float32 and 0 <= seeing.min() <= seeing.max() <= 1
    assert roc_auc_score(wrong, seeing) > roc_auc_score(wrong, blind) + 0.01 > plain + 0.03
    assert max(calibration_error(wrong, seeing), calibration_error(wrong, blind)) < 0.025


@pytest.fixture(params=["every pixel", "shortcut"])
def either_way(request, monkeypatch):
    if request.param == "shortcut":
        monkeypatch.setattr(error_map, "_SMALL_FRAME", 0)


def test_the_form_of_the_scores_and_the_labels_change_nothing(model, either_way):
    frame, graph, estimates = with_graph(made_frame(100))
    expected = model.predict(frame, graph, estimates)
    for change in (
        {"scores": softmax(frame.scores), "kind": "probabilities"},
        {"scores": np.asfortranarray(frame.scores + 7, np.float64)},
        {"labels": None},
    ):
        np.testing.assert_allclose(model.predict(replace(frame, **change), graph, estimates), expected, atol=2e-3)


def test_pixels_without_data_are_zero_and_their_values_do_not_matter(model, either_way):
    frame = made_frame(100, holes=True)
    found = model.predict(*with_graph(frame))
    assert (found[~frame.valid] == 0).all() and (found[frame.valid] > 0).all()
    other = replace(frame, scores=np.nan_to_num(frame.scores, nan=9), image=frame.image * frame.valid[..., None])
    np.testing.assert_array_equal(model.predict(*with_graph(other)), found)
    assert not model.predict(*with_graph(replace(frame, valid=frame.valid & False))).any()


def test_the_shortcut_for_sure_pixels_stays_close_to_rating_them_all(model, monkeypatch):
    case = with_graph(made_frame(100, holes=True))
    full = model.predict(*case)
    monkeypatch.setattr(error_map, "_SMALL_FRAME", 0)
    quick = model.predict(*case)
    assert 0 < np.abs(quick - full).mean() < 0.05 and not quick[~case[0].valid].any()
    assert np.isclose(quick, full, atol=1e-5)[quick > 0.9].mean() > 0.9


@pytest.mark.parametrize("classes, shape", [(2, (9, 14, 17)), (1000, (11, 14)), (3, (1, 5)), (2, (1, 1))])
def test_any_classes_shapes_and_images(classes, shape):
    frames = [made_frame(i, classes=classes, shape=shape) for i in range(2)]
    frames = [replace(frame, image=frame.image[..., :1] * np.float32(40) - 1000) for frame in frames]
    model = ErrorMap.restore(fit(frames[:1]).state(), classes)
    found = model.predict(*with_graph(frames[1]))
    assert found.shape == shape and ((found >= 0) & (found <= 1)).all()


def test_a_network_that_is_never_wrong():
    frames = [replace(frame, labels=frame.scores.argmax(0).astype(np.int16)) for frame in map(made_frame, range(2))]
    assert fit(frames).predict(*with_graph(frames[0])).mean() < 0.01
    with pytest.raises(InputError, match="No pixel is labelled"):
        fit([replace(frames[0], labels=frames[0].labels * 0 - 1)])


def test_a_heatmap_that_knows_the_mistakes_is_used():
    frames = [made_frame(i) for i in range(5)]
    hints = [(frame.scores.argmax(0) != frame.labels).astype(np.float32) for frame in frames]
    hinted = [replace(frame, heatmaps={"hint": hint}) for frame, hint in zip(frames, hints, strict=True)]
    model = fit(hinted[1:])
    assert roc_auc_score(hints[0].ravel(), model.predict(*with_graph(hinted[0])).ravel()) > 0.995
    with pytest.raises(InputError, match="hint"):
        model.predict(*with_graph(frames[0]))


def test_the_seed_alone_decides():
    frames, found = [made_frame(0)], []
    try:
        for count, seed in ((1, 0), (3, 0), (3, 1)):
            segtrust.set_threads(count)
            found.append(fit(frames, 300, seed).predict(*with_graph(made_frame(1, shape=(150, 200)))))
    finally:
        segtrust.set_threads(None)
    assert np.array_equal(found[0], found[1]) and not np.array_equal(found[0], found[2])


def test_weights_undo_the_preference_for_doubtful_pixels():
    frame = made_frame(0, holes=True, shape=(150, 200))
    doubt = softmax_maps(frame).doubt
    pixels, weight = draw_pixels(doubt, frame.labels, 3000, 0)
    assert len(pixels) <= 3000 and frame.valid.ravel()[pixels].all()
    assert doubt.ravel()[pixels].mean() > 1.3 * doubt[frame.valid].mean()
    assert np.average(doubt.ravel()[pixels], weights=weight) == pytest.approx(doubt[frame.valid].mean(), rel=0.05)


def test_rings_and_windows_match_plain_loops():
    frame = made_frame(3, shape=(40, 45))
    p, image, (y, x) = softmax(frame.scores), frame.image.astype(float), (12, 41)
    row = np.concatenate(Surroundings(frame).describe(np.array([y * 45 + x])), 1)[0]
    shares = (1 + 2e-3) / (1 + np.exp(-row[3:])) - 1e-3
    own = p[:, y, x].argmax()
    for ring, radius in enumerate(rings.RADII):
        angles = np.arange(8) * np.pi / 4
        ys, xs = ((at + radius * turn(angles)).round().astype(int) for at, turn in ((y, np.sin), (x, np.cos)))
        ys, xs = ys.clip(0, 39), xs.clip(0, 44)
        opinions = p[own, ys, xs] * (p[own, ys, xs] >= np.sort(p, 0)[-2, ys, xs])
        distance = ((image[ys, xs] - image[y, x]) ** 2).sum(1) / (rings.DARK + image[y, x].sum())
        weighted = np.average(opinions, weights=(1 + rings.STRICT * distance) ** -2)
        assert shares[rings.FIRST_MEAN + 2 * ring] == pytest.approx(opinions.mean(), abs=1e-4)
        assert shares[rings.FIRST_FROM_IMAGE + 6 * ring] == pytest.approx(weighted, abs=1e-4)
    assert shares[rings.COLUMNS] == pytest.approx(p[own, 0:24, 32:].mean(), abs=1e-4)
    assert len(row) == len(column_kinds(4, 2, 0, 0))


@pytest.mark.parametrize("shape", [(30, 75), (19, 9, 42)])
def test_windows_are_means_over_the_pixels_with_data(shape):
    frame = made_frame(3, holes=True, shape=shape)
    maps, p = softmax_maps(frame), softmax(np.nan_to_num(frame.scores))
    values, means = np.concatenate([p, maps.entropy[None]]), window_means(maps.cells)
    for found, reach in zip(means, REACHES, strict=True):
        for cell, place in enumerate(np.ndindex(maps.cells.shape[:-1])):
            box = tuple(slice(max(8 * (at - reach), 0), 8 * (at + reach + 1)) for at in place)
            np.testing.assert_allclose(found[cell], values[:, *box][:, frame.valid[box]].mean(1), atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"first": np.zeros((3, 64), np.float32)},
        {"second": np.zeros((64, 31), np.float32)},
        {"predicted": np.zeros((3, 64), np.float32)},
        {"direct": np.float32([np.nan, 0])},
        {"direct": np.float32([1e38, 0])},
    ],
)
def test_a_tampered_state_is_refused(model, change):
    with pytest.raises(ValueError):
        ErrorMap.restore(model.state() | {"plain": model.state()["plain"] | change}, 4)


@DEVICES
@pytest.mark.parametrize("classes, shape, dtype", [(4, (37, 50), "f2"), (35, (10, 19, 13), "f4")])
@pytest.mark.parametrize("kind", ["logits", "probabilities"])
def test_tensors_give_the_same_features(device, classes, shape, dtype, kind):
    frame = made_frame(1, holes=True, classes=classes, shape=shape)
    scores = (frame.scores if kind == "logits" else softmax(frame.scores)).astype(dtype)
    frame = Frame(scores, kind, frame.labels, frame.image, frame.valid, {"hint": frame.image[..., 0] / np.float32(9)})
    graph = build_graph(frame)
    ours, theirs = (sample_pixels(given, graph, 10**6, 0) for given in (frame, on_device(frame, device)))
    np.testing.assert_array_equal(theirs.runner_up, ours.runner_up)
    np.testing.assert_allclose(theirs.features, ours.features, rtol=2e-3, atol=5e-3)


@DEVICES
def test_tensors_give_the_same_map(model, device, either_way):
    frame, graph, estimates = with_graph(made_frame(100, holes=True))
    found = model.predict(on_device(frame, device), graph, estimates)
    np.testing.assert_allclose(found, model.predict(frame, graph, estimates), atol=1e-3)
    with pytest.raises(InputError, match="NaN"):
        softmax_maps(on_device(replace(frame, valid=None), device))

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy.special import entr, logsumexp
from scipy.stats import multivariate_normal

from segtrust import DDU, InputError, Softmax, TemperatureScaling, disagreement
from segtrust.data.dataset import open_dataset
from segtrust.opinions.disagreement import HEATMAPS, disagreement_of
from segtrust.opinions.ensembles import with_disagreement
from tests.pixels.frames import DEVICES, made_frame, on_device
from tests.scenes import scene, scenes, softmax


@pytest.mark.parametrize("shape, dtype", [((21, 30), "f2"), ((9, 10, 11), "f4"), ((21, 30), "f8")])
def test_softmax_scores(shape, dtype):
    given = scene(0, 5, shape)[0].astype(dtype)
    logits = given.astype(float)
    p = np.sort(softmax(logits), 0)
    expected = {"probability": 1 - p[-1], "entropy": entr(p).sum(0) / np.log(5), "margin": 1 - p[-1] + p[-2]}
    for score, values in (expected | {"logit": -logits.max(0), "energy": -logsumexp(logits, 0)}).items():
        np.testing.assert_allclose(Softmax(score).uncertainty(given), values, atol=1e-5)
    for score, values in expected.items():
        np.testing.assert_allclose(Softmax(score).uncertainty(softmax(logits)), values, atol=1e-5)
    with pytest.raises(InputError, match="needs logits"):
        Softmax("energy").uncertainty(softmax(logits))


def test_temperature_scaling_finds_the_true_temperature():
    logits = np.stack(scenes(6)[0])
    labels = (logits + np.random.default_rng(0).gumbel(size=logits.shape)).argmax(1)
    method = TemperatureScaling().fit(2.5 * logits, labels)
    assert method.temperature == pytest.approx(2.5, rel=0.03)
    np.testing.assert_allclose(method.uncertainty(2.5 * logits[0]), 1 - softmax(logits[0]).max(0), atol=0.01)
    with pytest.raises(InputError, match="needs labels"):
        TemperatureScaling().fit(logits)


@pytest.mark.parametrize("classes", [4, 33])
def test_ddu_is_the_density_of_class_gaussians(classes):
    logits = scenes(6, classes=classes)[0]
    pixels = np.concatenate([frame.reshape(classes, -1).T for frame in logits])
    new, densities = logits[0][:, :20], []
    for members in (pixels[pixels.argmax(1) == c] for c in range(classes)):
        covariance = np.cov(members.T, bias=True) if classes <= 32 else members.var(0)
        gaussian = multivariate_normal(members.mean(0), covariance)
        densities.append(gaussian.logpdf(new.transpose(1, 2, 0)) + np.log(len(members) / len(pixels)))
    found = DDU().fit(logits, layout="first").uncertainty(new)
    np.testing.assert_allclose(found, -logsumexp(densities, 0), rtol=2e-3)


@DEVICES
def test_tensors_give_the_same(device):
    frames = [made_frame(i, holes=True) for i in range(3)]
    for method in (Softmax("margin"), Softmax("energy"), TemperatureScaling(), DDU()):
        method.fit(*scenes(2)[:2])
        ours, theirs = (method.rate(f, method._checked_maps(f)) for f in (frames[0], on_device(frames[0], device)))
        np.testing.assert_allclose(theirs.cpu()[frames[0].valid], ours[frames[0].valid], atol=1e-3)
    ours, theirs = disagreement_of(frames), disagreement_of([on_device(frames[0], device), *frames[1:]])
    assert theirs.dice == ours.dice
    for name in HEATMAPS:
        np.testing.assert_allclose(theirs.heatmaps[name].cpu(), ours.heatmaps[name], atol=1e-5)


@pytest.mark.parametrize("shape", [(21, 30), (14, 19, 20)])
def test_disagreement_matches_the_stack_of_passes(shape):
    logits = scenes(5, classes=3, shape=shape)[0]
    p = np.stack([softmax(scores) for scores in logits])
    found, predicted = disagreement(iter([*logits[:3], *p[3:]]), layout="first"), p.argmax(1)
    np.testing.assert_allclose(found.mean, p.mean(0), atol=1e-5)
    np.testing.assert_allclose(found.std, np.sqrt(p.var(0).mean(0)), atol=1e-5)
    np.testing.assert_allclose(found.mutual_information, entr(p.mean(0)).sum(0) - entr(p).sum(1).mean(0), atol=1e-5)
    np.testing.assert_allclose(found.dissent, 1 - np.take_along_axis(p.mean(0), predicted[:1], 0)[0], atol=1e-5)
    for c in range(3):
        pairs = [(2 * (a & b).sum(), a.sum() + b.sum()) for a, b in combinations(predicted == c, 2)]
        assert found.class_dice[c] == pytest.approx(np.divide(*np.sum(pairs, 0)))


def test_equal_passes_agree_and_an_absent_class_does_not_count():
    logits = scene(0)[0] - np.float32([50, 0, 0, 0])[:, None, None]
    found = disagreement([logits] * 3)
    assert not found.std.any() and found.mutual_information.max() < 1e-5
    assert found.dice == 1 and np.isnan(found.class_dice[0])
    with pytest.raises(InputError, match="two passes"):
        disagreement([logits])
    with pytest.raises(InputError, match="pass 1 is 4×40×64"):
        disagreement([logits, logits[:, :40]])


def test_memory_does_not_grow_with_the_passes():
    logits, peaks = scene(0)[0], []
    for count in (3, 3, 60):
        tracemalloc.start()
        disagreement(logits + np.float32(i / 99) for i in range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_ensembles_pair_folders_by_name(tmp_path):
    folds = {fold: dict(zip("abc", scenes(3, first)[0], strict=True)) for fold, first in (("one", 0), ("two", 3))}
    folds["two"]["0"] = folds["two"].pop("c")
    for fold, frames in folds.items():
        (tmp_path / fold).mkdir()
        for name, logits in frames.items():
            np.save(tmp_path / fold / name, logits)
    dataset = with_disagreement(open_dataset(tmp_path / "one"), [tmp_path / "two"])
    expected, before = disagreement([folds["one"]["b"], folds["two"]["b"]]), dataset[1].fingerprint()
    np.testing.assert_array_equal(dataset[1].load().heatmaps["disagreement_std"], expected.std)
    with pytest.raises(InputError, match="two has no frame c"):
        dataset[2].load()
    np.save(tmp_path / "two" / "b", folds["two"]["b"].astype(np.float16))
    assert dataset[1].fingerprint() != before


def test_networks_and_passes_run_on_the_images():
    logits, _, images = scenes(2, classes=3)

    def network(batch):
        return 9 * np.asarray(batch) - 4

    dataset = with_disagreement(open_dataset(logits, images=images), [network], lambda image: [logits[0]] * 2)
    expected = disagreement([logits[1], network(images[1].transpose(2, 0, 1) / 255), logits[0], logits[0]])
    np.testing.assert_allclose(dataset[1].load().heatmaps["disagreement_std"], expected.std, atol=1e-5)
    with pytest.raises(InputError, match="need the images"):
        with_disagreement(open_dataset(logits), [network])

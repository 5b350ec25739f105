import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import segtrust
from segtrust import InputError, QualityAccumulator, QualityEstimator
from segtrust.estimator import accumulator, quality_estimator
from segtrust.models.default import model as default
from tests.scenes import lesions, scene, scenes, softmax


def assert_same(batch, loop):
    assert len(batch) == len(loop) > 0
    for ours, theirs in zip(batch, loop, strict=True):
        for table in ("segments", "classes", "missed"):
            pd.testing.assert_frame_equal(getattr(ours, table), getattr(theirs, table), rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(ours.repaired(), theirs.repaired())
        for field in dataclasses.fields(ours):
            value, expected = getattr(ours, field.name), getattr(theirs, field.name)
            assert type(value) is type(expected)
            if isinstance(value, np.ndarray | float | bool):
                np.testing.assert_allclose(value, expected, rtol=1e-5, atol=1e-5, strict=True, err_msg=field.name)
    worst = loop[-1].segments.nlargest(3, "p_false").id
    assert batch[-1].reasons(worst) == loop[-1].reasons(worst)


@pytest.fixture
def stack_lengths(monkeypatch):
    lengths, assess = [], quality_estimator.assess
    monkeypatch.setattr(quality_estimator, "assess", lambda *given: lengths.append(len(given[1])) or assess(*given))
    return lengths


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_a_batch_equals_a_loop(estimator, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(5, 40, 2))
    logits, _, images = map(np.stack, scenes(rng.integers(1, 7), seed, shape=shape))
    logits = logits.astype(rng.choice([np.float16, np.float32, np.float64]))
    for frame in np.flatnonzero(rng.random(len(logits)) < 0.2):
        logits[frame] = softmax(logits[frame].astype(np.float32))
    valid = rng.random((len(logits), *shape)) < rng.choice([0, 0.8, 1], (len(logits), 1, 1))
    valid, images, pixels = valid if seed % 2 else None, images if seed % 3 else None, seed % 5 == 0
    loop = [
        estimator.assess(each, None if images is None else images[i], pixels, valid=None if valid is None else valid[i])
        for i, each in enumerate(logits)
    ]
    assert_same(estimator.assess_batch(logits, images, pixels, valid=valid), loop)


@pytest.mark.parametrize("model", ["default", "linear"])
def test_volumes_with_heatmaps_are_stacked_too(model, stack_lengths):
    logits, labels, images = scenes(5, classes=3, shape=(9, 20, 22))
    heat = [each.std(0) for each in logits]
    fitted = QualityEstimator(model).fit(logits, labels, images, heatmaps={"spread": heat}, quiet=True)
    batch = fitted.assess_batch(logits, images, heatmaps={"spread": heat})
    assert stack_lengths == [5]
    assert_same(batch, [fitted.assess(logits[i], images[i], heatmaps={"spread": heat[i]}) for i in range(5)])


def test_one_channel_and_empty_predictions():
    logits, labels = zip(*(lesions(seed, seed % 3) for seed in range(24)), strict=True)
    fitted = QualityEstimator("linear").fit(logits, labels, quiet=True)
    batch = fitted.assess_batch(np.stack(logits[:6])[:, None])
    assert batch[0].p_nothing > 0 == batch[1].p_nothing
    assert_same(batch, [fitted.assess(each) for each in logits[:6]])


def test_a_fragmented_frame_is_cut_into_the_same_stripes(estimator, monkeypatch):
    monkeypatch.setattr(default, "_STRIPE", 16)
    logits = scenes(4, 40)[0]
    assert_same(estimator.assess_batch(logits), [estimator.assess(each) for each in logits])


def test_frames_of_several_sizes_keep_their_order(estimator, stack_lengths):
    logits = [scene(i, shape=(12, 14) if i != 130 else (20, 9))[0] for i in range(133)]
    batch = estimator.assess_batch(logits)
    assert sorted(stack_lengths) == [1, 2, 2, 128]
    assert_same(batch[126:], [estimator.assess(each) for each in logits[126:]])
    assert estimator.assess_batch([]) == estimator.assess_batch(np.zeros((0, 4, 8, 8))) == []


def test_it_takes_the_tensors_of_a_validation_loop(estimator):
    logits, _, images = map(np.stack, scenes(3, 50))
    scores = (torch.tensor(logits, requires_grad=True) * 1).bfloat16().to(memory_format=torch.channels_last)
    normalised = (torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.45) / 0.2
    loop = [estimator.assess(each.detach().float().numpy(), image) for each, image in zip(scores, images, strict=True)]
    assert_same(estimator.assess_batch(scores, normalised, image_mean=0.45, image_std=0.2), loop)


def test_results_outlive_the_loops_buffer(estimator):
    logits = np.stack(scenes(3, 60)[0])
    loop, batch = [estimator.assess(each.copy()) for each in logits], estimator.assess_batch(logits)
    logits[:] = 0
    assert_same(batch, loop)


def test_refusals_name_the_frame_and_the_remedy(estimator):
    logits, _, images = map(np.stack, scenes(3))
    with pytest.raises(InputError, match="4×48×64, which is no batch.*assess for one frame"):
        estimator.assess_batch(logits[0])
    with pytest.raises(InputError, match="3 frames of scores, but 2 images"):
        estimator.assess_batch(logits, images[:2])
    with pytest.raises(InputError, match="use assess_folder"):
        estimator.assess_batch("outputs")
    logits[1, 2, 7, 9] = np.nan
    with pytest.raises(InputError, match="frame 1 of the batch: the scores hold NaN"):
        estimator.assess_batch(logits)


def test_a_folder_of_small_frames_is_stacked_and_a_bad_frame_fails_alone(estimator, tmp_path, stack_lengths):
    logits = scenes(9, 70)[0]
    logits[4][0, 7, 9] = np.nan
    summary = segtrust.assess_folder(estimator, logits, tmp_path, pictures=0)
    assert stack_lengths[:2] == [1, 8] and list(summary.failed) == ["4"]
    frames = pd.read_csv(tmp_path / "frames.csv").sort_values("frame")
    np.testing.assert_allclose(frames.miou, [estimator.assess(logits[i]).miou for i in frames.frame], atol=1e-5)


@pytest.mark.parametrize("sharpness", [1, 6])
def test_the_accumulator_gives_what_a_folder_gives(estimator, tmp_path, monkeypatch, sharpness):
    monkeypatch.setattr(accumulator, "_MOST_WAITING", 6)
    logits, _, images = map(np.stack, scenes(14, 80))
    logits, groups = sharpness * logits, np.arange(14) // 2
    ours, theirs = QualityAccumulator(estimator), QualityAccumulator(estimator)
    ours.update(-logits)
    ours.reset()
    for each, part in ((ours, slice(0, 5)), (ours, slice(5, 9)), (theirs, slice(9, 14))):
        each.update(torch.tensor(logits[part]), images[part], groups=torch.tensor(groups[part]))
    ours.merge_state(pickle.loads(pickle.dumps(theirs)))
    found = ours.compute()
    summary = segtrust.assess_folder(estimator, logits, tmp_path, images=images, groups=groups, pictures=0)
    assert found["folder_drifted"] == (sharpness > 1)
    pd.testing.assert_frame_equal(classes := found.pop("classes"), summary.classes[list(classes)], check_dtype=False)
    assert found.pop("drift_reasons") == summary.drift_reasons
    assert found == pytest.approx({name: getattr(summary, name) for name in found}, abs=1e-6)


def test_the_accumulator_refuses_what_has_no_answer(estimator):
    with pytest.raises(InputError, match="no frames yet"):
        QualityAccumulator(estimator).compute()
    with pytest.raises(InputError, match="fitted"):
        QualityAccumulator(QualityEstimator())
    other = QualityEstimator("linear").fit(*scenes(4), quiet=True)
    with pytest.raises(InputError, match="different estimators"):
        QualityAccumulator(estimator).merge_state(QualityAccumulator(other))


@pytest.mark.parametrize("parts", [2, 3])
def test_fit_takes_batches_from_a_loop_that_reuses_its_buffers(parts):
    frames = scenes(7)[:parts]

    def loop():
        buffers = [torch.tensor(np.stack(part[:3])) for part in frames]
        for start in (0, 3, 6):
            for buffer, part in zip(buffers, frames, strict=True):
                buffer[: len(part[start : start + 3])] = torch.tensor(np.stack(part[start : start + 3]))
            yield [buffer[: 7 - start] for buffer in buffers]

    from_batches, from_frames = (QualityEstimator("linear").fit(*given, quiet=True) for given in ([loop()], frames))
    assert from_batches.fingerprint == from_frames.fingerprint


def test_fit_refuses_uneven_batches():
    logits, labels, _ = map(np.stack, scenes(3))
    with pytest.raises(InputError, match="3 frames of scores, but 2 labels"):
        QualityEstimator().fit([(logits, labels[:2])])
    with pytest.raises(InputError, match="Batch 1 is unlike the first"):
        QualityEstimator().fit([(logits, labels), logits])
    with pytest.raises(InputError, match="no labels.*batches"):
        QualityEstimator().fit(list(logits))

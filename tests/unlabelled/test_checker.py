from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from segtrust import Conventions, Inputs
from segtrust.networks.backbone import Backbone
from segtrust.opinions.advisor import OWN
from segtrust.opinions.readout import ReadOut
from segtrust.opinions.teaching import Sample
from segtrust.unlabelled.checker import Checker
from segtrust.unlabelled.learning import Lesson, kappas
from segtrust.unlabelled.selection import label_first
from tests.scenes import scene, scenes, softmax

PALETTE = np.random.default_rng(0).integers(40, 215, (4, 3)).astype(np.uint8)


def findings(scores, **options):
    frames = Inputs([scores], conventions=Conventions(**options))._open()
    return Checker(frames.spec).check_frame(frames[0].load(), pixels=True)


def test_from_scores_alone_it_is_the_soft_iou_and_the_highest_probability():
    probabilities = softmax(scene(0)[0])
    result, hard = findings(probabilities), probabilities.argmax(0) == np.arange(4)[:, None, None]
    soft_iou = (hard * probabilities).sum((1, 2)) / np.maximum(hard, probabilities).sum((1, 2))
    np.testing.assert_allclose([*result.class_columns["score"], result.score], [*soft_iou, soft_iou.mean()], atol=1e-4)
    np.testing.assert_allclose(result.pixel_suspicion, 1 - probabilities.max(0), atol=1e-3)
    specks = np.flatnonzero(result.segment_columns["size"] <= 16)
    highest = [probabilities.max(0)[result.segment_map == row].max() for row in specks]
    assert len(specks) > 9 and np.array_equal(
        np.argsort(highest), np.argsort(-result.segment_columns["suspicion"][specks])
    )


def test_a_faint_peak_is_proposed_and_lowers_an_empty_frame():
    y, x = np.indices((64, 64))
    peak = -6 + 5.5 * np.exp(-((y - 20) ** 2 + (x - 40) ** 2) / 80)
    faint, blank = findings(peak.astype(np.float32)), findings(np.full((64, 64), -6.1, np.float32))
    ((top, left, bottom, right),) = faint.missed_columns["box"]
    assert top < 20 < bottom and left < 40 < right and faint.score < blank.score == 1


def test_the_backbone_exposes_a_confident_mistake(backbone):
    _, labels, images = scenes(6)
    masks = [each.copy() for each in labels]
    masks[0][20:30, 20:30] = wrong = np.bincount(labels[0][18:32, 18:32].ravel(), minlength=4).argmin()
    assert not (labels[0][18:32, 18:32] == wrong).any()
    frames = Inputs(
        [9 * np.eye(4, dtype=np.float32)[each].transpose(2, 0, 1) - 1 for each in masks], None, images
    )._open()
    checker = Lesson(frames, Backbone(backbone)).learn()
    stored = Checker.from_bytes(checker.to_bytes(), frames.spec, Backbone(backbone))
    result = checker.check_frame(frame := frames[0].load())
    large = np.where(result.segment_columns["size"] >= 50, result.segment_columns["suspicion"], 0)
    assert large.argmax() == result.segment_map[25, 25]
    assert np.array_equal(stored.check_frame(frame).segment_columns["suspicion"], result.segment_columns["suspicion"])


@pytest.mark.parametrize("cause", ["grains finer than a cell", "images that show nothing"])
def test_it_leans_on_the_scores_where_the_backbone_cannot_follow(backbone, cause):
    logits, _, images = scenes(3)
    assert Lesson(Inputs(logits, None, images)._open(), Backbone(backbone)).learn().trust > 0.3
    random = np.random.default_rng(0)
    if "grains" in cause:
        logits = [random.normal(0, 2, each.shape).astype(np.float32) for each in logits]
        images = [PALETTE[each.argmax(0)] for each in logits]
    else:
        images = [random.integers(0, 256, each.shape, np.uint8) for each in images]
    frames = Inputs(logits, None, images)._open()
    checker = Lesson(frames, Backbone(backbone)).learn()
    assert checker.trust == 0
    assert checker.check_frame(frames[0].load()).score == Checker(frames.spec).check_frame(frames[0].load()).score


def test_kappas_are_cohens():
    random = np.random.default_rng(0)
    pixels = random.choice(3, (50, 4, 4), p=[0.6, 0.3, 0.1])  # patches, cells, pixels of a cell
    features, shares = random.normal(size=(50, 5)).astype(np.float16), np.eye(3)[pixels].mean(2)
    direct = random.normal(size=(5, 12)).astype(np.float32)
    readout = ReadOut(direct, *(np.zeros(shape, np.float32) for shape in (12, (5, 0), 0, (0, 12))))
    maps = shares.argmax(2), (features @ direct).reshape(50, 4, 3).argmax(2)
    expected = [cohen_kappa_score(pixels.ravel(), each.repeat(4)) for each in maps]
    assert kappas(Sample(features, np.ones(50), np.zeros(50, int), {OWN: shares}), [readout]) == pytest.approx(expected)


def test_the_read_out_learns_from_a_bounded_sample(backbone, monkeypatch):
    monkeypatch.setattr("segtrust.opinions.advice._MOST_UNLABELLED", 3)
    frames = Inputs([scene(0)[0]], None, [scene(0)[2]])._open().subset([0] * 100_000)
    frames = replace(frames, names=list(map(str, range(len(frames)))))
    assert [each.name for each in Lesson(frames, Backbone(backbone)).sources] == ["0", "50000", "99999"]


def test_the_frames_to_label_cover_the_kinds_of_frames():
    random, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 8, 5])
    descriptors = random.normal(size=(3, 82))[kinds] + random.normal(0, 0.05, (len(kinds), 82))
    chosen = label_first(descriptors, np.ones(len(kinds)), np.arange(len(kinds)), 3)
    assert sorted(kinds[chosen]) == [0, 1, 2]
    assert sorted(kinds[label_first(np.ones((len(kinds), 82)), np.ones(len(kinds)), kinds, 3)]) == [0, 1, 2]

"""The main job on real networks and labels. Only frames of `fit` are used, and few of them, to stay quick."""

import nibabel
import numpy as np
import pytest
from PIL import Image

import segtrust
from tests.conftest import SHARED
from tests.scenes import softmax
from tests.segments.oracle import assert_equals_reference

pytestmark = pytest.mark.real_data


def test_camvid_segments_are_rated_far_better_than_by_entropy():
    network = segtrust.Network(SHARED / "networks" / "strong.onnx")
    images = sorted((SHARED / "camvid" / "val").iterdir()) + sorted((SHARED / "camvid" / "test").iterdir())
    images = [image for i, image in enumerate(images) if i // 20 % 3 != 1][::18]
    labels = [np.asarray(Image.open(f"{image.parent}annot/{image.stem}.png")) for image in images]
    logits = [network(image).astype(np.float16) for image in images]
    graph = segtrust.segment_graph(logits[0], labels[0], 11)
    assert_equals_reference(graph, softmax(logits[0].astype(np.float64)), labels[0], 11)
    scores = segtrust.QualityEstimator().fit(logits, labels, images, ignore=11, quiet=True).validation
    assert scores["auroc"] > scores["entropy_auroc"] + 0.06 and scores["r2"] > scores["entropy_r2"] + 0.25


def test_a_hippocampus_volume_equals_the_reference():
    image = min((SHARED / "hippocampus" / "images").iterdir())
    labels = np.asarray(nibabel.load(SHARED / "hippocampus" / "labels" / image.name).dataobj).T.astype(int)
    volume = nibabel.load(image).get_fdata().T[..., None].astype(np.float32)
    probabilities = softmax(segtrust.Network(SHARED / "networks" / "hippocampus.onnx")(volume))
    assert_equals_reference(segtrust.segment_graph(probabilities, labels), probabilities, labels)


def test_the_real_backbone_leads_on_unseen_polyps():
    """A small version of `python -m benchmarks.accuracy`, on frames of `fit` alone."""
    network = segtrust.Network(SHARED / "networks" / "polyps.onnx")
    images, labels = (sorted((SHARED / "domains/polyps/fit" / kind).iterdir())[:70] for kind in ("images", "labels"))
    logits = [network(image) for image in images]
    fitted = segtrust.QualityEstimator().fit(
        logits[:30], labels[:30], images[:30], backbone="dinov2", patches=256, quiet=True
    )
    ours, plain = (
        segtrust.evaluate(each, logits[30:], labels[30:], images[30:], pixels=True, resamples=0).metrics
        for each in (fitted, fitted.without())
    )
    assert ours["auroc"] > max(plain["auroc"], ours["probability_auroc"]) + 0.04
    assert ours["frame_miou"]["spearman"] > ours["frame_miou"]["soft_spearman"]
    assert ours["pixels"]["average_precision"] > plain["pixels"]["average_precision"] + 0.1
    assert ours["repair"]["repaired_miou"] > ours["repair"]["miou"] + 0.04

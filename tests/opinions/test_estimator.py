"""Second opinions through the public interface."""

import copy
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage
from sklearn.metrics import jaccard_score
from transformers import Dinov2Config, Dinov2Model
from typer.testing import CliRunner

import segtrust
from segtrust import InputError, QualityEstimator
from segtrust.cli import app
from segtrust.io.model_file import read_model, write_model
from segtrust.networks.encoder import Encoder
from tests.io.mutations import mutated_state
from tests.scenes import scene, scenes, smooth_noise, with_hidden_objects

NEW = scenes(10, 100)


@pytest.fixture(scope="module")
def advised(backbone):
    return QualityEstimator().fit(*scenes(12), backbone=backbone, quiet=True)


def quickly(*data, **options):
    return QualityEstimator("linear").fit(*data, quiet=True, **options)


def test_the_backbone_helps_segments_pixels_and_repair(advised):
    ours, plain = (
        segtrust.evaluate(each, *NEW, pixels=True, resamples=0).metrics for each in (advised, advised.without())
    )
    assert ours["auroc"] > plain["auroc"] + 0.03 and ours["calibration_error"] < 0.08
    assert 1 - ours["pixels"]["average_precision"] < (1 - plain["pixels"]["average_precision"]) / 2
    repaired = [advised.assess(logits, image).repaired() for logits, _, image in zip(*NEW, strict=True)]
    before, after = (
        jaccard_score(np.ravel(NEW[1]), np.ravel(masks), average="macro") for masks in (np.argmax(NEW[0], 1), repaired)
    )
    assert (ours["repair"]["miou"], ours["repair"]["repaired_miou"]) == pytest.approx((before, after))
    assert after - before == pytest.approx(advised._fitted.repair.gain, abs=0.06) and after > before + 0.1
    assert "Repaired masks gain" in advised.summary()


def test_a_drifted_frame_is_repaired_with_caution(advised, estimator):
    logits, image = NEW[0][0], NEW[2][0]
    wary = copy.deepcopy(advised)
    wary._fitted.drift.with_image.whitening[:] *= 100
    usual, drifted = (each.assess(logits, image) for each in (advised, wary))
    changed = [(each.repaired() != each.predicted).mean() for each in (usual, drifted)]
    assert usual.drift < 1 < drifted.drift and 0 < changed[1] < 0.8 * changed[0]
    scaled = estimator.assess(logits / 10)
    assert scaled.drifted and (scaled.repaired() == scaled.predicted).all()


def test_an_opinion_that_knows_nothing_does_no_harm(backbone):
    rng = np.random.default_rng(0)
    noise = list(rng.integers(0, 255, (22, 48, 64, 3), np.uint8))
    fitted = quickly(*scenes(12)[:2], noise[:12], backbone=backbone, patches=64)
    ours, plain = (
        segtrust.evaluate(each, *NEW[:2], noise[12:], resamples=0).metrics for each in (fitted, fitted.without())
    )
    assert ours["auroc"] > plain["auroc"] - 0.02 and fitted.validation["auroc"] < ours["auroc"] + 0.05
    assert ours["repair"]["repaired_miou"] > ours["repair"]["miou"] - 0.005


def test_without_an_image_it_is_the_plain_model_with_its_own_promises(advised, estimator, tmp_path):
    result = advised.assess(NEW[0][0])
    pd.testing.assert_frame_equal(result.segments, estimator.assess(NEW[0][0]).segments)
    assert advised.without().threshold(0.3) == estimator.threshold(0.3) != advised.threshold(0.3)
    with pytest.raises(InputError, match=r"estimator.without\('backbone'\)"):
        result.cleaned(0.5)
    with pytest.raises(InputError, match="without the estimator's backbone"):
        segtrust.assess_folder(advised, NEW[0], tmp_path, threshold=0.5)


def test_a_stored_model_names_its_backbone_and_checks_its_weights(advised, backbone, tmp_path):
    advised.save(tmp_path / "model")
    expected = advised.assess(NEW[0][0], NEW[2][0], pixels=True)
    moved = shutil.copytree(backbone, tmp_path / "moved")
    for each in (segtrust.load(tmp_path / "model", moved), pickle.loads(pickle.dumps(advised))):
        found = each.assess(NEW[0][0], NEW[2][0], pixels=True)
        pd.testing.assert_frame_equal(found.segments, expected.segments, check_exact=True)
        pd.testing.assert_frame_equal(found.missed, expected.missed, check_exact=True)
        np.testing.assert_array_equal(found.p_error, expected.p_error)
    other = shutil.copytree(backbone, tmp_path / "other")
    (other / "model.safetensors").write_bytes((backbone / "model.safetensors").read_bytes()[:-1] + b"7")
    with pytest.raises(InputError, match="other weights"):
        segtrust.evaluate(segtrust.load(tmp_path / "model", other), *NEW)
    assert segtrust.load(tmp_path / "model", "none").opinions == []


def test_a_mutated_advisor_is_refused_or_gives_probabilities(advised, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    advised.save(tmp_path / "model")
    state, used = read_model(tmp_path / "model", "estimator", dict), 0
    for seed in range(40):
        write_model(tmp_path / "model", state | {"advisor": mutated_state(state["advisor"], seed)}, "estimator")
        try:
            with np.errstate(all="ignore"):
                result = segtrust.load(tmp_path / "model").assess(NEW[0][0], NEW[2][0])
        except InputError:
            continue
        used += 1
        assert result.segments.p_false.between(0, 1).all(), seed
    assert used < 40


def test_each_image_costs_one_pass_and_the_network_runs_once(backbone, monkeypatch):
    embed, passes, runs = Encoder.embed, [], []
    monkeypatch.setattr(Encoder, "embed", lambda *given: passes.append(1) or embed(*given))
    _, labels, _ = scenes(30, 500, shape=(24, 32))
    images = [np.moveaxis(each, 0, -1) for each in scenes(30, 500, shape=(24, 32))[0]]
    quickly(lambda batch: runs.append(1) or batch, labels, images, backbone=backbone, patches=64)
    assert len(passes) == len(runs) == 30


def test_one_frame_and_a_bank(backbone):
    logits, labels, image = scene(0, shape=(128, 128))
    assert quickly([logits], [labels], [image], backbone=backbone).validation["auroc"] > 0.85
    # With no labelled pixel of class 3 among the fitting frames, only the bank can teach it.
    logits, labels, images = scenes(6)
    labels = [np.where(each == 3, 255, each) for each in labels]
    _, bank_labels, bank_images = scenes(6, 50)
    frame = segtrust.Inputs(NEW[0], None, NEW[2])._open()[0].load()
    shares = [
        (fitted.advisor.opinions(frame)["taught"].predicted[NEW[1][0] == 3] == 3).mean()
        for fitted in (
            quickly(logits, labels, images, backbone=backbone, **bank)
            for bank in ({}, {"bank_images": bank_images, "bank_labels": bank_labels})
        )
    ]
    assert shares[0] < 0.2 and shares[1] > 0.6


def test_fitting_frames_in_the_bank_do_not_flatter_validation(tmp_path, monkeypatch):
    # The images are noise, so a read-out can only know a frame's labels by heart. For that it needs many features.
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=96, num_hidden_layers=1, num_attention_heads=1, image_size=16, patch_size=8)
    Dinov2Model(config).save_pretrained(tmp_path)
    (logits, labels, _), options = scenes(4), {"backbone": tmp_path, "patches": 64}
    images = list(np.random.default_rng(0).integers(0, 255, (4, 48, 64, 3), np.uint8))
    bank = {"bank_images": images, "bank_labels": labels}
    honest = quickly(logits, labels, images, **options)
    with pytest.warns(UserWarning, match="4 of the bank's 4 frames"):
        assert quickly(logits, labels, images, **bank, **options).fingerprint == honest.fingerprint
    monkeypatch.setattr("segtrust.opinions.bank.find_copies", lambda thumbnails, _: np.zeros(len(thumbnails), bool))
    leaking = quickly(logits, labels, images, **bank, **options)
    assert leaking.validation["auroc"] > honest.validation["auroc"] + 0.03


def test_unlabelled_frames_teach_the_own_read_out_and_not_the_taught_one(backbone):
    logits, labels, images = scenes(4)
    for each in logits:
        each[3] = -30  # So only the unlabelled frames show what the network calls class 3.
    others = dict(zip(("unlabelled_outputs", "unlabelled_images"), scenes(6, 50)[::2], strict=True))
    frame = segtrust.Inputs(NEW[0], None, NEW[2])._open()[0].load()
    without, given = (
        quickly(logits, labels, images, backbone=backbone, patches=64, **more).advisor.opinions(frame)
        for more in ({}, others)
    )
    assert (without["own"].predicted != 3).all() and (given["own"].predicted[NEW[1][0] == 3] == 3).mean() > 0.4
    np.testing.assert_array_equal(without["taught"].predicted, given["taught"].predicted)
    with pytest.raises(InputError, match="Give both"):
        quickly(logits, labels, images, backbone=backbone, unlabelled_outputs=logits)


def test_volumes_of_16_bits(backbone):
    logits, labels, images = scenes(5, classes=3, shape=(6, 32, 32))
    images = [each[..., :2].astype(np.uint16) * 16 for each in images]
    fitted = quickly(logits[1:], labels[1:], images[1:], backbone=backbone, patches=64)
    result = fitted.assess(logits[0], images[0], pixels=True)
    assert result.p_error.shape == (6, 32, 32) and all(len(box) == 6 for box in result.missed.box)
    assert (result.repaired() == labels[0]).mean() > (result.predicted == labels[0]).mean()


def test_the_commands(backbone, workspace, tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)))
        assert done.exception is None, done.exception
        return done.stdout

    (outputs, labels, images), model = (
        (workspace / "labelled" / part for part in ("outputs", "labels", "images")),
        tmp_path / "model",
    )
    assert "With backbone" in run(
        "fit", outputs, labels, "--images", images, "--backbone", backbone, "--model", "linear", "-o", model
    )
    assert str(backbone) in run("info", model)
    assess = ["assess", model, workspace / "new/outputs", "--images", workspace / "new/images", "--pictures", 0, "-o"]
    assert "Second opinions: backbone" in run(*assess, tmp_path / "a", "--export", "repaired")
    assert "Second opinions" not in run(*assess, tmp_path / "b", "--backbone", "none", "--max-false-rate", 0.4)
    result = segtrust.load(model).assess(workspace / "new/outputs/000.npy", workspace / "new/images/000.png")
    from PIL import Image

    np.testing.assert_array_equal(Image.open(tmp_path / "a/repaired/000.png"), result.repaired())
    written = pd.read_parquet(tmp_path / "a/missed.parquet").query("frame == '000'")
    np.testing.assert_allclose(written.p_missed, result.missed.p_missed, atol=1e-6)
    for options, message in ((["--backbone", backbone], "--images"), (["--flips"], "give the network")):
        assert message in str(
            CliRunner().invoke(app, ["fit", *map(str, [outputs, labels, "-o", model, *options])]).exception
        )


def test_missed_objects_are_found_and_counted():
    fitted = quickly(*map(list, zip(*map(with_hidden_objects, range(30)), strict=True)))
    new = list(map(with_hidden_objects, range(100, 130)))
    rows, missed, expected = [], 0, 0
    for logit, truth in new:
        result, (objects, count) = fitted.assess(logit), ndimage.label(truth)
        hidden = set(range(1, count + 1)) - set(objects[logit > 0])
        missed, expected = missed + len(hidden), expected + result.expected_missed[1]
        for (top, left, bottom, right), p in zip(result.missed.box, result.missed.p_missed, strict=True):
            rows.append((p, bool(hidden & set(objects[top:bottom, left:right].ravel()))))
    p_missed, hit = np.array(sorted(rows, reverse=True)).T
    metrics = segtrust.evaluate(fitted, *map(list, zip(*new, strict=True)), resamples=0).metrics["missed"]
    assert (
        metrics["objects"] == missed
        and metrics["found"] == pytest.approx(hit[:missed].mean())
        and metrics["found"] > 0.85
    )
    assert expected == pytest.approx(missed, rel=0.2) and p_missed.sum() == pytest.approx(hit.sum(), rel=0.2)


def test_with_few_misses_to_learn_from_a_lone_peak_outranks_a_fringe():
    fitted = quickly(*map(list, zip(*map(with_hidden_objects, range(8)), strict=True)))
    y, x = np.indices((64, 96))
    found, fringe, lone = (np.hypot(y - 30, x - column) for column in (20, 31, 75))
    logit = np.max([4 - found**2 / 10, -0.7 - fringe**2 / 10, -1.2 - lone**2 / 10], 0).clip(-7)
    missed = fitted.assess(np.float32(logit)).missed
    assert fitted._fitted.missed.trees is None and [box[1] > 60 for box in missed.box] == [True, False]


def test_masks_alone_do_not_claim_that_nothing_is_missed(tmp_path):
    logits, labels = zip(*map(with_hidden_objects, range(12)), strict=True)
    masks = [np.uint8(each > 0) for each in logits]
    fitted = quickly(masks, list(labels))
    with pytest.raises(InputError, match="Masks alone"):
        _ = fitted.assess(masks[0]).expected_missed
    assert segtrust.assess_folder(fitted, masks, tmp_path, pictures=1).expected_missed is None


def test_flips_see_through_a_networks_own_accidents(tmp_path):
    def network(batch):
        """Its errors depend on the place and on the picture, so a flipped pass makes others."""
        noise = smooth_noise(np.random.default_rng(int(batch[0, 0, 0, 0].abs() * 1e6)), 4, batch.shape[2:], 1.5)
        return batch + 2 * torch.from_numpy(noise)

    truths = [3 * smooth_noise(np.random.default_rng(seed), 4, (32, 64), 5) for seed in range(14)]
    images, labels = [np.moveaxis(each, 0, -1) for each in truths], [each.argmax(0) for each in truths]
    fitted = quickly(network, labels[:8], images[:8], flips=True)
    ours, plain = (
        segtrust.evaluate(each, network, labels[8:], images[8:], resamples=0).metrics
        for each in (fitted, fitted.without())
    )
    assert ours["auroc"] > plain["auroc"] + 0.03
    assert fitted.assess(network, images[9]).lacks == () and fitted.assess(truths[9]).lacks == ("flips",)


def clip(seed, frames):
    """A camera pans over one scene, and the network's errors flicker."""
    _, labels, image = scene(seed, shape=(48, 64 + 2 * frames))
    logits = 5 * np.float32(ndimage.gaussian_filter(np.eye(4)[labels].transpose(2, 0, 1), (0, 1, 1)))
    for t in range(frames):
        view, noise = np.s_[2 * t : 2 * t + 64], smooth_noise(np.random.default_rng((seed, t)), 4, (48, 64), 1.5)
        yield logits[..., view] + 2 * noise, labels[:, view], image[:, view]


def test_video_tracks_segments_alike_in_a_folder_and_frame_by_frame(tmp_path):
    for seed in range(7):
        for t, frame in enumerate(clip(seed, 3 if seed < 5 else 11)):
            for kind, values in zip(("outputs", "labels", "images"), frame, strict=True):
                (folder := tmp_path / ("fit" if seed < 5 else "new") / kind).mkdir(parents=True, exist_ok=True)
                np.save(folder / f"clip{seed}_{t}", values)
    fitted = quickly(
        *(tmp_path / "fit" / kind for kind in ("outputs", "labels", "images")), groups="^[^_]+", video=True
    )
    assert fitted.validation["auroc"] > fitted.without().validation["auroc"]
    fitted.save(tmp_path / "model")
    for _ in range(2):  # The second run resumes.
        segtrust.assess_folder(
            tmp_path / "model", tmp_path / "new/outputs", tmp_path / "out", images=tmp_path / "new/images", pictures=0
        )
    written, video = pd.read_parquet(tmp_path / "out/segments.parquet"), fitted.video()
    for t, (logits, _, image) in enumerate(clip(5, 11)):
        ours, theirs = video.assess(logits, image).segments, written[written.frame == f"clip5_{t}"]
        for name in ("track", "age", "p_false"):
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6)
    assert ours.nlargest(3, "size").age.max() > 5 and ours.nsmallest(10, "size").age.median() == 1
    tracks = written.assign(clip=written.frame.str[:5]).groupby("track")
    assert (tracks["class"].nunique() == 1).all() and (tracks["clip"].nunique() == 1).all()
    assert (tracks.age.max() == tracks.size()).all()


def test_an_ensemble_joins_the_backbone_as_an_opinion(backbone):
    logits, labels, images = scenes(6)
    member = [5 * np.float32(np.eye(4)[each].transpose(2, 0, 1)) - 1 for each in labels]
    fitted = quickly(logits, labels, images, backbone=backbone, patches=16, ensemble=[member])
    assert fitted.opinions == ["backbone", "ensemble"]
    assert fitted._fitted.repair.gain > fitted.without("ensemble")._fitted.repair.gain + 0.1


def test_the_audit_blames_the_network_where_the_backbone_sides_with_the_label(backbone):
    logits, labels, images = scenes(12)
    for i in range(6):  # Sure and wrong in one place each. In the other frames, the label is.
        for frame, target in ((i, logits), (i + 6, labels)):
            wrong = (labels[frame][24, 32] + 1) % 4
            if target is labels:
                labels[frame][18:30, 26:38] = wrong
            else:
                logits[frame][wrong, 18:30, 26:38] += 25
    first = [
        segtrust.audit(logits, labels, images, backbone=each).frames.frame[:6].astype(int) for each in (None, backbone)
    ]
    assert (first[1] >= 6).sum() >= 5 > (first[0] >= 6).sum()


def test_batches_use_the_backbone_where_they_have_images(advised):
    logits, _, images = map(np.stack, scenes(3, 90))
    quality = segtrust.QualityAccumulator(advised)
    assert [each.miou for each in quality.update(logits, images)] == pytest.approx(
        [advised.assess(*frame).miou for frame in zip(logits, images, strict=True)], abs=1e-5
    )
    with pytest.raises(InputError, match="Give them for all, or for none"):
        quality.update(logits)
    quality.reset()
    plain = segtrust.QualityAccumulator(advised.without())
    assert [each.lacks for each in quality.update(logits) + plain.update(logits)] == [("backbone",)] * 3 + [()] * 3
    assert quality.compute()["miou_low"] == plain.compute()["miou_low"]

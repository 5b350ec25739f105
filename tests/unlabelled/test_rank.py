import json

import numpy as np
import pytest
from typer.testing import CliRunner

from segtrust import InputError, rank
from segtrust.cli import app
from segtrust.unlabelled.scoring import Scores
from tests.batch.folders import write_frames
from tests.scenes import scenes, smooth_noise

LOGITS, LABELS, IMAGES = scenes(6)


def noisy(strength, seed=0):
    random = np.random.default_rng(seed)
    return [each + np.float32(strength) * smooth_noise(random, 4, each.shape[1:], 1.5) for each in LOGITS]


def test_noisier_networks_come_later_however_confident_they_are(backbone):
    worst = noisy(4)
    worst[4] = np.roll(worst[4], 20, 2)
    networks = [noisy(2), LOGITS, worst]
    right = [np.mean([(z.argmax(0) == y).mean() for z, y in zip(each, LABELS, strict=True)]) for each in networks]
    ranking = rank(networks, IMAGES, backbone=backbone)
    assert [each["position"] for each in ranking] == np.argsort(right)[::-1].tolist()
    assert ranking[0]["outputs"] is LOGITS and all(each["low"] < each["score"] < each["high"] for each in ranking)
    gap = ranking[0]["differences"][-1]
    assert not gap["within_noise"] and all(each["difference"] > 0 for each in gap["classes"])
    assert "is ahead of" in str(ranking)

    others = [[z.argmax(0) for z in networks[0]], [z / 8 for z in LOGITS], [16 * z for z in worst]]
    assert [each["position"] for each in rank(others, IMAGES, backbone=backbone)] == [1, 0, 2]
    scaled = rank([networks[0], *others[1:]], IMAGES, backbone=backbone)
    assert [each["score"] for each in scaled] == [each["score"] for each in ranking]


def test_the_command_says_when_networks_cannot_be_told_apart(backbone, tmp_path):
    write_frames(tmp_path, list("abcdef"))
    (tmp_path / "other").mkdir()
    for file in (tmp_path / "outputs").iterdir():
        logits = np.load(file)
        np.save(tmp_path / "other" / f"{file.stem}_logits", np.roll(logits, 20, 2) if file.stem == "c" else logits)
    given = [f"{tmp_path}/other/", f"{tmp_path}/outputs"]
    arguments = ["rank", *given, "--images", f"{tmp_path}/images", "--backbone", str(backbone)]
    best, second = json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)
    assert [second["outputs"], best["outputs"]] == given
    assert best["differences"][0]["frames"][0]["frame"] == "c_logits"
    arguments[1] = given[1]
    assert "cannot be told apart" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    (tmp_path / "other/a_logits.npy").unlink()
    with pytest.raises(InputError, match=r"Only one .*a\.png"):
        rank(given, tmp_path / "images", backbone=backbone)


def test_a_class_that_only_the_rival_finds_is_a_miss_if_its_judge_confirms_it():
    counts = np.zeros((2, 2, 1, 2, 2), int)  # frames, networks, judges, (hits, union), classes
    counts[..., 0] = 90
    counts[:, 0, 0, :, 1] = (8, 10), (0, 10)
    scores = Scores(counts, np.array([False, True]))
    np.testing.assert_allclose(scores.frames, [[0.8, 0], [0, 1]])
    np.testing.assert_allclose(scores.networks(np.array([3, 1])), [(2.4 / 4 + 24 / 40) / 2, (1 / 4 + 0) / 2])


@pytest.mark.parametrize(
    ("outputs", "images", "message"),
    [
        ([LOGITS], IMAGES, "two or more"),
        ([LOGITS, LOGITS], None, "--images"),
        ([LOGITS, [each[:3] for each in LOGITS]], IMAGES, "different classes"),
    ],
)
def test_what_cannot_be_ranked(outputs, images, message):
    with pytest.raises(InputError, match=message):
        rank(outputs, images)

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from PIL import Image

import segtrust
from tests.scenes import scene

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not (SHARED / "networks").is_dir():
        pytest.skip("needs ../shared")
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """Folders as a user has them: labelled/ with 12 frames, and new/ with 4 whose labels are in new-labels/."""
    root = tmp_path_factory.mktemp("workspace")
    for number in range(16):
        part = root / ("labelled" if number < 12 else "new")
        folders = part / "outputs", part / "labels" if number < 12 else root / "new-labels", part / "images"
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        logits, labels, image = scene(number)
        name = f"{number % 12:03}"
        np.save(folders[0] / name, logits)
        Image.fromarray(labels).save(folders[1] / f"{name}.png")
        Image.fromarray(image).save(folders[2] / f"{name}.png")
    return root


@pytest.fixture(scope="session")
def estimator(workspace):
    """The default model, fitted on the workspace with images. Tests must not change it."""
    folders = (workspace / "labelled" / name for name in ("outputs", "labels", "images"))
    return segtrust.QualityEstimator().fit(*folders, quiet=True)


@pytest.fixture(scope="session")
def model_file(estimator, workspace):
    estimator.save(workspace / "model.segtrust")
    return workspace / "model.segtrust"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Tests leave the user's cache alone, but for downloaded models."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(Path.home() / ".cache" / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The folder of a tiny DINOv2 with random weights. Its features still tell the scenes' colours apart."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=28, patch_size=4)
    Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return folder

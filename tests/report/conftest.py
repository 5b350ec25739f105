"""One browser and one set of frames for all tests of the review page."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from segtrust import assess_folder
from tests.batch.fixtures import estimator, volumes
from tests.batch.folders import BROWSER_FLAGS, write_frames

__all__ = ["estimator", "volumes"]
NAMES = ["plain", "<img src=x onerror=alert(1)>", "=SUM(A1)", 'a,"b" #?%', "drive/one", "drive/two", "noise"]


@pytest.fixture(scope="package")
def browser():
    """A Chromium on PATH, or else Playwright's own. CI must have one."""
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        if not (found or os.path.exists(playwright.chromium.executable_path) or os.environ.get("CI")):
            pytest.skip("needs Chromium")
        with playwright.chromium.launch(executable_path=found, args=BROWSER_FLAGS) as launched:
            yield launched


@pytest.fixture
def page(browser):
    """A page that must raise no error, open no alert and ask nothing of a network."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request)
        )
        yield page
        assert not faults


@pytest.fixture(scope="package")
def root(estimator, tmp_path_factory):
    root = write_frames(tmp_path_factory.mktemp("page"), [*NAMES, "broken"])
    np.save(root / "outputs/noise.npy", np.random.default_rng(0).normal(0, 0.3, (4, 48, 64)).astype(np.float32))
    (root / "outputs/broken.npy").write_text("not an array")
    assess_folder(estimator, root / "outputs", root / "all", images=root / "images", labels=root / "labels")
    assess_folder(estimator, root / "outputs", root / "few", pictures=2)
    return root

"""How long the review page of 10,000 frames takes to open in the Chromium on PATH."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

import segtrust
from benchmarks.folder import write_tiles
from benchmarks.timing import Row, median_seconds
from tests.batch.folders import BROWSER_FLAGS

FRAMES, LIMIT_SECONDS = 10_000, 2.0


def rows(workloads: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        root = Path(temporary)
        estimator = write_tiles(root, FRAMES, (24, 24), "linear")
        report = segtrust.assess_folder(estimator, root / "outputs", root / "out", images=root / "images").report
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)

        def open_page() -> None:
            with browser.new_page() as page:
                page.goto(Path(report).as_uri())
                page.wait_for_selector(".card img")

        yield Row(f"opening report.html, {FRAMES:,} frames", median_seconds(open_page, 3), "the limit", LIMIT_SECONDS)

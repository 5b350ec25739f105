"""Take the README's picture: segtrust demo && python docs/demo_picture.py segtrust-demo docs/demo.png

It shows the demo's review page at its worst segment, and needs `chromium` on the PATH.
"""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

COLOURS = 192  # A palette takes a quarter of the bytes, and keeps text sharp where JPEG would not.

demo, target = map(Path, sys.argv[1:])
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    page = browser.new_page(viewport={"width": 1180, "height": 660})
    page.goto((demo / "report.html").resolve().as_uri() + "#view=segments")
    page.locator(".card .name").first.click()
    page.wait_for_selector("#viewer[open][aria-busy=false]")
    page.keyboard.press("0")  # The whole frame.
    page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(page.screenshot(animations="disabled"))).convert("RGB")
picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(target, optimize=True)

"""What a reader does on the review page, and what they see."""

import csv
import re

import numpy as np
from playwright.sync_api import expect


def visit(page, folder, address="", file="report.html"):
    page.goto((folder / file).as_uri() + address)


def open_frame(page, name):
    page.locator(".card").filter(has=page.get_by_text(name, exact=True)).locator(".name").first.click()
    shown(page, name)


def names(page):
    return page.locator(".caption .name").all_text_contents()


def on_stage(page, shape, y, x, aspect=1):
    """Where the middle of a pixel lies on the stage, which fits the frame within a margin."""
    box = page.locator("#stage").bounding_box()
    scale = min((box["width"] - 24) / shape[1], (box["height"] - 16) / shape[0] / aspect)
    return {
        "x": box["width"] / 2 + (x + 0.5 - shape[1] / 2) * scale,
        "y": box["height"] / 2 + (y + 0.5 - shape[0] / 2) * scale * aspect,
    }


def colour_at(page, point):
    return np.array(page.evaluate("({x, y}) => [...picture.getContext('2d').getImageData(x, y, 1, 1).data]", point)[:3])


def drawing(page):
    return page.evaluate("picture.toDataURL()")


def shown(page, name=None):
    """Wait until the frame view has its frame."""
    expect(page.locator("#viewer[open][aria-busy=false]")).to_be_visible()
    assert name is None or page.locator("#frame-name").text_content() == name


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def selected(page):
    return int(re.search(r"#(\d+)", page.locator("#selection .heading").inner_text())[1])


def is_within(page, selector):
    """Whether all of each such element is in the window, and no scrolled parent hides it."""
    script = """(nodes) => nodes.length > 0 && nodes.every((node) => {
        const { left, top, right, bottom } = node.getBoundingClientRect();
        const [x, y] = [(left + right) / 2, (top + bottom) / 2];
        return [[left + 3, y], [right - 3, y], [x, top + 2], [x, bottom - 2]].every(
            (point) => node.contains(document.elementFromPoint(...point)));
    })"""
    return page.locator(selector).evaluate_all(script)


def export(page):
    """The path of marks.csv."""
    with page.expect_download() as download:
        page.locator("#export").dispatch_event("click")
    return download.value.path()


def exported(page):
    with open(export(page), newline="", encoding="utf-8") as file:
        return {(row["frame"], row["segment"]): row["mark"] for row in csv.DictReader(file)}

"""The review page in headless Chromium, opened from disk."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from segtrust import QualityEstimator, assess_folder, check
from segtrust.report.colours import QUALITY, as_bytes, ramp
from tests.batch.folders import CLASSES
from tests.report.pages import colour_at, drawing, export, exported, names, on_stage, open_frame, press, shown, visit
from tests.scenes import with_hidden_objects


def test_the_overview_leads_with_drift_and_the_gallery_sorts_and_filters(page, root):
    table = pd.read_csv(root / "all/frames.csv").replace("'=SUM(A1)", "=SUM(A1)")
    classes = pd.read_parquet(root / "all/frame_classes.parquet")
    visit(page, root / "all")
    expect(page.locator("main > :first-child")).to_contain_text(f"{table['drifted'].sum()} of 7 frames")
    expect(page.locator("#failed")).to_contain_text("broken.npy")
    expect(page.locator("#tiles")).to_contain_text(
        f"{pd.read_csv(root / 'all/classes.csv')['iou_estimate'].mean():.2f}"
    )
    assert sorted(page.locator("#classes .name").all_text_contents()) == sorted(CLASSES)
    assert names(page) == table["frame"].tolist()
    page.get_by_label("Order").select_option("error")
    assert names(page) == table.sort_values("expected_error", ascending=False)["frame"].tolist()
    page.get_by_label("Order").select_option("worst")
    page.locator("#classes").get_by_text("=SUM(A1)").click()
    scores = classes[classes["class"] == 2]["iou_estimate"].sort_values()
    assert page.locator(".score").all_text_contents() == [f"{score:.2f}" for score in scores]
    page.get_by_label("Class", exact=True).select_option("")
    page.keyboard.press("/")
    page.keyboard.type("DRIVE")
    assert sorted(names(page)) == ["drive/one", "drive/two"]
    page.get_by_label("Search").fill("")
    page.get_by_text("Show them").click()
    assert names(page) == table[table["drifted"]]["frame"].tolist() and "noise" in names(page)


def test_the_frame_view_draws_and_tells_what_was_assessed(page, root, estimator):
    result = estimator.assess(root / "outputs/plain.npy", root / "images/plain.png")
    labels = np.array(Image.open(root / "labels/plain.png"))
    visit(page, root / "all")
    open_frame(page, "plain")
    hatched = drawing(page)
    page.locator("#threshold input").fill("0.2")
    expect(page.locator("#frame-kept")).to_contain_text(f"Drops {(result.segments['p_false'] > 0.2).sum()} of")
    page.locator("#threshold input").fill("1")
    assert drawing(page) != hatched
    for row in (result.segments["size"].idxmax(), result.segments["p_false"].idxmax()):
        segment, point = (
            result.segments.loc[row],
            on_stage(page, labels.shape, *np.argwhere(result.segment_map == row)[0]),
        )
        page.locator("#stage").hover(position=point)
        for text in (
            CLASSES[segment["class"]],
            f"#{row} ",
            f"P(false){segment['p_false']:.2f}",
            *result.reasons([row])[0],
        ):
            expect(page.locator("#tooltip")).to_contain_text(text)
        grey = colour_at(page, point) - 0.6 * ramp(QUALITY)[as_bytes(segment["iou_estimate"])]
        assert np.ptp(grey) < 4
    page.mouse.move(0, 0)
    drawings = set()
    for key in "1234576":
        page.keyboard.press(key)
        drawings.add(drawing(page))
    assert len(drawings) == 7
    wrong, right = (np.argwhere(where)[0] for where in (result.predicted != labels, result.predicted == labels))
    assert np.ptp(colour_at(page, on_stage(page, labels.shape, *wrong))) > 100
    assert np.ptp(colour_at(page, on_stage(page, labels.shape, *right))) < 4


def test_marks_made_by_keyboard_survive_a_reload_and_export_as_text(page, root):
    visit(page, root / "all")
    first, second = names(page)[:2]
    for key in ("ArrowRight", "a", "Enter"):
        page.keyboard.press(key)
    shown(page, first)
    page.keyboard.press("ArrowRight")
    shown(page, second)
    for key in ("a", "a", "u", "n", "r", "r"):
        page.keyboard.press(key)
    segment = page.locator("#selection .heading .quiet").inner_text().split()[0][1:]
    page.reload()
    shown(page, second)
    press(page, "Escape", "Escape")
    expect(page.locator(".card").first).to_contain_text("accepted")
    for name in {"=SUM(A1)", 'a,"b" #?%'}:
        page.locator(".card").filter(has=page.get_by_text(name, exact=True)).press("r")
    rows = exported(page)
    safe = {"=SUM(A1)": "'=SUM(A1)"}
    expected = {(safe.get(first, first), ""): "accept", (safe.get(second, second), segment): "reject"}
    assert rows == expected | {("'=SUM(A1)", ""): "reject", ('a,"b" #?%', ""): "reject"}


def test_pictures_load_on_demand_and_frames_without_them_say_so(page, root):
    scripts = []
    page.on("request", lambda request: request.url.endswith(".js") and scripts.append(request))
    visit(page, root / "few")
    expect(page.locator(".card img")).to_have_count(2)
    assert not scripts
    open_frame(page, names(page)[0])
    assert len(scripts) == 1 and page.locator("#layers button:visible").count() == 6
    page.keyboard.press("Escape")
    open_frame(page, names(page)[-1])
    expect(page.locator("#notice")).to_contain_text("--pictures")


def test_a_volume_has_a_slice_slider(page, volumes, tmp_path):
    root, fitted = volumes
    assess_folder(fitted, root / "outputs/case0.npz", tmp_path, images=root / "images")
    ids = fitted.assess(root / "outputs/case0.npz").segment_map
    visit(page, tmp_path)
    open_frame(page, "case0")
    page.locator("#slice").fill("6")
    page.locator("#stage").press("ArrowUp")
    expect(page.locator("#slices output")).to_have_text("7")
    y, x = np.argwhere((ids[7] != ids[6]) & (ids[7] != ids[8]))[0]
    page.locator("#stage").hover(position=on_stage(page, ids.shape[1:], y, x, aspect=2))
    expect(page.locator("#tooltip .heading")).to_contain_text(f"#{ids[7, y, x]} ")
    expect(page.locator("#tooltip .heading")).to_contain_text("mm³")


def test_ten_thousand_frames_become_cards_only_as_they_are_scrolled_to(page, root, tmp_path):
    before, _, rest = (root / "few/report.html").read_text("utf-8").partition("const frameRows = [")
    rows, _, after = rest.partition("];\nconst folder")
    (tmp_path / "report.html").write_text(f"{before}const frameRows = [{rows * 1429}];const folder{after}", "utf-8")
    visit(page, tmp_path)
    expect(page.locator("#count")).to_have_text("10,003 frames")
    shown = page.locator(".card").count()
    assert shown < 100
    page.locator("#more").scroll_into_view_if_needed()
    expect(page.locator(".card").nth(shown)).to_be_attached()


def test_verdicts_intervals_and_baselines_are_shown(estimator, root, page):
    mark = estimator.pass_mark(0.7, 0.3, 0.5)
    summary = assess_folder(estimator, root / "outputs", root / "judged", pass_mark=mark)
    visit(page, root / "judged")
    expect(page.locator("#tiles")).to_contain_text(f"90% interval {summary.miou_low:.2f} to {summary.miou_high:.2f}")
    expect(page.locator("#tiles")).to_contain_text(f"soft IoU: {estimator.validation['soft_spearman']:.2f}")
    table = pd.read_csv(root / "judged/frames.csv")
    page.get_by_text("Show those to review").click()
    assert len(names(page)) == (table.verdict != "pass").sum() and "noise" in names(page)
    page.select_option("#filter", "all")
    open_frame(page, "plain")
    rows = estimator.assess(root / "outputs/plain.npy").verdicts(mark)[1].sort_values("iou_estimate")
    expected = [f"{row.verdict} · {row.iou_low:.2f} to {row.iou_high:.2f}" for row in rows.itertuples()]
    assert sorted(page.locator(".detail").all_text_contents()) == sorted(expected)


def test_the_drift_of_a_folder_leads_the_page(estimator, root, page):
    assess_folder(estimator, [np.load(root / "outputs/noise.npy")] * 2, root / "drifted", threshold=0.1, pictures=0)
    visit(page, root / "drifted")
    expect(page.locator("#drift.warning")).to_contain_text("this folder is unlike the fitting data")
    expect(page.locator("#drift")).to_contain_text("2 of 2 frames get no cleaned mask")


def test_the_page_of_check_shows_rankings_and_no_estimates(page, root):
    check(root / "outputs", root / "checked", root / "images", backbone="none")
    visit(page, root / "checked")
    assert names(page) == [name.removeprefix("'") for name in pd.read_csv(root / "checked/frames.csv")["frame"]]
    open_frame(page, "plain")
    page.keyboard.press("n")
    segments = pd.read_parquet(root / "checked/segments.parquet").query("frame == 'plain'").set_index("id")
    chosen = int(re.search(r"#(\d+)", page.locator("#selection").inner_text())[1])
    expect(page.locator("#selection dd")).to_have_text(f"{segments['suspicion'][chosen]:.2f}")
    texts = []
    for key in "12345678":
        page.keyboard.press(key)
        texts.append(page.locator("#viewer").inner_text())
    page.keyboard.press("r")
    for _ in range(2):
        page.keyboard.press("Escape")
    texts.append(page.locator("main").inner_text())
    assert not re.findall(
        r"(?i)\bm?iou|dice|probab|p\(|false|guarantee|drift|estimat|undefined|\bnan\b", " ".join(texts)
    )
    (mark,) = pd.read_csv(export(page)).itertuples()
    assert mark.suspicion == pytest.approx(segments["suspicion"][chosen], abs=1e-4)


def test_the_missed_layer_draws_a_box_round_each_likely_miss(page, tmp_path):
    logits, labels = map(list, zip(*map(with_hidden_objects, range(30)), strict=True))
    fitted = QualityEstimator("linear").fit(logits, labels, quiet=True)
    logit = with_hidden_objects(100)[0]
    assess_folder(fitted, [logit], tmp_path)
    visit(page, tmp_path)
    open_frame(page, "0")
    page.locator("#layers").get_by_text("Image").click()
    top, left, bottom, right = fitted.assess(logit).missed.box[0]
    edge, middle = (on_stage(page, logit.shape, y - 0.5, (left + right) / 2) for y in (bottom, (top + bottom) / 2))
    before = colour_at(page, edge), colour_at(page, middle)
    page.locator("#layers").get_by_text("Missed").click()
    expect(page.locator("#legend")).to_contain_text("may be missed")
    assert (colour_at(page, edge) != before[0]).any() and (colour_at(page, middle) == before[1]).all()

"""The page as a reader uses it: legends, thresholds, order, the address, marks, volumes, the round and the audit."""

import hashlib
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import segtrust
from tests.batch.folders import CLASSES
from tests.report.pages import (
    colour_at,
    export,
    exported,
    is_within,
    names,
    on_stage,
    open_frame,
    press,
    selected,
    shown,
    visit,
)

LAPTOP = {"width": 1366, "height": 650}


def segments_of(folder):
    return pd.read_parquet(folder / "segments.parquet").query("not background")


def test_the_legend_shows_what_is_painted_and_the_tooltip_names_the_label(page, root, estimator):
    predicted, labels = (
        estimator.assess(root / "outputs/plain.npy").predicted,
        np.array(Image.open(root / "labels/plain.png")),
    )
    grey = np.array(Image.open(root / "images/plain.png")) @ [0.2126, 0.7152, 0.0722]
    page.add_init_script(
        """const fillText = CanvasRenderingContext2D.prototype.fillText;
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = function (...given) {
            written.push(given[0]);
            fillText.apply(this, given);
        };"""
    )
    visit(page, root / "all")
    open_frame(page, "plain")
    press(page, "2")
    for index in np.unique(predicted):
        swatch = page.locator("#legend > span").filter(has_text=CLASSES[index]).locator(".swatch")
        colour = re.findall(r"\d+", swatch.evaluate("(node) => getComputedStyle(node).backgroundColor"))
        painted = 0.4 * grey[predicted == index].mean() + 0.6 * estimator.conventions.class_colours[index]
        assert np.abs(np.array(colour, int) - painted).max() < 3
    assert CLASSES[np.bincount(predicted.ravel()).argmax()] in page.evaluate("written")
    expect(page.locator("#legend")).to_contain_text("dropped: P(false) above 0.500")
    press(page, "7")
    y, x = np.argwhere((predicted != labels) & (labels < len(CLASSES)))[0]
    page.locator("#stage").hover(position=on_stage(page, labels.shape, y, x))
    assert page.locator("#tooltip .here dd").all_text_contents() == [CLASSES[labels[y, x]], CLASSES[predicted[y, x]]]


def test_many_classes_fit_a_small_window_and_a_speck_of_a_large_frame_is_outlined(page, tmp_path, monkeypatch):
    monkeypatch.setattr("segtrust.report.scene.MOST_PIXELS", 100 * 118)
    mask = np.repeat(np.arange(59), 4)[None].repeat(200, 0)
    mask[101, 101] = 3  # Every second pixel is shown, and this is none of those.
    conventions = segtrust.Conventions(classes=[f"garment {index}" for index in range(59)])
    segtrust.check([mask], tmp_path, conventions=conventions)
    page.set_viewport_size({"width": 1280, "height": 650})
    visit(page, tmp_path)
    open_frame(page, "0")
    press(page, "2")
    assert page.locator("#legend > span").count() == 60 and is_within(page, "#legend > span")
    page.goto(page.url + f"&segment={segments_of(tmp_path).query('size == 1')['id'].item()}")
    expect(page.locator("#selection")).to_contain_text("1 px")
    assert page.evaluate("highlight.getContext('2d').getImageData(0, 0, 999, 650).data.some(Boolean)")


@pytest.mark.parametrize("terms", [{}, {"per_class": True}, {"min_iou": 0.3}], ids=str)
def test_the_guarantee_is_stated_marked_and_counted(page, root, estimator, terms):
    guarantee = segtrust.Guarantee(0.4, 0.6, **terms)
    inputs = {"labels": root / "labels", "images": root / "images", "despite_drift": True}
    summary = segtrust.assess_folder(estimator, root / "outputs", root / "kept", threshold=guarantee, **inputs)
    table = segments_of(root / "kept")
    visit(page, root / "kept")
    expect(page.locator("#promise")).to_contain_text(re.compile("at most 40% of the kept segments.*60% confidence"))
    assert ("of each class" in page.locator("#promise").inner_text()) == ("per_class" in terms)
    expect(page.locator("#kept")).to_contain_text(f"Keeps {summary.kept:,} of {len(table):,} segments")
    false = table["iou"] < 0.3 if "min_iou" in terms else table["iou"] == 0
    expect(page.locator("#kept")).to_contain_text(f"By the labels, {(false & table['kept']).sum()} ")
    limits = estimator.threshold(**vars(guarantee))
    limits = np.ravel([each for each in limits.values() if each != -np.inf] if "per_class" in terms else limits)
    ticks = page.locator("#folder-threshold .tick").evaluate_all(
        "(all) => all.map((one) => +one.style.getPropertyValue('--at'))"
    )
    assert sorted(ticks) == pytest.approx(sorted(set(limits)))
    page.locator("#folder-threshold input").fill("0.138")
    passes = table["iou_estimate"] >= 0.138 if "min_iou" in terms else table["p_false"] <= 0.138
    expect(page.locator("#kept")).to_contain_text(f"Keeps {passes.sum():,} of")
    page.locator("#folder-threshold .reset").click()
    open_frame(page, "noise")
    dropped = ~table["kept"] & (table["frame"] == "noise")
    expect(page.locator("#frame-kept")).to_contain_text(f"Drops {dropped.sum():,} of")


def test_a_ranking_is_exact_numbered_and_starts_at_its_top(page, root, tmp_path):
    # Copies that differ so little that their scores round to the same hundredth.
    logits = np.load(root / "outputs/plain.npy")
    outputs = [logits * (1 + step / 2000) for step in np.random.default_rng(0).permutation(30)]
    segtrust.check(outputs, tmp_path, pictures=0)
    rows = pd.read_parquet(tmp_path / "frame_classes.parquet").query("`class` == 2").sort_values("score")
    assert rows["score"].round(2).nunique() < 5
    page.set_viewport_size(LAPTOP)
    visit(page, tmp_path)
    page.locator("#classes").get_by_text("class 2").click()
    assert names(page) == rows["frame"].tolist() and is_within(page, ".card:first-child")
    assert page.locator(".rank").all_text_contents() == [str(rank) for rank in range(1, 31)]
    page.locator(".card").last.scroll_into_view_if_needed()
    assert is_within(page, "#hints")
    page.get_by_label("Order").select_option("best")
    assert names(page) == rows["frame"].tolist()[::-1] and is_within(page, ".card:first-child")


def test_show_them_drops_other_filters_and_search_ignores_spaces(page, root):
    visit(page, root / "all")
    page.get_by_label("Search").fill(" drive/one ")
    assert names(page) == ["drive/one"]
    page.get_by_text("Show them").click()
    assert "noise" in names(page) and page.get_by_label("Search").input_value() == ""


def test_the_address_holds_the_state(page, root):
    visit(page, root / "all")
    everything = names(page)
    page.get_by_label("Order").select_option("best")
    page.get_by_label("Search").fill("drive")
    listed = names(page)
    open_frame(page, listed[1])
    press(page, "2", "[", "n")
    segment = selected(page)
    page.reload()
    shown(page, listed[1])
    assert selected(page) == segment and page.locator("#threshold output").text_content() == "0.450"
    expect(page.locator("#layers [aria-pressed=true]")).to_contain_text("Prediction")
    expect(page.locator("#position")).to_have_text("2 of 2")
    link = page.url
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    assert names(page) == listed and page.locator("#folder-threshold output").text_content() == "0.450"
    page.go_back()
    expect(page.get_by_label("Order")).to_have_value("worst")
    assert names(page) == everything and page.get_by_label("Search").input_value() == ""
    page.go_forward()
    expect(page.get_by_label("Order")).to_have_value("best")
    assert names(page) == listed and page.get_by_label("Search").input_value() == "drive"
    page.goto(link.replace("Prediction", "Labels"))
    shown(page, listed[1])
    expect(page.locator("#layers [aria-pressed=true]")).to_contain_text("Labels")
    visit(page, root / "all", "#view=constructor&sort=x&filter=__proto__&keep=x&frame=gone&segment=length&opacity=7")
    expect(page.locator("#viewer")).to_be_hidden()
    assert names(page) == everything


def test_keys_mark_what_is_outlined_and_in_view_and_only_once(page, root):
    page.set_viewport_size(LAPTOP)
    visit(page, root / "all")
    first = page.locator(".card").first
    first.get_by_text("Reject").dblclick()
    expect(first).to_contain_text("rejected")
    first.press("u")
    page.evaluate("scrollTo(0, 0)")
    press(page, "r")
    expect(page.locator("#toast")).to_contain_text("No card in view")
    expect(page.locator(".top .mark-count")).to_have_text("0 marks")
    open_frame(page, "plain")
    page.locator("#stage").hover()
    hovered = re.search(r"#(\d+)", page.locator("#tooltip .heading").inner_text())[1]
    press(page, "r", "r", "n")
    assert is_within(page, "#selection button") and is_within(page, "#target")
    assert exported(page) == {("plain", hovered): "reject"}


def test_closing_a_frame_moves_the_focus_at_once_and_not_again(page, root):
    visit(page, root / "all")
    open_frame(page, "plain")
    script = """async () => {
        const closed = new Promise((resolve) => byId("viewer").addEventListener("close", resolve));
        byId("close").click();
        const cards = [...document.querySelectorAll(".card")];
        const [left, other] = [document.activeElement, cards.find((card) => card !== document.activeElement)];
        other.focus();
        await closed;
        await new Promise((resolve) => setTimeout(resolve, 50));
        return [left.querySelector(".name").textContent, document.activeElement === other];
    }"""
    assert page.evaluate(script) == ["plain", True]


def test_filters_follow_the_marks_of_frames_and_segments(page, root):
    visit(page, root / "all", "#filter=unmarked")
    before = names(page)
    press(page, "ArrowRight", "a")
    assert names(page) == before[1:]
    press(page, "Enter")
    shown(page, before[1])
    press(page, "n", "r")
    segment = selected(page)
    page.get_by_text("← List").click()
    assert names(page) == before[2:]
    page.get_by_label("Filter").select_option("reject")
    assert names(page) == [before[1]]
    page.get_by_text("Worst segments").click()
    page.get_by_label("Filter").select_option("reject")
    assert page.locator(".source").all_text_contents() == [f"{before[1]} #{segment}"]


def test_n_goes_through_every_segment_bares_it_and_says_when_it_ends(page, root):
    table = segments_of(root / "all").query("frame == 'plain'")
    assert len(table) > 8
    visit(page, root / "all")
    open_frame(page, "plain")
    script = """(count) => Array.from({ length: count }, () => {
        byId("stage").dispatchEvent(new KeyboardEvent("keydown", { key: "n", bubbles: true }));
        return +byId("selection").textContent.match(/#(\\d+)/)[1];
    })"""
    assert sorted(page.evaluate(script, len(table))) == table["id"].tolist()
    press(page, "n")
    expect(page.locator("#toast")).to_contain_text("no further segment")
    page.goto(re.sub(r"segment=\d+", f"segment={(largest := table.loc[table['size'].idxmax(), 'id'])}", page.url))
    expect(page.locator("#selection")).to_contain_text(f"#{largest} ")
    press(page, "0")
    point = page.evaluate("viewer.plane.anchor(viewer.selected)")
    assert np.ptp(colour_at(page, on_stage(page, (48, 64), point["y"] - 0.5, point["x"] - 0.5))) < 4


def test_marks_of_the_first_release_still_open(page, root):
    # That release's key of a frame, and its entry in the browser's storage.
    rows = pd.read_parquet(root / "all/segments.parquet").query("frame == 'plain'")
    identity = b"plain" + rows["class"].to_numpy("<i4").tobytes() + rows["size"].to_numpy("<i8").tobytes()
    key = hashlib.sha256(identity).hexdigest()[:20]
    entry = {"frame": {"mark": "accept"}, "2": {"mark": "reject", "class": 1, "p_false": 0.9, "iou_estimate": 0.1}}
    page.add_init_script(f"localStorage['segtrust:{key}'] = {json.dumps(json.dumps(entry))}")
    visit(page, root / "all", f"#frame={key}")
    shown(page, "plain")
    assert exported(page) == {("plain", ""): "accept", ("plain", "2"): "reject"}
    visit(page, root / "all", "#view=segments&filter=reject")
    expect(page.locator(".source")).to_have_text("plain #2")


def test_the_page_leads_with_area_and_has_the_truth_and_the_worst_segments(page, root):
    table = segments_of(root / "all")
    visit(page, root / "all")
    tile = page.locator("#tiles .panel").filter(has_text="Likely false area")
    shares = (table["size"][rows].sum() / table["size"].sum() for rows in (table["p_false"] > 0.5, table["iou"] == 0))
    expect(tile).to_contain_text("{:.1%}true: {:.1%}".format(*shares))
    large = table[table["size"] >= 48 * 64 / 1000]
    expect(page.locator("#tiles")).to_contain_text(f"{(large['p_false'] > 0.5).sum()}true: {(large['iou'] == 0).sum()}")
    classes = pd.read_csv(root / "all/classes.csv").sort_values("iou_estimate")
    assert page.locator("#classes .cell").all_text_contents()[1::3] == [f"{iou:.2f}" for iou in classes["iou"]]
    page.get_by_text("Show the worst").click()
    frame, _, segment = page.locator(".source").first.text_content().rpartition(" #")
    worst = table.set_index(["frame", "id"]).loc[frame, int(segment)]
    assert not ((table["size"] >= worst["size"]) & (table["iou_estimate"] < worst["iou_estimate"])).any()
    expect(page.locator(".card canvas[data-drawn]").first).to_be_visible()
    page.locator(".card canvas").first.click()
    shown(page, frame)
    assert selected(page) == int(segment)


def test_a_volume_has_three_axes_true_voxels_and_signs_on_their_segments(page, volumes, tmp_path):
    root, fitted = volumes
    segtrust.assess_folder(fitted, root / "outputs/case1.npz", tmp_path, images=root / "images")
    ids = fitted.assess(root / "outputs/case1.npz").segment_map
    visit(page, tmp_path)
    open_frame(page, "case1")
    assert page.locator("#axes button").all_text_contents() == ["Axial", "Coronal", "Sagittal"]
    foreground = np.isin(ids, segments_of(tmp_path)["id"])
    for axis, aspect in enumerate((1 / 0.5, 3 / 0.5, 3 / 1)):
        press(page, "n", "r", "0")
        slices = np.moveaxis(ids == selected(page), axis, 0)
        index = int(page.locator("#slices output").text_content())
        assert slices[index].sum() == slices.sum((1, 2)).max()
        plane = slices[index][:: -1 if axis else 1]  # The head is at the top.
        point = page.evaluate("viewer.plane.anchor(viewer.selected)")
        assert plane[int(point["y"]), int(point["x"])]
        where = on_stage(page, plane.shape, int(point["y"]), int(point["x"]), aspect)
        sign = page.evaluate("({x, y}) => [...highlight.getContext('2d').getImageData(x + 6, y, 1, 1).data]", where)
        assert sign[0] > 150 and sign[2] < 120 and sign[3] == 255
        bars = page.locator("#slice-doubt i").evaluate_all(
            "(all) => all.map((one) => parseFloat(one.style.height) > 0)"
        )
        assert bars == np.moveaxis(foreground, axis, 0).any((1, 2)).tolist()
        press(page, "x")
    press(page, "x", "ArrowUp")
    index = page.locator("#slices output").text_content()
    page.reload()
    shown(page)
    expect(page.locator("#axes [aria-pressed=true]")).to_have_text("Coronal")
    expect(page.locator("#slices output")).to_have_text(index)


def test_a_round_is_blind_moves_on_by_itself_and_gives_an_estimate(page, root, tmp_path):
    draws = json.loads((root / "all/round.json").read_text())["draws"][:12]
    truth = segments_of(root / "all").set_index(["frame", "id"])["iou"]
    visit(page, root / "all")
    page.get_by_text("Round of marks").click()
    page.get_by_text("Start the round").click()
    for draw in draws:
        shown(page, draw["frame"])
        assert selected(page) == draw["segment"]
        assert not re.search(r"IoU|P\(false\)|Labels|Quality", page.locator("#viewer").inner_text())
        press(page, "r" if truth[draw["frame"], draw["segment"]] == 0 else "a")
    press(page, "Escape")
    expect(page.locator("#round-progress")).to_contain_text("12 of ")
    expect(page.locator("#round-command")).to_have_text(f"segtrust marks {root / 'all'} marks.csv")
    found = segtrust.estimate_from_marks(root / "all", shutil.copy(export(page), tmp_path / "marks.csv"))
    assert found.marked == 12
    assert found.false_rate == np.mean([truth[draw["frame"], draw["segment"]] == 0 for draw in draws])


def test_the_audit_has_the_same_page_with_ranks_paths_and_decisions(page, root, tmp_path):
    outputs = [root / "outputs" / f"{name}.npy" for name in ("plain", "=SUM(A1)", "drive/one")]
    found = segtrust.audit(outputs, root / "labels", root / "images", classes=CLASSES, min_size=3)
    found.save(tmp_path)
    table = pd.read_csv(tmp_path / "audit_regions.csv").replace("'=SUM(A1)", "=SUM(A1)")
    visit(page, tmp_path, file="audit.html")
    assert is_within(page, ".card:first-child .rank")
    assert page.locator(".source").all_text_contents()[:40] == [
        f"{row.frame} #{row.id}" for row in table[:40].itertuples()
    ]
    first = table.iloc[0]
    page.locator(".card canvas").first.click()
    shown(page, first["frame"])
    assert page.locator("#selection dd").all_text_contents()[:2] == [first["label_name"], first["predicted_name"]]
    expect(page.locator("#paths")).to_contain_text(str(root / "labels" / f"{first['frame']}.png"))
    press(page, "0")
    y, x = np.argwhere(found.region_map(first["frame"]) == 0)[0]
    page.locator("#stage").hover(position=on_stage(page, (48, 64), y, x))
    expect(page.locator("#tooltip .heading")).to_contain_text(f"#{first['id']} ")
    page.locator("#selection").get_by_text("Label wrong").click()
    assert not re.findall(r"(?i)\bm?iou|dice|probab|undefined|\bnan\b|\bnull\b", page.locator("body").inner_text())
    assert {(name.removeprefix("'"), row) for name, row in exported(page)} == {(first["frame"], str(first["id"]))}

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from segtrust.data.conventions import Conventions
from segtrust.data.dataset import open_dataset
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from tests.data.forms import LABELS, LOGITS, assert_same, fitted, read, refused, save

VOID = np.zeros(LABELS.shape, bool)
VOID[:5] = True
EXPECTED = np.where(VOID, np.int16(-1), LABELS)
COLOURS = np.array([[0, 0, 255], [0, 200, 0], [90, 90, 90], [255, 128, 0], [0, 0, 0]], np.uint8)
NAMES = ["water", "forêt", "road, paved", "roof"]


@given(
    st.sampled_from(["u1", "i1", "u2", "i2", "i4", "u4", "i8", "u8", "f4", "f8"]),
    st.lists(st.sampled_from([0, 2, 11, 100, 255, 65535, -100, -32768, 65538]), min_size=1, max_size=3),
)
def test_ignore_values_in_any_type(dtype, ignore):
    held = [value for value in ignore if np.array(value).astype(dtype) == value]
    labels = LABELS.astype(dtype, order="F")
    for row, value in enumerate(held):
        labels[row] = value
    assert_same(read(LOGITS, labels, ignore=ignore), labels=np.where(np.isin(labels, ignore), np.int16(-1), LABELS))


def test_unlabelled_by_default():
    for labels in (EXPECTED, EXPECTED.astype(np.uint8), EXPECTED[None], np.ma.masked_array(LABELS, VOID)):
        assert_same(read(LOGITS, labels), labels=EXPECTED)
    assert read(np.zeros((300, 2, 2)), np.full((2, 2), 255)).labels.min() == 255


@pytest.mark.parametrize(
    ("value", "ignore", "message"),
    [
        (4, None, "--ignore 4.*shifted"),
        (255, 11, "255"),
        (-100, None, "-100"),
        (65537, None, "65537"),
        (0.5, None, "whole"),
        (np.nan, None, "whole"),
    ],
)
def test_a_label_outside_the_classes(value, ignore, message, tmp_path):
    with refused(f"mask.npy.*{message}"):
        read(LOGITS, save(tmp_path / "mask.npy", np.where(VOID, value, LABELS.astype(int))), ignore=ignore)


def test_grey_16_bit_and_palette_png(tmp_path):
    labels = EXPECTED.astype(np.uint8)
    palette = Image.fromarray(labels)
    palette.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    palette.save(tmp_path / "palette.png", transparency=255)
    save(tmp_path / "grey.png", labels)
    save(tmp_path / "deep.png", labels.astype(np.uint16))
    save(tmp_path / "grey_as_rgb.png", np.dstack([labels] * 3))
    for path in tmp_path.iterdir():
        assert_same(read(LOGITS, path), labels=EXPECTED)
    Image.fromarray(labels).save(tmp_path / "lossy.png", "JPEG")
    with refused("JPEG"):
        read(LOGITS, tmp_path / "lossy.png")


def test_binary_masks(tmp_path):
    mask = LABELS == 1
    for labels in (
        mask,
        mask * np.uint8(255),
        save(tmp_path / "bits.png", mask),
        np.dstack([mask * np.uint8(255)] * 3),
    ):
        np.testing.assert_array_equal(read(LOGITS[:2], labels).labels, mask)
    assert read(LOGITS[:2], mask * 255, ignore=255).labels.min() == -1
    full, with_void, void_only = np.full_like(LABELS, 255), np.where(VOID, 255, mask), VOID * 255
    assert open_dataset([LOGITS[0]] * 2, [full, mask * 255])[0].load().labels.min() == 1
    mixed = open_dataset([LOGITS[0]] * 9, [void_only] * 7 + [with_void, void_only])
    np.testing.assert_array_equal(mixed[0].load().labels, -VOID.astype(int))
    np.testing.assert_array_equal(
        open_dataset([LOGITS[0]], [mask * 255], conventions=fitted(LOGITS[0], mask))[0].load().labels, mask
    )
    with refused("--ignore 255"):
        open_dataset([LOGITS[0]] * 2, [mask, void_only])[1].load()


CSV = 'id,name,r,g,b\n0,water,0,0,255\n1,forêt,0,200,0\n2,"road, paved",90,90,90\n3,roof,255,128,0\n255,void,0,0,0\n'
HEX = [f"#{bytes(colour).hex()}" for colour in COLOURS]
TABLES = {
    "plain.csv": CSV,
    "excel.csv": "\ufeffLand cover;;\r\n;;\r\n Class Name ;ID;Colour\r\n;;\r\n"
    + "".join(
        f"{n};{i},0;{c}\r\n"
        for i, n, c in reversed(list(zip([0, 1, 2, 3, 255], [*NAMES, "Unlabeled"], HEX, strict=True)))
    ),
    "tabs.txt": "name\tcolor\tignore\n"
    + "".join(f"{n}\t{tuple(c.tolist())}\t{n == 'edge'}\n" for n, c in zip([*NAMES, "edge"], COLOURS, strict=True)),
    "objects.json": json.dumps(
        {"classes": [{"name": n, "color": c} for n, c in zip([*NAMES, "void"], HEX, strict=True)]}
    ),
    "colours.json": json.dumps(dict(zip([*NAMES, "void"], COLOURS.tolist(), strict=True))),
}


@pytest.mark.parametrize("name", TABLES)
def test_colour_masks_with_a_class_table(name, tmp_path):
    (table := tmp_path / name).write_bytes(TABLES[name].encode())
    rgb = COLOURS[EXPECTED]
    conventions = fitted(labels=save(tmp_path / "rgb.png", rgb), classes=table)
    table.unlink()
    conventions = InputSpec.restore(json.loads(json.dumps(conventions.state())))
    assert conventions.class_names == NAMES
    np.testing.assert_array_equal(conventions.class_colours, COLOURS[:4])
    rgba = save(tmp_path / "rgba.png", np.dstack([rgb, np.full_like(LABELS, 255)]))
    for labels in (tmp_path / "rgb.png", rgba, rgb, EXPECTED.astype(np.uint8)):
        assert_same(as_frame(LOGITS, labels, conventions=conventions), labels=EXPECTED)
    rgb[9, 9] = 1, 2, 3
    with refused(r"\(1, 2, 3\)"):
        as_frame(LOGITS, rgb, conventions=conventions)
    with refused("colour mask.*--classes"):
        read(LOGITS, rgba)


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.txt", "a\nb\nc\nd\n", [0, 1, 2, 3]),
        ("a.csv", "value,label\n10,a\n20,b\n30,c\n4000,d", [10, 20, 30, 4000]),
        ("a.csv", "id,name,trainId\n9,a,0\n3,b,1\n7,c,2\n8,d,3\n5,e,255", [9, 3, 7, 8]),
        ("a.csv", "id,name\n0,unlabelled\n1,a\n2,b\n3,c\n4,d", [1, 2, 3, 4]),
        ("config.json", '{"id2label": {"1": "b", "0": "a", "2": "c", "3": "d"}}', [0, 1, 2, 3]),
        ("a.json", '["a", "b", "c", "d"]', [0, 1, 2, 3]),
    ],
)
def test_ids_in_a_class_table(name, text, ids, tmp_path):
    (tmp_path / name).write_text(text)
    conventions = fitted(labels=np.array(ids)[LABELS], classes=tmp_path / name)
    assert conventions.class_names == list("abcd")
    assert_same(as_frame(LOGITS, np.array(ids)[LABELS], conventions=conventions), labels=LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.encode("cp1252"), "UTF-8"),
        (CSV.replace('"', "").encode(), "row 4 has more cells"),
        (CSV.replace("200", "300").encode(), "row 3.*colour"),
        (CSV.replace("\n3,", "\n2,").encode(), "id 2 stands for two"),
        (CSV.replace("\n1,", "\n70,").encode(), "neither consecutive"),
        (CSV.replace("\n1,", "\none,").encode(), "row 3.*whole number"),
        (CSV.partition("\n")[2].encode(), "no column is called name"),
        (b"", "2 to"),
    ],
)
def test_class_tables_that_cannot_be_used(content, message, tmp_path):
    (tmp_path / "classes.csv").write_bytes(content)
    with refused(f"classes.csv.*{message}"):
        Conventions(classes=tmp_path / "classes.csv")


@pytest.mark.parametrize(
    ("scheme", "count", "ids", "colours", "classes", "last"),
    [
        (
            "cityscapes",
            19,
            [7, 26, 33, 9],
            [(128, 64, 128), (0, 0, 142), (119, 11, 32), (250, 170, 160)],
            [0, 13, 18, -1],
            "bicycle",
        ),
        ("cityscapes", 19, [5, 7, 255], [(153, 153, 153), (220, 220, 0), (0, 0, 0)], [5, 7, -1], "bicycle"),
        (
            "camvid",
            11,
            [0, 4, 4, 11],
            [(128, 128, 128), (0, 0, 192), (60, 40, 222), (0, 0, 0)],
            [0, 4, 4, -1],
            "bicyclist",
        ),
        ("VOC", 21, [0, 15, 255], [(0, 0, 0), (192, 128, 128), (224, 224, 192)], [0, 15, -1], "tvmonitor"),
        ("ade20k", 150, [0, 1, 150], [(0, 0, 0), (120, 120, 120), (92, 0, 255)], [-1, 0, 149], "flag"),
    ],
)
def test_built_in_schemes(scheme, count, ids, colours, classes, last):
    scores = np.random.default_rng(0).normal(size=(count, 2, len(ids)))
    for labels in (np.array([ids] * 2, np.uint8), np.array([colours] * 2, np.uint8)):
        dataset = open_dataset([scores], [labels], conventions=Conventions(classes=scheme))
        assert dataset[0].load().labels[0].tolist() == classes
    assert dataset.spec.class_names[-1] == last
    assert dataset.spec.background == (0 if scheme == "VOC" else None)
    with refused(f"4 classes.*{count}"):
        read(LOGITS, classes=scheme)


def test_cityscapes_as_downloaded_needs_no_option(tmp_path):
    for city in ("bonn", "ulm"):
        stem = f"{city}/{city}_000000_000019"
        save(tmp_path / "outputs" / f"{stem}_leftImg8bit.npy", np.tile(LOGITS, (5, 1, 1))[:19])
        save(tmp_path / "gtFine/val" / f"{stem}_gtFine_labelIds.png", np.uint8([7, 8, 11, 4])[LABELS])
        save(tmp_path / "gtFine/val" / f"{stem}_gtFine_instanceIds.png", LABELS.astype(np.uint16) * 1000)
        save(tmp_path / "gtFine/val" / f"{stem}_gtFine_color.png", COLOURS[LABELS])
        (tmp_path / "gtFine/val" / f"{stem}_gtFine_polygons.json").write_text("{}")
    dataset = open_dataset(tmp_path / "outputs", tmp_path / "gtFine")
    assert dataset.names[1] == "ulm/ulm_000000_000019_leftImg8bit" and dataset.spec.class_names[0] == "road"
    np.testing.assert_array_equal(dataset[1].load().labels, np.array([0, 1, 2, -1])[LABELS])


def test_background():
    assert fitted().background is None
    assert fitted(background=2).background == 2
    assert fitted(LOGITS[0], LABELS == 0).background == 0
    assert fitted(LOGITS[0], LABELS == 0, background=-1).background is None
    with refused("0 to 3"):
        fitted(background=4)


@pytest.mark.parametrize(
    "options",
    [{"layout": "chw"}, {"kind": "softmax"}, {"size": 5}, {"ignore": "255"}, {"threshold": 2}, {"classes": "kitti"}],
)
def test_bad_options(options):
    with refused(next(iter(options)).replace("classes", "cityscapes")):
        Conventions(**options)

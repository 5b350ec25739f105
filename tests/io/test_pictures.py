import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from segtrust.io.readers import read_raster

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
INDICES = RGB[..., 0] % 4


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_format_comes_upright(tmp_path, orientation):
    for ending in ("jpg", "webp", "tif", "png"):
        Image.fromarray(RGB).save(path := tmp_path / f"a.{ending}", exif=exif(orientation))
        with Image.open(path) as picture:
            upright = np.array(ImageOps.exif_transpose(picture))
        assert upright.shape[:2] == ((8, 6) if orientation > 4 else (6, 8))
        assert_array_equal(read_raster(path, "image").values, upright)
    assert_array_equal(read_raster(path, "labels").values, upright)
    deep = imagecodecs.png_encode(RGB * np.uint16(16))
    path.write_bytes(deep[:33] + chunk(b"eXIf", exif(orientation).tobytes()[6:]) + deep[33:])
    assert_array_equal(read_raster(path, "image").values, upright * np.uint16(16))


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize("damaged", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff"])
def test_damaged_exif_leaves_a_picture_as_it_is_stored(tmp_path, ending, damaged):
    Image.fromarray(RGB).save(path := tmp_path / f"a.{ending}", exif=damaged)
    assert read_raster(path, "image").values.shape == RGB.shape


def test_sixteen_bits_are_kept(tmp_path):
    deep, opaque, path = RGB * np.uint16(9), np.full((6, 8), 65535, np.uint16), tmp_path / "a.png"
    for role, stored, expected in [
        ("image", deep, deep),
        ("image", np.dstack([deep, opaque]), deep),
        ("image", np.dstack([deep[..., 0], opaque]), deep[..., :1]),
        ("labels", np.dstack([deep[..., 0]] * 3), deep[..., 0]),
        ("labels", RGB * np.uint16(257), RGB),
    ]:
        path.write_bytes(imagecodecs.png_encode(stored))
        assert_array_equal(read_raster(path, role).values, expected, strict=True)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_few_bits_are_indices_in_a_label_and_brightness_in_an_image(tmp_path, bits):
    values = RGB[..., 0] % 2**bits
    rows = np.packbits(np.unpackbits(values[..., None], axis=-1)[..., -bits:].reshape(6, -1), axis=-1)
    header, data = struct.pack(">II5B", 8, 6, bits, 0, 0, 0, 0), zlib.compress(np.pad(rows, ((0, 0), (1, 0))))
    path = tmp_path / "a.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b""))
    assert_array_equal(read_raster(path, "labels").values, values)
    assert_array_equal(read_raster(path, "image").values, values * (255 // (2**bits - 1)))


@pytest.mark.parametrize("ending", ["png", "bmp", "tif"])
def test_a_palette_is_handed_on_for_a_label_and_applied_to_an_image(tmp_path, ending):
    picture = Image.fromarray(INDICES)
    picture.putpalette(RGB[0].tobytes())
    picture.save(path := tmp_path / f"a.{ending}")
    label = read_raster(path, "labels")
    assert_array_equal(label.values, INDICES)
    assert_array_equal(label.palette[:8], RGB[0], strict=True)
    assert_array_equal(read_raster(path, "image").values, RGB[0][INDICES])

"""PNG, JPEG, BMP and WebP, upright and at their own depth."""

import struct
from typing import IO, Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.io.geometry import Raster
from segtrust.io.limits import check_pixels

_ORIENTATION = 0x0112  # Its tag in EXIF.
# Pillow's names for what a PNG stores. It would cut these to 8 bits; the numbers are their bands.
_DEEP_COLOUR = {"LA;16B": 2, "RGB;16B": 3, "RGBA;16B": 4}
# It stretches these to 0..255 by these factors, which is right for an image, but not for class indices.
_SHALLOW_GREY = {"L;2": 85, "L;4": 17}


def read_picture(path: str, origin: str, role: str) -> Raster:
    """A picture as (H, W) or (H, W, bands). A label with a palette gives its indices, and an image their colours."""
    with open(path, "rb") as file:
        picture = open_picture(file)
        check_pixels(picture.width * picture.height, origin)
        if role == "labels" and picture.format in ("JPEG", "MPO"):
            raise InputError(f"{origin}: this is a JPEG inside, whose compression changes labels. Save them as PNG.")
        stored = picture.tile[0][3] if picture.format == "PNG" else None
        if stored in _DEEP_COLOUR:
            from imagecodecs import png_decode

            orientation = _orientation(picture)
            file.seek(0)
            values = upright(png_decode(file.read())[..., : _DEEP_COLOUR[stored]], orientation)
            values = _deep_label(values) if role == "labels" else values
        else:
            values = _decode(picture, role)
    if role == "labels" and stored in _SHALLOW_GREY:
        values //= _SHALLOW_GREY[stored]
    if role == "image" and picture.mode in ("LA", "RGBA") and values[..., -1].min() == np.iinfo(values.dtype).max:
        values = np.ascontiguousarray(values[..., :-1])
    has_palette = role == "labels" and picture.mode == "P"
    palette = np.array(picture.getpalette(), np.uint8).reshape(-1, 3) if has_palette else None
    return Raster(values, origin, "last" if values.ndim == 3 else "single", producer="picture", palette=palette)


def packed(bands: np.ndarray) -> np.ndarray:
    """One number for each colour in (..., 3 or more) bytes."""
    return bands[..., 0].astype(np.int32) << 16 | bands[..., 1].astype(np.int32) << 8 | bands[..., 2]


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """What `ImageOps.exif_transpose` does, for (H, W, ...) arrays that Pillow cannot hold."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    flips = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}.get(orientation, ())
    return np.ascontiguousarray(np.flip(values, flips))


def _decode(picture: Any, role: str) -> np.ndarray:
    from PIL import ImageOps

    picture.load()
    if _orientation(picture) != 1:
        exif = picture.getexif()
        for tag in set(exif) - {_ORIENTATION}:  # Pillow writes the tags anew, and fails on some cameras' own.
            del exif[tag]
        ImageOps.exif_transpose(picture, in_place=True)
    if role == "image" and picture.mode in ("P", "PA", "CMYK", "YCbCr", "1"):
        picture.info.pop("transparency", None)
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    values = np.array(picture)
    return values != 0 if picture.mode == "1" else values  # Pillow's True is the byte 255.


def _deep_label(values: np.ndarray) -> np.ndarray:
    """Of 16-bit bands: the 8-bit colours that an editor widened, or the indices that all of them repeat."""
    if not (values % 257).any():  # Widening repeats the byte, which multiplies it by 257.
        return (values >> 8).astype(np.uint8)
    is_grey = values.shape[-1] == 2 or (values[..., :3] == values[..., :1]).all()
    return np.ascontiguousarray(values[..., 0]) if is_grey else values


def _orientation(picture: Any) -> int:
    try:
        return picture.getexif().get(_ORIENTATION, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers show a picture with damaged EXIF as it is stored.
        return 1


def open_picture(file: IO[bytes]) -> Any:
    """`Image.open` without Pillow's own pixel limit, which is below ours and could only be lifted for everyone."""
    from PIL import BmpImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin  # noqa: F401

    start = file.read(16)
    file.seek(0)
    for name in ("PNG", "JPEG", "BMP", "WEBP"):
        decoder, accepts = Image.OPEN[name]
        if accepts and accepts(start):
            return decoder(file, "")
    raise ValueError("unknown kind of picture")

"""Label Studio's brush masks: run lengths over an RGBA picture's bytes, packed into bits.

A header gives the number of values (32 bits), their width less one (5), and four widths of a length less one (4 each).
Each block then has a flag for "one value, repeated", which width its length has (2 bits), that length less one, and
its value or values.
"""

from collections.abc import Sequence

import numpy as np

_BANDS = 4
_LENGTH_WIDTHS = (3, 4, 8, 16)
_LONGEST = 2 ** _LENGTH_WIDTHS[-1]
_VALUE_WIDTH = 8


def encode_brush(runs: Sequence[int]) -> list[int]:
    """The bytes for a mask with these runs of pixels, outside and inside in turn."""
    bits = [f"{_BANDS * sum(runs):032b}{_VALUE_WIDTH - 1:05b}", *(f"{width - 1:04b}" for width in _LENGTH_WIDTHS)]
    for number, run in enumerate(runs):
        for left in range(_BANDS * run, 0, -_LONGEST):
            length = min(left, _LONGEST)
            choice, width = next(each for each in enumerate(_LENGTH_WIDTHS) if length <= 2 ** each[1])
            bits.append(f"1{choice:02b}{length - 1:0{width}b}{255 * (number % 2):0{_VALUE_WIDTH}b}")
    text = "".join(bits)
    return np.packbits(np.frombuffer(text.encode(), np.uint8) == ord("1")).tolist()


def decode_brush(packed: Sequence[int], shape: tuple[int, int]) -> np.ndarray:
    """Where the brush covers the pixels. Its soft rim counts from half of the stroke's own opacity."""
    bits, position = (np.unpackbits(np.array(packed, np.uint8)) + ord("0")).tobytes(), 0

    def read(width: int) -> int:
        nonlocal position
        position += width
        return int(bits[position - width : position], 2)

    count, value_width = read(32), read(5) + 1
    length_widths = [read(4) + 1 for _ in range(4)]
    if count != _BANDS * shape[0] * shape[1]:
        raise ValueError("a brush mask has another size than its image")
    values, start = np.zeros(count, np.uint8), 0
    while start < count:
        is_repeated = read(1)
        length = read(length_widths[read(2)]) + 1
        values[start : start + length] = (
            read(value_width) if is_repeated else [read(value_width) for _ in range(length)]
        )
        start += length
    opacity = values[_BANDS - 1 :: _BANDS].reshape(shape)
    return opacity > opacity.max() // 2

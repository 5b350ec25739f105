"""Reading float16, 32 and 64 arrays in any memory order from one compiled kernel.

Numba has no float16, and compiles a kernel anew for each type, order and write flag. So kernels take an array's
address and strides instead. The caller keeps the array alive for as long as the kernel runs.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from segtrust._kernels.jit import inner
from segtrust._kernels.simd import FEATURES


class Strided(NamedTuple):
    """An array of shape (planes, depth, height, width). Strides are in bytes."""

    address: int
    itemsize: int
    planes: int
    depth: int
    height: int
    width: int
    plane_stride: int
    z_stride: int
    y_stride: int
    x_stride: int


def strided(array: np.ndarray) -> Strided:
    """Describe (planes, *spatial) in native byte order. A 2D frame is one slice deep."""
    volume = array if array.ndim == 4 else array[:, None]
    return Strided(array.ctypes.data, array.itemsize, *volume.shape, *volume.strides)


def _reader(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.inttoptr(arguments[0], context.get_value_type(kind).as_pointer())
        return builder.load(builder.gep(start, [arguments[1]]), align=1)

    return intrinsic(lambda typing, address, index: (kind(types.intp, types.intp), generate))


read_uint8, _read_uint16, read_uint64 = _reader(types.uint8), _reader(types.uint16), _reader(types.uint64)
read_float32, _read_float64 = _reader(types.float32), _reader(types.float64)


@intrinsic
def _widen(typing: Any, half: Any) -> Any:
    """A float16's bits as a float32. Without F16C, LLVM would call a function that Numba cannot link."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, real = ir.IntType(32), ir.FloatType()
        if "+f16c" in FEATURES:
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), real)
        bits = builder.zext(arguments[0], word)
        size = builder.and_(bits, word(0x7FFF))
        bias = builder.select(builder.icmp_signed(">", size, word(0x7BFF)), word(224 << 23), word(112 << 23))
        normal = builder.add(builder.shl(size, word(13)), bias)
        subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, real), real(2.0**-24)), word)
        magnitude = builder.select(builder.icmp_signed("<", size, word(0x400)), subnormal, normal)
        return builder.bitcast(builder.or_(magnitude, builder.shl(builder.xor(bits, size), word(16))), real)

    return types.float32(types.uint16), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for the memory at an address, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, pointer = ir.IntType(32), builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(types.intp), generate


@inner
def read_value(address: int, itemsize: int) -> float:
    if itemsize == 4:
        return float(read_float32(address, 0))
    return float(_widen(_read_uint16(address, 0))) if itemsize == 2 else _read_float64(address, 0)


@inner
def line_address(array: Strided, line: int) -> int:
    """Where a line starts. Lines run along x, and are numbered z * height + y."""
    return array.address + line // array.height * array.z_stride + line % array.height * array.y_stride


@inner
def read_line(array: Strided, line: int, into: np.ndarray, first_row: int) -> None:
    """Copy one line of every plane into the rows of a float32 buffer, from `first_row` on."""
    start, step = line_address(array, line), array.x_stride
    # Where planes are interleaved, a short stretch stays in the cache while each plane is taken from it.
    stretch = array.width if step == array.itemsize else 64
    for x in range(0, array.width, stretch):
        count = min(stretch, array.width - x)
        for plane in range(array.planes):
            source, row = start + plane * array.plane_stride + x * step, into[first_row + plane, x:]
            if step == array.itemsize == 4:
                for i in range(count):
                    row[i] = read_float32(source, i)
            elif step == array.itemsize == 2:
                for i in range(count):
                    row[i] = _widen(_read_uint16(source, i))
            elif array.itemsize == 4:
                for i in range(count):
                    row[i] = read_float32(source + i * step, 0)
            else:
                for i in range(count):
                    row[i] = read_value(source + i * step, array.itemsize)

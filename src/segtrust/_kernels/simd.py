"""The processor's widest vector of float32 as one Numba value, for loops that LLVM would not vectorise by itself.

Lanes take + - * / with each other and with numbers. `load` and `store` index a C-ordered float32 array as if it
were flat, and check no bounds: buffers are padded to whole vectors. LLVM lowers all of it for any processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from segtrust._kernels.jit import inner

# These are the features that Numba compiles for, and keys its cache by.
FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in FEATURES else 8
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lowered(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """An intrinsic's signature and code, with every number among its arguments spread over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in zip(arguments, kinds, strict=True)))

    return result(*kinds), generate


def _call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    return _call_llvm(builder, f"llvm.{name}.v{LANES}f32", _FLOATS, *arguments)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _FLOATS.as_pointer())


def _is_float_buffer(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return (_lanes(array, types.intp), generate) if _is_float_buffer(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _lanes), generate) if _is_float_buffer(array) else None


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return _lowered(lambda builder, value: value, _lanes, number)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return _lowered(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]), _lanes)


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right. A comparison with NaN gives `otherwise`."""

    def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return _lowered(emit, _lanes, left, right, then, otherwise)


def _arithmetic(instruction: str, *operators: Any) -> None:
    """Typed and lowered directly: `overload` would compile a function for each pair of types."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (_broadcast(context, builder, *pair) for pair in zip(arguments, signature.args, strict=True))
        return getattr(builder, instruction)(left, right, flags=["contract"])

    for symbol in operators:
        type_callable(symbol)(lambda context: lambda left, right: _lanes if _lanes in (left, right) else None)
        for kinds in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(symbol, *kinds)(generate)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv, operator.itruediv)


def _swap(builder: Any, value: Any, distance: int) -> Any:
    return builder.shuffle_vector(value, value, _INTEGERS([lane ^ distance for lane in range(LANES)]))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (LANES >> halvings for halvings in range(1, LANES.bit_length())):
            value = combine(builder, value, _swap(builder, value, distance))
        return builder.extract_element(value, ir.IntType(32)(0))

    return intrinsic(lambda typing, value: _lowered(emit, types.float32, value))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _partial_sums(*distances: int) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in distances:
            value = builder.fadd(value, _swap(builder, value, distance))
        return value

    return intrinsic(lambda typing, value: _lowered(emit, _lanes, value))


pair_sums = _partial_sums(1)
"""Lanes 0 and 1 both get their sum, and so on."""
fourth_sums = _partial_sums(*range(4, LANES // 2 + 1, 4))
"""Each lane gets the sum of every fourth one."""


def _polynomial(builder: Any, x: Any, coefficients: tuple[float, ...]) -> Any:
    value = _FLOATS(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _call(builder, "fmuladd", value, x, _FLOATS(coefficient))
    return value


# Chebyshev interpolants of log(1 + f) / f for 1 + f in [2^-½, 2^½], and of 2^f for f in [-½, ½].
_LOG = (1.00000103, -0.500008774, 0.333135633, -0.249203363, 0.205254436, -0.185738401, 0.116578061)
_EXP2 = (1.0, 0.693147204, 0.240223501, 0.0555038211, 0.00966636905, 0.00133810451)
_BITS_OF_ROOT_HALF = 0x3F3504F3


@intrinsic
def log(typing: Any, value: Any) -> Any:
    """The natural logarithm within 2e-6 of its value. Zero gives -88, so that 0 * log(0) is 0."""

    def emit(builder: Any, x: Any) -> Any:
        bits = builder.bitcast(x, _INTEGERS)
        exponent = builder.ashr(builder.sub(bits, _INTEGERS(_BITS_OF_ROOT_HALF)), _INTEGERS(23))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _INTEGERS(23))), _FLOATS)
        f = builder.fsub(mantissa, _FLOATS(1.0))
        whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _FLOATS(math.log(2)))
        return _call(builder, "fmuladd", f, _polynomial(builder, f, _LOG), whole)

    return _lowered(emit, _lanes, value)


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """e^x for x under 88. Arguments below -69, and NaN, give 1e-30: subnormal numbers are slow."""

    def emit(builder: Any, x: Any) -> Any:
        x = builder.select(builder.fcmp_ordered(">", x, _FLOATS(-69.0)), x, _FLOATS(-69.0))
        power = builder.fmul(x, _FLOATS(math.log2(math.e)))
        whole = _call(builder, "rint", power)
        bits = builder.bitcast(_polynomial(builder, builder.fsub(power, whole), _EXP2), _INTEGERS)
        return builder.bitcast(builder.add(bits, builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))), _FLOATS)

    return _lowered(emit, _lanes, value)


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger of two, and `right` where either is NaN."""
    return _lowered(lambda ops, a, b: ops.select(ops.fcmp_ordered(">", a, b), a, b), _lanes, left, right)


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    """The smaller of two, and `right` where either is NaN."""
    return _lowered(lambda ops, a, b: ops.select(ops.fcmp_ordered("<", a, b), a, b), _lanes, left, right)


_BYTES, _SHORTS = ir.VectorType(ir.IntType(8), 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_PMADDUBSW, _PMADDWD = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}[LANES]
HAS_BYTE_PRODUCTS = ("+avx512bw" if LANES == 16 else "+avx2") in FEATURES
"""Whether the next two can be compiled. They need x86, and take the bits of a lane as four int8 or as two int16."""


@intrinsic
def add_byte_products(typing: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Each int16 of `sums` plus the two products of the bytes in its place. The two must fit it; the sum wraps."""

    def emit(builder: Any, shorts: Any, *factors: Any) -> Any:
        products = _call_llvm(builder, _PMADDUBSW, _SHORTS, *(builder.bitcast(each, _BYTES) for each in factors))
        return builder.bitcast(builder.add(builder.bitcast(shorts, _SHORTS), products), _FLOATS)

    return _lowered(emit, _lanes, sums, unsigned, signed)


@intrinsic
def add_shorts(typing: Any, sums: Any) -> Any:
    """The sum of each lane's two int16, as a float32."""

    def emit(builder: Any, shorts: Any) -> Any:
        integers = _call_llvm(builder, _PMADDWD, _INTEGERS, builder.bitcast(shorts, _SHORTS), _SHORTS(1))
        return builder.sitofp(integers, _FLOATS)

    return _lowered(emit, _lanes, sums)


@inner
def padded(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES

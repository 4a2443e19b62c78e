"""A SIMD vector of sixteen float32 lanes, as a Numba type with arithmetic, loads and stores.

Each operation is a single LLVM instruction or intrinsic, in the order written. So a lane's result
does not depend on the other lanes or on how the optimiser vectorises a loop. On a processor with
narrower registers, LLVM splits a vector across several.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from nearkin.kernels.jit.compiling import subroutine
from nearkin.kernels.jit.intrinsics import intrinsic

LANES = 16
Lanes = Any
inlined = subroutine(forceinline=True, _nrt=False)

_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a rounded, biased exponent in the lowest bits


class _LanesType(types.Type):
    """The vector's type, for Numba's type inference."""


_lanes = _LanesType("lanes")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    """Tells Numba to represent the type as an LLVM vector."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def padded(count: int) -> int:
    """`count` rounded up to a multiple of LANES."""
    return -(-count // LANES) * LANES


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array whose vectors do not straddle cache lines."""
    size = int(np.prod(shape))
    room = np.zeros(size + LANES, np.float32)
    start = -room.ctypes.data % (4 * LANES) // 4
    return room[start : start + size].reshape(shape)


def _define(function: Any, count: int, emit: Callable[..., Any]) -> None:
    """Overload an operator or builtin to take `count` vectors and return one."""

    def one(a: Any) -> Any:
        return _lanes if a == _lanes else None

    def two(a: Any, b: Any) -> Any:
        return _lanes if a == b == _lanes else None

    extending.type_callable(function)(lambda context: one if count == 1 else two)
    extending.lower_builtin(function, *[_LanesType] * count)(
        lambda context, builder, signature, values: emit(builder, *values)
    )


def _builtin(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


for _function, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.isub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}.items():
    _define(_function, 2, _emit)
_define(abs, 1, lambda builder, a: _builtin(builder, "fabs", a))


def _lanewise(count: int, emit: Callable[..., Any]) -> Any:
    return _lanes(*[_lanes] * count), lambda _, builder, __, values: emit(builder, *values)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanewise(3, lambda builder, *values: _builtin(builder, "fmuladd", *values))


@intrinsic
def root(typing: Any, a: Any) -> Any:
    """The square root of each lane."""
    return _lanewise(1, lambda builder, a: _builtin(builder, "sqrt", a))


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then if a < b else otherwise`."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(4, emit)


@intrinsic
def _into_exponent(typing: Any, a: Any) -> Any:
    """Shift each lane's lowest bits into the exponent, which makes a power of two."""

    def emit(builder: Any, a: Any) -> Any:
        shifted = builder.shl(builder.bitcast(a, _WORDS), _WORDS([23] * LANES))
        return builder.bitcast(shifted, _FLOATS)

    return _lanewise(1, emit)


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _WORDS([0] * LANES))

    return _lanes(types.float32), emit


def _across(combine: Callable[..., Any]) -> Any:
    """Reduce the lanes to one number, by combining halves in a fixed order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = values[0]
        for half in (8, 4, 2, 1):
            others = _WORDS([lane ^ half for lane in range(LANES)])
            lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, others))
        return builder.extract_element(lanes, ir.IntType(32)(0))

    return types.float32(_lanes), emit


@intrinsic
def total(typing: Any, a: Any) -> Any:
    """The sum of the lanes."""
    return _across(ir.IRBuilder.fadd)


@intrinsic
def least(typing: Any, a: Any) -> Any:
    """The smallest of the lanes."""
    return _across(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to the vector at an index of an array. Indices that are not given are 0."""
    kind, index_kind = signature.args[:2]
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, value, own, types.intp) for value, own in given]
    index += [context.get_constant(types.intp, 0)] * (kind.ndim - len(index))
    array = context.make_array(kind)(context, builder, values[0])
    item = cgutils.get_item_pointer(context, builder, kind, array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The sixteen items of a float32 array from `index` on, with no check of its bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=4)

    return (_lanes(array, index), emit) if array.dtype == types.float32 else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector to a float32 array from `index` on, with no check of its bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=4)

    return (types.void(array, index, _lanes), emit) if array.dtype == types.float32 else None


def _square(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Pointers to sixteen consecutive vectors, which make a 16 × 16 matrix."""
    first = _pointer(context, builder, signature, values)
    return [builder.gep(first, [ir.IntType(32)(line)]) for line in range(LANES)]


def _zipped(builder: Any, lines: list[Any]) -> list[tuple[Any, ...]]:
    """Interleave each vector of the first half with its counterpart in the second half."""
    orders = [
        _WORDS([start + lane // 2 + lane % 2 * LANES for lane in range(LANES)])
        for start in (0, LANES // 2)
    ]
    pairs = zip(lines, lines[len(lines) // 2 :], strict=False)
    return [tuple(builder.shuffle_vector(a, b, order) for order in orders) for a, b in pairs]


@intrinsic
def transpose(typing: Any, array: Any, index: Any) -> Any:
    """Transpose in place the 16 × 16 matrix that starts at `index`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _square(context, builder, signature, values)
        lines = [builder.load(place, align=4) for place in places]
        for _ in range(4):
            lines = [line for pair in _zipped(builder, lines) for line in pair]
        for line, place in zip(lines, places, strict=True):
            builder.store(line, place, align=4)

    return types.void(array, index), emit


@intrinsic
def totals(typing: Any, array: Any, index: Any) -> Any:
    """The row sums of the 16 × 16 matrix that starts at `index`, one in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lines = [builder.load(at, align=4) for at in _square(context, builder, signature, values)]
        while len(lines) > 1:
            lines = [builder.fadd(*pair) for pair in _zipped(builder, lines)]
        return lines[0]

    return _lanes(array, index), emit


@inlined
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return if_less(a, b, a, b)


@inlined
def signed(size: Lanes, direction: Lanes) -> Lanes:
    """`size` times the sign of `direction`, which may be 0."""
    zero = splat(0)
    return if_less(zero, direction, size, if_less(direction, zero, zero - size, zero))


@inlined
def decay(distance: Lanes) -> Lanes:
    """exp(-distance) to six digits, as a power of two times a Taylor polynomial.

    The distance is capped at 25, so that products of results do not become slow subnormal numbers.
    """
    power = smaller(distance, splat(25)) * splat(-1.442695041)
    rounded = power + splat(_ROUNDER)
    rest = (power - (rounded - splat(_ROUNDER))) * splat(0.6931471806)
    series = fma(fma(rest, splat(1 / 720), splat(1 / 120)), rest, splat(1 / 24))
    series = fma(fma(series, rest, splat(1 / 6)), rest, splat(0.5))
    return fma(fma(series, rest, splat(1)), rest, splat(1)) * _into_exponent(rounded)

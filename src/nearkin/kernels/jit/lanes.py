"""Vector operations on short lists, for the kernels. None has a branch that depends on the data.

They are written for more lanes than a register has, which LLVM splits to suit the processor. Each
may read a whole `BLOCK` of items, however few are asked about.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.kernels.jit.intrinsics import emitting, intrinsic
from nearkin.kernels.jit.vectors import I1, I8, I16, I32, I64, Value, VectorBuilder

BLOCK = 64
BUCKETS = 32
SQUARE = 8
MOST_RANKED = 128
_RANKED_AT_ONCE = 16


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The place of a mask's lowest set bit, or 64 if it has none."""
    return types.int64(types.int64), emitting(lambda b, mask: b.generic("cttz", mask, I1(0)))


@intrinsic
def bit_count(typing: Any, mask: Any) -> Any:
    return types.int64(types.int64), emitting(lambda b, mask: b.generic("ctpop", mask))


@intrinsic
def copy_block(typing: Any, source: Any, target: Any) -> Any:
    """Copy a block of 32-bit items."""
    kind = ir.VectorType(I32, BLOCK)
    return types.void(source, target), emitting(lambda b, at, to: b.write(b.read(at, kind), to))


@intrinsic
def mask_between(typing: Any, keys: Any, count: Any, least: Any, most: Any) -> Any:
    """A bit for each of the first `count` 16-bit keys, up to a block, that is in a closed range."""

    def body(b: VectorBuilder, keys: Value, count: Value, least: Value, most: Value) -> Value:
        start, span = (b.splat(b.trunc(n, I16), BLOCK) for n in (least, b.sub(most, least)))
        offsets = b.sub(b.read(keys, start.type), start)
        return b.and_(b.mask(b.icmp_unsigned("<=", offsets, span)), b.first_bits(count))

    return types.int64(keys, *[types.int64] * 3), emitting(body)


@intrinsic
def any_between(typing: Any, keys: Any, least: Any, most: Any) -> Any:
    """1 if any of a block of 16-bit keys is in a closed range, else 0. Quicker than their mask."""

    def body(b: VectorBuilder, keys: Value, least: Value, most: Value) -> Value:
        start, span = (b.splat(b.trunc(n, I16), BLOCK // 4) for n in (least, b.sub(most, least)))
        offsets = (b.sub(b.read(keys, start.type, part), start) for part in range(4))
        nearest = reduce(lambda one, other: b.generic("umin", one, other), offsets)
        return b.zext(
            b.icmp_unsigned("!=", b.mask(b.icmp_unsigned("<=", nearest, span)), I64(0)), I64
        )

    return types.int64(keys, types.int64, types.int64), emitting(body)


@intrinsic
def bucket_bound(typing: Any, keys: Any, count: Any, wanted: Any) -> Any:
    """A key that at least `wanted` of the 16-bit keys do not exceed, and few others.

    The keys are dealt into buckets. Each bucket's least is a different key, so the `wanted`-th of
    those will do.
    """

    def body(b: VectorBuilder, keys: Value, count: Value, wanted: Value) -> Value:
        kind = ir.VectorType(I16, BUCKETS)
        last = b.and_(b.sub(count, I64(1)), I64(-BUCKETS))
        present = b.icmp_signed(
            "<", b.numbered(kind), b.splat(b.trunc(b.sub(count, last), I16), 32)
        )
        tail = b.select(present, b.read(b.at(keys, I16, last), kind), kind([-1] * BUCKETS))

        def fold(state: list[Value]) -> tuple[list[Value], Value]:
            first, least = state
            least = b.generic("umin", least, b.read(b.at(keys, I16, first), kind))
            first = b.add(first, I64(BUCKETS))
            return [first, least], b.icmp_signed("<", first, last)

        folded = b.repeat([I64(0), tail], fold)[1]
        least = b.select(b.icmp_signed(">", last, I64(0)), folded, tail)
        signed, spilled = b.xor(least, b.like(least, -(2**15))), cgutils.alloca_once(b, kind)
        b.write(signed, spilled)
        below = b.count_below(kind(None), signed, spilled, BUCKETS)
        early = b.icmp_signed("<", below, b.splat(b.trunc(wanted, I16), BUCKETS))
        return b.zext(b.across("umax", b.select(early, least, kind(None))), I64)

    return types.int64(keys, types.int64, types.int64), emitting(body)


@intrinsic
def sort_roughly(typing: Any, distances: Any, rows: Any, count: Any) -> Any:
    """Order 1 to `MOST_RANKED` pairs, stably, by the leading 25 bits of their distances.

    A pair's place is the number of pairs below it. Items just past `count` are rewritten unchanged.
    """

    def body(b: VectorBuilder, distances: Value, rows: Value, count: Value) -> None:
        narrow, wide = (ir.VectorType(lane, _RANKED_AT_ONCE) for lane in (I32, I64))
        keys = cgutils.alloca_once(b, I32, MOST_RANKED)
        copies = [(at, cgutils.alloca_once(b, I64, MOST_RANKED)) for at in (distances, rows)]

        for_blocks = partial(b.count_up, I64(0), count, _RANKED_AT_ONCE)

        def make_keys(first: Value) -> list[Value]:
            for source, copy in copies:
                b.write(b.read(b.at(source, I64, first), wide), b.at(copy, I64, first))
            patterns = b.read(b.at(distances, I64, first), wide)
            leading = b.trunc(b.lshr(patterns, b.like(patterns, 32)), narrow)
            numbers = b.add(b.numbered(narrow), b.splat(b.trunc(first, I32), narrow.count))
            present = b.icmp_signed("<", numbers, b.splat(b.trunc(count, I32), narrow.count))
            leading = b.select(present, leading, b.like(leading, 2**31 - 1))
            leading = b.and_(leading, b.like(leading, -MOST_RANKED))
            b.write(b.or_(leading, numbers), b.at(keys, I32, first))
            return []

        def move(first: Value) -> list[Value]:
            own = b.read(b.at(keys, I32, first), narrow)
            (below,) = for_blocks(
                lambda other, below: [
                    b.count_below(below, own, b.at(keys, I32, other), narrow.count)
                ],
                narrow(None),
            )
            # From registers: some hosts let no read pass a write whose address is still unknown.
            packed = b.as_lanes(b.trunc(below, ir.VectorType(I8, narrow.count)), I64)
            halves = [b.opaque(b.extract_element(packed, I32(half))) for half in (0, 1)]
            for lane in range(narrow.count):
                place = b.and_(b.lshr(halves[lane // 8], I64(lane % 8 * 8)), I64(255))
                for target, copy in copies:
                    b.write(b.read(copy, I64, first, lane), target, place)
            return []

        for_blocks(make_keys)
        for_blocks(move)

    return types.void(distances, rows, types.int64), emitting(body)


@intrinsic
def transpose_square(typing: Any, source: Any, source_step: Any, target: Any, step: Any) -> Any:
    """Write `SQUARE` lines of as many items, which lie `source_step` apart, as columns."""
    lane = ir.IntType(source.dtype.bitwidth)
    kind, half = ir.VectorType(lane, SQUARE), SQUARE // 2

    def body(
        b: VectorBuilder, source: Value, source_step: Value, target: Value, step: Value
    ) -> None:
        def line(at: Value, step: Value, number: int) -> Value:
            return b.at(at, lane, b.mul(step, I64(number)))

        lines = [b.read(line(source, source_step, number), kind) for number in range(SQUARE)]
        zipped = [place // 2 + place % 2 * SQUARE for place in range(2 * SQUARE)]
        picks = [ir.VectorType(I32, SQUARE)(part) for part in (zipped[:SQUARE], zipped[SQUARE:])]
        for _ in range(3):  # three perfect shuffles of eight lines
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [b.shuffle_vector(*pair, pick) for pair in pairs for pick in picks]
        for number, column in enumerate(lines):
            b.write(column, line(target, step, number))

    return types.void(source, types.int64, target, types.int64), emitting(body)

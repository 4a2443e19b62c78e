"""The distance steps that plug into the scan: how one word of a query meets a vector of rows.

A step only filters. Its score may be too low by any amount, and too high only by what
docs/exactness.md bounds.
"""

from collections.abc import Callable
from dataclasses import dataclass

from llvmlite import ir

from nearkin.kernels.codegen.formats import GAP_CODE
from nearkin.kernels.jit.processor import Processor
from nearkin.kernels.jit.vectors import F32, I1, I8, I16, I32, I64, Value, VectorBuilder, bits_of

# (builder, running total, query word in every lane, one word of each row, the word's constants)
Term = Callable[[VectorBuilder, Value, Value, Value, Value], Value]

_FLOAT_ONE = 127 << 23


def _difference(b: VectorBuilder, q: Value, x: Value) -> Value:
    return b.generic("fabs", b.fsub(q, x))


def _known_difference(b: VectorBuilder, q: Value, x: Value) -> Value:
    return b.larger(_difference(b, q, x), b.like(x, 0))


def _squared(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    apart = b.fsub(q, x)
    return b.generic("fmuladd", apart, apart, total)


def _squared_if_known(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    apart = b.fsub(q, x)
    return b.fadd(total, b.larger(b.fmul(apart, apart), b.like(x, 0)))


def _cubed(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    apart = _difference(b, q, x)
    return b.generic("fmuladd", b.fmul(apart, apart), apart, total)


def _power(b: VectorBuilder, total: Value, q: Value, x: Value, constants: Value) -> Value:
    """At most 1.07 |q - x|**p + 2**-100, by taking a float's bits as its logarithm, and back."""
    log = b.fsub(b.sitofp(b.as_lanes(_difference(b, q, x), I32), x.type), b.like(x, _FLOAT_ONE))
    raised = b.generic("fmuladd", log, constants[0], b.like(x, _FLOAT_ONE))
    raised = b.smaller(b.larger(raised, b.like(x, 27 << 23)), b.like(x, 227 << 23))
    return b.fadd(total, b.as_lanes(b.fptosi(raised, ir.VectorType(I32, x.type.count)), F32))


def _mismatch(b: VectorBuilder, total: Value, q: Value, x: Value, constants: Value) -> Value:
    return b.fadd(total, b.select(b.fcmp_ordered("!=", q, x), constants[0], b.like(x, 0)))


def _short_larger(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    """|q - x| is 2 max(q, x) - q - x, and the start words hold the sums of q and of x."""
    return b.add(total, b.generic("smax", q, x))


def _short_half_mismatch(
    b: VectorBuilder, total: Value, q: Value, x: Value, constants: Value
) -> Value:
    half = b.lshr(constants[0], b.like(x, 1))
    return b.select(b.icmp_signed("!=", q, x), b.add(total, half), total)


def _short_absolute_if_known(
    b: VectorBuilder, total: Value, q: Value, x: Value, constants: Value
) -> Value:
    gap = b.like(x, GAP_CODE)
    part = b.select(b.icmp_signed("==", x, gap), constants[1], b.generic("abs", b.sub(q, x), I1(0)))
    return b.select(b.icmp_signed("!=", q, gap), b.add(total, part), total)


def _short_mismatch_if_known(
    b: VectorBuilder, total: Value, q: Value, x: Value, constants: Value
) -> Value:
    gap, (weight, charge) = b.like(x, GAP_CODE), constants
    counts = b.and_(b.icmp_signed("!=", q, gap), b.icmp_signed("!=", q, x))
    return b.select(
        counts, b.add(total, b.select(b.icmp_signed("==", x, gap), charge, weight)), total
    )


def _byte_pair_products(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    """Rows hold 0 to 180 and queries -90 to 90, so a pair of products cannot saturate."""
    name = {128: "ssse3.pmadd.ub.sw.128", 256: "avx2.pmadd.ub.sw", 512: "avx512.pmaddubs.w.512"}
    operands = b.as_lanes(x, I8), b.as_lanes(q, I8)
    return b.add(total, b.intrinsic(f"llvm.x86.{name[bits_of(x.type)]}", x.type, *operands))


def _short_products(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}
    operands = b.as_lanes(x, I16), b.as_lanes(q, I16)
    return b.add(total, b.intrinsic(f"llvm.x86.{name[bits_of(x.type)]}", x.type, *operands))


def _portable_products(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    eight = b.like(x, 8)
    even = b.mul(b.and_(x, b.like(x, 255)), b.ashr(b.shl(q, eight), eight))
    return b.add(b.add(total, even), b.mul(b.lshr(x, eight), b.ashr(q, eight)))


def _vnni_products(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    return b.intrinsic(f"llvm.x86.avx512.vpdpbusd.{bits_of(x.type)}", x.type, total, x, q)


def _arm_products(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    operands = b.as_lanes(x, I8), b.as_lanes(q, I8)
    return b.intrinsic("llvm.aarch64.neon.sdot.v4i32.v16i8", x.type, total, *operands)


def _byte_differences(b: VectorBuilder, total: Value, q: Value, x: Value, _: Value) -> Value:
    name = {128: "sse2.psad.bw", 256: "avx2.psad.bw", 512: "avx512.psad.bw.512"}
    operands = b.as_lanes(x, I8), b.as_lanes(q, I8)
    return b.add(total, b.intrinsic(f"llvm.x86.{name[bits_of(x.type)]}", x.type, *operands))


TERMS: dict[str, Term] = {
    "absolute": lambda b, total, q, x, _: b.fadd(total, _difference(b, q, x)),
    "absolute_if_known": lambda b, total, q, x, _: b.fadd(total, _known_difference(b, q, x)),
    "squared": _squared,
    "squared_if_known": _squared_if_known,
    "cubed": _cubed,
    "power": _power,
    "largest": lambda b, total, q, x, _: b.larger(_difference(b, q, x), total),
    "mismatch": _mismatch,
    "short_larger": _short_larger,
    "short_half_mismatch": _short_half_mismatch,
    "short_absolute_if_known": _short_absolute_if_known,
    "short_mismatch_if_known": _short_mismatch_if_known,
    "byte_pair_products": _byte_pair_products,
    "short_products": _short_products,
    "portable_products": _portable_products,
    "vnni_products": _vnni_products,
    "arm_products": _arm_products,
    "byte_differences": _byte_differences,
    "differing_bits": lambda b, total, q, x, _: b.add(total, b.generic("ctpop", b.xor(q, x))),
}


# The top level of a step's grid, and the level that a query's codes are taken from. Each product
# instruction has its own limits: ARM's reads the rows as signed, and x86's pairs saturate.
_BYTE_LEVELS = {"byte_pair_products": (180, 90), "arm_products": (127, 0)}


@dataclass(frozen=True)
class TileStep:
    """Runs of words, each run under one term. Word 0 of a row or query is its starting score.

    Integer totals wrap at the lane's width, which can only lower a score. A `staged` step has many
    runs of its one term. Each starts with a word like word 0 and has a total of its own, so wide
    rows do not wrap, and a panel can be given up before its last run.
    """

    terms: tuple[str, ...]
    lane_bytes: int = 4
    floating: bool = True
    jaccard: bool = False
    staged: bool = False
    halved: bool = False  # whether the score is twice the total, plus both starts

    @property
    def products(self) -> bool:
        """Whether the score is half a squared distance, from two half norms and a dot product."""
        return self.terms[0].endswith("products")

    @property
    def has_wide_products(self) -> bool:
        """Whether they are added up in 32 bits, which never wrap."""
        return self.products and self.lane_bytes == 4

    @property
    def levels(self) -> tuple[int, int]:
        return _BYTE_LEVELS.get(self.terms[0], (255, 127))

    @property
    def lane(self) -> ir.Type:
        return F32 if self.floating else ir.IntType(8 * self.lane_bytes)

    @property
    def query_word(self) -> ir.Type:
        """A 16-bit query word is stored twice over, because a 32-bit broadcast is a plain load."""
        return I64 if self.lane_bytes == 8 else I32

    def lanes(self, processor: Processor) -> int:
        return processor.vector_bits // (8 * self.lane_bytes)

    def tile(self, processor: Processor) -> tuple[int, int]:
        """How many queries meet how many vectors of rows, so that every total has a register."""
        if self.terms[0].startswith("short") and not self.products:
            return processor.registers // 4, 2
        if processor.registers >= 32:
            return (6 if self.products else 4), min(4, 64 // self.lanes(processor))
        return (6, 2) if self.products else (5, 2) if self.floating else (2, 4)

    def panel_rows(self, processor: Processor) -> int:
        return self.tile(processor)[1] * self.lanes(processor)

    def begin(self, b: VectorBuilder, query_start: Value, row_start: Value) -> Value:
        if self.floating:
            return row_start
        return b.add(query_start, row_start) if self.products else b.like(row_start, 0)

    def finish(self, b: VectorBuilder, total: Value, query_start: Value, row_start: Value) -> Value:
        """Turn totals into unsigned keys; the bits of a non-negative float order as it does."""
        if self.floating:
            return b.as_lanes(total, I32)
        if self.halved:
            return b.add(b.add(total, total), b.add(query_start, row_start))
        if not self.jaccard:
            return total
        # Sets of sizes a and b that differ in h places are 2h / (a + b + h) apart.
        either = b.add(b.add(query_start, row_start), total)
        floats = ir.VectorType(F32, 2 * total.type.count)
        above, below = (b.sitofp(b.as_lanes(n, I32), floats) for n in (b.add(total, total), either))
        return b.as_lanes(b.fdiv(above, b.larger(below, b.like(below, 1))), I64)


def byte_step(processor: Processor, squared: bool) -> TileStep:
    """The processor's fastest step over bytes, for squared or, on x86, absolute differences."""
    if not squared:
        term, size = "byte_differences", 8
    elif processor.has("avx512vnni") or (processor.has("avxvnni") and processor.vector_bits == 256):
        term, size = "vnni_products", 4
    elif processor.has("dotprod"):
        term, size = "arm_products", 4
    else:
        term, size = "byte_pair_products" if processor.has("ssse3") else "portable_products", 2
    return TileStep((term,), size, floating=False)


SHORT_STEP = TileStep(("short_products",), floating=False)  # x86 alone has an instruction that pays

"""The register-tiled SIMD loop, generated for one step and one processor.

Rows are packed in panels, word by word, so that one vector holds one word of many rows. A few
queries meet a panel at a time, with all their totals in registers. A row whose score is within a
query's limit is appended to that query's candidates as `score << 32 | position`.
"""

from functools import cache, reduce
from typing import NamedTuple

from llvmlite import ir

from nearkin.kernels.processor import Processor, load
from nearkin.kernels.steps import TERMS, Step
from nearkin.kernels.vectors import F32, I8, I16, I32, I64, Value, VectorBuilder

BRANCHES = 8  # boxes scored at once: the tree's fan-out


class Tiles(NamedTuple):
    """Addresses of the generated functions, whose arguments are all 64-bit integers."""

    sift_tile: int
    sift_one: int
    score_boxes: int


@cache
def tiles_for(processor: Processor, step: Step) -> Tiles:
    return Tiles(*map(load(emit_tiles, processor, step), Tiles._fields))


def emit_tiles(processor: Processor, step: Step) -> ir.Module:
    module = ir.Module()
    module.triple = processor.triple
    queries, vectors = step.tile(processor)
    _Sift(module, "sift_tile", step, step.lanes(processor), vectors, queries).emit()
    _Sift(module, "sift_one", step, step.lanes(processor), vectors, 1).emit()
    if step.floating:
        _Boxes(module, "score_boxes", step, BRANCHES).emit()
    return module


class _Function:
    """`ends` holds the word at which each of the step's runs ends; `constants` a float per word."""

    def __init__(self, module: ir.Module, name: str, step: Step, lanes: int, arity: int) -> None:
        function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), name)
        function.attributes.add("nounwind")
        self.b = VectorBuilder(function.append_basic_block())
        self.step, self.vector = step, ir.VectorType(step.lane, lanes)
        self.ends, self.constants = map(self.pointer, function.args[:2])
        self.arguments = function.args[2:]
        self.words = self.b.read(self.ends, I64, len(step.terms) - 1)

    def pointer(self, address: Value) -> Value:
        return self.b.inttoptr(address, I8.as_pointer())

    def query_word(self, query: Value, *offsets: Value | int) -> Value:
        kind = self.step.query_word
        count = self.vector.count * 8 * self.step.lane_bytes // kind.width
        return self.b.as_lanes(
            self.b.splat(self.b.read(query, kind, *offsets), count), self.step.lane
        )

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        """The (query, rows) vectors that each total takes in at this word."""
        raise NotImplementedError

    def accumulate(self, totals: list[Value]) -> list[Value]:
        b, state = self.b, [I64(1), *totals]
        for run, name in enumerate(self.step.terms):
            end = b.read(self.ends, I64, run)

            def take_word(
                state: list[Value], name: str = name, end: Value = end
            ) -> tuple[list[Value], Value]:
                word, *totals = state
                constant = b.splat(b.read(self.constants, F32, word), self.vector.count)
                pairs = zip(totals, self.operands(word), strict=True)
                totals = [TERMS[name](b, total, q, x, constant) for total, (q, x) in pairs]
                word = b.add(word, I64(1))
                return [word, *totals], b.icmp_signed("<", word, end)

            state = b.repeat(state, take_word)
        return state[1:]


class _Sift(_Function):
    """sift(ends, constants, panels, first, last, queries, limits, waiting, candidates, capacity)

    Goes through panels `first` to `last`, stopping early once a query's candidates have no room
    for another whole panel. Returns the next panel. A tile's queries are packed word by word too.
    """

    def __init__(
        self, module: ir.Module, name: str, step: Step, lanes: int, vectors: int, queries: int
    ) -> None:
        super().__init__(module, name, step, lanes, arity=10)
        b = self.b
        panels, self.first, self.last, *pointers, self.capacity = self.arguments
        self.panels = self.pointer(panels)
        self.packed, self.limits, self.waiting, self.candidates = map(self.pointer, pointers)
        self.queries = queries
        self.vectors, self.rows = vectors, vectors * lanes
        self.key = I16 if step.lane_bytes == 2 else I32
        self.spilled_keys = b.alloca(
            ir.ArrayType(ir.IntType(8 * step.lane_bytes), self.rows * queries)
        )
        self.spilled_masks = b.alloca(ir.ArrayType(I64, queries))
        self.stop = b.alloca(I64)

    def emit(self) -> None:
        self.b.write(self.last, self.stop)
        (following,) = self.b.repeat([self.first], self.sift_panel)
        self.b.ret(following)

    def row_words(self, word: Value) -> list[Value]:
        first = self.b.mul(word, I64(self.vectors))
        return [self.b.read(self.panel, self.vector, first, v) for v in range(self.vectors)]

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        rows, first = self.row_words(word), self.b.mul(word, I64(self.queries))
        queries = [self.query_word(self.packed, first, i) for i in range(self.queries)]
        return [(q, x) for q in queries for x in rows]

    def sift_panel(self, state: list[Value]) -> tuple[list[Value], Value]:
        b, step, (panel,) = self.b, self.step, state
        self.panel = b.at(
            self.panels, self.vector, b.mul(panel, b.mul(self.words, I64(self.vectors)))
        )
        totals = self.accumulate([step.begin(b, q, x) for q, x in self.operands(I64(0))])
        starts = self.operands(I64(0))
        flat = [step.finish(b, total, *start) for total, start in zip(totals, starts, strict=True)]
        keys = [flat[i : i + self.vectors] for i in range(0, len(flat), self.vectors)]
        passed = [self.within_limit(self.least(vectors), i) for i, vectors in enumerate(keys)]
        with b.if_then(b.icmp_unsigned("!=", b.mask(reduce(b.or_, passed)), I64(0)), likely=False):
            self.append_passed(panel, keys)
        following = b.add(panel, I64(1))
        return [following], b.icmp_signed("<", following, b.read(self.stop, I64))

    def least(self, keys: list[Value]) -> Value:
        """64-bit keys fit their low halves, and only 32-bit lanes have a minimum everywhere."""
        narrow = [self.b.as_lanes(vector, self.key) for vector in keys]
        least = reduce(lambda one, other: self.b.generic("umin", one, other), narrow)
        return self.b.bitcast(least, keys[0].type)

    def within_limit(self, keys: Value, query: int) -> Value:
        b = self.b
        limit = b.splat(b.read(b.at(self.limits, I64, query), keys.type.element), keys.type.count)
        compare = b.icmp_unsigned if self.key == I16 else b.icmp_signed
        return compare("<=", keys, limit)

    def append_passed(self, panel: Value, keys: list[list[Value]]) -> None:
        b, hit_queries = self.b, I64(0)
        for query, vectors in enumerate(keys):
            joined = b.joined(vectors)
            b.write(joined, self.spilled_keys, query)
            mask = b.mask(self.within_limit(joined, query))
            b.write(mask, self.spilled_masks, query)
            hit = b.zext(b.icmp_unsigned("!=", mask, I64(0)), I64)
            hit_queries = b.or_(hit_queries, b.shl(hit, I64(query)))

        def append_rows(query: Value) -> list[Value]:
            first_key, key_type = b.mul(query, I64(self.rows)), keys[0][0].type.element

            def append(lane: Value, count: Value) -> list[Value]:
                key = b.zext(b.read(self.spilled_keys, key_type, first_key, lane), I64)
                entry = b.or_(b.shl(key, I64(32)), b.add(b.mul(panel, I64(self.rows)), lane))
                b.write(entry, self.candidates, b.mul(query, self.capacity), count)
                return [b.add(count, I64(1))]

            mask, count = b.read(self.spilled_masks, I64, query), b.read(self.waiting, I64, query)
            (count,) = b.for_each_bit(mask, append, count)
            b.write(count, self.waiting, query)
            full = b.icmp_signed(">", b.add(count, I64(self.rows)), self.capacity)
            b.write(b.select(full, I64(0), b.read(self.stop, I64)), self.stop)
            return []

        b.for_each_bit(hit_queries, append_rows)


class _Boxes(_Function):
    """score_boxes(ends, constants, boxes, query, scores)

    Scores the point of each box that lies nearest the query. `boxes` holds, for each word, a
    vector of lower ends and a vector of upper ends. A score's three lowest bits are replaced by
    its box's number, after rounding down, so the least score names the nearest box.
    """

    def __init__(self, module: ir.Module, name: str, step: Step, lanes: int) -> None:
        super().__init__(module, name, step, lanes, arity=5)
        self.boxes, self.query, self.scores = map(self.pointer, self.arguments)

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        b, q = self.b, self.query_word(self.query, word)
        low, high = (b.read(self.boxes, self.vector, b.add(word, word), end) for end in (0, 1))
        return [(q, b.smaller(b.larger(q, low), high))]

    def emit(self) -> None:
        b = self.b
        (total,) = self.accumulate([b.read(self.boxes, self.vector)])
        keys = b.as_lanes(total, I32)
        numbers = ir.Constant(keys.type, list(range(BRANCHES)))
        b.write(b.or_(b.and_(keys, b.like(keys, -BRANCHES)), numbers), self.scores)
        b.ret(I64(0))

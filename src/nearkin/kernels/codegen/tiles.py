"""The register-tiled SIMD loops, generated for one step and one processor.

Rows are packed in panels, word by word, so that one vector holds one word of many rows.
A few queries meet a panel at a time, with all their totals in registers.

Every function takes 64-bit integers, and first the addresses of a layout and of two lines of
32-bit constants, one in each for each word.
"""

from collections.abc import Sequence
from functools import reduce

from llvmlite import ir

from nearkin.kernels.codegen.formats import KEY_SHIFT, LARGEST_KEY, SLOT
from nearkin.kernels.codegen.steps import TERMS, TileStep
from nearkin.kernels.jit.processor import Processor, generated
from nearkin.kernels.jit.vectors import F32, I8, I16, I32, I64, Value, VectorBuilder

_FIELDS = dict(SLOT.fields or {})


# Places in a layout: the number of words; the shift from a run's total to its part of the score, if
# the step is staged; and from there on, the word at which each run ends.
_WORDS, _RUN_SHIFT, _ENDS = range(3)


@generated("score", "sift")
def tile_code(module: ir.Module, processor: Processor, step: TileStep, queries: int) -> None:
    """The functions that meet a panel with `queries` queries at once."""
    shape = step.lanes(processor), step.tile(processor)[1], queries
    _Score(module, "score", step, *shape).emit()
    _Sift(module, "sift", step, *shape).emit()


@generated("score")
def box_code(module: ir.Module, processor: Processor, step: TileStep) -> None:
    _ScoreBoxes(module, "score", step, step.lanes(processor), step.tile(processor)[1], 1).emit()


class StepFunction:
    """A generated function that adds up a step's terms."""

    arity: int

    def __init__(self, module: ir.Module, name: str, step: TileStep, lanes: int) -> None:
        self.b = VectorBuilder.for_function(module, name, self.arity)
        self.step, self.vector = step, ir.VectorType(step.lane, lanes)
        self.layout, self.constants = map(self.b.pointer, self.b.function.args[:2])
        self.arguments = self.b.function.args[2:]

    def setting(self, *place: Value | int) -> Value:
        return self.b.read(self.layout, I64, *place)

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
        start = I64(1)
        for run, term in enumerate(self.step.terms):
            end = self.setting(_ENDS, run)
            totals, start = self.take_words(term, totals, start, end), end
        return totals

    def take_words(self, term: str, totals: list[Value], start: Value, end: Value) -> list[Value]:
        b, lines = self.b, (I64(0), self.setting(_WORDS))

        def take_word(state: list[Value]) -> tuple[list[Value], Value]:
            word, *totals = state
            constants = [self.query_word(self.constants, line, word) for line in lines]
            pairs = zip(totals, self.operands(word), strict=True)
            totals = [TERMS[term](b, total, q, x, constants) for total, (q, x) in pairs]
            word = b.add(word, I64(1))
            return [word, *totals], b.icmp_signed("<", word, end)

        return b.repeat([start, *totals], take_word)[1:]

    def keys_of(self, scores: Sequence[Value]) -> Value:
        """The scores as one vector of 16-bit keys."""
        b, joined = self.b, self.b.joined(scores)
        if joined.type.element == I16:
            return joined
        count = joined.type.count
        joined = (
            b.trunc(joined, ir.VectorType(I32, count)) if joined.type.element == I64 else joined
        )
        if not self.step.floating and not self.step.jaccard:
            joined = b.as_lanes(b.sitofp(joined, ir.VectorType(F32, count)), I32)
        keys = b.generic(
            "umin", b.lshr(joined, b.like(joined, KEY_SHIFT)), b.like(joined, LARGEST_KEY)
        )
        return b.trunc(keys, ir.VectorType(I16, count))


class _Panels(StepFunction):
    """(layout, constants, panels, first, last, queries, ...) goes from panel `first` to `last`."""

    lines = 1  # that a panel has for each word

    def __init__(
        self, module: ir.Module, name: str, step: TileStep, lanes: int, vectors: int, queries: int
    ) -> None:
        super().__init__(module, name, step, lanes)
        panels, self.first, self.last, packed, *self.arguments = self.arguments
        self.panels, self.words = self.b.pointer(panels), self.setting(_WORDS)
        self.queries = [
            self.b.at(self.b.pointer(packed), step.query_word, self.b.mul(self.words, I64(query)))
            for query in range(queries)
        ]
        self.vectors, self.rows = vectors, vectors * lanes

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        first = self.b.mul(word, I64(self.vectors))
        rows = [self.b.read(self.panel, self.vector, first, v) for v in range(self.vectors)]
        return [(q, x) for q in (self.query_word(at, word) for at in self.queries) for x in rows]

    def scores(self, panel: Value) -> list[list[Value]]:
        """Each query's vectors of scores."""
        b, step = self.b, self.step
        size = b.mul(self.words, I64(self.lines * self.vectors))
        self.panel = b.at(self.panels, self.vector, b.mul(panel, size))
        if step.staged:
            return self.by_query(self.add_up_runs())
        totals = self.accumulate([step.begin(b, q, x) for q, x in self.operands(I64(0))])
        pairs = zip(totals, self.operands(I64(0)), strict=True)
        return self.by_query([step.finish(b, total, *start) for total, start in pairs])

    def by_query(self, flat: list[Value]) -> list[list[Value]]:
        return [flat[i : i + self.vectors] for i in range(0, len(flat), self.vectors)]

    def add_up_runs(self) -> list[Value]:
        b, step = self.b, self.step
        shift = b.splat(b.trunc(self.setting(_RUN_SHIFT), step.lane), self.vector.count)

        def take_run(state: list[Value]) -> tuple[list[Value], Value]:
            run, word, *scores = state
            totals = [step.begin(b, q, x) for q, x in self.operands(word)]
            end = self.setting(_ENDS, run)
            totals = self.take_words(step.terms[0], totals, b.add(word, I64(1)), end)
            scores = [b.add(s, b.lshr(t, shift)) for s, t in zip(scores, totals, strict=True)]
            again = b.and_(b.icmp_signed("<", end, self.words), self.matter(self.by_query(scores)))
            return [b.add(run, I64(1)), end, *scores], again

        zeros = [self.vector(None)] * (len(self.queries) * self.vectors)
        return b.repeat([I64(0), I64(0), *zeros], take_run)[2:]

    def matter(self, scores: list[list[Value]]) -> Value:
        """Whether any of these scores is worth finishing."""
        raise NotImplementedError


class _Score(_Panels):
    """score(..., keys, stride) writes every row's key. The queries' keys lie `stride` apart."""

    arity = 8

    def matter(self, scores: list[list[Value]]) -> Value:
        return ir.IntType(1)(1)

    def emit(self) -> None:
        b, (keys, stride) = self.b, self.arguments

        def score_panel(state: list[Value]) -> tuple[list[Value], Value]:
            panel, out = state
            for query, scores in enumerate(self.scores(panel)):
                b.write(self.keys_of(scores), b.at(out, I16, b.mul(stride, I64(query))))
            panel = b.add(panel, I64(1))
            return [panel, b.at(out, I16, self.rows)], b.icmp_signed("<", panel, self.last)

        b.repeat([self.first, b.at(self.b.pointer(keys), I16)], score_panel)
        b.ret(I64(0))


class _ScoreBoxes(_Score):
    """Scores the point of each box that lies nearest the query, on a grid of signed integers.

    Panels hold boxes in place of rows: for each word, their lower ends and then their upper ends.
    """

    lines = 2

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        b, q = self.b, self.query_word(self.queries[0], word)
        first = b.mul(word, I64(2 * self.vectors))
        ends = [b.read(self.panel, self.vector, first, v) for v in range(2 * self.vectors)]
        boxes = zip(ends[: self.vectors], ends[self.vectors :], strict=True)
        return [(q, b.generic("smin", b.generic("smax", q, low), high)) for low, high in boxes]


class _Sift(_Panels):
    """sift(..., slots, keys, rows, capacity) appends each row within a query's limit to its lists.

    It stops early once a list has no room for another whole panel, and returns the next panel.
    """

    arity = 10

    def emit(self) -> None:
        b = self.b
        *pointers, self.capacity = self.arguments
        self.slots, self.waiting_keys, self.waiting_rows = map(self.b.pointer, pointers)
        self.lane = I16 if self.step.lane_bytes == 2 else I32
        self.spilled_keys = b.alloca(ir.ArrayType(I16, self.rows * len(self.queries)))
        self.spilled_masks = b.alloca(ir.ArrayType(I64, len(self.queries)))
        self.stop = b.alloca(I64)
        b.write(self.last, self.stop)
        (following,) = b.repeat([self.first], self.sift_panel)
        b.ret(following)

    def field(self, name: str, query: Value) -> Value:
        slot = self.b.mul(query, I64(SLOT.itemsize))
        return self.b.at(self.slots, I8, slot, _FIELDS[name][1])

    def sift_panel(self, state: list[Value]) -> tuple[list[Value], Value]:
        b, (panel,) = self.b, state
        scores = self.scores(panel)
        with b.if_then(self.matter(scores), likely=False):
            self.append_passed(panel, scores)
        following = b.add(panel, I64(1))
        return [following], b.icmp_signed("<", following, b.read(self.stop, I64))

    def matter(self, scores: list[list[Value]]) -> Value:
        passed = [self.within_limit(self.least(vectors), i) for i, vectors in enumerate(scores)]
        return self.b.icmp_unsigned("!=", self.b.mask(reduce(self.b.or_, passed)), I64(0))

    def least(self, scores: list[Value]) -> Value:
        """64-bit scores fit their low halves, and only 32-bit lanes have a minimum everywhere."""
        narrow = [self.b.as_lanes(vector, self.lane) for vector in scores]
        least = reduce(lambda one, other: self.b.generic("umin", one, other), narrow)
        return self.b.bitcast(least, scores[0].type)

    def within_limit(self, scores: Value, query: int) -> Value:
        b = self.b
        limit = b.read(self.field("limit", I64(query)), scores.type.element)
        compare = b.icmp_unsigned if self.lane == I16 else b.icmp_signed
        return compare("<=", scores, b.splat(limit, scores.type.count))

    def append_passed(self, panel: Value, scores: list[list[Value]]) -> None:
        b, hit_queries = self.b, I64(0)
        for query, vectors in enumerate(scores):
            b.write(self.keys_of(vectors), self.spilled_keys, query)
            mask = b.mask(self.within_limit(b.joined(vectors), query))
            b.write(mask, self.spilled_masks, query)
            hit = b.zext(b.icmp_unsigned("!=", mask, I64(0)), I64)
            hit_queries = b.or_(hit_queries, b.shl(hit, I64(query)))

        def append_rows(query: Value) -> list[Value]:
            first_key, line = b.mul(query, I64(self.rows)), b.mul(query, self.capacity)

            def append(lane: Value, count: Value) -> list[Value]:
                row = b.trunc(b.add(b.mul(panel, I64(self.rows)), lane), I32)
                b.write(
                    b.read(self.spilled_keys, I16, first_key, lane), self.waiting_keys, line, count
                )
                b.write(row, self.waiting_rows, line, count)
                return [b.add(count, I64(1))]

            mask, waiting = b.read(self.spilled_masks, I64, query), self.field("waiting", query)
            (count,) = b.for_each_bit(mask, append, b.read(waiting, I64))
            b.write(count, waiting)
            full = b.icmp_signed(">", b.add(count, I64(self.rows)), self.capacity)
            b.write(b.select(full, I64(0), b.read(self.stop, I64)), self.stop)
            return []

        b.for_each_bit(hit_queries, append_rows)

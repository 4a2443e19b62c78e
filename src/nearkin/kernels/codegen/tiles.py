"""The register-tiled SIMD loops, generated for one step and one processor.

Rows are packed in panels, word by word, so that one vector holds one word of many rows.
A few queries meet a panel at a time, with all their totals in registers.

Every function takes 64-bit integers, and first the addresses of a layout and of two lines of
32-bit constants, one in each for each word.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import starmap, zip_longest
from typing import NamedTuple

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


class Scores(NamedTuple):
    """A query's scores for a panel: its vectors, plus any number that every lane is `owed`.

    Taking that number off the query's limit is quicker than adding it to each vector.
    """

    vectors: list[Value]
    owed: Value = None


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

    def scores(self, panel: Value) -> list[Scores]:
        """Each query's scores for the rows of a panel."""
        b, step = self.b, self.step
        size = b.mul(self.words, I64(self.lines * self.vectors))
        self.panel = b.at(self.panels, self.vector, b.mul(panel, size))
        if step.has_wide_products:
            return self.add_up_products()
        if step.staged:
            return self.add_up_runs()
        totals = self.accumulate([step.begin(b, q, x) for q, x in self.operands(I64(0))])
        pairs = zip(totals, self.operands(I64(0)), strict=True)
        return self.by_query([step.finish(b, total, *start) for total, start in pairs])

    def by_query(self, flat: list[Value], owed: Sequence[Value] = ()) -> list[Scores]:
        groups = (flat[i : i + self.vectors] for i in range(0, len(flat), self.vectors))
        return list(starmap(Scores, zip_longest(groups, owed)))

    def add_up_runs(self) -> list[Scores]:
        """Narrow totals would wrap, so each run has its own, and adds its leading bits."""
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
        return self.by_query(b.repeat([I64(0), I64(0), *zeros], take_run)[2:])

    def add_up_products(self) -> list[Scores]:
        """Wide totals go on from run to run. A query's starts are left out of them, and owed."""
        b, count = self.b, len(self.queries)

        def starts(word: Value) -> list[Value]:
            owed = [b.read(query, I32, word) for query in self.queries]
            return [*owed, *(x for _, x in self.operands(word))]

        def take_run(run: Value, word: Value, sums: list[Value]) -> tuple[Value, list[Value]]:
            end = self.setting(_ENDS, run)
            totals = self.take_words(self.step.terms[0], sums[count:], b.add(word, I64(1)), end)
            return end, [*sums[:count], *totals]

        def take_next(state: list[Value]) -> tuple[list[Value], Value]:
            run, word, *sums = state
            end, sums = take_run(run, word, list(map(b.add, sums, starts(word))))
            matters = self.matter(self.by_query(sums[count:], sums[:count]))
            again = b.and_(b.icmp_signed("<", end, self.words), matters)
            return [b.add(run, I64(1)), end, *sums], again

        if self.step.staged:
            zeros = [I32(0)] * count + [self.vector(None)] * (count * self.vectors)
            sums = b.repeat([I64(0), I64(0), *zeros], take_next)[2:]
        else:
            sums = take_run(I64(0), I64(0), starts(I64(0)))[1]
        return self.by_query(sums[count:], sums[:count])

    def whole(self, scores: Scores) -> list[Value]:
        """The vectors with what they are owed."""
        if scores.owed is None:
            return scores.vectors
        owed = self.b.splat(scores.owed, self.vector.count)
        return [self.b.add(vector, owed) for vector in scores.vectors]

    def matter(self, scores: list[Scores]) -> Value:
        """Whether any of these scores is worth finishing."""
        raise NotImplementedError


class _Score(_Panels):
    """score(..., keys, stride) writes every row's key. The queries' keys lie `stride` apart."""

    arity = 8

    def matter(self, scores: list[Scores]) -> Value:
        return ir.IntType(1)(1)

    def emit(self) -> None:
        b, (keys, stride) = self.b, self.arguments

        def score_panel(state: list[Value]) -> tuple[list[Value], Value]:
            panel, out = state
            for query, scores in enumerate(self.scores(panel)):
                b.write(self.keys_of(self.whole(scores)), b.at(out, I16, b.mul(stride, I64(query))))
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
        self.spilled = b.alloca(self.vector, self.vectors * len(self.queries))
        self.spilled_owed = b.alloca(I32, len(self.queries))
        self.spilled_keys = b.alloca(I16, self.rows)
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

    def matter(self, scores: list[Scores]) -> Value:
        passed = reduce(self.b.or_, self.any_passed(scores))
        return self.b.icmp_unsigned("!=", self.b.mask(passed), I64(0))

    def any_passed(self, scores: list[Scores]) -> list[Value]:
        """For each query, the lanes in which any of its vectors is within its limit."""
        return [
            self.within_limit(self.least(own), own.owed, I64(query))
            for query, own in enumerate(scores)
        ]

    def least(self, scores: Scores) -> Value:
        """64-bit scores fit their low halves, and only 32-bit lanes have a minimum everywhere."""
        narrow = [self.b.as_lanes(vector, self.lane) for vector in scores.vectors]
        lesser = partial(self.b.generic, "umin" if scores.owed is None else "smin")
        return self.b.bitcast(reduce(lesser, narrow), scores.vectors[0].type)

    def within_limit(self, scores: Value, owed: Value, query: Value) -> Value:
        b = self.b
        limit = b.read(self.field("limit", query), scores.type.element)
        limit = limit if owed is None else b.sub(limit, owed)
        compare = b.icmp_unsigned if self.lane == I16 else b.icmp_signed
        return compare("<=", scores, b.splat(limit, scores.type.count))

    def append_passed(self, panel: Value, scores: list[Scores]) -> None:
        """Mostly one query has a hit. All are spilled, so that only its keys are worked out."""
        b, hit_queries, kind = self.b, I64(0), scores[0].vectors[0].type
        for query, (own, passed) in enumerate(zip(scores, self.any_passed(scores), strict=True)):
            for place, vector in enumerate(own.vectors, query * self.vectors):
                b.write(vector, self.spilled, place)
            if own.owed is not None:
                b.write(own.owed, self.spilled_owed, query)
            hit = b.zext(b.icmp_unsigned("!=", b.mask(passed), I64(0)), I64)
            hit_queries = b.or_(hit_queries, b.shl(hit, I64(query)))

        def append_rows(query: Value) -> list[Value]:
            first, line = b.mul(query, I64(self.vectors)), b.mul(query, self.capacity)
            vectors = [b.read(self.spilled, kind, first, v) for v in range(self.vectors)]
            owed = scores[0].owed and b.read(self.spilled_owed, I32, query)
            b.write(self.keys_of(self.whole(Scores(vectors, owed))), self.spilled_keys)

            def append(lane: Value, count: Value) -> list[Value]:
                row = b.trunc(b.add(b.mul(panel, I64(self.rows)), lane), I32)
                b.write(b.read(self.spilled_keys, I16, lane), self.waiting_keys, line, count)
                b.write(row, self.waiting_rows, line, count)
                return [b.add(count, I64(1))]

            mask = b.mask(self.within_limit(b.joined(vectors), owed, query))
            waiting = self.field("waiting", query)
            (count,) = b.for_each_bit(mask, append, b.read(waiting, I64))
            b.write(count, waiting)
            full = b.icmp_signed(">", b.add(count, I64(self.rows)), self.capacity)
            b.write(b.select(full, I64(0), b.read(self.stop, I64)), self.stop)
            return []

        b.for_each_bit(hit_queries, append_rows)

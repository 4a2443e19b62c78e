"""The SIMD code that scores a tree's boxes and leaves, generated for one step and one processor."""

from functools import reduce

from llvmlite import ir

from nearkin.kernels.codegen.formats import ABSENT, BRANCHES, KEY_SHIFT
from nearkin.kernels.codegen.steps import TileStep
from nearkin.kernels.codegen.tiles import StepFunction
from nearkin.kernels.jit.lanes import BLOCK
from nearkin.kernels.jit.processor import Processor, generated
from nearkin.kernels.jit.vectors import F32, I8, I16, I32, I64, Value

_MOST_TOTALS = 8  # the vectors that fit in registers on any processor


@generated("push_boxes", "score_leaf")
def tree_code(module: ir.Module, processor: Processor, step: TileStep, first_word: int) -> None:
    """`first_word` is 1 if the leaves lack word 0, because every row's starting score is zero."""
    _Boxes(module, "push_boxes", step, BRANCHES).emit(first_word)
    _Leaf(module, "score_leaf", step, step.lanes(processor)).emit(first_word)


class _Leaf(StepFunction):
    """score_leaf(layout, constants, leaf, size, query, limit, keys, upcoming, stride)

    Returns a mask of the rows within the limit, and if there are any, writes every row's key.
    It scores a whole block, so it reads past a small leaf's end. Meanwhile it fetches what is
    `upcoming`, whose words lie `stride` bytes apart.
    """

    arity = 9

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        b, q = self.b, self.query_word(self.query, word)
        stored = b.sub(word, I64(self.first_word))
        for offset in (0, 64, 128):
            b.prefetch(b.at(self.upcoming, I8, b.mul(stored, self.stride), offset))
        values = b.at(self.leaf, F32, b.mul(stored, self.size))
        return [(q, b.read(values, self.vector, v)) for v in self.part]

    def emit(self, first_word: int) -> None:
        b, (leaf, self.size, query, limit, out, upcoming, self.stride) = self.b, self.arguments
        self.leaf, self.query, self.upcoming = map(self.b.pointer, (leaf, query, upcoming))
        self.first_word, vectors, scores = first_word, range(BLOCK // self.vector.count), []
        for first in vectors[::_MOST_TOTALS]:
            self.part = vectors[first : first + _MOST_TOTALS]
            starts = [
                self.vector(None) if first_word else b.read(self.leaf, self.vector, v)
                for v in self.part
            ]
            scores += [b.as_lanes(total, I32) for total in self.accumulate(starts)]
        least = reduce(lambda one, other: b.generic("umin", one, other), scores)
        near = b.icmp_signed("<=", least, b.splat(b.trunc(limit, I32), least.type.count))
        with b.if_then(b.icmp_unsigned("==", b.mask(near), I64(0))):
            b.ret(I64(0))
        keys, limit = self.keys_of(scores), b.trunc(b.lshr(limit, I64(KEY_SHIFT)), I16)
        b.write(keys, self.b.pointer(out))
        within = b.icmp_unsigned("<=", keys, b.splat(limit, BLOCK))
        b.ret(b.and_(b.mask(within), b.first_bits(self.size)))


class _Boxes(StepFunction):
    """push_boxes(layout, constants, boxes, sizes, query, limit, stack)

    Scores the point of each box that lies nearest the query. Those within the limit go on the
    stack, the nearest last, and their number is returned. A score is rounded down to make room for
    its branch in the three lowest bits. `boxes` holds, for each word, a vector of lower ends and a
    vector of upper ends.
    """

    arity = 7

    def operands(self, word: Value) -> list[tuple[Value, Value]]:
        b, q = self.b, self.query_word(self.query, word)
        low, high = (b.read(self.boxes, self.vector, b.add(word, word), end) for end in (0, 1))
        return [(q, b.smaller(b.larger(q, low), high))]

    def emit(self, first_word: int) -> None:
        b, (boxes, sizes, query, limit, stack) = self.b, self.arguments
        self.boxes, sizes, self.query, stack = map(self.b.pointer, (boxes, sizes, query, stack))
        (total,) = self.accumulate(
            [self.vector(None) if first_word else b.read(self.boxes, self.vector)]
        )
        scores = b.as_lanes(total, I32)
        beyond = b.icmp_signed(">", scores, b.splat(b.trunc(limit, I32), BRANCHES))
        beyond = b.or_(
            beyond, b.icmp_signed("==", b.read(sizes, scores.type), b.like(scores, ABSENT))
        )
        keys = b.or_(b.and_(scores, b.like(scores, -BRANCHES)), b.numbered(scores.type))
        b.write(self.descending(b.select(beyond, b.like(keys, -1), keys)), stack)
        b.ret(b.sub(I64(BRANCHES), b.generic("ctpop", b.mask(beyond))))

    def descending(self, keys: Value) -> Value:
        """A bitonic sorting network: at each stage, lane i meets lane i ^ flip."""
        b, lanes = self.b, range(BRANCHES)
        for flip in (1, 3, 1, 7, 2, 1):
            others = b.shuffle_vector(keys, keys, keys.type([lane ^ flip for lane in lanes]))
            picks = [lane if lane < lane ^ flip else BRANCHES + lane for lane in lanes]
            both = (b.generic(name, keys, others) for name in ("smax", "smin"))
            keys = b.shuffle_vector(*both, keys.type(picks))
        return keys

"""An LLVM IR builder with the vector operations and loops that the tiles are written in."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

Value = Any
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()
CELLS = {"float64": F64, "float32": F32, "uint8": I8}  # what a table can hold


def _suffix(kind: ir.Type) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{_suffix(kind.element)}"
    return {F32: "f32", F64: "f64"}.get(kind, str(kind))


def bits_of(kind: ir.Type) -> int:
    if isinstance(kind, ir.VectorType):
        return kind.count * bits_of(kind.element)
    return 32 if kind == F32 else kind.width


class VectorBuilder(ir.IRBuilder):
    """Writes one function of LLVM IR, with helpers for vectors and loops."""

    @classmethod
    def for_function(cls, module: ir.Module, name: str, arity: int) -> "VectorBuilder":
        """Start a function that takes and returns 64-bit integers, as the kernels' `call` needs."""
        function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), name)
        function.attributes.add("nounwind")
        return cls(function.append_basic_block())

    def pointer(self, address: Value) -> Value:
        return self.inttoptr(address, I8.as_pointer())

    def intrinsic(self, name: str, result: ir.Type, *args: Value) -> Value:
        declared = self.module.globals.get(name) or ir.Function(
            self.module, ir.FunctionType(result, [arg.type for arg in args]), name
        )
        return self.call(declared, args)

    def generic(self, name: str, *args: Value) -> Value:
        """Call one of LLVM's portable intrinsics, whose result is typed like its first argument."""
        return self.intrinsic(f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, *args)

    def like(self, vector: Value, number: float) -> Value:
        return ir.Constant(vector.type, [number] * vector.type.count)

    def splat(self, scalar: Value, count: int) -> Value:
        one = self.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
        return self.shuffle_vector(one, one, ir.VectorType(I32, count)(None))

    def vector_of(self, scalars: Sequence[Value]) -> Value:
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.insert_element(vector, scalar, I32(lane))
        return vector

    def widened(self, cells: Value) -> Value:
        """A vector of a table's cells as float64."""
        widen = {I8: self.uitofp, F32: self.fpext}.get(cells.type.element)
        return widen(cells, ir.VectorType(F64, cells.type.count)) if widen else cells

    def numbered(self, kind: ir.VectorType) -> Value:
        return kind(list(range(kind.count)))

    def across(self, name: str, vector: Value) -> Value:
        """Reduce a vector's lanes to one value."""
        reduction = f"llvm.vector.reduce.{name}.{_suffix(vector.type)}"
        return self.intrinsic(reduction, vector.type.element, vector)

    def count_below(self, counts: Value, vector: Value, others: Value, count: int) -> Value:
        """Add to each lane of `counts` how many of the `others` are below that lane of `vector`."""
        for other in range(count):
            value = self.splat(
                self.read_afresh(others, vector.type.element, other), vector.type.count
            )
            counts = self.sub(counts, self.sext(self.icmp_signed("<", value, vector), counts.type))
        return counts

    def as_lanes(self, vector: Value, lane: ir.Type) -> Value:
        """The same bits, read as lanes of another type."""
        return self.bitcast(vector, ir.VectorType(lane, bits_of(vector.type) // bits_of(lane)))

    def joined(self, vectors: Sequence[Value]) -> Value:
        """Concatenate a power of two of vectors."""
        if len(vectors) == 1:
            return vectors[0]
        half = len(vectors) // 2
        left, right = self.joined(vectors[:half]), self.joined(vectors[half:])
        count = 2 * left.type.count
        return self.shuffle_vector(left, right, ir.VectorType(I32, count)(list(range(count))))

    def larger(self, value: Value, floor: Value) -> Value:
        """The larger of two floats, or `floor` where `value` is NaN: one instruction on x86."""
        return self.select(self.fcmp_ordered(">", value, floor), value, floor)

    def smaller(self, value: Value, ceiling: Value) -> Value:
        return self.select(self.fcmp_ordered("<", value, ceiling), value, ceiling)

    def at(self, base: Value, kind: ir.Type, *offsets: Value | int) -> Value:
        """The address of the item of type `kind` that lies the sum of `offsets` items on."""
        address = self.bitcast(base, kind.as_pointer())
        for offset in offsets:
            address = self.gep(address, [I64(offset) if isinstance(offset, int) else offset])
        return address

    def read(self, base: Value, kind: ir.Type, *offsets: Value | int) -> Value:
        return self.load(self.at(base, kind, *offsets), align=1)

    def read_afresh(self, base: Value, kind: ir.Type, *offsets: Value | int) -> Value:
        """A load that LLVM may not replace by shuffling the lanes just stored, which is slower."""
        return self.load_atomic(self.at(base, kind, *offsets), "monotonic", kind.width // 8)

    def opaque(self, number: Value) -> Value:
        """The same integer, which LLVM must now keep in an ordinary register."""
        return self.asm(ir.FunctionType(number.type, [number.type]), "", "=r,0", [number], False)

    def write(self, value: Value, base: Value, *offsets: Value | int) -> None:
        self.store(value, self.at(base, value.type, *offsets), align=1)

    def repeat(
        self, state: list[Value], body: Callable[[list[Value]], tuple[list[Value], Value]]
    ) -> list[Value]:
        """A do-while loop. `body` maps the state to the next state and whether to go on."""
        before, top, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.branch(top)
        self.position_at_end(top)
        current = [self.phi(value.type) for value in state]
        following, again = body(current)
        for phi, first, later in zip(current, state, following, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, self.block)
        self.cbranch(again, top, after)
        self.position_at_end(after)
        return following

    def count_up(
        self,
        first: Value,
        stop: Value,
        step: int,
        body: Callable[..., list[Value]],
        *carried: Value,
    ) -> list[Value]:
        """For each number from `first` to before `stop`, if any, `carried = body(it, *carried)`."""

        def once(state: list[Value]) -> tuple[list[Value], Value]:
            following = self.add(state[0], I64(step))
            return [following, *body(*state)], self.icmp_signed("<", following, stop)

        before = self.block
        with self.if_then(self.icmp_signed("<", first, stop)):
            last, within = self.repeat([first, *carried], once)[1:], self.block
        results = [self.phi(value.type) for value in carried]
        for result, untouched, worked in zip(results, carried, last, strict=True):
            result.add_incoming(untouched, before)
            result.add_incoming(worked, within)
        return results

    def prefetch(self, address: Value) -> None:
        """Start loading a cache line. Any address is safe."""
        self.intrinsic(
            "llvm.prefetch.p0", ir.VoidType(), self.at(address, I8), I32(0), I32(3), I32(1)
        )

    def for_each_bit(
        self, mask: Value, body: Callable[..., list[Value]], *carried: Value
    ) -> list[Value]:
        """For each set bit of a non-zero 64-bit mask, `carried = body(its place, *carried)`."""

        def lowest(state: list[Value]) -> tuple[list[Value], Value]:
            following = body(self.generic("cttz", state[0], I1(1)), *state[1:])
            rest = self.and_(state[0], self.sub(state[0], I64(1)))
            return [rest, *following], self.icmp_unsigned("!=", rest, I64(0))

        return self.repeat([mask, *carried], lowest)[1:]

    def mask(self, flags: Value) -> Value:
        """A vector of truth values as the low bits of a 64-bit integer."""
        return self.zext(self.bitcast(flags, ir.IntType(flags.type.count)), I64)

    def first_bits(self, count: Value) -> Value:
        """A mask of the lowest `count` bits, at least one; all 64 if `count` is more."""
        return self.lshr(I64(-1), self.sub(I64(64), self.generic("umin", count, I64(64))))

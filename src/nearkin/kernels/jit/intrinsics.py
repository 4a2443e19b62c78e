"""The few machine operations that Numba's own language lacks."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from nearkin.kernels.jit.vectors import F64, I8, I64, Value, VectorBuilder

intrinsic: Any = extending.intrinsic  # callers do not pass the first parameter
Pointer = Any  # what `start_of` gives


def emitting(body: Callable[..., Value]) -> Callable[..., Value]:
    """The code generator of an intrinsic, from `body(builder, *its arguments)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        b = VectorBuilder(builder.block)
        result = body(b, *values)
        builder.position_at_end(b.block)
        return result

    return emit


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of 64-bit integers, and return its integer."""

    def body(b: VectorBuilder, address: Value, values: Value) -> Value:
        kind = ir.FunctionType(I64, [I64] * len(arguments))
        return b.call(b.inttoptr(address, kind.as_pointer()), cgutils.unpack_tuple(b, values))

    return types.int64(types.int64, arguments), emitting(body)


def _item(context: Any, builder: Any, signature: Any, values: Any) -> Value:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


@intrinsic
def address(typing: Any, array: Any, item: Any) -> Any:
    """Where the `item`-th item of a contiguous array lies, counting through all its axes."""
    return types.int64(array, types.int64), lambda *given: given[1].ptrtoint(_item(*given), I64)


@intrinsic
def advanced(typing: Any, pointer: Any, items: Any) -> Any:
    """The pointer `items` items further on."""
    return pointer(pointer, types.int64), emitting(lambda b, at, items: b.gep(at, [items]))


@intrinsic
def start_of(typing: Any, array: Any, item: Any) -> Any:
    """A pointer to an item of a contiguous array. Indexing it has no check for negative indices."""
    return types.CPointer(array.dtype)(array, types.int64), _item


@intrinsic
def by_reference(typing: Any, value: Any) -> Any:
    """A pointer to a copy on the stack. By value, a tuple of arrays is a hundred words."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        copy = cgutils.alloca_once(builder, context.get_data_type(value))
        context.pack_value(builder, value, values[0], copy)
        return copy

    return types.CPointer(value)(value), emit


@intrinsic
def prefetch(typing: Any, pointer: Any, offset: Any) -> Any:
    """Start loading the cache line `offset` bytes past a pointer or an address. Any is safe."""

    def body(b: VectorBuilder, start: Value, offset: Value) -> None:
        b.prefetch(b.at(b.pointer(start) if pointer == types.int64 else start, I8, offset))

    return types.void(pointer, types.int64), emitting(body)


@intrinsic
def few_turns(typing: Any) -> Any:
    """Keep LLVM from unrolling the loop that this is in. That only adds branches to a short one."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    return types.void(), emitting(lambda b: b.call(nothing, [], attrs=("convergent", "nounwind")))


@intrinsic
def stay_out_of_line(typing: Any) -> Any:
    """Keep LLVM from copying the function that this is in into its callers, which takes seconds."""
    return types.void(), emitting(lambda b: b.function.attributes.add("noinline"))


@intrinsic
def bits(typing: Any, number: Any) -> Any:
    """A float's bits as a signed integer. For non-negative floats they order as the floats do."""
    whole = ir.IntType(number.bitwidth)
    return types.int64(number), emitting(lambda b, value: b.sext(b.bitcast(value, whole), I64))


@intrinsic
def from_bits(typing: Any, pattern: Any) -> Any:
    return types.float64(types.int64), emitting(lambda b, value: b.bitcast(value, F64))

"""The few machine operations that Numba's own language lacks."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from nearkin.kernels.jit.vectors import I8, I64, VectorBuilder

intrinsic: Any = extending.intrinsic  # callers do not pass the first parameter
Pointer = Any  # what `start_of` gives


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with a tuple of 64-bit integers, and return its integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(I64, [I64] * len(arguments))
        function = builder.inttoptr(values[0], kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, arguments), emit


@intrinsic
def address(typing: Any, array: Any, item: Any) -> Any:
    """Where the `item`-th item of a contiguous array lies, counting through all its axes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(builder.gep(data, [values[1]]), I64)

    return types.int64(array, types.int64), emit


@intrinsic
def advanced(typing: Any, pointer: Any, items: Any) -> Any:
    """The pointer `items` items further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, values: builder.gep(
        values[0], [values[1]]
    )


@intrinsic
def start_of(typing: Any, array: Any, item: Any) -> Any:
    """A pointer to an item of a contiguous array. Indexing it has no check for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.gep(data, [values[1]])

    return types.CPointer(array.dtype)(array, types.int64), emit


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

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        b = VectorBuilder(builder.block)
        base = b.pointer(values[0]) if pointer == types.int64 else values[0]
        b.prefetch(b.at(base, I8, values[1]))
        builder.position_at_end(b.block)

    return types.void(pointer, types.int64), emit


@intrinsic
def few_turns(typing: Any) -> Any:
    """Keep LLVM from unrolling the loop that this is in. That only adds branches to a short one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), emit


@intrinsic
def stay_out_of_line(typing: Any) -> Any:
    """Keep LLVM from copying the function that this is in into its callers, which takes seconds."""
    return types.void(), lambda _, builder, __, ___: builder.function.attributes.add("noinline")


@intrinsic
def bits(typing: Any, number: Any) -> Any:
    """A float's bits as a signed integer. For non-negative floats they order as the floats do."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(builder.bitcast(values[0], ir.IntType(number.bitwidth)), I64)

    return types.int64(number), emit


@intrinsic
def from_bits(typing: Any, pattern: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, values: builder.bitcast(
        values[0], ir.DoubleType()
    )

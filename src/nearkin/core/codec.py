"""The codec of the model file: dataclasses to plain values and arrays, and back.

A class declares what it holds by its annotations, and its fields' names are the keys in the file::

    @dataclass
    class Line:
        knots: Annotated[np.ndarray, Floats("knots")]
        heights: Annotated[np.ndarray, Floats("knots", least=0)]
        name: str | None = None

`decode` trusts nothing, because compiled kernels index these arrays without checking bounds. It
checks each value against its annotation, and then calls the object's `check` method, if it has one,
for whatever relates one field to another.

A field may be a dataclass, a named tuple, a list, tuple or dict of those, a `Literal`, a scalar or
`Any`. In a union of dataclasses each has a class variable `kind`, which is saved with it. A class
whose form in the file is not simply its fields has the methods `state` and `from_state`.
Bytes are saved as Base64 text.
"""

import base64
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from nearkin.core.errors import InputError

POSITIVE = 5e-324  # as the `least` of a number that must be above zero

T = TypeVar("T")


class Floats:
    """The annotation of finite numbers: an array of this shape, or with no shape one number.

    A dimension is a size, None for any size, or a name. In one object, a name is always one size.
    """

    kinds = "biuf"
    finite = True

    def __init__(
        self, *shape: int | str | None, least: float = -math.inf, dtype: type = np.float64
    ) -> None:
        self.shape, self.least, self.dtype = shape, least, dtype

    def read(self, value: Any, sizes: dict[str, int]) -> np.ndarray:
        """`value` as a writable, contiguous array. `sizes` gains the dimensions that it names."""
        require(np.asarray(value).dtype.kind in self.kinds)
        array = np.require(value, self.dtype, ["C", "W"])
        require(array.ndim == len(self.shape))
        for dimension, size in zip(self.shape, array.shape, strict=True):
            wanted = sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
            require(wanted in (None, size))
        require(not self.finite or np.all(np.isfinite(array) & (array >= self.least)))
        return array


class AnyFloats(Floats):
    """The annotation of numbers that may have overflowed, to infinity or NaN."""

    finite = False


class Integers(Floats):
    """The annotation of whole numbers. By default none is negative, as suits positions."""

    kinds = "iu"

    def __init__(self, *shape: int | str | None, least: float = 0) -> None:
        super().__init__(*shape, least=least, dtype=np.int64)


def require(condition: Any) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise InputError("its arrays do not fit together")


def encode(value: Any) -> Any:
    """`value` as dicts, lists, scalars and arrays."""
    if hasattr(value, "from_state"):
        return value.state()
    if is_dataclass(value) or hasattr(value, "_fields"):
        kind: Any = type(value)
        state = {name: encode(getattr(value, name)) for name in _annotations(kind)}
        return {"kind": kind.kind} | state if hasattr(kind, "kind") else state
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return [encode(item) for item in value] if isinstance(value, list | tuple) else value


def decode(kind: type[T], state: Any) -> T:
    """The object of that class which `encode` wrote. Anything else is refused."""
    return _decode(kind, state, {})


def _decode(kind: Any, state: Any, sizes: dict[str, int]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return state
    if origin is Annotated:
        array = arguments[1].read(state, sizes)
        return array if array.ndim else array.item()
    if origin is Literal:
        require(state in arguments)
        return state
    if origin in (Union, UnionType):
        return _decode(_member_of(arguments, state), state, sizes)
    if origin is dict:
        require(isinstance(state, dict))
        return {
            _decode(arguments[0], key, sizes): _decode(arguments[1], item, sizes)
            for key, item in state.items()
        }
    if origin in (list, tuple):
        require(isinstance(state, list | tuple))
        is_uniform = origin is list or arguments[-1] is ...
        kinds = arguments[:1] * len(state) if is_uniform else arguments
        return origin(_decode(own, item, sizes) for own, item in zip(kinds, state, strict=True))
    if hasattr(kind, "from_state"):
        return kind.from_state(state)
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        return _decode_fields(kind, state)
    if kind is bytes:
        return base64.b64decode(_decode(str, state, sizes), validate=True)
    if kind is float:
        return Floats().read(state, sizes).item()
    require(type(state) is kind)
    return state


def _decode_fields(kind: Any, state: Mapping[str, Any]) -> Any:
    sizes: dict[str, int] = {}
    values = {name: _decode(own, state[name], sizes) for name, own in _annotations(kind).items()}
    decoded = kind(**values)
    if hasattr(decoded, "check"):
        decoded.check()
    return decoded


def _member_of(union: tuple[Any, ...], state: Any) -> Any:
    """The member of a union that `state` was written from."""
    members = [member for member in union if (member is NoneType) == (state is None)]
    if len(members) > 1:
        members = [member for member in members if member.kind == state["kind"]]
    require(members)
    return members[0]


@cache
def _annotations(kind: Any) -> dict[str, Any]:
    """The annotation of each field that the constructor takes."""
    names = [own.name for own in fields(kind) if own.init] if is_dataclass(kind) else kind._fields
    hints = get_type_hints(kind, include_extras=True)
    return {name: hints[name] for name in names}

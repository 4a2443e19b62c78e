"""The codec gives back what it wrote, and refuses whatever a class did not declare."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pytest

from nearkin import InputError
from nearkin.core.codec import Floats, Integers, decode, encode, require


@dataclass
class Line:
    kind: ClassVar[str] = "line"
    knots: Annotated[np.ndarray, Floats("knots")]
    heights: Annotated[np.ndarray, Floats("knots", least=0, dtype=np.float32)]

    def check(self):
        require(np.all(np.diff(self.knots) > 0))


@dataclass
class Step:
    kind: ClassVar[str] = "step"
    at: Annotated[int, Integers()]


class Shapes(NamedTuple):
    parts: dict[Literal["left", "right"], Line | Step]
    ends: tuple[float, float]
    name: str | None


SHAPES = Shapes(
    {"left": Line(np.array([1.0, 2]), np.array([0, 3.0])), "right": Step(2)}, (0, 1), None
)


def test_a_round_trip_keeps_classes_and_values():
    found = decode(Shapes, encode(SHAPES))
    assert (found.parts["right"], found.ends, found.name) == (Step(2), (0.0, 1.0), None)
    assert found.parts["left"].heights.dtype == np.float32
    assert found.parts["left"].heights.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("left", "heights", np.zeros(3)),
        ("left", "heights", np.zeros((2, 1))),
        ("left", "heights", np.array([0, -1])),
        ("left", "knots", np.array([0, np.inf])),
        ("left", "knots", np.array([2, 1])),
        ("left", "kind", "circle"),
        ("right", "at", 0.5),
        ("right", "at", -1),
        (None, "name", 3),
        (None, "ends", [0, np.nan]),
        (None, "parts", {"middle": encode(Step(1))}),
    ],
)
def test_anything_undeclared_is_refused(part, key, value):
    state = encode(SHAPES)
    (state["parts"][part] if part else state)[key] = value
    with pytest.raises(InputError):
        decode(Shapes, state)

"""What numbers and dates have in common: text that is parsed, and words that stray among it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.table.column import Column, flags
from nearkin.table.kinds.field import ASKED, Field
from nearkin.table.parse.numbers import Parsed


@dataclass(frozen=True, repr=False)
class MeasuredField(Field):
    """A column whose cells lie on a line."""

    gap_words: tuple[str, ...] = ()  # words among its values that are read as gaps

    def is_sound(self) -> bool:
        return all(isinstance(word, str) for word in self.gap_words) and super().is_sound()

    def _with_strays_as_gaps(self, column: Column, parsed: Parsed) -> Self:
        if not parsed.strays.any():
            return self
        first = int(parsed.strays.argmax())
        if np.isnan(parsed.values).all():
            raise column.refuse(
                first, f"is not a {self.kind}, nor is any other cell of that column."
            )
        gaps = f"{counted(int(parsed.strays.sum()), 'such cell')} read as missing"
        column.source.note(str(column.refuse(first, f"is not a {self.kind}; {gaps}.")))
        words = sorted(column.trimmed.filter(parsed.strays).unique().to_pylist())
        return replace(self, reason=f"{ASKED}; its words are gaps", gap_words=tuple(words))

    def _refuse_strays(self, column: Column, parsed: Parsed, expected: str) -> None:
        strays = parsed.strays
        if self.gap_words and strays.any():
            known = pa.array(self.gap_words, pa.large_string())
            strays = strays & ~flags(pc.is_in(column.trimmed, known))
        if strays.any():
            raise column.refuse(
                int(strays.argmax()),
                f"is not a {expected}, which that column should hold. "
                "Correct the cell, or leave it empty.",
            )


def finite(column: Column, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The column's values, unless one is infinite."""
    if (infinite := np.isinf(values)).any():
        raise column.refuse(
            int(infinite.argmax()),
            "is infinity, which is at no distance from anything. "
            "Put a finite number there, or leave the cell empty.",
        )
    return values

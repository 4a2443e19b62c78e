"""What the trend alone reads of a text or a long vector: one sparse column per term or part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.arrays import whole_numbers


@dataclass(frozen=True, eq=False)
class Terms:
    """A text's `slots` each hold a term's number plus half its weight, or 0 if they are empty."""

    slots: np.ndarray
    count: int

    @classmethod
    def fit(cls, rows: np.ndarray, slots: np.ndarray) -> "Terms":
        return cls(slots, 1 + int(np.nan_to_num(rows[:, slots]).max()))

    def weights(self, rows: np.ndarray) -> sparse.csr_array:
        """As (rows, terms). A term that came after the last is left out."""
        slots = rows[:, self.slots]
        held = (slots > 0) & (slots < self.count)
        amounts = slots[held]
        terms = amounts.astype(np.int32)
        starts = np.append(0, held.sum(axis=1).cumsum())
        parts = 2 * (amounts - terms), terms, starts
        return sparse.csr_array(parts, (len(rows), self.count))

    def to_state(self) -> dict[str, Any]:
        return {"slots": self.slots, "count": self.count}

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Terms":
        slots = whole_numbers(state["slots"], (None,), 0, width)
        return cls(slots, int(whole_numbers(state["count"], (), 1, 2**31)))

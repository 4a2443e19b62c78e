"""Where a table came from, and how that source writes its numbers and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from nearkin.core.errors import warn


@dataclass(eq=False)
class Source:
    """What all the columns and batches of one file or frame share."""

    name: str | None = None  # None for a table in memory
    row_word: str = "row"  # what its places are called: "line" in a text file
    format: str | None = None  # "delimited", "parquet" or "workbook"
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None  # as the user stated it
    dates: str | None = None
    missing: tuple[str, ...] = ()  # further cells that the user says are gaps
    # The text columns, or their first batch: one column may settle what another leaves open.
    witnesses: Sequence[pa.Array] = ()
    # Conclusions about spelling, kept so that every batch of a file is read alike.
    settled: dict[tuple[str, str | None], Any] = field(default_factory=dict)
    in_utc: list[str] = field(default_factory=list)  # columns whose offsets were taken off
    # By column, the places of the cells that a sheet shows as percentages, so that 0.5 is 50%.
    # None for a workbook whose formats cannot be read.
    percents: dict[str, Sequence[int]] | None = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def where(self, place: int) -> str:
        """A row's place, for a message."""
        return f"{self.name}, {self.row_word} {place}" if self.name else f"Row {place}"

    def note(self, text: str, remedy: str | None = None) -> None:
        """Keep a remark for the user and warn of it, once."""
        if text not in self.notes:
            self.notes.append(text)
            warn(text, remedy)

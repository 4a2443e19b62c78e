"""Where a table came from, and how that source writes its numbers and dates."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from nearkin.core.errors import warn

TextColumns = Mapping[str, pa.Array]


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
    names: Sequence[str] = ()  # of all its columns, including any that a command has set aside
    # The text columns of the latest batch: one column may settle what another leaves open.
    witnesses: TextColumns = field(default_factory=dict)
    places: Any = None  # of that batch's rows
    mixes_marks: bool = False  # whether, as in training, its columns differ in their decimal mark
    # For a file that comes in batches: reads all its text columns again, a block at a time.
    reread: Callable[[], Generator[TextColumns, None, None]] | None = None
    # Conclusions about spelling, kept so that every batch of a file is read alike.
    settled: dict[tuple[Any, ...], Any] = field(default_factory=dict)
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

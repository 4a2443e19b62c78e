"""The table in memory, whatever library or file it came from: `Source`, `Column` and `Table`.

Cells are held in Arrow arrays, typed or as raw text, and nothing is inferred from them here. Each
keeps its line in the file, so that any later step can name the cell that it refuses.
"""

import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.table.names import absent_columns, match_names
from nearkin.table.text import fold, listed, quoted
from nearkin.table.text_bytes import may_be_padded

# The sizes past which a table is refused. Each is far above real use.
COLUMNS = 20_000
CLASSES = 10_000

TextColumns = Mapping[str, pa.Array]

PADDING = "\0 \t\r\n\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_MOST_FAULTS = 30
_NUMERAL = r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,3})?"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(eq=False)
class Source:
    """The file or frame that a table came from, and what is known of how it writes its cells.

    All its columns and batches share one, so that they are read alike and each warning comes once.
    """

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


class QuietSource(Source):
    """A source that gives no warnings."""

    def note(self, text: str, remedy: str | None = None) -> None:
        pass


@dataclass(frozen=True, eq=False)
class Column:
    """A named Arrow array of numbers, booleans, dates, durations or text."""

    name: str
    held: pa.Array  # the `cells`, or else the `vectors` that they spell
    source: Source
    places: NDArray[np.int64] | None = None  # each row's line; None for 0, 1, 2, ...
    declared: tuple[Any, ...] | None = None  # the levels of a categorical dtype
    ordered: bool = False
    numbers: NDArray[np.float64] | None = None  # of text made from objects: those that were numbers
    stored: pa.Array | None = None  # the cells in the Arrow type they came in, if that is another

    def __len__(self) -> int:
        return len(self.held)

    @property
    def vectors(self) -> pa.Array | None:
        """The lists of floats, if the column came as such."""
        return self.held if pa.types.is_nested(self.held.type) else None

    @cached_property
    def cells(self) -> pa.Array:
        """Vectors count as text. They are spelled only if need be, as that triples their size."""
        return self.held if self.vectors is None else _as_text(self.vectors)

    @cached_property
    def holds(self) -> str:
        """The type of the cells: number, integer, boolean, date, duration or text."""
        kind = self.held.type
        if pa.types.is_floating(kind) or pa.types.is_null(kind):
            return "number"
        if pa.types.is_integer(kind):
            return "integer"
        if pa.types.is_boolean(kind):
            return "boolean"
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return "date"
        return "duration" if pa.types.is_duration(kind) else "text"

    @property
    def zone(self) -> str:
        """The time zone of typed dates; empty if they have none."""
        return getattr(self.held.type, "tz", None) or ""

    @cached_property
    def trimmed(self) -> pa.Array:
        """The cells as text, without padding."""
        if self.holds == "integer":
            return self.cells.cast(pa.large_string())
        text = self.cells if self.holds == "text" else pa.array(self.texts(), pa.large_string())
        return pc.utf8_trim(text, PADDING) if may_be_padded(text) else text

    def floats(self) -> NDArray[np.float64]:
        """The cells of a typed column as numbers, dates and durations in seconds; NaN for gaps."""
        if self.holds not in ("date", "duration"):
            return self.cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        times = self.cells.to_numpy(zero_copy_only=False)
        if self.holds == "date":  # in microseconds, so that a time is one float in any type
            times = times.astype("M8[us]") - np.datetime64(0, "us")
        return times / np.timedelta64(1, "s")

    def distinct(self) -> tuple[list[Any], NDArray[np.int64]]:
        """The distinct values, and each row's position among them; -1 for an empty cell."""
        values, positions = distinct(self.cells)
        return values.to_pylist(), positions

    def texts(self) -> list[str | None]:
        """Each cell as it was typed."""
        cells = self.cells.to_pylist()
        return cells if self.holds == "text" else [c if c is None else spelled(c) for c in cells]

    def group_codes(self) -> NDArray[np.int64]:
        """A number for each row, shared by rows with the same value. Each gap stands alone."""
        values, positions = self.distinct()
        keys = np.array([*(fold(spelled(value)) for value in values), ""], dtype=object)
        names, codes = np.unique(keys, return_inverse=True)
        groups = codes[positions]
        alone = groups == 0  # the empty name sorts first
        groups[alone] = len(names) + np.arange(alone.sum())
        return np.unique(groups, return_inverse=True)[1].astype(np.int64)

    def take(self, rows: Any) -> "Column":
        """The rows at some positions, a mask or a slice. They still know where they came from."""
        chosen = positions_of(rows, len(self))
        places = chosen if self.places is None else self.places[chosen]
        numbers = None if self.numbers is None else self.numbers[chosen]
        held = self.held.take(chosen)
        return replace(self, held=held, places=places, numbers=numbers, stored=None)

    def emptied(self, rows: NDArray[np.bool_]) -> "Column":
        """The column with gaps in the chosen rows."""
        if not rows.any():
            return self
        numbers = None if self.numbers is None else np.where(rows, np.nan, self.numbers)
        return replace(self, held=pc.if_else(rows, None, self.held), numbers=numbers)

    def without(self, texts: Sequence[str], by_value: bool = True) -> "Column":
        """The column with `texts` as gaps. With `by_value`, `-200` also finds `-2e2`.

        A comma may be the decimal mark, so it finds `-200,0` too.
        """
        if not texts or self.vectors is not None:
            return self
        numerals = [text for text in texts if by_value and re.fullmatch(_NUMERAL, text)]
        codes = np.array([text.replace(",", ".") for text in numerals], float)
        if self.holds in ("number", "integer"):
            is_single = self.cells.type == pa.float32()
            return self.emptied(np.isin(self.floats(), np.float32(codes) if is_single else codes))
        cells, marks = self.trimmed, "," if self.source.separator == "," else ".,"
        rows = flags(pc.is_in(cells, pa.array(texts, pa.large_string())))
        if numerals:  # but 99.000 may be thousands
            plain = matches(cells, _NUMERAL) & ~matches(cells, rf"-?\d{{1,3}}[{marks}]\d{{3}}")
            values = pc.replace_substring(pc.if_else(plain, cells, None), ",", ".")
            rows = rows | flags(pc.is_in(values.cast(pa.float64()), pa.array(codes)))
        return self.emptied(rows)

    def where(self, row: int) -> str:
        """A cell's place, for a message."""
        place = row if self.places is None else self.places[row]
        return f"{self.source.where(int(place))}, column {quoted(self.name)}"

    def refuse(self, row: int, fault: str, remedy: str | None = None) -> InputError:
        """The error for one cell. `fault` continues a sentence that starts with the cell."""
        cell = quoted(spelled(self.cells[int(row)].as_py()).strip())
        return InputError(f"{self.where(row)}: {cell} {fault}", remedy)

    def remark(self, rows: NDArray[np.bool_], fact: str, remedy: str | None = None) -> None:
        """Warn about some cells. `fact` continues a sentence that starts with the first of them."""
        first, *others = self.trimmed.filter(rows).unique().to_pylist()
        cells = f": {listed(others, 5)}" if others else ""
        more = f", as with {counted(int(rows.sum()) - 1, 'more cell')}{cells}" * int(rows.sum() > 1)
        place = self.where(int(rows.argmax()))
        self.source.note(f"{place}: {quoted(first)} {fact}{more}.", remedy)

    def excuse(self, strays: NDArray[np.bool_], fault: str) -> None:
        """Warn that a few unreadable cells are taken as gaps, or raise an error if they are many.

        `fault` continues a sentence that starts with the first such cell.
        """
        if strays.any() and not are_few(int(strays.sum()), len(self)):
            raise self.refuse(
                int(strays.argmax()),
                f"{fault}, and is the first of {strays.sum():,} such cells. Correct them, or leave "
                "them empty.",
            )
        if strays.any():
            self.remark(strays, f"{fault}, so it was read as a gap")


def positions_of(rows: Any, count: int) -> NDArray[np.int64]:
    """Positions, a mask or a slice among `count` rows, as positions."""
    is_plain = isinstance(rows, np.ndarray) and rows.dtype == np.int64 and rows.min(initial=0) >= 0
    return rows if is_plain else np.arange(count)[rows]


def are_few(odd: int, cells: int) -> bool:
    """Whether this many odd cells can be typos, and not a sign that a column is of another kind."""
    return odd <= max(3, cells / 5)


def for_each(function: Callable[[_Item], _Result], columns: Iterable[_Item]) -> list[_Result]:
    """The result for each column, or one refusal that names all the columns at fault."""
    results, faults = [], []
    for column in columns:
        try:
            results.append(function(column))
        except InputError as fault:
            faults.append(fault)
    if len(faults) > 1:
        lines = [f"{len(faults):,} columns cannot be read.", *map(str, faults[:_MOST_FAULTS])]
        raise InputError("\n".join(lines), faults[0].remedy)
    if faults:
        raise faults[0]
    return results


def distinct(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The distinct values of an array, and each cell's position among them; -1 for a null."""
    if cells.null_count == len(cells):
        return cells[:0], np.full(len(cells), -1, np.int64)
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy().astype(np.int64)


def strings(cells: pa.Array) -> list[str]:
    """Text cells as a list, much sooner than by `to_pylist`."""
    return cells.to_numpy(zero_copy_only=False).tolist()


def _as_text(vectors: pa.Array) -> pa.Array:
    """Lists of floats as Python would print them, but much faster."""
    starts = np.append(0, pc.list_value_length(vectors).fill_null(0).to_numpy().cumsum())
    items = vectors.flatten().cast(pa.large_string()).fill_null("None")
    lists = pa.LargeListArray.from_arrays(starts, items, mask=vectors.is_null())
    opening, comma, closing, nothing = pa.array(["[", ", ", "]", ""], pa.large_string())
    return pc.binary_join_element_wise(opening, pc.binary_join(lists, comma), closing, nothing)


def tally(positions: NDArray[np.int64], n_values: int) -> NDArray[np.int64]:
    """The number of rows that have each of the `distinct` values."""
    return np.bincount(positions + 1, minlength=n_values + 1)[1:]


def flags(mask: pa.Array) -> NDArray[np.bool_]:
    """An Arrow mask as a NumPy one; a null is false."""
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which cells match the whole of a regular expression."""
    return flags(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def spelled(value: object) -> str:
    """A typed value as a person would write it: `3`, not `3.0`, and no midnight on a date."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return date.isoformat(value)
    return str(value)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length. Each row knows its place in the source, so that errors can name it."""

    columns: Sequence[Column]
    n_rows: int
    source: Source
    named: bool = True  # if not, the names are made up and columns match by position

    def __len__(self) -> int:
        return self.n_rows

    @cached_property
    def names(self) -> list[str]:
        """The column names, in order."""
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.n_rows, len(self.columns)

    @cached_property
    def repetition(self) -> float:
        """How many times the table holds its average row: 1 if there are no duplicates."""
        rows = np.zeros(len(self), np.int64)
        for column in self.columns:
            values, positions = distinct(column.cells)
            rows, different = pd.factorize(rows * (len(values) + 1) + positions + 1)
            if len(different) == len(self):
                break
        return len(self) / len(different)

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column name, or None if it has no such column."""
        (position,) = match_names([name], self.names)
        return None if position is None else self.names[position]

    def column(self, name: str) -> Column:
        """The column of that name, in any letter case, spacing or Unicode form."""
        return self.select([name]).columns[0]

    def select(self, names: Sequence[str]) -> "Table":
        """The named columns, in the order asked for."""
        positions = match_names(names, self.names)
        absent = [name for name, found in zip(names, positions, strict=True) if found is None]
        if absent:
            raise absent_columns(absent, self.names, self.source.name or "The table")
        return replace(self, columns=[self.columns[p] for p in positions if p is not None])

    def drop(self, names: Iterable[str]) -> "Table":
        """The table without the named columns."""
        dropped = {self.column(name).name for name in names}
        return replace(self, columns=[c for c in self.columns if c.name not in dropped])

    def take(self, rows: Any) -> "Table":
        """The given rows: positions, a mask or a slice."""
        chosen = np.arange(self.n_rows)[rows]
        return replace(self, columns=[c.take(chosen) for c in self.columns], n_rows=len(chosen))

    def where(self, row: int) -> str:
        """A row's place in the source, for a message."""
        places = self.columns[0].places
        return self.source.where(row if places is None else int(places[row]))

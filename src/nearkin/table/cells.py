"""The Arrow type in which the cells of each kind of column are stored.

A cell is stored as its field read it: `$1,200.50` is the number 1200.5, and `13/01/2024` is a count
of seconds. So batches that were written in different ways share one column, and a saved model does
not depend on how numbers and dates are parsed. Text is kept only where a value would lose something
that inference needs, such as the spelling of a label or a word among numbers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from nearkin.table.frames import column_of
from nearkin.table.kinds.category import LevelsField, OrderedField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import ASKED, Field
from nearkin.table.kinds.free_text import distinct_texts
from nearkin.table.kinds.measured import MeasuredField
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.place import PlaceField, PointField, degrees
from nearkin.table.kinds.vector import VectorField
from nearkin.table.names import is_named_like_a_key
from nearkin.table.parse.dates import as_durations, as_timestamps
from nearkin.table.parse.levels import is_other_spelling, known_order
from nearkin.table.parse.notation import BARE
from nearkin.table.parse.numbers import as_numbers
from nearkin.table.table import Column, Source, spelled

TEXT = pa.dictionary(pa.int32(), pa.large_string())
_VALUE_AND_WORD = pa.struct({"value": pa.float64(), "word": pa.string()})


@dataclass
class CellType:
    """How one field's cells are stored. Each kind of column has a subclass."""

    field: Any

    @property
    def arrow_type(self) -> pa.DataType:
        """The type of the stored cells. It is the same for every batch of rows."""
        raise NotImplementedError

    def read(self, column: Column) -> pa.Array:
        """The cells to store for a column. They share no memory with the caller's table."""
        raise NotImplementedError

    def encode(self, cells: pa.Array, *partners: pa.Array) -> NDArray[np.float64]:
        """The block that the field gives for the column from which these cells were read."""
        raise NotImplementedError

    def column(self, cells: pa.Array, source: Source) -> Column:
        """Stored cells as a column from which a kind can be inferred again."""
        return column_of(self.field.name, cells, source)


class Texts(CellType):
    """Free text, without its padding. A gap is null."""

    arrow_type = TEXT

    def read(self, column: Column) -> pa.Array:
        texts, positions = distinct_texts(column)
        return text_cells([*texts, None]).take(positions % (len(texts) + 1))

    def encode(self, cells: pa.Array, *partners: pa.Array) -> NDArray[np.float64]:
        texts, positions = dictionary_of(cells)
        return self.field.encode(Column(self.field.name, texts, Source()))[positions]

    def encode_text(self, cells: pa.Array) -> tuple[NDArray[np.float64], sparse.csr_array]:
        """The block and the TF-IDF weights, for a field that has a vocabulary."""
        texts, positions = dictionary_of(cells)
        block, terms = self.field.encode_text(Column(self.field.name, texts, Source()))
        return block[positions], terms[positions]

    def column(self, cells: pa.Array, source: Source) -> Column:
        return Column(self.field.name, cells.dictionary_decode(), source)


class Points(Texts):
    """Places in one cell, as well-known text (WKT), in which the order of the angles is fixed."""

    def read(self, column: Column) -> pa.Array:
        latitudes, longitudes = (angles.tolist() for angles in self.field.degrees(column))
        points = zip(latitudes, longitudes, strict=True)
        return text_cells([f"POINT ({x!r} {y!r})" if x == x else None for y, x in points])


class Labels(Texts):
    """The cells of a category or an ordered column, each as the text of its level."""

    field: LevelsField

    def read(self, column: Column) -> pa.Array:
        values, positions = column.distinct()
        labels = [self._label(value, column.source) for value in values]
        return text_cells([*labels, None]).take(positions % (len(labels) + 1))

    def column(self, cells: pa.Array, source: Source) -> Column:
        """A categorical column, so that labels such as `1` and `2` do not turn into amounts."""
        field, column = self.field, super().column(cells, source)
        codes = field.codes(column)
        has_unranked = (codes == len(field.levels)).any()
        if field.holds != "text" and not has_unranked:
            levels = column_of(field.name, list(field.levels), source).cells
            positions = pa.array(codes, from_pandas=True).cast(pa.int64())
            column = replace(column, held=levels.take(positions))
        if column.holds != "text" and is_named_like_a_key(field.name):
            return column  # its name makes it labels, or an identifier if they no longer repeat
        ordered = _has_declared_order(field) and not has_unranked
        return replace(column, declared=field.levels, ordered=ordered)

    def _label(self, value: Any, source: Source) -> str | None:
        """The text to store for one cell, or None for a gap."""
        code = self.field.code(value)
        if np.isnan(code):
            return None
        text = spelled(value).strip() if source.name else spelled(value)
        if code == len(self.field.levels):
            return text  # a new level of an ordered column, which relearning may rank
        level = spelled(self.field.levels[int(code)])
        # A level is named by its commonest spelling, which forgetting may change.
        return text if self.field.holds == "text" and is_other_spelling(text, level) else level


class Measures(CellType):
    """Numbers, or dates and durations in seconds. A gap is NaN.

    If the training column had words among its values, each cell is a value and a word. The word is
    one of the field's `words` or `gap_words`, or else empty.
    """

    field: MeasuredField

    @property
    def has_words(self) -> bool:
        """Whether each cell has a word beside its value."""
        return bool(self.field.words or self.field.gap_words)

    @property
    def arrow_type(self) -> pa.DataType:
        return _VALUE_AND_WORD if self.has_words else pa.float64()

    def read(self, column: Column) -> pa.Array:
        return self.from_block(self.field.encode(column), column)

    def from_block(self, block: NDArray[np.float64], column: Column) -> pa.Array:
        """The cells behind the field's block. The gap words, which it lacks, come from `column`."""
        values, codes = block.T if self.field.words else (block, 0)
        if not self.has_words:
            return pa.array(values.copy())
        known = pa.array(["", *self.field.words, *self.field.gap_words], pa.string())
        gap_words = pa.array(self.field.gap_words, pa.large_string())
        gaps = pc.index_in(column.trimmed, gap_words).fill_null(-1).to_numpy()
        positions = np.where(gaps < 0, np.nan_to_num(codes), 1 + len(self.field.words) + gaps)
        words = known.take(positions.astype(np.int64))
        return pa.StructArray.from_arrays([values.copy(), words], fields=list(_VALUE_AND_WORD))

    def encode(self, cells: pa.Array, *partners: pa.Array) -> NDArray[np.float64]:
        values = self._values(cells)
        if not self.field.words:
            return values
        positions = pc.index_in(cells.field("word"), pa.array(self.field.words))
        codes = positions.fill_null(-1).to_numpy() + 1
        return np.column_stack([values, np.where(np.isnan(values) & (codes == 0), np.nan, codes)])

    def words_in(self, cells: pa.Array) -> set[str]:
        """The words and gap words that some cell has."""
        return set(cells.field("word").unique().to_pylist()) - {""} if self.has_words else set()

    def column(self, cells: pa.Array, source: Source) -> Column:
        """A typed column, or one of text if there are words among the values."""
        field, values = self.field, self._values(cells)
        if self.words_in(cells):
            words = cells.field("word").to_pylist()
            texts = pa.array(map(self._spell, values.tolist(), words), pa.large_string())
            numbers = np.where(list(map(bool, words)), np.nan, values)
            return Column(field.name, texts, source, numbers=numbers)
        if isinstance(field, DateField):
            dates = as_timestamps(values).cast(pa.timestamp("us", "UTC" if field.zone else None))
            return _Times(field.name, dates, source, numbers=values)
        if field.holds == "duration":
            return _Times(field.name, as_durations(values), source, numbers=values)
        typed = as_numbers(values) if field.holds == "integer" else values
        return column_of(field.name, typed, source)

    def _values(self, cells: pa.Array) -> NDArray[np.float64]:
        """Each cell's value, without its word."""
        return (cells.field("value") if self.has_words else cells).to_numpy()

    def _spell(self, value: float, word: str) -> str | None:
        """One cell as text. A word may have a place for its value, as `>{}` has."""
        if not word:
            return spelled(self.field.value_at(value)) if value == value else None
        mark = self.field.decimal if isinstance(self.field, NumberField) else ""
        digits = np.format_float_positional(value, trim="-").replace(".", mark or ".")
        return word.replace(BARE, digits)


class Degrees(CellType):
    """One half of a place: its latitudes or its longitudes. A gap is NaN."""

    arrow_type = pa.float64()

    def read(self, column: Column) -> pa.Array:
        return pa.array(degrees(column, "latitude" if self.field.longitude else "longitude"))

    def encode(self, cells: pa.Array, *partners: pa.Array) -> NDArray[np.float64]:
        if not partners:
            return np.empty((len(cells), 0))
        return self.field.at(cells.to_numpy(), partners[0].to_numpy())


class Vectors(CellType):
    """Lists of float32, all of one length. A gap is a list of NaN."""

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.list_(pa.float32(), self.field.length)

    def read(self, column: Column) -> pa.Array:
        return self.from_block(self.field.encode(column))

    def from_block(self, block: NDArray[np.float64]) -> pa.Array:
        """The cells behind the field's block."""
        return pa.FixedSizeListArray.from_arrays(block.astype("f4").ravel(), self.field.length)

    def encode(self, cells: pa.Array, *partners: pa.Array) -> NDArray[np.float64]:
        return cells.flatten().to_numpy().reshape(len(cells), self.field.length).astype(np.float64)

    def column(self, cells: pa.Array, source: Source) -> Column:
        gaps = np.isnan(self.encode(cells)[:, 0])
        return super().column(pc.if_else(gaps, None, cells), source)


# A subclass of `Field` comes before its base. The rest are free text and the id column.
_CELL_TYPES: dict[type[Field], type[CellType]] = {
    MeasuredField: Measures,
    LevelsField: Labels,
    PointField: Points,
    PlaceField: Degrees,
    VectorField: Vectors,
    Field: Texts,
}


def cell_type(field: Field) -> CellType:
    """How the cells of a used field, or of the id column, are stored."""
    return next(stored(field) for kind, stored in _CELL_TYPES.items() if isinstance(field, kind))


def text_cells(texts: Any) -> pa.Array:
    """Strings, with None for gaps, as cells of the type `TEXT`."""
    return pa.array(texts, pa.large_string()).dictionary_encode()


def dictionary_of(cells: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct texts of `TEXT` cells and then a null, and each cell's position among them."""
    texts = pa.concat_arrays([cells.dictionary, pa.nulls(1, pa.large_string())])
    return texts, cells.indices.fill_null(len(texts) - 1).to_numpy()


class _Times(Column):
    """Dates or durations whose seconds are in `numbers`, since the cells round to microseconds."""

    def floats(self) -> NDArray[np.float64]:
        assert self.numbers is not None
        return self.numbers


def _has_declared_order(field: Field) -> bool:
    """Whether the levels' order came from a dtype or a list, and not from the cells."""
    if not isinstance(field, OrderedField):
        return False
    # Format 1 did not say so, but an order that is neither known nor asked for has no other source.
    found = field.reason.startswith(ASKED) or known_order(field.levels) == list(field.levels)
    return field.declared or not found

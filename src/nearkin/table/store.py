"""The store: the rows that a model keeps, as cells in Arrow.

The store is the one record of those rows. Their encoded matrix is derived from it, in fitting, in
adding rows and in loading, and a schema is inferred from it again when rows are forgotten. It holds
the used columns and the id column, and nothing of the others. `cells` says how each kind is held.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.arrays import appended
from nearkin.core.codec import POSITIVE, Floats, Integers, require
from nearkin.table.cells import TEXT, Texts, cell_type, dictionary_of, text_cells
from nearkin.table.encoded import Encoded
from nearkin.table.kinds.free_text import TextField
from nearkin.table.schema import Schema
from nearkin.table.table import Column, Table, for_each, spelled
from nearkin.table.text import fold

NO_GROUP = 0  # the key of a row that has no group

# What a row has in each optional array if its batch came without one.
_DEFAULTS = {"weights": 1.0, "groups": NO_GROUP, "subjects": NO_GROUP}

_Keys = Annotated[np.ndarray, Integers("rows", least=-np.inf)]


@dataclass(frozen=True, eq=False)
class Cells:
    """Named Arrow columns that can grow, and are saved as an Arrow IPC stream."""

    batches: tuple[pa.RecordBatch, ...]  # each more than twice as long as the next

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array]) -> Self:
        """The cells in these arrays, which have one length."""
        return cls((pa.record_batch(dict(columns)),))

    @classmethod
    def read(cls, schema: Schema, table: Table, id_name: str | None) -> Self:
        """The cells of a table's used columns as their fields read them, and of its id column."""
        pairs = schema.paired(table)
        cells = for_each(lambda pair: cell_type(pair[0]).read(pair[1]), pairs)
        columns = {field.name: own for field, own in zip(schema.used, cells, strict=True)}
        if id_name and (ids := schema.find(table, id_name)) is not None:
            columns[id_name] = text_cells(ids.texts())
        return cls.of(columns)

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __getitem__(self, name: str) -> pa.Array:
        parts = [batch[name] for batch in self.batches]
        return pa.concat_arrays(parts) if len(parts) > 1 else parts[0]

    def texts(self, name: str) -> np.ndarray:
        """A column of text as an array of strings, with None for gaps."""
        texts, positions = dictionary_of(self[name])
        return texts.to_numpy(zero_copy_only=False)[positions]

    def joined(self) -> pa.RecordBatch:
        """All the rows as one batch."""
        return _joined(*self.batches)

    def extended(self, more: "Cells") -> "Cells":
        """These rows and then `more`.

        Only batches of about the same length are joined (the logarithmic method). So there are few
        batches, and a row is copied O(log n) times however many are added after it.
        """
        if not len(more):
            return self
        *batches, last = *self.batches, more.joined()
        while batches and len(batches[-1]) <= 2 * len(last):
            last = _joined(batches.pop(), last)
        return Cells((*batches, last))

    def encode(self, schema: Schema) -> Encoded:
        """What `schema.encode_with_terms` gives for the tables that these cells were read from."""
        cells = dict(zip(self.batches[0].schema.names, self.joined().columns, strict=True))
        blocks, terms = [], {}
        for field in schema.used:
            own = cells[field.name]
            if isinstance(field, TextField):
                block, terms[field.name] = Texts(field).encode_text(own)
            else:
                block = cell_type(field).encode(own, *map(cells.__getitem__, field.partners))
            blocks.append(block)
        encoded = schema.side_by_side(blocks, terms, len(self))
        require(not np.isinf(encoded.matrix).any())  # reading refuses it, but a file may hold it
        return encoded

    def check_against(self, schema: Schema, id_name: str | None) -> None:
        """Refuse cells from a file unless they are what `read` could have given."""
        types = {field.name: cell_type(field).arrow_type for field in schema.used}
        require(self.batches[0].schema == pa.schema(types | ({id_name: TEXT} if id_name else {})))

    def state(self) -> NDArray[np.uint8]:
        """The bytes of the stream. They depend on the cells alone, and not on their history."""
        batch, sink = self.joined(), pa.BufferOutputStream()
        # A dictionary keeps the order in which its texts came, and those of rows that are gone.
        columns = [
            cells.dictionary_decode().dictionary_encode() if cells.type == TEXT else cells
            for cells in batch.columns
        ]
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(pa.record_batch(columns, schema=batch.schema))
        return np.frombuffer(sink.getvalue(), np.uint8)

    @classmethod
    def from_state(cls, state: NDArray[np.uint8]) -> Self:
        """The cells that `state` wrote. Arrow trusts their offsets, so all are checked first."""
        (batch,) = pa.ipc.open_stream(pa.py_buffer(state))
        batch.validate(full=True)
        return cls((batch,))


@dataclass(frozen=True, eq=False)
class Store:
    """A model's rows: their cells, and what else each was given with.

    Attributes
    ----------
    cells : Cells
    n_given : int
        The rows given so far, with those left out or forgotten. The next row gets this number.
    row_numbers : ndarray
        Each row's position among all those.
    weights : ndarray or None
        The sample weights, as they were given.
    groups, subjects : ndarray or None
        The `group_keys` of the given groups, and of the subject column if that is not used.
    """

    cells: Cells
    n_given: int
    row_numbers: Annotated[np.ndarray, Integers("rows")]
    weights: Annotated[np.ndarray, Floats("rows", least=POSITIVE)] | None = None
    groups: _Keys | None = None
    subjects: _Keys | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def check(self) -> None:
        """Refuse a store from a file unless its parts agree."""
        require(len(self.cells) == len(self) and self.row_numbers.max() < self.n_given < 2**62)

    def take(self, positions: np.ndarray) -> "Store":
        """A copy of some of the rows, which keep their numbers."""
        arrays = {
            name: own[positions] for name in _DEFAULTS if (own := getattr(self, name)) is not None
        }
        cells = Cells((self.cells.joined().take(positions),))
        return Store(cells, self.n_given, self.row_numbers[positions], **arrays)

    def extended(self, more: "Store") -> "Store":
        """These rows and then `more`, which are numbered on from them."""
        arrays = {
            name: appended(self._or_default(name), more._or_default(name))
            for name in _DEFAULTS
            if getattr(self, name) is not None or getattr(more, name) is not None
        }
        row_numbers = appended(self.row_numbers, self.n_given + more.row_numbers)
        cells = self.cells.extended(more.cells)
        return Store(cells, self.n_given + more.n_given, row_numbers, **arrays)

    def _or_default(self, name: str) -> np.ndarray:
        """One of the optional arrays, or its default for every row."""
        own = getattr(self, name)
        return np.full(len(self), _DEFAULTS[name]) if own is None else own


def group_keys(column: Column | None) -> np.ndarray | None:
    """A hash of each row's label, so that groups meet across batches and no label is stored."""
    if column is None:
        return None
    values, positions = column.distinct()
    labels = (fold(spelled(value)).encode() for value in values)
    digests = (blake2b(label, digest_size=8).digest() if label else bytes(8) for label in labels)
    return np.append(np.frombuffer(b"".join(digests), "<i8"), NO_GROUP)[positions]


def _joined(*batches: pa.RecordBatch) -> pa.RecordBatch:
    """The rows of these batches as one."""
    if len(batches) == 1:
        return batches[0]
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]

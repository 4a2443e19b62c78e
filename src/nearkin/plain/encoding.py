"""Turn what a plain estimator is given into the matrix that the search takes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.dependencies as libraries
import numpy as np
import pandas as pd
from scipy import sparse

from nearkin.core.codec import require
from nearkin.core.errors import InputError
from nearkin.search import CellError
from nearkin.table import (
    CategoryField,
    Column,
    DateField,
    Field,
    NumberField,
    OrderedField,
    Schema,
    Table,
    as_table,
)
from nearkin.table.text import listed, quoted

MIXED_METRICS = ("gower", "hamming")
_NUMERIC = "biuf"


class InputTypeError(InputError, TypeError):
    """Bad input for which scikit-learn's callers expect a TypeError."""


@dataclass(frozen=True)
class Encoder:
    """The columns that an estimator was fitted on, and the conversion of input to those columns.

    Arrays of numbers pass through as they are, without a copy or a change of dtype. Only frames
    and text have a `schema`.
    """

    width: int
    schema: Schema | None = None
    precomputed: bool = False

    @classmethod
    def fit(cls, X: Any, metric: Any, columns: Any = None) -> "Encoder":
        """Learn the columns of `X`. `columns` is Gower's choice of distance for each of them."""
        mixed = isinstance(metric, str) and metric in MIXED_METRICS
        precomputed = isinstance(metric, str) and metric == "precomputed"
        matrix = None if _is_frame(X) and not precomputed else _as_matrix(X, mixed)
        if matrix is not None:
            refuse_empty(matrix.shape)
            return cls(matrix.shape[1], precomputed=precomputed)
        numbers = _common_dtype(X) is not None and not (mixed and X.iloc[:1].isna().any(axis=None))
        table = as_table(X.iloc[:1] if numbers else X)  # numbers have no levels
        refuse_empty(table.shape)
        encoder = cls(table.shape[1], Schema.from_dtypes(table))
        if not mixed:
            return replace(encoder, schema=_as_numbers(encoder.columns, metric))
        choices = encoder.per_column(columns, "mismatch" if metric == "hamming" else "", "columns")
        fields = map(_compared_by, encoder.columns.fields, table.columns, choices)
        return encoder.with_fields(fields)

    @cached_property
    def columns(self) -> Schema:
        """The schema, or for an array one that calls its columns x0, x1 and so on."""
        fields = (NumberField(f"x{column}") for column in range(self.width))
        return self.schema or Schema(tuple(fields), named=False)

    @cached_property
    def names(self) -> list[str] | None:
        """The columns' names, if they had any."""
        return self.schema.names if self.schema and self.schema.named else None

    @cached_property
    def only_numbers(self) -> bool:
        """Whether every cell is its own encoding, with no level or date among them."""
        return not self.schema or all(type(field) is NumberField for field in self.schema.fields)

    def encode(self, X: Any, owner: str = "nearkin") -> Any:
        """`X` as an array or CSR array, in the fitted columns. It may share memory with `X`."""
        if not self.only_numbers:
            return self.columns.encode(X)
        if _is_frame(X) and not self.precomputed:
            dtype = _common_dtype(X)
            if dtype is None or (self.schema and self.schema.names != list(map(str, X.columns))):
                return self.columns.encode(X)
            X = X.to_numpy(dtype)
        matrix = _as_matrix(X, keep_text=False, graph=self.precomputed)
        if matrix is None:
            return self.columns.encode(X)
        if matrix.shape[1] != self.width:
            remedy = "a distance to each training row" if self.precomputed else "the fitted columns"
            raise InputError(
                f"X has {matrix.shape[1]} features, but {owner} is expecting {self.width} features "
                f"as input. Give {remedy}, in order."
            )
        return matrix

    def extended(self, X: Any, columns: Any = None) -> "Encoder":
        """This encoder with the new categories of `X`, and its kinds for the empty columns."""
        if self.only_numbers:
            return self
        table, fields = as_table(X), []
        choices = self.per_column(columns, "", "columns")
        for (field, column), choice in zip(self.columns.paired(table), choices, strict=True):
            if is_empty(field):
                (late,) = Schema.from_dtypes(table.select([column.name])).fields
                field = _compared_by(replace(late, name=field.name), column, choice)
            elif isinstance(field, OrderedField) and field.unseen(column).any():
                raise InputError(
                    f"The ordered column {quoted(field.name)} has a level with no rank. "
                    "Declare all its levels in the dtype of the first table."
                )
            fields.append(field.extended(column))
        return self.with_fields(fields)

    def with_fields(self, fields: Iterable[Field]) -> "Encoder":
        """The same columns, read by other fields."""
        return replace(self, schema=replace(self.columns, fields=tuple(fields)))

    def per_column(self, values: Any, default: Any, setting: str) -> list[Any]:
        """A value for each column, from a list, or from a dict by column name or position."""
        defaults = default if isinstance(default, list) else [default] * self.width
        if values is None:
            return defaults
        if not hasattr(values, "items"):
            if np.ndim(values) != 1 or len(values) != self.width:
                raise InputError(
                    f"{setting} must be a dict by column name, or a list with a value for each of "
                    f"the {self.width} columns, not {values!r}."
                )
            return list(values)
        given = {self._position(key): value for key, value in values.items()}
        return [given.get(position, other) for position, other in enumerate(defaults)]

    def cells(self, X: Any) -> dict[str, Any]:
        """The fitted columns of `X` by name, as they were given."""
        pairs = self.columns.paired(as_table(X))
        return {field.name: column.cells.to_pylist() for field, column in pairs}

    def check(self) -> None:
        """Refuse a schema from a file unless it gives one number for each column."""
        schema = self.schema
        require(not schema or len(schema.coordinates) == len(schema.fields) == self.width)

    def _position(self, key: Any) -> int:
        names = self.columns.names
        if str(key) not in names and isinstance(key, Integral) and 0 <= int(key) < self.width:
            return int(key)
        return names.index(self.columns.field(str(key)).name)


@contextmanager
def locating(encoder: Encoder, X: Any, rows: Any = None) -> Iterator[None]:
    """Reword the search's error about a cell, so that it names the cell in the caller's table.

    `rows` are the rows of `X` that the search was given, if it was not given all.
    """
    try:
        yield
    except CellError as error:
        row = int(error.row if rows is None else rows[error.row])
        if encoder.names is None:
            raise CellError(error.problem, row, error.column) from None
        where = X.where(row) if isinstance(X, Table) else f"Row {row}"
        name = quoted(encoder.names[error.column])
        raise InputError(f"{where}, column {name} {error.problem}") from None


def is_empty(field: Field) -> bool:
    """Whether the column has had only gaps. Until it has more, any cell is an unseen level."""
    return isinstance(field, CategoryField) and not field.levels


def _is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and (isinstance(X, Table) or libraries.is_into_dataframe(X))


def _common_dtype(X: Any) -> Any:
    """The dtype that holds all of a pandas frame of plain numbers; None for anything else."""
    dtypes = set(X.dtypes.tolist()) if isinstance(X, pd.DataFrame) else set()
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in _NUMERIC for dtype in dtypes)
    return np.result_type(*dtypes) if dtypes and plain else None


def _as_matrix(X: Any, keep_text: bool, graph: bool = False) -> Any:
    """`X` as a 2-D array of numbers or a CSR array; otherwise None, and a schema must read it."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in _NUMERIC:
        return X
    if sparse.issparse(X):
        return _as_csr(X, graph)
    try:
        array = np.asarray(X)
    except ValueError:  # rows of different lengths
        return None
    if array.ndim != 2:
        return None
    if array.dtype.kind == "O" and not keep_text:
        if any(isinstance(cell, str) or cell is pd.NA for cell in array.flat):
            return None
        array = array.astype(np.float64)
    if array.dtype.kind not in _NUMERIC:
        return None
    return np.where(X.mask, np.nan, array) if np.ma.is_masked(X) else array


def _as_csr(X: Any, graph: bool) -> sparse.csr_array:
    if graph and X.format in ("bsr", "dia", "dok"):
        raise InputTypeError(
            f"The sparse format {X.format.upper()} cannot tell a distance of zero from an absent "
            "one. Build the precomputed distances as CSR, CSC, COO or LIL."
        )
    if X.ndim != 2:
        raise InputError(f"Sparse input must have rows and columns, not the shape {X.shape}.")
    return sparse.csr_array(X)


def refuse_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:  # scikit-learn's checks look for these words
        lacking = "feature" if shape[0] else "sample"
        raise InputError(f"X has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def _as_numbers(schema: Schema, metric: Any) -> Schema:
    """The schema with booleans and numbered categories as the numbers that they are."""
    if text := [field.name for field in schema.fields if field.holds == "text"]:
        raise InputError(
            f"The metric {getattr(metric, '__name__', metric)!r} needs numbers, but there is text "
            f'in {listed(text)}. Use metric="gower", which compares categories too, or '
            "AutoClassifier or AutoRegressor, which take a table as it comes."
        )
    fields = (
        (DateField if field.holds == "date" else NumberField)(field.name, holds=field.holds)
        for field in schema.fields
    )
    return replace(schema, fields=tuple(fields))


def _compared_by(field: Field, column: Column, distance: Any) -> Field:
    """The field in the form that its distance needs."""
    if is_empty(field) or (field.holds == "number" and column.cells.null_count == len(column)):
        return CategoryField(field.name, exact=True)  # an empty column's dtype says nothing
    if distance == "mismatch" and isinstance(field, OrderedField):
        # So that an unseen level differs, and is no gap.
        return CategoryField(field.name, holds=field.holds, levels=field.levels, exact=True)
    if distance in ("absolute", "squared") and isinstance(field, CategoryField):
        if field.holds in ("number", "integer", "boolean"):
            return NumberField(field.name, holds=field.holds)
        raise InputError(
            f"The categories of {quoted(field.name)} have no order, so they have no {distance} "
            'difference. Use "mismatch", or make the column an ordered categorical.'
        )
    return field

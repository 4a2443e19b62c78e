"""Turn what a plain estimator is given into the matrix that the search takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals.dependencies as libraries
import numpy as np
import pandas as pd
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.search import CellError
from nearkin.table import Field, Schema, Table, as_table
from nearkin.table.text import listed, quoted

MIXED_METRICS = ("gower", "hamming")
_NUMERIC = "biuf"


class InputTypeError(InputError, TypeError):
    """Bad input for which scikit-learn's callers expect a TypeError."""


@dataclass(frozen=True)
class Encoder:
    """The columns that an estimator was fitted on.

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
            _refuse_empty(matrix.shape)
            return cls(matrix.shape[1], precomputed=precomputed)
        table = as_table(X if _common_dtype(X) is None else X.iloc[:1])  # numbers have no levels
        _refuse_empty(table.shape)
        schema = Schema.from_dtypes(table)
        if not mixed:
            return cls(len(schema.fields), _as_numbers(schema, metric))
        encoder = cls(len(schema.fields), schema)
        choices = encoder.per_column(columns, "mismatch" if metric == "hamming" else "", "columns")
        fields = map(_compared_by, schema.fields, choices)
        return replace(encoder, schema=replace(schema, fields=tuple(fields)))

    @cached_property
    def columns(self) -> Schema:
        """The schema, or for an array one that calls its columns x0, x1 and so on."""
        fields = (Field(f"x{column}", "number") for column in range(self.width))
        return self.schema or Schema(tuple(fields), named=False)

    @cached_property
    def names(self) -> list[str] | None:
        """The columns' names, if they had any."""
        return self.schema.names if self.schema and self.schema.named else None

    @cached_property
    def only_numbers(self) -> bool:
        """Whether every cell is its own encoding, with no level or date among them."""
        return not self.schema or all(field.kind == "number" for field in self.schema.fields)

    def encode(self, X: Any, owner: str = "nearkin") -> Any:
        """`X` as an array or CSR array, in the fitted columns. It may share memory with `X`."""
        if not self.only_numbers:
            return self.columns.encode(X)
        if _is_frame(X) and not self.precomputed:
            dtype = _common_dtype(X)
            if dtype is None or self.names not in (None, X.columns.tolist()):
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

    def extended(self, X: Any) -> "Encoder":
        """This encoder with the new categories of `X`. The old ones keep their codes."""
        if self.only_numbers:
            return self
        schema = self.columns.extended(X)
        if unranked := schema.unseen(X):
            raise InputError(
                f"The ordered column {quoted(next(iter(unranked)))} has a level with no rank. "
                "Declare all its levels in the dtype of the first table."
            )
        return replace(self, schema=schema)

    def with_late_columns(self, X: Any, earlier: Sequence[np.ndarray], columns: Any) -> "Encoder":
        """Under Gower, let `X` give the kind of each column that was empty in the `earlier` rows.

        Such a column has the dtype of numbers only for want of another.
        """
        if not self.schema:
            return self
        fields = list(self.schema.fields)
        for place, (field, column) in enumerate(self.schema.paired(table := as_table(X))):
            other = column.holds not in ("number", "integer") or column.declared is not None
            if (
                field.kind == "number"
                and other
                and all(np.isnan(rows[:, place]).all() for rows in earlier)
            ):
                (late,) = Schema.from_dtypes(table.select([column.name])).fields
                distance = self.per_column(columns, "", "columns")[place]
                fields[place] = _compared_by(replace(late, name=field.name), distance)
        return replace(self, schema=replace(self.schema, fields=tuple(fields)))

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

    def state(self) -> dict[str, Any]:
        """The encoder as JSON."""
        schema = self.schema and self.schema.state()
        return {"width": self.width, "schema": schema, "precomputed": self.precomputed}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Encoder":
        """The encoder that `state` wrote."""
        schema = state["schema"] and Schema.from_state(state["schema"])
        if schema and not len(schema.used) == len(schema.fields) == state["width"]:
            raise InputError("The columns do not match their description.")
        return cls(int(state["width"]), schema, bool(state["precomputed"]))

    def _position(self, key: Any) -> int:
        names = self.columns.names
        if str(key) not in names and isinstance(key, Integral) and 0 <= int(key) < self.width:
            return int(key)
        return names.index(self.columns.field(str(key)).name)


def located(error: CellError, encoder: Encoder, X: Any, rows: Any = None) -> InputError:
    """The search's refusal of a cell, with the cell's place in the caller's own table.

    `rows` are the rows of `X` that the search was given, if it was not given all.
    """
    row = int(error.row if rows is None else rows[error.row])
    if encoder.names is None:
        return CellError(error.problem, row, error.column)
    where = X.where(row) if isinstance(X, Table) else f"Row {row}"
    return InputError(f"{where}, column {quoted(encoder.names[error.column])} {error.problem}")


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


def _refuse_empty(shape: tuple[int, ...]) -> None:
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
        Field(field.name, "date" if field.holds == "date" else "number", holds=field.holds)
        for field in schema.fields
    )
    return replace(schema, fields=tuple(fields))


def _compared_by(field: Field, distance: Any) -> Field:
    """The field in the form that its distance needs."""
    if distance == "mismatch" and field.kind == "ordered":
        return replace(field, kind="category")  # so that an unseen level differs, and is no gap
    if distance in ("absolute", "squared") and field.kind == "category":
        if field.holds in ("number", "integer", "boolean"):
            return Field(field.name, "number", holds=field.holds)
        raise InputError(
            f"The categories of {quoted(field.name)} have no order, so they have no {distance} "
            'difference. Use "mismatch", or make the column an ordered categorical.'
        )
    return field

"""From what `fit` is given to a training set, and what is needed to read later tables alike."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.training_set import TrainingSet
from nearkin.core.errors import InputError
from nearkin.table import Coordinate, Field, Schema, Table, Target, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.kinds.inference import asked_kinds
from nearkin.table.text import listed, quoted
from nearkin.validation.copies import canonical_columns, canonical_order, leave_out_groups


@dataclass(frozen=True, eq=False)
class Layout:
    """How the table was read, and where in it the training set's rows and columns stood."""

    schema: Schema
    target: Target
    row_numbers: np.ndarray
    columns: np.ndarray  # positions among the schema's used columns
    id_name: str | None
    ids: np.ndarray | None

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self.schema.used[column] for column in self.columns)

    @property
    def coordinates(self) -> tuple[Coordinate, ...]:
        return tuple(self.schema.coordinates[column] for column in self.columns)

    def encode(self, table: Table) -> np.ndarray:
        """The table's rows, with the columns in the training set's order."""
        return self.schema.encode(table).take(self.columns, axis=1)

    def in_table_order(self, rows: np.ndarray) -> np.ndarray:
        """Such rows as the schema has them."""
        return rows.take(np.argsort(self.columns), axis=-1)

    def decode(self, rows: np.ndarray) -> dict[str, list[Any]]:
        return self.schema.decode(self.in_table_order(rows))


def read_training(
    X: Any, y: Any, groups: Any, task: str, kinds: Any, id_column: Any, n_jobs: int | None
) -> tuple[Layout, TrainingSet]:
    """Infer the columns' kinds from the rows that have a target, and put those rows in order."""
    table = _filled_table(X)
    target, values = _read_target(y, task)
    codes = None if groups is None else as_column(groups, "groups").group_codes()
    for name, column in (("y", values), ("groups", codes)):
        if column is not None and len(column) != len(table):
            raise InputError(f"X has {len(table):,} rows, but {name} has {len(column):,}.")
    kept = np.flatnonzero(~np.isnan(values))
    if len(kept) < 2:
        raise InputError("Only 1 sample has a target, and nothing can be learned from one row.")
    if len(kept) < len(table):
        table, values, codes = (
            table.take(kept),
            values[kept],
            None if codes is None else codes[kept],
        )

    schema, id_name = _infer_schema(table, kinds, id_column)
    rows, n_classes = schema.encode(table), 0 if target.classes is None else len(target.classes)
    targets = values.astype(np.int64) if n_classes else values
    columns = canonical_columns(rows, targets)
    rows = rows.take(columns, axis=1)
    labels = leave_out_groups(rows, targets, codes)
    if not labels.any():
        raise InputError(
            "The rows are all in one group or copies of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )
    order = canonical_order(rows, targets, labels)
    ids = np.array(table.column(id_name).texts(), object)[order] if id_name else None
    layout = Layout(schema, target, kept[order], columns, id_name, ids)
    parts = targets[order], n_classes, labels[order], None, n_jobs
    return layout, TrainingSet.of(rows[order], layout.coordinates, *parts)


def read_queries(X: Any, schema: Schema, owner: str) -> Table:
    """`X` as a table. Without names it must have the width of the training table."""
    table = as_table(X)
    if not (schema.named and table.named) and len(table.columns) != len(schema.fields):
        raise InputError(
            f"X has {len(table.columns)} features, but {owner} is expecting {len(schema.fields)} "
            "features as input. Without names, columns match by position."
        )
    return table


def _infer_schema(table: Table, kinds: Any, id_column: Any) -> tuple[Schema, str | None]:
    """The schema, and the table's own name for the id column."""
    ids = {} if id_column is None else asked_kinds(table, {id_column: "identifier"})
    schema = Schema.infer(table, asked_kinds(table, kinds) | ids)
    if all(field.name in ids for field in schema.used):
        unused = listed([f"{field.name} ({field.kind})" for field in schema.fields])
        raise InputError(
            f"No column can be used to compare rows: {unused}. If one holds numbers or "
            "categories, give its kind."
        )
    # An id stays out even where inference, finding nothing else, would take it as a number.
    fields = (replace(f, kind="identifier") if f.name in ids else f for f in schema.fields)
    return replace(schema, fields=tuple(fields)), next(iter(ids), None)


def _filled_table(X: Any) -> Table:
    table = as_table(X)
    if not table.columns:  # scikit-learn's callers match these words
        raise InputError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required. "
            "Give a column to predict from, besides the target."
        )
    if not len(table):
        raise InputError("X has no rows to learn from.")
    return table


def _read_target(y: Any, task: str) -> tuple[Target, np.ndarray]:
    if y is None:
        raise InputError("y should be a 1d array of targets, but is None.")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    target, values = read_target(y, task)
    classes = target.classes
    amounts = classes is not None and classes.dtype.kind == "f" and (classes % 1).any()
    if amounts and 2 * len(target.field.levels) > len(values):
        raise InputError(
            f"The target {quoted(target.name)} holds continuous values, not class labels. Choose "
            "--task regression (AutoRegressor), or convert the labels to text."
        )
    return target, values

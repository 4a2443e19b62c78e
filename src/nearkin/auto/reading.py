"""From what `fit` is given to a training set, and what is needed to read later tables alike."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.copies import canonical_order, leave_out_labels
from nearkin.auto.training_set import TrainingSet
from nearkin.errors import InputError
from nearkin.table import Schema, Table, Target, as_table, read_target
from nearkin.table.frames import as_column
from nearkin.table.kinds import asked_kinds
from nearkin.table.text import listed, quoted


@dataclass(frozen=True, eq=False)
class Layout:
    """How the table was read, and where in it each row of the training set stood."""

    schema: Schema
    target: Target
    row_numbers: np.ndarray
    id_name: str | None
    ids: np.ndarray | None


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

    asked = asked_kinds(table, kinds)
    id_name = None if id_column is None else next(iter(asked_kinds(table, {id_column: "id"})))
    schema = Schema.infer(table, asked | ({id_name: "identifier"} if id_name else {}))
    if not schema.used or (id_name and schema.field(id_name).used):
        unused = listed([f"{field.name} ({field.kind})" for field in schema.fields])
        raise InputError(
            f"No column can be used to compare rows: {unused}. If one holds numbers or "
            "categories, give its kind."
        )
    rows, n_classes = schema.encode(table), 0 if target.classes is None else len(target.classes)
    targets = values.astype(np.int64) if n_classes else values
    labels = leave_out_labels(rows, targets, codes)
    if not labels.any():
        raise InputError(
            "The rows are all in one group or copies of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )
    order = canonical_order(rows, targets, labels)
    ids = np.array(table.column(id_name).texts(), object)[order] if id_name else None
    training = TrainingSet(
        schema.used, rows[order], targets[order], n_classes, labels[order], n_jobs
    )
    return Layout(schema, target, kept[order], id_name, ids), training


def read_queries(X: Any, schema: Schema, owner: str) -> Table:
    """`X` as a table. Without names it must have the width of the training table."""
    table = as_table(X)
    if not (schema.named and table.named) and len(table.columns) != len(schema.fields):
        raise InputError(
            f"X has {len(table.columns)} features, but {owner} is expecting {len(schema.fields)} "
            "features as input. Without names, columns match by position."
        )
    return table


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

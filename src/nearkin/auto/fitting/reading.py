"""From what `fit` is given to a training set, with a warning for whatever is left out of it."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.fitting.structure import (
    AUTO,
    column_name,
    counting_time,
    settle_subject,
    settle_time,
)
from nearkin.auto.layout import Layout
from nearkin.auto.originals import Originals, name_of, read_groups
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.table import Schema, Table, Target, as_table, read_target
from nearkin.table.kinds.registry import asked_kinds
from nearkin.table.text import listed, quoted
from nearkin.table.worded_columns import free_texts, without_words
from nearkin.validation.duplicates import joined, leave_out_groups
from nearkin.validation.fingerprints import canonical_columns, canonical_order
from nearkin.vote.targets import read_sample_weight

_NAMED_ROWS = 5


class ColumnSettings(NamedTuple):
    """The estimator's settings that say what its columns are."""

    kinds: Any = None
    id_column: Any = None
    time_column: Any = AUTO
    group_column: Any = AUTO
    infer: Callable[[Table, Any], Schema] = Schema.infer


class KnownTarget(NamedTuple):
    """In the place of a `y` that has been read already."""

    target: Target
    values: np.ndarray


def read_training(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    task: str,
    settings: ColumnSettings,
    n_jobs: int | None,
    idle: Collection[str] = (),
) -> tuple[Layout, TrainingSet]:
    """Infer the columns' kinds from the rows that count, and put those rows in order.

    `idle` names the columns of free text that have proved useless.
    """
    table = _filled_table(X)
    target, values = y if isinstance(y, KnownTarget) else _read_target(y, task)
    labels, n_given = read_groups(groups), len(table)
    codes = None if labels is None else labels.group_codes()
    check_lengths(table, y=values, groups=codes)
    given = read_sample_weight(sample_weight, len(table))
    weights = np.ones(len(table)) if given is None else given / (given.max() or 1)
    kept = _rows_that_count(values, weights)
    if len(kept) < len(table):
        table, values, weights = table.take(kept), values[kept], weights[kept]
    if codes is not None and settings.group_column == AUTO:
        settings = settings._replace(group_column=None)

    schema, id_name, time_name, subject_name = _read_columns(table, settings, values)
    schema = without_words(schema, idle)
    rows, n_classes = schema.encode(table), 0 if target.classes is None else len(target.classes)
    targets = values.astype(np.int64) if n_classes else values
    columns = canonical_columns(rows, targets, np.array([c.column for c in schema.coordinates]))
    rows = rows.take(columns, axis=1)
    codes = None if codes is None else codes[kept]
    if subject_name and not schema.field(subject_name).used:  # so every query counts as a new one
        subjects = table.column(subject_name).group_codes()
        codes = subjects if codes is None else joined(codes, subjects)
    numbers = leave_out_groups(rows, targets, codes, None if given is None else weights)
    if not numbers.any():
        raise InputError(
            "The rows are all in one group or duplicates of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )

    order = canonical_order(rows, targets, numbers, weights)
    ids = np.array(table.column(id_name).texts(), object)[order] if id_name else None
    unit = None if given is None else float(weights[order].mean() * given.max())
    names = id_name, time_name, subject_name
    texts = {name: cells[order] for name, cells in free_texts(schema, table).items()}
    own = None if labels is None else labels.take(kept), None if given is None else given[kept]
    originals = replace(
        Originals.of(schema, table, subject_name, *own).take(order),
        n_given=n_given,
        weight_name=name_of(sample_weight),
        group_name=name_of(groups),
    )
    layout = Layout(schema, target, columns, kept[order], originals, ids, *names, unit, texts)
    parts = targets[order], n_classes, numbers[order], weights[order], n_jobs
    training = TrainingSet.of(rows[order], layout.coordinates, *parts)
    _warn_of_wild_targets(table, np.sort(order[training.wild]), values)
    return layout, training


def check_lengths(table: Table, **columns: Any) -> None:
    for name, column in columns.items():
        if column is not None and len(column) != len(table):
            raise InputError(f"X has {len(table):,} rows, but {name} has {len(column):,}.")


def _rows_that_count(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not weights.any():
        raise InputError("Every sample_weight is zero, which leaves no row to learn from.")
    kept = np.flatnonzero(~np.isnan(values) & (weights > 0))
    if len(kept) < 2:
        raise InputError("Only 1 sample has a target, and nothing can be learned from one row.")
    if unlabelled := int(np.isnan(values).sum()):
        warn(f"Left out for having no target: {counted(unlabelled, 'row')}.")
    return kept


def _read_columns(
    table: Table, settings: ColumnSettings, values: np.ndarray
) -> tuple[Schema, str | None, str | None, str | None]:
    """The schema, and the table's own names for the id, time and subject columns."""
    id_name = None if settings.id_column is None else column_name(table, settings.id_column)
    asked = asked_kinds(table, settings.kinds) | ({id_name: "identifier"} if id_name else {})
    asked = counting_time(table, settings.time_column) | asked
    schema = settings.infer(table, asked)
    time = settle_time(table, schema, settings.time_column)
    schema, subject = settle_subject(table, schema, settings.group_column, asked, time, values)
    if not schema.used:
        unused = listed([f"{field.name} ({field.kind})" for field in schema.fields])
        raise InputError(
            f"No column can be used to compare rows: {unused}. If one holds numbers or "
            "categories, give its kind.",
            remedy="kind",
        )
    return schema, id_name, time, subject


def _warn_of_wild_targets(table: Table, rows: np.ndarray, values: np.ndarray) -> None:
    if len(rows):
        places = [f"{values[row]:.7g} ({table.where(row)})" for row in rows[:_NAMED_ROWS]]
        warn(
            f"The target is far from all the others in {counted(len(rows), 'row')}: "
            f"{'; '.join(places)}{'; …' * (len(rows) > _NAMED_ROWS)}. If such a value is a slip or "
            "a code for missing, correct it or leave the cell empty."
        )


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


def flat_target(y: Any) -> Any:
    if y is None:
        raise InputError("y should be a 1d array of targets, but is None.")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    return y


def _read_target(y: Any, task: str) -> tuple[Target, np.ndarray]:
    target, values = read_target(flat_target(y), task)
    classes = target.classes
    amounts = classes is not None and classes.dtype.kind == "f" and (classes % 1).any()
    if amounts and 2 * len(target.field.levels) > len(values):
        raise InputError(
            f"The target {quoted(target.name)} holds continuous values, not class labels. Predict "
            "it by regression (AutoRegressor), or convert the labels to text.",
            remedy="task",
        )
    return target, values

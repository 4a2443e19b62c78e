"""Read what `fit` is given into an encoder and a training set.

Once `columns` has settled what each column is, this stores and encodes the rows, and puts them in
an order that does not depend on the table's. Whatever is left out gets a warning.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from nearkin.auto.columns import AUTO, ColumnSettings, column_name, read_columns
from nearkin.auto.encoder import Encoder
from nearkin.auto.exposure import Exposure, read_exposures
from nearkin.auto.layout import Layout
from nearkin.auto.strays import NO_STRAYS
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.plain.encoding import refuse_empty
from nearkin.table import (
    Schema,
    Table,
    Target,
    as_table,
    read_target,
)
from nearkin.table.kinds.field import Profile
from nearkin.table.kinds.registry import field_of
from nearkin.table.names import is_named_like_a_key
from nearkin.table.store import Cells, Store, group_keys
from nearkin.table.text import listed, quoted
from nearkin.table.worded_columns import without_words
from nearkin.validation.duplicates import (
    canonical_columns,
    canonical_order,
    joined,
    leave_out_groups,
)
from nearkin.validation.plan import Counted
from nearkin.vote.targets import names_of

WEIGHT_RANGE = 1e12  # times the lightest row, at most: the kernels sum weights in float32
_MOST_NAMED_ROWS = 5  # in a warning


class KnownTarget(NamedTuple):
    """A target that has been read and encoded already, to be given in the place of `y`."""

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
    device: str,
    useless: Collection[str] = (),
) -> tuple[Encoder, TrainingSet]:
    """The encoder and the training set of the rows that have a target and a weight.

    The `useless` columns of text or vectors are left out.
    """
    table = as_table(X)
    refuse_empty(table.shape)
    target, values = y if isinstance(y, KnownTarget) else _read_target(y, task)
    given = Counted.among(len(table), values, groups, sample_weight)
    if (exposure_name := column_name(table, settings.exposure_column)) is not None:
        field = field_of(Profile(table.column(exposure_name), table), "number")
        given = with_exposure(given, read_exposures(field, table.column(exposure_name)))
    _refuse_too_few(given)
    table, values = kept_rows(table, given), values[given.positions]
    targets = values if target.classes is None else values.astype(np.int64)
    heaviest = 1.0 if given.weights is None else given.weights.max()
    weights = np.ones(len(table)) if given.weights is None else given.weights / heaviest
    weights = weights.clip(min=1 / WEIGHT_RANGE)

    if groups is not None and np.array_equal(settings.group_column, AUTO):
        settings = settings._replace(group_column=None)
    schema, id_name, time_names, subject_names, monotonic = read_columns(
        table, settings, exposure_name, values
    )
    if monotonic and target.classes is not None and len(target.classes) != 2:
        raise InputError(
            f"Monotone columns are for a value or for two classes, and {quoted(target.name)} has "
            f"{counted(len(target.classes), 'class', 'classes')}.",
            remedy="task",
        )
    subject_name = subject_names[0] if len(subject_names) == 1 else None
    schema = without_words(schema, useless)
    store = read_store(schema, table, given, id_name, subject_name)
    rows = store.cells.encode(schema)

    # Columns and rows are sorted by their contents, so that their order changes no model.
    owners = np.array([coordinate.column for coordinate in schema.coordinates])
    columns = canonical_columns(rows.matrix, targets, owners)
    rows, codes = rows.reordered(columns), _group_codes(schema, table, given, subject_name)
    coordinates = [schema.coordinates[column] for column in columns]
    layout, strays = Layout.of(coordinates, rows.matrix, time_names, subject_names), NO_STRAYS
    if time_names:
        strays = strays.with_rows(np.zeros(0), layout.times(rows.matrix), given.positions)
        warn_of_strays(table, time_names, np.flatnonzero(np.isin(given.positions, strays.numbers)))
        rows = strays.hidden(rows, given.positions, layout)
    weighted = None if given.weights is None else weights
    left_out = leave_out_groups(rows.matrix, targets, codes, weighted)
    _refuse_one_group(left_out)
    order = canonical_order(rows.matrix, targets, left_out, weights)
    store, rows, weights = store.take(order), rows[order], weights[order]

    encoder = Encoder(
        schema,
        target,
        columns,
        store,
        n_learned=len(store),
        id_name=id_name,
        time_names=time_names,
        subject_names=subject_names,
        layout=layout,
        strays=strays,
        weight_unit=None if given.weights is None else float(weights.mean() * heaviest),
        weight_name=next(iter(names_of(sample_weight)), None),
        group_name=next(iter(names_of(groups)), None),
        numbered_by=_numbering_column(schema, table),
        exposure=_exposure(schema, columns, exposure_name, rows.matrix, weights),
        monotonic=monotonic,
    )
    training = encoder.training_set(rows, targets[order], left_out[order], weights, n_jobs)
    _warn_of_outlying_targets(table, np.sort(order[training.outlying]), values)
    return encoder, replace(training, device=device)


# The rows.


def kept_rows(table: Table, given: Counted) -> Table:
    """The rows that count, with a warning for the others."""
    for note in given.notes:
        warn(note)
    return table.take(given.positions) if len(given.positions) < len(table) else table


def with_exposure(given: Counted, exposures: np.ndarray | None) -> Counted:
    """Without the rows whose exposure is 0 or unknown, since they show no rate."""
    if exposures is None:
        return given
    return given.where(exposures[given.positions] > 0, "Left out for having no exposure")


def read_store(
    schema: Schema, table: Table, given: Counted, id_name: str | None, subject_name: str | None
) -> Store:
    """The store of a table that holds just the `kept_rows`."""
    # A subject column that is used is among the cells, and needs no keys.
    is_unused = subject_name and not schema.field(subject_name).used
    subjects = schema.find(table, subject_name) if is_unused else None
    return Store(
        Cells.read(schema, table, id_name),
        given.n_given,
        given.positions,
        given.weights,
        group_keys(given.groups),
        group_keys(subjects),
    )


def warn_of_strays(table: Table, time_names: Sequence[str], rows: np.ndarray) -> None:
    """Name the first few of these rows, whose times may be slips."""
    if len(rows):
        shown = rows[:_MOST_NAMED_ROWS]
        cells = zip(*(table.column(name).take(shown).texts() for name in time_names), strict=True)
        places = (
            f"{quoted(' '.join(own))} ({table.where(x)})"
            for own, x in zip(cells, shown, strict=True)
        )
        warn(
            f"The time in {listed(time_names)} is far from all the others, and so counts as a gap, "
            f"in {counted(len(rows), 'row')}: {'; '.join(places)}. Correct it if it is a slip."
        )


def _group_codes(
    schema: Schema, table: Table, given: Counted, subject_name: str | None
) -> np.ndarray | None:
    """A number for each row, shared by those that the user's groups or an unused subject join."""
    codes = None if given.groups is None else given.groups.group_codes()
    if not subject_name or schema.field(subject_name).used:
        return codes
    # The model cannot recognise such a subject, so every query counts as a new one.
    subjects = table.column(subject_name).group_codes()
    return subjects if codes is None else joined(codes, subjects)


def _refuse_too_few(given: Counted) -> None:
    """Refuse a table in which fewer than two rows count."""
    if not len(given.positions):
        raise InputError("Every row with a target has a weight or an exposure of zero.")
    if len(given.positions) < 2:
        raise InputError("Only 1 sample has a target, and nothing can be learned from one row.")


def _refuse_one_group(groups: np.ndarray) -> None:
    """Refuse rows that could only be left out all together."""
    if not groups.any():
        raise InputError(
            "The rows are all in one group or duplicates of each other, so none can be left out to "
            "choose the settings. Give more rows, or groups with more than one value."
        )


# The target.


def flat_target(y: Any) -> Any:
    """`y`, after the error for None and the warning for a column that scikit-learn expects."""
    if y is None:
        raise InputError("y should be a 1d array of targets, but is None.")
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected; it is flattened."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
    return y


def _read_target(y: Any, task: str) -> tuple[Target, np.ndarray]:
    """The target and its encoded values. Amounts are refused as class labels."""
    target, values = read_target(flat_target(y), task)
    classes = target.classes
    has_fractions = classes is not None and classes.dtype.kind == "f" and (classes % 1).any()
    if has_fractions and 2 * len(target.field.levels) > len(values):
        raise InputError(
            f"The target {quoted(target.name)} holds continuous values, not class labels. Predict "
            "it by regression (AutoRegressor), or convert the labels to text.",
            remedy="task",
        )
    return target, values


def _warn_of_outlying_targets(table: Table, rows: np.ndarray, values: np.ndarray) -> None:
    """Name the first few of these rows, whose targets may be slips."""
    if len(rows):
        places = [f"{values[row]:.7g} ({table.where(row)})" for row in rows[:_MOST_NAMED_ROWS]]
        more = "; …" if len(rows) > _MOST_NAMED_ROWS else ""
        warn(
            f"The target is far from all the others in {counted(len(rows), 'row')}: "
            f"{'; '.join(places)}{more}. If such a value is a slip or a code for missing, correct "
            "it or leave the cell empty."
        )


# The columns.


def _numbering_column(schema: Schema, table: Table) -> str | None:
    """A column whose values could be mistaken for row numbers, even if it was set aside."""
    counters = (f.name for f in schema.fields if f.kind == "identifier" and f.holds == "integer")
    return next(chain(counters, filter(is_named_like_a_key, table.source.names)), None)


def _exposure(
    schema: Schema, columns: np.ndarray, name: str | None, rows: np.ndarray, weights: np.ndarray
) -> Exposure | None:
    """The exposure among rows whose coordinates are the schema's in the order of `columns`."""
    if name is None:
        return None
    if len(schema.used) == 1:
        raise InputError(f"No column but the exposure, {quoted(name)}, is left to compare rows by.")
    coordinate = [schema.coordinates[column].name for column in columns].index(name)
    return Exposure(coordinate, float(np.average(rows[:, coordinate], weights=weights)))

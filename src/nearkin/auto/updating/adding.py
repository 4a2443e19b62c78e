"""`partial_fit`: store labelled rows under the parameters as they are.

Each row is predicted before it is stored (prequential evaluation, or test-then-train). Its residual
is therefore an honest one, which keeps the calibration up to date and shows when the error drifts.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.auto.calibration import Calibration, CalibrationSet
from nearkin.auto.encoder import Encoder
from nearkin.auto.estimates import Estimates, concatenate, take
from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.auto.reading import (
    WEIGHT_RANGE,
    flat_target,
    kept_rows,
    read_store,
    warn_of_strays,
    with_exposure,
)
from nearkin.auto.training_set import TrainingSet
from nearkin.core.display import counted
from nearkin.core.errors import InputError, warn
from nearkin.core.threads import spans
from nearkin.table import Field, OrderedField, Schema, Table
from nearkin.table.encoded import Encoded
from nearkin.table.frames import as_column
from nearkin.table.kinds.field import ASKED, Profile
from nearkin.table.kinds.free_text import FreeTextField
from nearkin.table.kinds.unused import ConstantField
from nearkin.table.kinds.vector import VectorField
from nearkin.table.parse.gaps import is_gap_word, value_gaps
from nearkin.table.store import NO_GROUP, Store
from nearkin.table.table import spelled
from nearkin.table.text import fold, listed, quoted
from nearkin.validation.duplicates import RowFinder, fingerprints, joined
from nearkin.validation.plan import Counted

_LARGE_BATCH = 0.05  # of the stored rows
_SAMPLED_ROWS = 20_000  # of the stored ones, which show whether equal rows occur by chance

_FEWEST_FOR_DRIFT = 10  # rows
_DRIFT_RATIO = 1.15  # times the error at fit; less is not worth a new fit
_DRIFT_EVIDENCE = 3.0  # standard errors. The test is made after every batch, so it must be strict.
_OUTGROWN = 3  # times the rows that were learned from

_RELEARN = "It is time to relearn."
_UNCHANGED = "The model is unchanged."


class _Batch(NamedTuple):
    """The new rows, encoded, and the encoder that has stored them after the old ones."""

    encoder: Encoder
    rows: Encoded
    targets: np.ndarray
    weights: np.ndarray


def with_rows(fitted: Fitted, X: Any, y: Any, groups: Any, sample_weight: Any) -> Fitted:
    """The model with these rows too. Those with no target or no weight only use up a number."""
    encoder, rows, targets, weights = _read_batch(fitted, X, y, groups, sample_weight)
    before = replace(fitted, encoder=encoder)
    if not len(rows):
        return before
    group_numbers, partners = _join_groups(fitted.training, encoder.store, rows.matrix)
    grown = fitted.extended(encoder, rows, targets, weights, group_numbers)
    grown = _recalibrated(before, grown, rows, partners)
    _warn_of_growth(encoder.n_learned, len(fitted.training), len(grown.training))
    old_target, target = fitted.encoder.target, encoder.target
    if target is old_target:
        return grown
    # New classes were numbered after the old ones, and now take their sorted places.
    return grown.with_target(*target.sorted_like(old_target, target.field.levels))


# Reading and checking the batch.


def _read_batch(fitted: Fitted, X: Any, y: Any, groups: Any, sample_weight: Any) -> _Batch:
    """Read the rows that count as the training table was read, with their new levels."""
    old, table, labels = fitted.encoder, fitted.table(X), as_column(flat_target(y))
    given = Counted.among(len(table), old.target.encode(labels), groups, sample_weight)
    given = with_exposure(given, old.exposures(table))
    _warn_of_absent_arguments(old.store, given)
    table, labels = kept_rows(table, given), labels.take(given.positions)

    schema, target = old.schema.extended(table), old.target.extended(labels)
    added = read_store(schema, table, given, old.id_name, old.keyed_subject)
    rows, targets = added.cells.encode(schema).reordered(old.columns), target.encode(labels)
    _check_ordered_levels(schema, table)
    _check_new_ids(old, table)
    _warn_of_unstored_columns(old, table)
    _warn_of_repeats(fitted, table, rows.matrix, targets)
    if new_classes := target.field.levels[len(old.target.field.levels) :]:
        if old.monotonic:
            raise InputError(
                f"Monotone columns are for two classes, so the model cannot take in "
                f"{listed(new_classes)} as well. {_UNCHANGED}"
            )
        warn(f"New among the classes: {listed(new_classes)}.")

    store, strays = old.store.extended(added), old.strays
    if old.time_names:
        numbers, times = store.row_numbers[len(old.store) :], old.layout.times(rows.matrix)
        strays = strays.with_rows(fitted.training.times, times, numbers)
        warn_of_strays(table, old.time_names, np.flatnonzero(np.isin(numbers, strays.numbers)))
        rows = strays.hidden(rows, numbers, old.layout)
    encoder = replace(
        old,
        schema=schema,
        target=target,
        store=store,
        strays=strays,
        weight_unit=old.weight_unit or (None if given.weights is None else 1.0),
    )
    targets = targets if target.classes is None else targets.astype(np.int64)
    weights = np.ones(len(table)) if given.weights is None else given.weights
    return _Batch(encoder, rows, targets, _scaled_weights(weights, old.weight_unit or 1.0))


def _scaled_weights(weights: np.ndarray, unit: float) -> np.ndarray:
    """Sample weights on the training set's scale, where `unit` is 1."""
    with np.errstate(over="ignore"):
        scaled = weights / unit
    if (scaled > WEIGHT_RANGE).any():
        raise InputError(
            f"A sample_weight of {weights.max():g} is too far from those of the stored rows, whose "
            f"mean was {unit:g}. Give the new rows weights on the same scale."
        )
    return scaled.clip(min=1 / WEIGHT_RANGE)


def _warn_of_absent_arguments(store: Store, given: Counted) -> None:
    """Warn if the stored rows came with groups or weights, and the new ones without."""
    if store.groups is not None and given.groups is None:
        warn("The stored rows have groups and the new ones do not, so each is one by itself.")
    if store.weights is not None and given.weights is None:
        warn("The stored rows have weights and the new ones do not, so each has the weight 1.")


def _check_ordered_levels(schema: Schema, table: Table) -> None:
    """Name new levels of ordered columns. They get ranks on relearning, unless those were given."""
    for field, column in schema.paired(table):
        if isinstance(field, OrderedField) and (unseen := field.unseen(column)).any():
            fault = f"is not among that column's levels ({listed(field.levels)})"
            if field.declared and field.reason.startswith(ASKED):
                column.excuse(unseen, fault)
            else:
                column.remark(unseen, f"{fault}, so it is a gap until relearning", "relearn")


def _check_new_ids(encoder: Encoder, table: Table) -> None:
    """Refuse a row that has no identifier of its own, since it could not be forgotten."""
    if not encoder.id_name:
        return
    column = encoder.schema.find(table, encoder.id_name)
    if column is None:
        raise InputError(
            f"{table.source.name or 'The table'} has no column {quoted(encoder.id_name)}, which "
            f"names the model's rows. {_UNCHANGED}"
        )
    ids = [(text or "").strip() for text in column.texts()]
    stored = pc.utf8_trim_whitespace(encoder.store.cells[encoder.id_name].dictionary)
    taken = set(stored.filter(pc.is_in(stored, pa.array(ids, stored.type))).to_pylist())
    for row, text in enumerate(ids):
        if not text:
            raise InputError(f"{column.where(row)} is empty, but must name the row. {_UNCHANGED}")
        if text in taken:
            fault = "already names another row. To replace that one, forget it first."
            raise column.refuse(row, f"{fault} {_UNCHANGED}")
        taken.add(text)


def _warn_of_unstored_columns(encoder: Encoder, table: Table) -> None:
    """Name each column that `fit` left out, but that might be of use with more rows.

    Its cells are not stored, so learning again cannot bring it back.
    """
    for field in encoder.schema.fields:
        if field.used or field.reason.startswith(ASKED) or field.name == encoder.id_name:
            continue
        column = encoder.schema.find(table, field.name)
        if column is not None and _may_help(field, Profile(column, table)):
            warn(
                f"Column {quoted(field.name)} was left out at fit ({field.reason}), so its cells "
                "are not stored and relearning cannot use it. It may help with the new rows: to "
                "find out, fit on the whole table."
            )


def _may_help(field: Field, profile: Profile) -> bool:
    """Whether an unused column might help now: if it is text, or its new values vary and repeat."""
    if isinstance(field, FreeTextField | VectorField):
        return not value_gaps(profile.column.trimmed).all()
    values, positions = profile.column.distinct()
    cells = {fold(spelled(value)) for value in values}
    varies = sum(not is_gap_word(cell) for cell in cells) > 1
    repeats = 2 * len(values) <= (positions >= 0).sum()
    return varies and (repeats or isinstance(field, ConstantField))


def _warn_of_repeats(fitted: Fitted, table: Table, rows: np.ndarray, targets: np.ndarray) -> None:
    """Name the rows that are stored already, as they are when one file is added twice."""
    stored = fitted.training
    candidates = np.flatnonzero(np.isin(stored.fingerprints, fingerprints(rows)))
    if not len(candidates):
        return
    labelled = np.column_stack([stored.rows[candidates], stored.targets[candidates]])
    found = RowFinder(labelled)(np.column_stack([rows, targets]))
    repeats = np.flatnonzero(found >= 0)
    by_chance = _repeats_naturally(stored) and (len(repeats) < len(rows) or len(rows) == 1)
    if len(repeats) and not by_chance:
        number = fitted.encoder.row_numbers[candidates[found[repeats[0]]]]
        warn(
            f"{counted(len(repeats), 'new row')} of {len(rows):,} had been stored already, and now "
            f"vote twice: {table.where(int(repeats[0]))} equals row {number}."
        )


# The groups of rows that are left out together.


def _join_groups(
    training: TrainingSet, store: Store, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, its group's number and its *partner*: an old row of that group, or -1.

    A row joins those with the same key, and its duplicates unless equal rows occur by chance.
    `store` has the new rows after the old ones, and `training` has only the old.
    """
    n_new, n_old = len(rows), len(training)
    keyed = (keys for keys in (store.groups, store.subjects) if keys is not None)
    links = [_link(keys[:n_old], keys[n_old:]) for keys in keyed]
    codes, equals = _link(training.fingerprints.view(np.int64), fingerprints(rows).view(np.int64))
    has_duplicates = (equals >= 0).any() or len(np.unique(codes)) < n_new
    if has_duplicates and not _repeats_naturally(training):
        links.append((codes, equals))

    # New rows that any link joins are one component, and share the partner that any of them has.
    components, partners = np.arange(n_new), np.full(n_new, -1)
    for codes, found in links:
        components, partners = joined(components, codes), np.maximum(partners, found)
    shared = np.full(n_new, -1)
    np.maximum.at(shared, components, partners)
    partners = shared[components]
    new_groups = training.groups.max() + 1 + components
    return np.where(partners < 0, new_groups, training.groups[partners]), partners


def _link(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each new key, a code that equal ones share, and the position of an old equal or -1."""
    keys, codes = np.unique(new, return_inverse=True)
    hits, found = np.flatnonzero(np.isin(old, keys[keys != NO_GROUP])), np.full(len(keys), -1)
    found[keys.searchsorted(old[hits])] = hits
    return np.where(new == NO_GROUP, len(keys) + np.arange(len(new)), codes), found[codes]


def _repeats_naturally(training: TrainingSet) -> bool:
    """Whether equal rows occur by chance, as `fit` found if it left some in different groups."""
    prints, groups = training.fingerprints[:_SAMPLED_ROWS], training.groups[:_SAMPLED_ROWS]
    order = np.argsort(prints)
    return bool(((np.diff(prints[order]) == 0) & (np.diff(groups[order]) != 0)).any())


# Calibration and drift.


def _recalibrated(before: Fitted, grown: Fitted, rows: Encoded, partners: np.ndarray) -> Fitted:
    """`grown`, with each new row among the calibration rows of the model that would predict it."""
    n_old, models = len(before.training), dict(grown.models)
    scheme_of = {model: scheme for scheme, model in before.models.items()}
    for model, own in before.routed(rows):
        scheme, positions = scheme_of[model], n_old + own
        after = models[scheme]
        added = after.training.take(positions)
        estimates = _left_out_estimates(model, rows[own], partners[own], before.batch_size)
        calibration = model.calibration.with_losses(added.losses(estimates.values))
        _warn_of_drift(calibration, added)
        # A large batch changes the model, so its residuals are taken in the changed one. But later
        # rows must not be predicted from each other.
        if scheme != "later" and len(rows) > _LARGE_BATCH * n_old:
            estimates = _left_out_estimates(after, rows[own], positions, before.batch_size)
        calibration = calibration.extended(CalibrationSet.of_added(added, estimates))
        models[scheme] = replace(after, calibration=calibration)
    return replace(grown, models=models)


def _left_out_estimates(
    model: Model, rows: Encoded, partners: np.ndarray, batch_size: int
) -> Estimates:
    """The estimate for each row without the group of its partner, as in cross-validation."""
    alone, linked = np.flatnonzero(partners < 0), np.flatnonzero(partners >= 0)
    parts = [model.estimate(rows[alone[span]]) for span in spans(len(alone), batch_size)]
    for span in spans(len(linked), batch_size):
        parts.append(model.estimate(rows[linked[span]], partners[linked[span]]))
    return take(concatenate(parts), np.argsort(np.append(alone, linked)))


def _warn_of_drift(calibration: Calibration, batch: TrainingSet) -> None:
    """Warn if the error on the batch, or else on all the recent rows, is above that at fit."""
    unit = batch.task.unit
    loss_at_fit = (calibration.error / unit) ** 2
    for losses in (calibration.recent_losses[-len(batch) :], calibration.recent_losses):
        if _have_risen(losses, loss_at_fit, len(calibration.scores)):
            name, error = batch.task.error_name, np.sqrt(losses.mean()) * unit
            warn(
                f"The error has drifted: the {name} on the last {counted(len(losses), 'row')} "
                f"added is {error:.3g}, against {calibration.error:.3g} at fit. {_RELEARN}",
                "relearn",
            )
            return


def _have_risen(losses: np.ndarray, loss_at_fit: float, n_at_fit: int) -> bool:
    """Whether the mean loss is well above that at fit, by a one-sided two-sample z-test.

    The spread of the losses at fit is not kept. It is taken to be that of these, in proportion.
    """
    if len(losses) < _FEWEST_FOR_DRIFT:
        return False
    mean = float(losses.mean())
    if mean <= max(_DRIFT_RATIO**2 * loss_at_fit, 1e-12):
        return False
    variance_share = 1 / len(losses) + (loss_at_fit / mean) ** 2 / n_at_fit
    standard_error = losses.std(ddof=1) * np.sqrt(variance_share)
    return bool(mean - loss_at_fit > _DRIFT_EVIDENCE * standard_error)


def _warn_of_growth(n_learned: int, n_before: int, n_after: int) -> None:
    """Warn once, when the table has outgrown the rows that the parameters were learned from."""
    if n_before < _OUTGROWN * n_learned <= n_after:
        warn(
            f"The model learned from {n_learned:,} rows, and now has {n_after:,}. {_RELEARN}",
            "relearn",
        )

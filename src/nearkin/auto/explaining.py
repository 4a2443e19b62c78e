"""The adapter between a fitted Auto model and the package `explain`, which words the answers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nearkin.auto.assessment import Queries
from nearkin.auto.calibration import interval_levels
from nearkin.auto.counterfactuals import CounterfactualSearch
from nearkin.auto.encoder import Encoder
from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.forecaster import LaterReferenceSet
from nearkin.auto.model import Model
from nearkin.core import progress
from nearkin.core.display import cell
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.core.threads import spans
from nearkin.explain.answers import Deferred, PastValue
from nearkin.explain.protocols import StoredRows
from nearkin.explain.reasons import (
    NOBODY,
    PermutationSampler,
    Reasoner,
    typical_cells,
    with_reasons,
)
from nearkin.explain.result import Explanation
from nearkin.explain.votes import explain_votes
from nearkin.table import as_table
from nearkin.table.encoded import Encoded
from nearkin.table.frames import few_rows
from nearkin.table.kinds.free_text import TextField
from nearkin.table.kinds.place import PlaceField
from nearkin.table.table import spelled
from nearkin.table.text import listed, quoted
from nearkin.table.worded_columns import free_texts
from nearkin.validation.duplicates import equal_rows

_DRAWN_LEVELS = (np.arange(50) + 0.5) / 50


class Explainer:
    """Explains the answers of one `Fitted`, and keeps its typical rows from call to call."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.counterfactuals = CounterfactualSearch(fitted)

    @property
    def stored(self) -> StoredRows:
        return self._reasoners[self.fitted.main].stored

    def explain(
        self, X: Any, limit: int, label: Any, coverage: float, training: bool, to: Any, fixed: Any
    ) -> Explanation:
        rows, encoder = self.fitted.encode(X), self.fitted.encoder
        # A frame of one row becomes a table four times as fast by way of its cells.
        few = isinstance(X, pd.DataFrame) and few_rows(X)
        table = as_table([dict(zip(X.columns, few[2][0], strict=True))] if few else X)
        cells, unseen = _cells(encoder, rows.matrix, free_texts(encoder.schema, table)), {}
        for field, column in encoder.schema.paired(table):
            # A new level has no code to be decoded from.
            if None in cells[field.name] and len(new := np.flatnonzero(field.unseen(column))):
                unseen[field.name] = set(new.tolist())
                for row, text in zip(new, column.take(new).texts(), strict=True):
                    cells[field.name][row] = text
        queries = Queries(encoder, cells, unseen, self.fitted.matches(rows), training)
        names = encoder.schema.find(table, encoder.id_name)
        ids = None if names is None else names.texts()
        explanation = self._explanation(rows, queries, ids, limit, label, coverage)
        if to is None and fixed is None:
            return explanation
        labels = explanation.classes or []
        decisions = np.array([labels.index(x.prediction) for x in explanation if labels], np.int64)
        pairs = zip(explanation, self.counterfactuals.find(rows, to, fixed, decisions), strict=True)
        return replace(explanation, answers=[replace(x, counterfactual=own) for x, own in pairs])

    def explain_stored(
        self, positions: np.ndarray, limit: int, label: Any, coverage: float
    ) -> Explanation:
        encoder, rows = self.fitted.encoder, self.fitted.training.encoded[positions]
        queries = Queries(
            encoder, _stored_cells(self.fitted, positions), {}, positions, left_out=True
        )
        ids = None if encoder.ids is None else encoder.ids[positions].tolist()
        return self._explanation(rows, queries, ids, limit, label, coverage)

    def reasons(self, X: Any, label: Any, training: bool) -> pd.DataFrame:
        fitted, asked = self.fitted, self._class(label)
        rows, names = fitted.encode(X), [field.name for field in fitted.encoder.schema.used]
        without = fitted.matches(rows) if training else np.full(len(rows), NOBODY)
        reasons = np.zeros((len(rows), len(names)))
        with progress.task("Finding reasons", len(rows)) as advance:
            for model, routed in self._routes(rows, without):
                reasoner = self._reasoners[model]
                for span in spans(len(routed), 1 + fitted.batch_size // reasoner.cost):
                    at = routed[span]
                    estimates = _estimates(model, rows[at], without[at])
                    values = model.training.task.in_units(estimates.values)
                    parts = reasoner.reasons(rows[at], values, without[at])[1]
                    outputs = fitted.rule.decide(values) if asked is None else asked
                    reasons[at] = parts[np.arange(len(at)), :, outputs]
                    advance(len(at))
        return pd.DataFrame(reasons, X.index if isinstance(X, pd.DataFrame) else None, names)

    @cached_property
    def _reasoners(self) -> dict[Model, Reasoner]:
        return {model: _reasoner(self.fitted, model) for model in self.fitted.models.values()}

    @cached_property
    def _typical(self) -> Deferred[Any]:
        return Deferred(partial(typical_cells, self.stored))

    def _routes(self, rows: Encoded, without: np.ndarray) -> Iterator[tuple[Model, np.ndarray]]:
        """Each model with its rows, which are all new or all left out."""
        new, own = np.flatnonzero(without == NOBODY), np.flatnonzero(without != NOBODY)
        if len(new) or not len(own):
            yield from ((model, new[at]) for model, at in self.fitted.routed(rows[new]))
        if len(own):
            yield self.fitted.main, own

    def _explanation(
        self,
        rows: Encoded,
        queries: Queries,
        ids: list[Any] | None,
        limit: int,
        label: Any,
        coverage: float,
    ) -> Explanation:
        without = queries.equal if queries.left_out else np.full(len(rows), NOBODY)
        asked, labels, answers = self._class(label), self.stored.labels, {}
        for model, at in self._routes(rows, without):
            reasoner, own, left_out = self._reasoners[model], rows[at], without[at]
            estimates, reference = _estimates(model, own, left_out), model.reference
            if (left_out == NOBODY).all():
                points, votes = model.points(own), model.shares(own)
            else:
                points, votes = reference.index.rows[left_out], reference.shares_training(left_out)
            estimate = model.training.task.reported(estimates.values)
            explanation = explain_votes(
                reasoner.stored,
                {name: [cells[row] for row in at] for name, cells in queries.cells.items()},
                points,
                votes,
                estimate,
                corrected=True,
                beyond=queries.beyond(model, own),
                hidden=partial(_hidden_distances, model, own) if model.training.offset else None,
                limit=limit,
            )
            bounds = _bounds(self.fitted, model, own, estimates, coverage)
            pasts = _pasts(self.fitted, model, own)
            notes = queries.warnings(model, own, at, estimates)
            for place, (row, bare) in enumerate(zip(at.tolist(), explanation, strict=True)):
                answer = replace(
                    bare,
                    row=row,
                    id=ids and ids[row],
                    label=labels and (bare.prediction if asked is None else labels[asked]),
                    training_row=queries.training_row(row),
                    notes=notes[place],
                    **bounds[place],
                    **pasts[place],
                )
                query = own[[place]], points[place], left_out[place]
                answers[row] = with_reasons(answer, reasoner, *query, limit)
        in_order = [answers[row] for row in range(len(rows))]
        return replace(explanation, answers=in_order, coverage=coverage, _typical=self._typical)

    def _class(self, label: Any) -> int | None:
        """The class to explain. None stands for each row's prediction."""
        labels = self.stored.labels
        if label is None:
            return self.stored.of_interest
        if labels is None:
            raise InputError("This model predicts a number, so it has no class to explain.")
        if label in labels:
            return labels.index(label)
        texts, text = [spelled(x).casefold() for x in labels], spelled(label).strip().casefold()
        if text not in texts:
            raise InputError(f"There is no class {quoted(label)}, only {listed(labels, 10)}.")
        return texts.index(text)


def _reasoner(fitted: Fitted, model: Model) -> Reasoner:
    """One model as `explain` sees it: its stored rows, and a black box that estimates."""
    encoder, training = fitted.encoder, model.training
    columns = np.array([coordinate.column for coordinate in encoder.coordinates])
    count = len(encoder.schema.used)
    axis_shares = np.zeros((count, len(model.reference.axis_shares)))
    np.add.at(axis_shares, columns, model.reference.axis_shares.T)
    stored = StoredRows(
        index=model.reference.index,
        targets=training.targets,
        classes=encoder.target.classes,
        encode=lambda X: model.points(fitted.encode(X)),
        decode=partial(_stored_cells, fitted),
        axis_shares=axis_shares.T,
        rule=fitted.rule,
        weights=None if encoder.weight_unit is None else training.weights,
        row_numbers=encoder.row_numbers,
        n_given=encoder.store.n_given,
        ids=encoder.ids,
        id_name=encoder.id_name,
        target_name=encoder.target.name,
        categories=frozenset(field.name for field in encoder.schema.used if field.levels),
        places=_places(encoder),
        beyond=lambda X: model.distance_beyond(fitted.encode(X)),
        words={
            f.name: f.vocabulary.telling_words
            for f in encoder.schema.used
            if isinstance(f, TextField)
        },
        required_names=tuple(field.name for field in encoder.schema.used if encoder.schema.named),
    )

    def estimate(rows: Encoded, without: np.ndarray) -> np.ndarray:
        """Estimate each distinct row once: many are asked for twice, such as a path's end."""
        _, first, places = np.unique(
            equal_rows(np.column_stack([rows.matrix, without])), True, True
        )
        left_out = None if without[0] == NOBODY else without[first]
        return training.task.in_units(model.estimate(rows[first], left_out).values)[places]

    sampler = PermutationSampler(columns, np.bincount(columns, _influences(model), count))
    return Reasoner(
        stored, training.encoded, training.groups, estimate, sampler, model.hidden_distances
    )


def _influences(model: Model) -> np.ndarray:
    """The coordinates' weights, in which those that act outside the metric count as the heaviest.

    Light columns share one effect, so a store's size would otherwise be put down to the weather.
    """
    weights, training = model.column_weights.copy(), model.training
    if training.exposure:
        weights[training.exposure.coordinate] = weights.max()
    if training.offset:
        weights[training.offset.coordinates] = weights.max()
    if isinstance(model.reference, LaterReferenceSet):
        weights[np.append(training.layout.time, training.layout.subject)] = weights.max()
    return weights


def _places(encoder: Encoder) -> tuple[tuple[str, str], ...]:
    """The names of each latitude and its longitude."""
    halves = (field for field in encoder.schema.used if isinstance(field, PlaceField))
    return tuple((field.name, field.longitude) for field in halves if field.longitude)


def _stored_cells(fitted: Fitted, positions: np.ndarray) -> dict[str, list[Any]]:
    texts = {name: cells[positions] for name, cells in fitted.encoder.texts.items()}
    return _cells(fitted.encoder, fitted.training.rows[positions], texts)


def _cells(
    encoder: Encoder, rows: np.ndarray, texts: dict[str, np.ndarray]
) -> dict[str, list[Any]]:
    """Encoded rows by input column, with each half of a place in its own."""
    cells = encoder.decode(rows) | {name: own.tolist() for name, own in texts.items()}
    for latitude, longitude in _places(encoder):
        pairs = [pair or (None, None) for pair in cells[latitude]]
        cells[latitude], cells[longitude] = ([pair[half] for pair in pairs] for half in (0, 1))
    return cells


def _hidden_distances(model: Model, rows: Encoded, query: int, stored: np.ndarray) -> np.ndarray:
    return model.hidden_distances(rows[[query]], stored)


def _estimates(model: Model, rows: Encoded, without: np.ndarray) -> Estimates:
    """For rows that are all new, or else all stored and left out."""
    new = (without == NOBODY).all()
    return model.estimate(rows) if new else model.estimate_training(without)


def _bounds(
    fitted: Fitted, model: Model, rows: Encoded, estimates: Estimates, coverage: float
) -> list[dict[str, Any]]:
    """Each row's set, or its interval and its distribution, as fields of its answer."""
    if (classes := fitted.encoder.target.classes) is not None:
        sets = fitted.bounds(model, rows, estimates, coverage)
        return [{"prediction_set": plain_values(classes[chosen])} for chosen in sets]
    levels = np.append(interval_levels(coverage), _DRAWN_LEVELS)
    lines = model.quantiles(rows, estimates, levels).tolist()
    return [{"interval": (low, high), "outcome_sample": drawn} for low, high, *drawn in lines]


def _pasts(fitted: Fitted, model: Model, rows: Encoded) -> list[dict[str, Any]]:
    """Each later row's own past and the forecast from it, as fields of its answer."""
    reference, encoder, training = model.reference, fitted.encoder, model.training
    if not isinstance(reference, LaterReferenceSet) or not fitted.plan.has_one_row_per_period:
        return [{} for _ in range(len(rows))]
    history, classes = reference.history, encoder.target.classes
    whose = (
        f"this {' and '.join(encoder.subject_names)}" if history.past.by_subject else "this series"
    )
    fields: list[dict[str, Any]] = [{"past": []} for _ in range(len(rows))]
    for season in (1, *history.past.combinations[0].seasons):
        when = (
            "at its latest"
            if season == 1
            else encoder.layout.phrase(history.past.clock.step, season)
        )
        earlier = history.earlier_rows(rows.matrix, season)
        cells, targets = encoder.decode(training.rows[earlier]), training.targets[earlier]
        values = plain_values(targets if classes is None else classes[targets])
        for place in np.flatnonzero(earlier >= 0).tolist():
            time = " ".join(cell(cells[name][place], 30) for name in encoder.time_names)
            number = int(encoder.row_numbers[earlier[place]])
            fields[place]["past"].append(PastValue(f"{whose}, {when}", values[place], time, number))
    if history.past.has_obvious_answer:
        rates, none = reference.standard(history.states(rows).starts)[:, None], np.zeros(len(rows))
        starts = training.exposed_estimates(rows, Estimates(rates, rates, none, none, none)).values
        for own, start in zip(fields, training.task.reported(starts).tolist(), strict=True):
            own["start"] = start
    return fields

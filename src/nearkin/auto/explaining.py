"""Hand a fitted model's votes and estimates to the explanation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from nearkin.auto.cautions import Cautions
from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.layout import Layout
from nearkin.auto.model import Model
from nearkin.core import progress
from nearkin.core.errors import InputError
from nearkin.core.threads import spans
from nearkin.explain.answers import Deferred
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
from nearkin.table.frames import few_rows
from nearkin.table.kinds.free_text import TextField
from nearkin.table.kinds.place import PlaceField
from nearkin.table.table import spelled
from nearkin.table.text import listed, quoted
from nearkin.table.worded_columns import free_texts
from nearkin.validation.duplicates import equal_rows


class Explainer:
    """Explains the answers of one `Fitted`, and keeps its typical rows from call to call."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    @property
    def stored(self) -> StoredRows:
        return self._reasoners[self.fitted.main].stored

    def explain(
        self, X: Any, limit: int, label: Any, coverage: float, training: bool
    ) -> Explanation:
        rows, layout = self.fitted.encode(X), self.fitted.layout
        # A frame of one row becomes a table four times as fast by way of its cells.
        few = isinstance(X, pd.DataFrame) and few_rows(X)
        table = as_table([dict(zip(X.columns, few[2][0], strict=True))] if few else X)
        cells, unseen = _cells(layout, rows, free_texts(layout.schema, table)), {}
        for field, column in layout.schema.paired(table):
            # A new level has no code to be decoded from.
            if None in cells[field.name] and len(new := np.flatnonzero(field.unseen(column))):
                unseen[field.name] = set(new.tolist())
                for row, text in zip(new, column.take(new).texts(), strict=True):
                    cells[field.name][row] = text
        cautions = Cautions(layout, cells, unseen, self.fitted.matches(rows), training)
        names = layout.schema.find(table, layout.id_name)
        ids = None if names is None else names.texts()
        return self._explanation(rows, cautions, ids, limit, label, coverage)

    def explain_stored(
        self, positions: np.ndarray, limit: int, label: Any, coverage: float
    ) -> Explanation:
        layout, rows = self.fitted.layout, self.fitted.training.rows[positions]
        cautions = Cautions(
            layout, _stored_cells(self.fitted, positions), {}, positions, left_out=True
        )
        ids = None if layout.ids is None else layout.ids[positions].tolist()
        return self._explanation(rows, cautions, ids, limit, label, coverage)

    def reasons(self, X: Any, label: Any, training: bool) -> pd.DataFrame:
        fitted, asked = self.fitted, self._class(label)
        rows, names = fitted.encode(X), [field.name for field in fitted.layout.schema.used]
        without = fitted.matches(rows) if training else np.full(len(rows), NOBODY)
        reasons = np.zeros((len(rows), len(names)))
        with progress.task("Finding reasons", len(rows)) as advance:
            for model, routed in self._routes(rows, without):
                reasoner = self._reasoners[model]
                for span in spans(len(routed), 1 + fitted.batch_size // reasoner.cost):
                    at = routed[span]
                    values = _outputs(model, _estimates(model, rows[at], without[at]))
                    parts = reasoner.reasons(rows[at], values, without[at])[1]
                    outputs = values.argmax(axis=1) if asked is None else asked
                    reasons[at] = parts[np.arange(len(at)), :, outputs]
                    advance(len(at))
        return pd.DataFrame(reasons, X.index if isinstance(X, pd.DataFrame) else None, names)

    @cached_property
    def _reasoners(self) -> dict[Model, Reasoner]:
        return {model: _reasoner(self.fitted, model) for model in self.fitted.models.values()}

    @cached_property
    def _typical(self) -> Deferred[Any]:
        return Deferred(partial(typical_cells, self.stored))

    def _routes(self, rows: np.ndarray, without: np.ndarray) -> Iterator[tuple[Model, np.ndarray]]:
        """Each model with its rows, which are all new or all left out."""
        new, own = np.flatnonzero(without == NOBODY), np.flatnonzero(without != NOBODY)
        if len(new) or not len(own):
            yield from ((model, new[at]) for model, at in self.fitted.routed(rows[new]))
        if len(own):
            yield self.fitted.main, own

    def _explanation(
        self,
        rows: np.ndarray,
        cautions: Cautions,
        ids: list[Any] | None,
        limit: int,
        label: Any,
        coverage: float,
    ) -> Explanation:
        without = cautions.equal if cautions.left_out else np.full(len(rows), NOBODY)
        asked, labels, answers = self._class(label), self.stored.labels, {}
        for model, at in self._routes(rows, without):
            reasoner, own, left_out = self._reasoners[model], rows[at], without[at]
            estimates, voters = _estimates(model, own, left_out), model.voters
            if (left_out == NOBODY).all():
                points, votes = model.points(own), model.shares(own)
            else:
                points, votes = voters.index.rows[left_out], voters.shares_training(left_out)
            estimate = model.in_units(estimates.values)
            explanation = explain_votes(
                reasoner.stored,
                {name: [cells[row] for row in at] for name, cells in cautions.cells.items()},
                points,
                votes,
                estimate,
                corrected=True,
                beyond=cautions.beyond(model, own),
                limit=limit,
            )
            bounds = _bounds(model, own, estimates, coverage, labels)
            notes = cautions.notes(model, own, at, estimates)
            for place, (row, bare) in enumerate(zip(at.tolist(), explanation, strict=True)):
                answer = replace(
                    bare,
                    row=row,
                    id=ids and ids[row],
                    label=labels and (bare.prediction if asked is None else labels[asked]),
                    training_row=cautions.training_row(row),
                    notes=notes[place],
                    **bounds[place],
                )
                query = own[place], points[place], left_out[place]
                answers[row] = with_reasons(answer, reasoner, *query, limit)
        in_order = [answers[row] for row in range(len(rows))]
        return replace(explanation, answers=in_order, coverage=coverage, _typical=self._typical)

    def _class(self, label: Any) -> int | None:
        """The class to explain. None stands for each row's prediction."""
        labels = self.stored.labels
        if label is None:
            return self.stored.rarer
        if labels is None:
            raise InputError("This model predicts a number, so it has no class to explain.")
        if label in labels:
            return labels.index(label)
        texts, text = [spelled(x).casefold() for x in labels], spelled(label).strip().casefold()
        if text not in texts:
            raise InputError(f"There is no class {quoted(label)}, only {listed(labels, 10)}.")
        return texts.index(text)


def _reasoner(fitted: Fitted, model: Model) -> Reasoner:
    layout, training = fitted.layout, model.training
    columns = np.array([coordinate.column for coordinate in layout.coordinates])
    count = len(layout.schema.used)
    axis_shares = np.zeros((count, len(model.voters.axis_shares)))
    np.add.at(axis_shares, columns, model.voters.axis_shares.T)
    stored = StoredRows(
        index=model.voters.index,
        targets=training.targets,
        classes=layout.target.classes,
        encode=lambda X: model.points(fitted.encode(X)),
        decode=partial(_stored_cells, fitted),
        axis_shares=axis_shares.T,
        weights=None if layout.weight_unit is None else training.weights,
        row_numbers=layout.row_numbers,
        ids=layout.ids,
        id_name=layout.id_name,
        target_name=layout.target.name,
        categories=frozenset(field.name for field in layout.schema.used if field.levels),
        places=_places(layout),
        beyond=lambda X: model.distance_beyond(fitted.encode(X)),
        words={
            f.name: f.vocabulary.telling_words
            for f in layout.schema.used
            if isinstance(f, TextField)
        },
        required_names=tuple(field.name for field in layout.schema.used if layout.schema.named),
    )

    def estimate(rows: np.ndarray, without: np.ndarray) -> np.ndarray:
        """Many rows are asked for twice, such as the end of each path."""
        _, first, places = np.unique(equal_rows(np.column_stack([rows, without])), True, True)
        left_out = None if without[0] == NOBODY else without[first]
        return _outputs(model, model.estimate(rows[first], left_out))[places]

    sampler = PermutationSampler(columns, np.bincount(columns, model.column_weights, count))
    return Reasoner(stored, training.rows, training.groups, estimate, sampler)


def _places(layout: Layout) -> tuple[tuple[str, str], ...]:
    halves = (field for field in layout.schema.used if isinstance(field, PlaceField))
    return tuple((field.name, field.longitude) for field in halves if field.longitude)


def _stored_cells(fitted: Fitted, positions: np.ndarray) -> dict[str, list[Any]]:
    texts = {name: cells[positions] for name, cells in fitted.layout.texts.items()}
    return _cells(fitted.layout, fitted.training.rows[positions], texts)


def _cells(layout: Layout, rows: np.ndarray, texts: dict[str, np.ndarray]) -> dict[str, list[Any]]:
    """Encoded rows by input column, with each half of a place in its own."""
    cells = layout.decode(rows) | {name: own.tolist() for name, own in texts.items()}
    for latitude, longitude in _places(layout):
        pairs = [pair or (None, None) for pair in cells[latitude]]
        cells[latitude], cells[longitude] = ([pair[half] for pair in pairs] for half in (0, 1))
    return cells


def _estimates(model: Model, rows: np.ndarray, without: np.ndarray) -> Estimates:
    new = (without == NOBODY).all()
    return model.estimate(rows) if new else model.voters.estimate_training(without)


def _outputs(model: Model, estimates: Estimates) -> np.ndarray:
    return model.in_units(estimates.values).reshape(estimates.values.shape)


def _bounds(
    model: Model, rows: np.ndarray, estimates: Estimates, coverage: float, labels: list[Any] | None
) -> list[dict[str, Any]]:
    """Each row's interval or set, as a field of its answer."""
    if labels is None:
        return [{"interval": tuple(x)} for x in model.interval(rows, estimates, coverage).tolist()]
    sets = model.sets(rows, estimates, coverage)
    return [{"prediction_set": [labels[x] for x in np.flatnonzero(chosen)]} for chosen in sets]

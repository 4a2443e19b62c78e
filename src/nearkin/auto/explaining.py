"""Hand a model's vote to the explanation."""

from dataclasses import replace

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.explain.building import explain_votes
from nearkin.explain.fitted import StoredRows
from nearkin.explain.result import Explanation
from nearkin.table import Table


def stored_rows(fitted: Fitted, model: Model | None = None) -> StoredRows:
    layout, model = fitted.layout, model or fitted.main
    columns = np.array([coordinate.column for coordinate in layout.coordinates])
    return StoredRows(
        index=model.voters.index,
        targets=model.training.targets,
        classes=layout.target.classes,
        encode=lambda X: model.points(fitted.encode(X)),
        decode=lambda rows: layout.decode(model.training.rows[rows]),
        owners=columns[model.voters.axis_shares.argmax(axis=1)],
        weights=None if layout.weight_unit is None else model.training.weights,
        row_numbers=layout.row_numbers,
        ids=layout.ids,
        id_name=layout.id_name,
        target_name=layout.target.name,
    )


def explain_table(stored: StoredRows, fitted: Fitted, table: Table, limit: int) -> Explanation:
    layout = fitted.layout
    rows = layout.encode(table)
    cells = layout.decode(rows)
    for field, column in layout.schema.paired(table):
        if field.has_levels:  # an unseen level has no code to be decoded from
            unseen, texts = field.codes(column) == len(field.levels), column.texts()
            for row in np.flatnonzero(unseen):
                cells[field.name][row] = texts[row]
    answers = {}
    for model, positions in fitted.routed(rows):
        part = rows[positions]
        own = {name: [values[row] for row in positions] for name, values in cells.items()}
        estimate, correction = _in_units(model, model.estimate(part))
        found = explain_votes(
            stored_rows(fitted, model), own, model.points(part), model.shares(part), estimate,
            correction=correction, limit=limit,
        )  # fmt: skip
        answers |= {
            row: replace(a, row=row) for row, a in zip(positions.tolist(), found, strict=True)
        }
    return replace(found, answers=[answers[row] for row in range(len(rows))])


def explain_stored(
    stored: StoredRows, fitted: Fitted, positions: np.ndarray, limit: int
) -> Explanation:
    layout, model = fitted.layout, fitted.main
    voters, cells = model.voters, layout.decode(model.training.rows[positions])
    estimate, correction = _in_units(model, voters.estimate_training(positions))
    points, votes = voters.index.rows[positions], voters.shares_training(positions)
    return explain_votes(stored, cells, points, votes, estimate, correction=correction, limit=limit)


def _in_units(model: Model, estimates: Estimates) -> tuple[np.ndarray, np.ndarray]:
    """The estimate, and its difference from the bare vote."""
    values, correction = estimates.values, estimates.values - estimates.votes
    if model.training.n_classes:
        return values, correction
    origin, unit = model.training.units
    return origin + unit * values[:, 0], unit * correction[:, 0]

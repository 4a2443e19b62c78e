"""Hand a model's vote to the explanation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.model import Model
from nearkin.auto.reading import Layout
from nearkin.explain.building import explain_votes
from nearkin.explain.fitted import StoredRows
from nearkin.explain.result import Explanation
from nearkin.table import Table


def stored_rows(layout: Layout, model: Model, read: Callable[[Any], Table]) -> StoredRows:
    return StoredRows(
        index=model.voters.index,
        targets=model.training.targets,
        classes=layout.target.classes,
        encode=lambda X: model.points(layout.encode(read(X))),
        decode=lambda rows: layout.decode(model.training.rows[rows]),
        owners=layout.columns[model.voters.axis_shares.argmax(axis=1)],
        row_numbers=layout.row_numbers,
        ids=layout.ids,
        id_name=layout.id_name,
        target_name=layout.target.name,
    )


def explain_table(
    stored: StoredRows, layout: Layout, model: Model, table: Table, limit: int
) -> Explanation:
    rows = layout.encode(table)
    cells = layout.decode(rows)
    for field, column in layout.schema.paired(table):
        if field.has_levels:  # an unseen level has no code to be decoded from
            unseen, texts = field.codes(column) == len(field.levels), column.texts()
            for row in np.flatnonzero(unseen):
                cells[field.name][row] = texts[row]
    estimate, correction = _in_units(model, model.estimate(rows))
    points, votes = model.points(rows), model.shares(rows)
    return explain_votes(stored, cells, points, votes, estimate, correction=correction, limit=limit)


def explain_stored(
    stored: StoredRows, layout: Layout, model: Model, positions: np.ndarray, limit: int
) -> Explanation:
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

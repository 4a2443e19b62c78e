"""A plain model's rows and votes, in the form that explanations and plots take."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.explain.protocols import StoredRows
from nearkin.explain.result import Explanation
from nearkin.explain.votes import explain_votes
from nearkin.plain.model import PlainModel
from nearkin.plain.queries import Queries, VotingRows
from nearkin.vote.targets import Labels


def stored_rows(model: PlainModel, output: int, queries: Any = None) -> StoredRows:
    """The index's rows with one output. Of sparse rows, it shows the columns that `queries` use."""
    targets, names = model.targets, model.training.target_names
    table = targets.codes if isinstance(targets, Labels) else targets.reshape(len(targets), -1)
    if not isinstance(output, Integral) or not 0 <= output < table.shape[1]:
        raise InputError(f"output must be from 0 to {table.shape[1] - 1}, not {output!r}.")
    fields = () if model.encoder.schema is None else model.encoder.schema.used
    return StoredRows(
        model.index,
        table[:, output],
        targets.classes[output] if isinstance(targets, Labels) else None,
        lambda X: Queries.of(model, X).rows,
        lambda rows: _cells(model, model.index.rows[rows], queries),
        weights=model.weights,
        row_numbers=model.kept,
        target_name=names[output] if names else "target",
        categories=frozenset(field.name for field in fields if field.has_levels),
        required_names=tuple(model.encoder.names or ()),
    )


def explained(
    voting: VotingRows, estimates: list[np.ndarray], output: int, limit: int
) -> Explanation:
    """Explain one output of the `estimates`, of which each of the model's votes gave one."""
    model, rows, _, table = voting.queries
    stored = stored_rows(model, output, rows)
    if stored.classes is None:
        (vote,), (means,) = model.votes, estimates
        estimate = means if means.ndim == 1 else means[:, output]
    else:
        vote, estimate = model.votes[output], estimates[output]
    shares = ((found, vote.shares(found, *voting.rule)) for found in voting.batches)
    as_given = table is not None and model.encoder.schema is not None
    cells = model.encoder.cells(table) if as_given else _cells(model, rows, rows)
    return explain_votes(stored, cells, rows, shares, estimate, limit=limit)


def _cells(model: PlainModel, rows: Any, queries: Any) -> dict[str, Any]:
    if model.encoder.precomputed:
        return {}
    if queries is not None and sparse.issparse(model.index.rows):
        used = np.unique(queries.nonzero()[1])
        values = sparse.csr_array(rows)[:, used].toarray().T
        return {f"x{column}": cells for column, cells in zip(used, values, strict=True)}
    return model.encoder.columns.decode(rows.toarray() if sparse.issparse(rows) else rows)

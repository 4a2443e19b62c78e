"""Turn a model's votes into an Explanation."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount, Answer, Neighbor
from nearkin.explain.fitted import StoredRows
from nearkin.explain.result import Explanation
from nearkin.search import Neighborhoods

_USUAL_ROWS = 32  # training rows sampled to learn how far each column usually is from a query
_NAMED_COLUMNS = 3
_WORTH_NAMING = 0.05  # of the whole


def explain_votes(
    stored: StoredRows,
    cells: Mapping[str, Any],
    encoded: Any,
    votes: Iterable[tuple[Neighborhoods, np.ndarray]],
    estimate: np.ndarray,
    *,
    correction: np.ndarray | None = None,
    limit: int = 10,
) -> Explanation:
    """Explain `estimate`, which is `predict_proba` or a regressor's `predict`.

    `cells` and `encoded` are the queries as given and as searched. `votes` yields each batch of
    neighbours with its entries' shares, which sum to 1 for each query that has a voter.
    """
    if not isinstance(limit, Integral) or limit < 1:
        raise InputError(f"limit must be a whole number of neighbours from 1 up, not {limit!r}.")
    listings = [vote for batch, shares in votes for vote in _votes(stored, batch, shares, limit)]
    listed = np.unique(np.concatenate([[0], *(vote.rows for vote in listings)])).astype(int)
    training = dict(zip(listed.tolist(), _records(stored.decode(listed), len(listed)), strict=True))
    columns = list(training[0])
    correction = np.zeros_like(estimate) if correction is None else correction
    answers, labels = [], stored.labels
    queries = _records({name: cells[name] for name in columns}, len(listings))
    for row, (vote, values) in enumerate(zip(listings, queries, strict=True)):
        neighbors = list(_neighbors(stored, encoded[row : row + 1], vote, training))
        whole = vote.total if vote.voters else estimate[row] - correction[row]
        unlisted = vote.voters - len(neighbors)
        all_listed = bool(neighbors) and not unlisted
        rest = whole - sum(neighbor.contribution for neighbor in neighbors)
        answers.append(
            Answer(
                row=row,
                values=values,
                prediction=labels[estimate[row].argmax()] if labels else float(estimate[row]),
                estimate=_amount(estimate[row]),
                neighbors=neighbors,
                remainder=_amount(np.zeros_like(rest) if all_listed else rest),
                remainder_rows=unlisted,
                remainder_share=0.0 if all_listed else float(1 - vote.shares.sum()),
                correction=_amount(correction[row]),
            )
        )
    return Explanation(columns, labels, stored.target_name, stored.id_name, answers)


@dataclass(frozen=True, eq=False)
class _Vote:
    """One query's whole vote, and the voters worth listing."""

    total: Amount
    voters: int
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


def _votes(
    stored: StoredRows, batch: Neighborhoods, shares: np.ndarray, limit: int
) -> Iterator[_Vote]:
    count = len(stored.targets)
    weights = np.ones(count) if stored.weights is None else stored.weights
    if stored.classes is None:
        target_matrix = weights * stored.targets
    else:
        shape = (count, len(stored.classes))
        target_matrix = sparse.csr_array(
            (weights, stored.targets, np.arange(count + 1)), shape=shape
        )
    entry_weights = batch.bundles.totals(weights)[batch.ids]
    rates = np.divide(shares, entry_weights, out=np.zeros(len(shares)), where=entry_weights > 0)
    totals = batch.bundles.totals(target_matrix)
    singles = batch.listed(limit)
    for query in range(len(batch.offsets) - 1):
        entries = slice(*batch.offsets[query : query + 2])
        own = slice(*singles.offsets[query : query + 2])
        rows, distances = singles.ids[own], singles.distances[own]
        # Rows at one distance vote at one rate, so duplicates find theirs by distance.
        places = (
            slice(None) if singles is batch else batch.distances[entries].searchsorted(distances)
        )
        row_shares = rates[entries][places] * weights[rows]
        kept = np.sort(np.argsort(-np.abs(row_shares), kind="stable")[:limit])
        kept = kept[row_shares[kept] != 0]
        yield _Vote(
            total=totals[batch.ids[entries]].T @ rates[entries],
            voters=int(batch.sizes[entries][shares[entries] != 0].sum()),
            rows=rows[kept],
            distances=distances[kept],
            shares=row_shares[kept],
        )


def _neighbors(
    stored: StoredRows, query: Any, vote: _Vote, training: Mapping[int, Mapping[str, Any]]
) -> Iterator[Neighbor]:
    names = list(training[0])
    parts = _column_parts(stored, query, vote.rows, len(names))
    usual = usual_parts(stored, query, len(names))
    for place, row in enumerate(vote.rows.tolist()):
        share, target = float(vote.shares[place]), stored.targets[row]
        line = target if stored.classes is None else np.arange(len(stored.classes)) == target
        near: tuple[str, ...] = ()
        far: tuple[str, ...] = ()
        if parts is not None and usual is not None:
            # A column is either: near if under half its usual distance, else a cause of distance.
            close = parts[place] < usual / 2
            near = _strongest(names, np.where(close, usual - parts[place], 0), usual.sum())
            far = _strongest(names, np.where(close, 0, parts[place]), parts[place].sum())
        yield Neighbor(
            row=row if stored.row_numbers is None else int(stored.row_numbers[row]),
            id=None if stored.ids is None else plain_values(stored.ids[row : row + 1])[0],
            target=stored.labels[target] if stored.labels else float(target),
            distance=float(vote.distances[place]),
            share=share,
            contribution=_amount(share * line),
            values=training[row],
            near=near,
            far=far,
            _parts=None if parts is None else parts[place],
        )


def _column_parts(
    stored: StoredRows, query: Any, rows: np.ndarray, width: int
) -> np.ndarray | None:
    """Each column's part of the distance to each of `rows`, if the metric splits by column."""
    parts = stored.index.column_shares(query, rows[None]) if len(rows) else None
    if parts is None:
        return None
    parts = np.nan_to_num(parts[0], posinf=0)
    if stored.owners is None:
        return parts
    return np.stack([np.bincount(stored.owners, part, width) for part in parts])


def usual_parts(stored: StoredRows, query: Any, width: int) -> np.ndarray | None:
    """Each column's part of the mean distance from one query to the training rows at large."""
    count = len(stored.targets)
    rows = np.random.default_rng(0).choice(count, min(count, _USUAL_ROWS), replace=False)
    parts = _column_parts(stored, query, rows, width)
    return None if parts is None else parts.mean(axis=0)


def _strongest(names: list[str], amounts: np.ndarray, whole: float) -> tuple[str, ...]:
    order = np.argsort(-amounts, kind="stable")[:_NAMED_COLUMNS]
    floor = whole * min(_WORTH_NAMING, 1 / len(names))
    return tuple(names[column] for column in order if amounts[column] > floor)


def _amount(value: Any) -> Amount:
    return np.asarray(value, dtype=float) if np.ndim(value) else float(value)


def _records(cells: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Columns of cells, turned into one dict per row."""
    columns = {name: plain_values(column) for name, column in cells.items()}
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]

"""The vote behind each prediction: who has which share, and which columns bring them near.

Every model, plain or Auto, is explained through `explain_votes`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.explain.answers import Amount, Answer, Cells, Neighbor, SimilarRow, as_amount
from nearkin.explain.protocols import StoredRows
from nearkin.explain.result import Explanation
from nearkin.explain.rows import Row, ShownRows
from nearkin.search import Neighborhoods

USUAL_ROWS = 32  # training rows sampled to learn how far each column usually is from a query
_NAMED_COLUMNS = 3
_WORTH_NAMING = 0.05  # of the whole

Names = tuple[str, ...]
_COMPARED_EQUALS = 1000  # of the rows that the vote cannot tell apart

# A query's position, and some stored rows -> a distance to each
Hidden = Callable[[int, np.ndarray], np.ndarray]


def explain_votes(
    stored: StoredRows,
    cells: Mapping[str, Any],
    encoded: Any,
    votes: Iterable[tuple[Neighborhoods, np.ndarray]],
    estimate: np.ndarray,
    *,
    corrected: bool = False,
    beyond: Sequence[Collection[str]] = (),
    hidden: Hidden | None = None,
    limit: int = 10,
) -> Explanation:
    """Explain `estimate`, which is `predict_proba` or a regressor's `predict`.

    `cells` and `encoded` are the queries as given and as searched. `votes` yields each batch of
    neighbours with its entries' shares, which sum to 1 for each query that has a neighbour.
    `corrected` says that the estimate is more than that vote.
    `beyond` names each query's columns that are out of the training rows' range.
    `hidden` gives a distance that had no part in the vote, by which a row is less worth listing.
    """
    if not isinstance(limit, Integral) or limit < 1:
        raise InputError(f"limit must be a whole number of neighbours from 1 up, not {limit!r}.")
    listings = [x for batch, shares in votes for x in _votes(stored, batch, shares, limit, hidden)]
    # Each listed row is decoded once. Row 0 is there to name the columns even if none is listed.
    listed = np.unique(np.concatenate([[0], *(vote.rows for vote in listings)])).astype(int)
    training = dict(zip(listed.tolist(), stored.records(listed), strict=True))
    columns = list(training[0].values)
    answers, labels = [], stored.labels
    decisions = stored.rule.decide(estimate) if labels else estimate
    queries = ShownRows.of(np.arange(len(listings)), None, {name: cells[name] for name in columns})
    for row, vote in enumerate(listings):
        values, outside = queries.values(row), beyond[row] if beyond else ()
        near_and_far = _near_and_far(stored, encoded[row : row + 1], vote.rows, columns, outside)
        neighbors = list(_neighbors(stored, values, vote, near_and_far, training))
        whole = vote.total if vote.count else estimate[row]
        unlisted = vote.count - len(neighbors)
        all_listed = bool(neighbors) and not unlisted
        rest = whole - sum(neighbor.contribution for neighbor in neighbors)
        answers.append(
            Answer(
                row=row,
                values=values,
                prediction=labels[decisions[row]] if labels else float(estimate[row]),
                estimate=as_amount(estimate[row]),
                neighbors=neighbors,
                remainder=as_amount(np.zeros_like(rest) if all_listed else rest),
                remainder_rows=unlisted,
                remainder_share=0.0 if all_listed else float(1 - vote.shares.sum()),
                correction=as_amount(estimate[row] - whole if corrected else np.zeros_like(whole)),
            )
        )
    return Explanation(
        answers=answers,
        columns=columns,
        classes=labels,
        target_name=stored.target_name,
        id_name=stored.id_name,
        categories=[name for name in columns if name in stored.categories],
        places=stored.places,
        overall=stored.overall,
        spread=stored.spread,
        threshold=stored.rule.labelled(labels or []),
    )


@dataclass(frozen=True, eq=False)
class _Vote:
    """One query's whole vote, and the neighbours with the largest shares, which will be listed."""

    total: Amount
    count: int  # of the rows that have a share, listed or not
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


def _votes(
    stored: StoredRows, batch: Neighborhoods, shares: np.ndarray, limit: int, hidden: Hidden | None
) -> Iterator[_Vote]:
    """Each query's vote. Equal rows are summed as one, so that many duplicates cost little."""
    count = len(stored.targets)
    weights = np.ones(count) if stored.weights is None else stored.weights
    if stored.classes is None:
        target_matrix = weights * stored.targets
    else:
        shape = (count, len(stored.classes))
        target_matrix = sparse.csr_array(
            (weights, stored.targets, np.arange(count + 1)), shape=shape
        )
    # An entry of the batch is a bundle of equal rows. Its rate is the share per unit of row weight.
    entry_weights = batch.bundles.totals(weights)[batch.ids]
    rates = np.divide(shares, entry_weights, out=np.zeros(len(shares)), where=entry_weights > 0)
    totals = batch.bundles.totals(target_matrix)
    singles = batch.listed(max(limit, _COMPARED_EQUALS) if hidden else limit)
    for query in range(len(batch.offsets) - 1):
        entries = slice(*batch.offsets[query : query + 2])
        own = slice(*singles.offsets[query : query + 2])
        rows, distances = singles.ids[own], singles.distances[own]
        # Rows at one distance vote at one rate, so duplicates find theirs by distance.
        places = (
            slice(None) if singles is batch else batch.distances[entries].searchsorted(distances)
        )
        row_shares = rates[entries][places] * weights[rows]
        worth = np.abs(row_shares)
        if hidden:
            worth = worth * np.exp(-hidden(batch.queries.start + query, rows).clip(max=100))
        kept = np.sort(np.argsort(-worth, kind="stable")[:limit])
        kept = kept[row_shares[kept] != 0]
        yield _Vote(
            total=totals[batch.ids[entries]].T @ rates[entries],
            count=int(batch.sizes[entries][shares[entries] != 0].sum()),
            rows=rows[kept],
            distances=distances[kept],
            shares=row_shares[kept],
        )


def _neighbors(
    stored: StoredRows,
    query: Cells,
    vote: _Vote,
    near_and_far: Iterable[Any],
    training: Mapping[int, Row],
) -> Iterator[Neighbor]:
    """The listed rows of a vote, each with what it adds to the estimate."""
    listed = zip(
        vote.rows.tolist(), vote.distances, vote.shares.tolist(), near_and_far, strict=True
    )
    for row, distance, share, (near, far, parts) in listed:
        target = stored.targets[row]
        line = target if stored.classes is None else np.arange(len(stored.classes)) == target
        yield Neighbor(
            **vars(similar_row(stored, query, training[row], distance)),
            share=share,
            contribution=as_amount(share * line),
            near=near,
            far=far,
            _parts=parts,
        )


def similar_row(stored: StoredRows, query: Cells, row: Row, distance: float) -> SimilarRow:
    """A training row with its distance from the query, and the words that they share."""
    cells = row.values
    words = {
        name: telling(cells[name], query[name])
        for name, telling in stored.words.items()
        if cells[name] and query[name] and cells[name] != query[name]
    }
    shared = {name: found for name, found in words.items() if found}
    return SimilarRow(row.row, row.id, row.target, float(distance), cells, shared)


def _near_and_far(
    stored: StoredRows, query: Any, rows: np.ndarray, names: list[str], beyond: Collection[str]
) -> Iterable[tuple[Names, Names, np.ndarray | None]]:
    """For each of `rows`, its near columns, its far ones, and each column's part of its distance.

    The query's cells in `beyond` are out of the training rows' range. The metric may clip such a
    cell to that range, but it is named as far from every row.
    """
    parts = column_parts(stored, query, np.append(rows, stored.sample[:USUAL_ROWS]))
    if parts is None:
        return [((), (), None)] * len(rows)
    own, usual = parts[: len(rows)], parts[len(rows) :].mean(axis=0, keepdims=True)
    outside = np.array([name in beyond for name in names])
    # A column is either: near if under half its usual distance, else a cause of distance.
    close = (own < usual / 2) & ~outside
    near = _strongest(names, np.where(close, usual - own, 0), usual)
    far = _strongest(names, np.where(outside, np.inf, np.where(close, 0, own)), own)
    return zip(near, far, own, strict=True)


def column_parts(stored: StoredRows, query: Any, rows: np.ndarray) -> np.ndarray | None:
    """Each column's part of the distance to each of `rows`, if the metric splits by column."""
    parts = stored.index.column_shares(query, rows[None])
    return None if parts is None else stored.by_column(np.nan_to_num(parts[0], posinf=0))


def _strongest(names: list[str], amounts: np.ndarray, parts: np.ndarray) -> list[Names]:
    """For each row, the few columns with the largest `amounts`, if those are worth naming."""
    orders = np.argsort(-amounts, kind="stable")[:, :_NAMED_COLUMNS].tolist()
    named = amounts > parts.sum(axis=1, keepdims=True) * min(_WORTH_NAMING, 1 / len(names))
    return [tuple(names[x] for x in order if named[row, x]) for row, order in enumerate(orders)]

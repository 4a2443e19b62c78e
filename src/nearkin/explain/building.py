"""Turn a model's votes into an Explanation."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Amount, Answer, Cells, Neighbor, SimilarRow, as_amount
from nearkin.explain.fitted import StoredRows
from nearkin.explain.nearness import nearness
from nearkin.explain.result import Explanation
from nearkin.search import Neighborhoods


def explain_votes(
    stored: StoredRows,
    cells: Mapping[str, Any],
    encoded: Any,
    votes: Iterable[tuple[Neighborhoods, np.ndarray]],
    estimate: np.ndarray,
    *,
    corrected: bool = False,
    beyond: Sequence[Collection[str]] = (),
    limit: int = 10,
) -> Explanation:
    """Explain `estimate`, which is `predict_proba` or a regressor's `predict`.

    `cells` and `encoded` are the queries as given and as searched. `votes` yields each batch of
    neighbours with its entries' shares, which sum to 1 for each query that has a voter.
    `corrected` says that the estimate is more than that vote.
    `beyond` names each query's columns that are out of the training rows' range.
    """
    if not isinstance(limit, Integral) or limit < 1:
        raise InputError(f"limit must be a whole number of neighbours from 1 up, not {limit!r}.")
    listings = [vote for batch, shares in votes for vote in _votes(stored, batch, shares, limit)]
    listed = np.unique(np.concatenate([[0], *(vote.rows for vote in listings)])).astype(int)
    training = dict(zip(listed.tolist(), records(stored.decode(listed), len(listed)), strict=True))
    columns = list(training[0])
    answers, labels = [], stored.labels
    queries = records({name: cells[name] for name in columns}, len(listings))
    for row, (vote, values) in enumerate(zip(listings, queries, strict=True)):
        outside = beyond[row] if beyond else ()
        closeness = nearness(stored, encoded[row : row + 1], vote.rows, columns, outside)
        neighbors = list(_neighbors(stored, values, vote, closeness, training))
        whole = vote.total if vote.voters else estimate[row]
        unlisted = vote.voters - len(neighbors)
        all_listed = bool(neighbors) and not unlisted
        rest = whole - sum(neighbor.contribution for neighbor in neighbors)
        answers.append(
            Answer(
                row=row,
                values=values,
                prediction=labels[estimate[row].argmax()] if labels else float(estimate[row]),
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
    )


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
    stored: StoredRows,
    query: Cells,
    vote: _Vote,
    closeness: Iterable[Any],
    cells: Mapping[int, Cells],
) -> Iterator[Neighbor]:
    voters = zip(vote.rows.tolist(), vote.distances, vote.shares.tolist(), closeness, strict=True)
    for row, distance, share, (near, far, parts) in voters:
        target = stored.targets[row]
        line = target if stored.classes is None else np.arange(len(stored.classes)) == target
        yield Neighbor(
            **vars(similar_row(stored, query, row, distance, cells[row])),
            share=share,
            contribution=as_amount(share * line),
            near=near,
            far=far,
            _parts=parts,
        )


def similar_row(
    stored: StoredRows, query: Cells, row: int, distance: float, cells: Cells
) -> SimilarRow:
    words = {
        name: telling(cells[name], query[name])
        for name, telling in stored.words.items()
        if cells[name] and query[name] and cells[name] != query[name]
    }
    target = stored.targets[row]
    return SimilarRow(
        row=row if stored.row_numbers is None else int(stored.row_numbers[row]),
        id=None if stored.ids is None else plain_values(stored.ids[row : row + 1])[0],
        target=stored.labels[target] if stored.labels else float(target),
        distance=float(distance),
        values=cells,
        words={name: shared for name, shared in words.items() if shared},
    )


def records(cells: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Columns of cells, turned into one dict per row. A list holds Python's values already."""
    columns = {name: x if isinstance(x, list) else plain_values(x) for name, x in cells.items()}
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]

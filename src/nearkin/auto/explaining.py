"""Hand a model's merged vote to the explanation."""

from collections.abc import Iterator

import numpy as np

from nearkin.auto.model import Model, is_blank
from nearkin.auto.polling import row_shares
from nearkin.core.threads import spans
from nearkin.search import Bundles, Neighborhoods, distance_matrix

_ROWS_AT_ONCE = 1 << 22  # a crowd of equal rows may be the whole table, and is listed here


def merged_votes(
    model: Model, rows: np.ndarray, labels: np.ndarray | None
) -> Iterator[tuple[Neighborhoods, np.ndarray]]:
    """Each query's voters from all the searches, the largest share first, and those shares.

    Their distances are those of the summary space.
    """
    n_rows, index = len(model.training), model.summary.index
    singles, blank = Bundles.single_rows(n_rows), is_blank(rows)
    for span in spans(len(rows), 1 + _ROWS_AT_ONCE // n_rows):
        ballots = model.ballots(rows[span], None if labels is None else labels[span])
        merged = row_shares(ballots, span.stop - span.start, n_rows)
        for place, point in enumerate(model.summary.encode(rows[span])):
            query, (start, stop) = span.start + place, merged.indptr[place : place + 2]
            own = slice(start, start if blank[query] else stop)
            voters, shares = merged.indices[own].astype(np.int64), merged.data[own]
            distances = np.zeros(0)
            if len(voters):
                distances = distance_matrix(point[None], index.rows[voters], index.metric, 1)[0]
            order = np.lexsort((voters, distances, -shares))
            offsets, sizes = np.array([0, len(order)]), np.ones_like(voters)
            queries = slice(query, query + 1)
            found = Neighborhoods(queries, offsets, distances[order], voters[order], sizes, singles)
            yield found, shares[order]

"""The whole matrix of distances, for the caller who asks for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearkin.core.errors import InputError
from nearkin.core.threads import run_all, spans
from nearkin.search.checks import checked_rows, dense_queries
from nearkin.search.engines.general import general_engine
from nearkin.search.geometry import geometry_of
from nearkin.search.metric import Metric

MOST_DISTANCES = 2_000_000_000  # 16 GB


def distance_matrix(X: Any, Y: Any, metric: Metric, n_jobs: int | None = None) -> np.ndarray:
    """The exact distance from each row of `X` to each row of `Y`."""
    X, Y = (checked_rows(rows, metric.allows_gaps, metric.width) for rows in (X, Y))
    shape = X.shape[0], Y.shape[0]
    if shape[0] * shape[1] > MOST_DISTANCES:
        raise InputError(
            f"A {shape[0]:,} by {shape[1]:,} matrix is past the limit of {MOST_DISTANCES:,} "
            "distances. Take the rows in batches, or ask NearestNeighbors for the nearest only."
        )
    out = np.empty(shape)
    if not out.size:
        return out
    geometry = None if issparse(Y) else geometry_of(metric)
    if geometry:
        points, every_row = geometry.points(np.require(Y, None, "C")), np.arange(shape[1])[None]

        def block(span: slice) -> np.ndarray:
            return geometry.measured(points, geometry.points(dense_queries(X[span])), every_row)

        blocks: Callable[[slice], np.ndarray] = block
    else:
        engine = general_engine(metric, Y)
        blocks, n_jobs = engine.blocks_of(X), n_jobs if engine.threaded else 1
    jobs = spans(shape[0], 1 + (1 << 17) // shape[1])
    run_all(lambda span: np.copyto(out[span], blocks(span)), jobs, n_jobs)
    return out

"""The rows most like a row, with no target.

`measures` turns each column into coordinates, and `metrics` joins them so that the Euclidean
distance is the table's own, or borrows a fitted model's. A `Catalog` is rows under either metric:
the search finds their nearest exactly, and `matches` and `duplicates` are what a reader gets.
"""

from nearkin.similar.catalog import Catalog
from nearkin.similar.estimator import AutoNeighbors

__all__ = ["AutoNeighbors", "Catalog"]

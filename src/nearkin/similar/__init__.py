"""Similar rows: those most like a row, in a table with no target.

`columns` decides how each column is compared. `metrics` turns rows into points whose Euclidean
distance is the table's own, or borrows a fitted model's metric. A `Catalog` is rows under either
metric, and finds their nearest exactly. `matches` and `duplicates` are what a reader gets.
"""

from nearkin.similar.catalog import Catalog
from nearkin.similar.estimator import AutoNeighbors

__all__ = ["AutoNeighbors", "Catalog"]

"""Arrays in, neighbours out."""

from nearkin.kernels.search.collector import TIE
from nearkin.search.checks import CellError
from nearkin.search.index import ALGORITHMS, Index
from nearkin.search.matrix import distance_matrix
from nearkin.search.metric import METRICS, Metric, fit_metric
from nearkin.search.neighborhoods import Bundles, LeaveOut, Neighborhoods

__all__ = [
    "ALGORITHMS",
    "METRICS",
    "TIE",
    "Bundles",
    "CellError",
    "Index",
    "LeaveOut",
    "Metric",
    "Neighborhoods",
    "distance_matrix",
    "fit_metric",
]

"""Arrays in, neighbours out."""

from nearkin.kernels.search.collector import TIE
from nearkin.search.checks import CellError
from nearkin.search.devices import check_device, check_device_name
from nearkin.search.index import Index
from nearkin.search.matrix import distance_matrix
from nearkin.search.metric import Metric, fit_metric
from nearkin.search.neighborhoods import Bundles, LeaveOut, Neighborhoods

__all__ = [
    "TIE",
    "Bundles",
    "CellError",
    "Index",
    "LeaveOut",
    "Metric",
    "Neighborhoods",
    "check_device",
    "check_device_name",
    "distance_matrix",
    "fit_metric",
]

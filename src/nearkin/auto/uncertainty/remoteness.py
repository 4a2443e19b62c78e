"""How far from its nearest stored row a row may usually be, and which column puts one farther."""

import numpy as np

from nearkin.auto.estimates import Voters
from nearkin.search import Index, distance_matrix

_USUAL_SHARE, _MARGIN = 0.99, 1.25
_LEAST_REACH = 0.1  # of the distance between two rows at random, for a table of close repeats
_SAMPLE = 1000


def usual_reach(voters: Voters) -> float:
    """The distance past which a row is far."""
    index, rows = voters.index, voters.training.checked[:_SAMPLE]
    # By a whole answer, because an index keeps the engine that suited its first search.
    leave_out = voters.training.leaving_out(rows)
    nearest = voters.estimate(voters.training.rows[rows], leave_out).nearest
    return max(reach_of(nearest), _MARGIN * _LEAST_REACH * usual_distance(index))


def usual_distance(index: Index) -> float:
    """The mean distance between two stored rows at random."""
    apart = distance_matrix(index.rows[:32], index.rows[:32], index.metric, 1)
    return float(np.nan_to_num(apart, posinf=0).mean() or 1.0)


def reach_of(nearest: np.ndarray) -> float:
    """Somewhat more than nearly all of these distances."""
    usual = np.quantile(np.nan_to_num(nearest, posinf=0), _USUAL_SHARE, method="higher")
    return _MARGIN * float(usual)


def chief_differences(voters: Voters, points: np.ndarray) -> np.ndarray:
    """Marks the coordinate that adds most to each point's distance from its nearest row."""
    parts = voters.index.column_shares(points, voters.index.nearest(points, 1)[1])
    if parts is None:
        return np.zeros((len(points), voters.training.rows.shape[1]), bool)
    parts = np.nan_to_num(parts[:, 0], posinf=0) @ voters.axis_shares
    return (parts == parts.max(axis=1, keepdims=True)) & (parts > 0)

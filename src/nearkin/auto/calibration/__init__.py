"""Stage 5: conformal prediction, which turns an estimate into a distribution or a set of classes.

Some training rows, the *calibration set*, were each estimated without themselves. A row's
*nonconformity score* says how its truth differed from that estimate. A query's own truth is then
expected to score as those of like rows did.

- `scores` holds the scores, and keeps them up to date as rows are added.
- `sets` gives a classifier's prediction sets.
- `distribution` gives a regressor's quantiles, from which its intervals come. It divides each
  residual by the scale that `spread` predicts.
"""

from nearkin.auto.calibration.distribution import Distribution, check_quantiles, interval_levels
from nearkin.auto.calibration.scores import CalibrationSet
from nearkin.auto.calibration.sets import Sets
from nearkin.auto.task import Classification, Task

__all__ = [
    "Calibration",
    "CalibrationSet",
    "Distribution",
    "Sets",
    "calibration_for",
    "check_quantiles",
    "interval_levels",
]

Calibration = Distribution | Sets


def calibration_for(task: Task) -> type[Calibration]:
    """The kind of calibration that goes with a task."""
    return Sets if isinstance(task, Classification) else Distribution

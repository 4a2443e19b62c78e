"""Say when learning again is due: the error has risen, or the table has outgrown the metric."""

import numpy as np

from nearkin.auto.training_set import TrainingSet
from nearkin.auto.uncertainty.conformal import Calibration
from nearkin.core.display import counted
from nearkin.core.errors import warn

_FEWEST = 10  # rows
_RISE = 1.15  # times the error; less is not worth a fit
_EVIDENCE = 3.0  # standard errors. The test is made after every batch, so it must be strict.
_OUTGROWN = 3  # times the rows that were learned from
_DUE = "It is time to relearn."


def warn_of_drift(calibration: Calibration, batch: TrainingSet) -> None:
    """Compare the batch's error, and then that of all the recent rows, with the error at fit."""
    usual = (calibration.error / batch.units[1]) ** 2
    for losses in (calibration.recent[-len(batch) :], calibration.recent):
        if len(losses) >= _FEWEST and _is_higher(losses, usual, len(calibration.scores)):
            name = "root Brier score" if batch.n_classes else "RMSE"
            error = np.sqrt(losses.mean()) * batch.units[1]
            warn(
                f"The error has drifted: the {name} on the last {counted(len(losses), 'row')} "
                f"added is {error:.3g}, against {calibration.error:.3g} at fit. {_DUE}",
                "relearn",
            )
            return


def warn_of_growth(learned: int, before: int, after: int) -> None:
    if before < _OUTGROWN * learned <= after:
        warn(f"The model learned from {learned:,} rows, and now has {after:,}. {_DUE}", "relearn")


def _is_higher(losses: np.ndarray, usual: float, n_usual: int) -> bool:
    """The usual loss was measured too, and is taken to vary as these do, in proportion."""
    mean = float(losses.mean())
    if mean <= max(_RISE**2 * usual, 1e-12):
        return False
    doubt = losses.std(ddof=1) * np.sqrt(1 / len(losses) + (usual / mean) ** 2 / n_usual)
    return bool(mean - usual > _EVIDENCE * doubt)

"""Everything that a fitted model has to say about some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.core.display import counted
from nearkin.core.errors import warn
from nearkin.core.threads import spans
from nearkin.table.text import quoted


@dataclass(frozen=True, eq=False)
class Assessment:
    """Predictions, their uncertainty, and how the rows differ from the training rows.

    Attributes
    ----------
    prediction : ndarray of shape (n_rows,)
    probabilities : ndarray of shape (n_rows, n_classes), or None for a regressor
    interval : ndarray of shape (n_rows, 2), or None
        From a regressor that was given a coverage.
    sets : boolean ndarray of shape (n_rows, n_classes), or None
        From a classifier that was given a coverage.
    remoteness : ndarray of shape (n_rows,)
        How far each row is from the training rows. Above 1 is unusually far.
    later, new_subject : boolean ndarray of shape (n_rows,)
        Whether each row is dated after the training rows, or has a subject that they lack.
    training_row : ndarray of shape (n_rows,)
        The position, in the table given to `fit`, of a row that each equals; or -1.
    unseen, filled, outside, far_columns : dict
        For each column that has any, the number of rows in which it holds a category that training
        did not; a gap where training had hardly any; a number outside the training range; or the
        reason why the row is far.
    """

    prediction: np.ndarray
    probabilities: np.ndarray | None
    interval: np.ndarray | None
    sets: np.ndarray | None
    remoteness: np.ndarray
    later: np.ndarray
    new_subject: np.ndarray
    training_row: np.ndarray
    unseen: dict[str, int]
    filled: dict[str, int]
    outside: dict[str, int]
    far_columns: dict[str, int]

    @property
    def remote(self) -> np.ndarray:
        """Whether each row lies far from all training rows, so that its answer is a guess."""
        return self.remoteness > 1


def assess(
    fitted: Fitted,
    rows: np.ndarray,
    stored: np.ndarray,
    coverage: float | None,
    unseen: dict[str, int],
) -> Assessment:
    """Assess encoded rows. One with a position in `stored`, not -1, is that row and is left out."""
    layout, found = fitted.layout, dict[str, np.ndarray]()

    def enter(model: Model, positions: np.ndarray, estimates: Estimates) -> None:
        for name, part in _parts(model, rows[positions], estimates, coverage).items():
            if name not in found:
                found[name] = np.empty((len(rows), *part.shape[1:]), part.dtype)
            found[name][positions] = part

    new, own = np.flatnonzero(stored < 0), np.flatnonzero(stored >= 0)
    for model, batch in fitted.batches(rows[new]):
        enter(model, new[batch], model.estimate(rows[new[batch]]))
    for span in spans(len(own), fitted.batch_size):
        enter(fitted.main, own[span], fitted.main.voters.estimate_training(stored[own[span]]))
    values, classes = found["values"], layout.target.classes
    equal = np.where(stored < 0, fitted.matches(rows), stored)
    return Assessment(
        prediction=values if classes is None else classes[values.argmax(axis=1)],
        probabilities=None if classes is None else values,
        interval=found.get("interval"),
        sets=found.get("sets"),
        remoteness=found["remoteness"],
        later=fitted.is_later(rows),
        new_subject=fitted.is_new_subject(rows),
        training_row=np.where(equal < 0, -1, layout.row_numbers[equal]),
        unseen=unseen,
        filled=layout.counts(found["filled"]),
        outside=layout.counts(found["outside"]),
        far_columns=layout.counts(found["far"]),
    )


def warn_of_guesses(fitted: Fitted, rows: np.ndarray) -> None:
    """Name the columns in which cells widen an interval or a set by much."""
    for cause, find in (
        ("blank, which it seldom was in training", lambda model, part: model.guesses.filled(part)),
        ("far outside its training range", lambda model, part: model.guesses.far(part)),
    ):
        for name, count in fitted.layout.counts(fitted.answer(rows, find)).items():
            warn(f"The answer is less sure in {counted(count, 'row')}: {quoted(name)} is {cause}.")


def _parts(
    model: Model, rows: np.ndarray, estimates: Estimates, coverage: float | None
) -> dict[str, Any]:
    remoteness = model.remoteness(rows, estimates)
    parts = {
        "values": model.in_units(estimates.values),
        "remoteness": remoteness,
        "filled": model.guesses.filled(rows),
        "outside": model.guesses.excess(rows) > 0,
        "far": model.far_cells(rows, remoteness > 1),
    }
    if coverage is not None and model.training.n_classes:
        parts["sets"] = model.sets(rows, estimates, coverage)
    elif coverage is not None:
        parts["interval"] = model.interval(rows, estimates, coverage)
    return parts

"""Everything that a fitted model has to say about some rows."""

from typing import Any

import numpy as np

from nearkin.auto.estimates import Estimates
from nearkin.auto.fitted import Fitted
from nearkin.auto.model import Model
from nearkin.core.display import counted
from nearkin.core.errors import warn
from nearkin.core.threads import spans
from nearkin.explain.protocols import Assessment
from nearkin.table.text import quoted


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

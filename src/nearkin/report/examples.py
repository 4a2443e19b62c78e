"""Choose the rows that the report shows."""

from functools import partial
from typing import Any

import numpy as np

from nearkin.auto import AutoEstimator
from nearkin.core.errors import InputError
from nearkin.core.python_values import plain_values
from nearkin.explain.answers import Answer
from nearkin.explain.fitted import Predictor
from nearkin.explain.result import Explanation
from nearkin.insight.audit.auditing import suspects_among, training_suspects
from nearkin.insight.audit.findings import Finding
from nearkin.insight.evaluation import Evaluation
from nearkin.plots.models import rows_of
from nearkin.plots.style import sample

AUDITED = 3000  # rows; auditing all of a large table would take longer than fitting it
_CANDIDATES = 40
_LISTED = 5


def explained(
    model: Predictor, evaluation: Evaluation, test: Any
) -> list[tuple[str, Any, Explanation]]:
    """A middling and a bad prediction: a caption, the actual target and the explanation."""
    shuffled = sample(evaluation.rows, evaluation.rows)
    missed = shuffled[(evaluation.actual != evaluation.predicted)[shuffled]]
    picked = np.union1d(shuffled[:_CANDIDATES], missed[:5])  # a good model's errors are rare
    rows, actual = evaluation.positions[picked], plain_values(evaluation.actual[picked])
    if test is not None:
        explanation = model.explain(rows_of(test, rows), limit=_LISTED)
    elif isinstance(model, AutoEstimator):
        explanation = model.explain_training(model.stored_rows().rows_numbered(rows), limit=_LISTED)
    else:
        raise InputError("Give the test table that the model was evaluated on.")
    explanation = explanation.renumbered(rows)
    order = np.argsort(
        [*map(partial(_miss, explanation.classes), explanation, actual)], kind="stable"
    )
    chosen = {"A typical case": order[(len(order) - 1) // 2], "A hard case": order[-1]}
    return [(caption, actual[at], explanation[at : at + 1]) for caption, at in chosen.items()]


def _miss(classes: list[Any] | None, answer: Answer, actual: Any) -> float:
    truth = actual if classes is None else np.array([label == actual for label in classes])
    return float(np.abs(answer.estimate - truth).sum())


def suspects(model: Predictor, evaluation: Evaluation, test: Any) -> list[Finding] | None:
    """The audit's findings; None for a model that is not an Auto estimator."""
    if not isinstance(model, AutoEstimator):
        return None
    if test is None:
        return training_suspects(model, AUDITED)
    return suspects_among(model, test, evaluation, AUDITED)

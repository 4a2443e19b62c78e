"""Choose the rows that the report shows."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from nearkin.explain.building import plain_values
from nearkin.explain.result import Explanation
from nearkin.insight.audit.auditing import suspects_among, training_suspects
from nearkin.insight.audit.findings import Finding
from nearkin.insight.evaluation import Evaluation
from nearkin.plots.style import sample
from nearkin.table import Table

AUDITED = 3000  # rows; auditing all of a large table would take longer than fitting it
_CANDIDATES = 40
_LISTED = 5


def explained(model: Any, evaluation: Evaluation, test: Any) -> list[tuple[str, Any, Explanation]]:
    """A good, a middling and a bad prediction: a caption, the actual target and the explanation."""
    shuffled = sample(evaluation.rows, evaluation.rows)
    missed = shuffled[(evaluation.actual != evaluation.predicted)[shuffled]]
    picked = np.union1d(shuffled[:_CANDIDATES], missed[:5])  # a good model's errors are rare
    rows, actual = evaluation.positions[picked], plain_values(evaluation.actual[picked])
    explanation = _explain(model, rows, test).renumbered(rows)
    if explanation.classes is None:
        misses = [
            abs(answer.estimate - value) for answer, value in zip(explanation, actual, strict=True)
        ]
        order = np.argsort(misses, kind="stable")
        chosen = {"A typical error": order[len(order) // 2], "A large error": order[-1]}
    else:
        sureness = [np.max(answer.estimate) for answer in explanation]
        order = np.argsort(sureness, kind="stable").tolist()
        right = [place for place in order if explanation[place].prediction == actual[place]]
        wrong = [place for place in order if place not in right]
        chosen = {"A typical right answer": right[len(right) // 2]} if right else {}
        if right and sureness[right[0]] < sureness[right[len(right) // 2]] - 0.05:
            chosen["A less certain one"] = right[0]
        if wrong:
            chosen["A mistake"] = wrong[len(wrong) // 2]
    return [(caption, actual[at], explanation[at : at + 1]) for caption, at in chosen.items()]


def _explain(model: Any, rows: np.ndarray, test: Any) -> Explanation:
    if test is not None:
        queries = test.take(rows) if isinstance(test, Table) else _safe_indexing(test, rows)
        return model.explain(queries, limit=_LISTED)
    return model.explain_training(model.stored_rows().rows_numbered(rows), limit=_LISTED)


def suspects(model: Any, evaluation: Evaluation, test: Any) -> list[Finding] | None:
    """The audit's findings; None for a model that is not an Auto estimator."""
    if not hasattr(model, "assess_training"):
        return None
    if test is None:
        return training_suspects(model, AUDITED)
    return suspects_among(model, test, evaluation, AUDITED)

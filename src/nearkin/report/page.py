"""Fill in the page."""

from typing import Any

from nearkin import __version__
from nearkin.auto import AutoEstimator
from nearkin.core import progress
from nearkin.core.atomic import FilePath, atomic
from nearkin.explain.fitted import unwrap
from nearkin.explain.rendering import filled
from nearkin.insight.audit.findings import HEADINGS
from nearkin.insight.evaluation import MEASURE_NAMES, Evaluation
from nearkin.report.examples import AUDITED, explained, suspects
from nearkin.report.pictures import effects, pictures
from nearkin.report.verdict import verdict


def write_report(
    path: FilePath,
    model: Any,
    evaluation: Evaluation,
    test: Any = None,
    *,
    source: str | None = None,
    rows: bool = True,
) -> None:
    """Write one HTML page about a model. It needs no network.

    Parameters
    ----------
    path : str or path
    model : fitted classifier or regressor, or a search or pipeline that holds one
    evaluation : Evaluation
        From `assess(model)` or `evaluate(model, test, y)`.
    test : table, optional
        The table that `evaluate` was given.
    source : str, optional
        The name of the data, for the heading.
    rows : bool
        Whether to show real rows, as explained predictions, suspects and dots.
    """
    model, prepare = unwrap(model)
    stored, test = model.stored_rows(), None if test is None else prepare(test)
    auto = model if isinstance(model, AutoEstimator) else None
    columns = [(x, auto.feature_weights_[x.name]) for x in auto.columns_] if auto else []
    with progress.task("Writing the report"), atomic(path, kind="report") as file:
        page = filled(
            "report/page.html",
            version=__version__,
            source=source,
            target=stored.target_name,
            training_rows=len(stored.targets),
            tested=test is not None,
            evaluation=evaluation,
            verdict=verdict(evaluation, auto.leaks_ if auto else {}),
            measures=MEASURE_NAMES,
            used=sorted((pair for pair in columns if pair[0].used), key=lambda pair: -pair[1]),
            unused=[column for column, _ in columns if not column.used],
            selection=auto and auto.selection_,
            recipe=repr(model),
            pictures=pictures(model, evaluation, rows),
            effects=effects(auto) if auto else {},
            rows=rows,
            explained=explained(model, evaluation, test) if rows else [],
            suspects=suspects(model, evaluation, test) if rows else None,
            headings=HEADINGS,
            audited=AUDITED,
        )
        file.write(page.encode())

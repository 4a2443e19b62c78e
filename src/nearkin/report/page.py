"""Fill in the page."""

from collections.abc import Iterable
from typing import Any

from nearkin import __version__
from nearkin.core import progress
from nearkin.core.atomic import FilePath, atomic, check_output
from nearkin.explain.rendering import filled
from nearkin.insight.audit.findings import HEADINGS
from nearkin.insight.evaluation import Evaluation
from nearkin.report.examples import AUDITED, explained, suspects
from nearkin.report.pictures import pictures
from nearkin.report.verdict import verdict


def write_report(
    path: FilePath,
    model: Any,
    evaluation: Evaluation,
    test: Any = None,
    *,
    source: str | None = None,
    inputs: Iterable[FilePath | None] = (),
) -> None:
    """Write one HTML page about a model. It needs no network, and it shows real rows.

    Parameters
    ----------
    path : str or path
    model : fitted classifier or regressor
    evaluation : Evaluation
        From `assess(model)` or `evaluate(model, test, y)`.
    test : table, optional
        The table that `evaluate` was given.
    source : str, optional
        The name of the data, for the heading.
    inputs : paths, optional
        Files that must not be overwritten.
    """
    inputs = list(inputs)
    check_output(path, inputs)
    with progress.task("Writing the report"):
        page = render_report(model, evaluation, test, source=source)
    with atomic(path, inputs) as file:
        file.write(page.encode())


def render_report(
    model: Any, evaluation: Evaluation, test: Any = None, *, source: str | None = None
) -> str:
    """The page that `write_report` writes."""
    stored = model.stored_rows()
    weights = getattr(model, "feature_weights_", {})
    columns = getattr(model, "columns_", [])
    used = [(column, weights.get(column.name, 0.0)) for column in columns if column.used]
    return filled(
        "report/page.html",
        version=__version__,
        source=source,
        target=stored.target_name,
        training_rows=len(stored.targets),
        tested=test is not None,
        evaluation=evaluation,
        verdict=verdict(model, evaluation),
        used=sorted(used, key=lambda pair: -pair[1]),
        unused=[column for column in columns if not column.used],
        selection=getattr(model, "selection_", None),
        recipe=repr(model),
        pictures=pictures(model, evaluation),
        explained=explained(model, evaluation, test),
        suspects=suspects(model, evaluation, test),
        headings=HEADINGS,
        audited=AUDITED,
    )

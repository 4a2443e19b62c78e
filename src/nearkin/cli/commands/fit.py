"""`nearkin fit`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from nearkin.cli.options import (
    Group,
    Id,
    Ignore,
    Json,
    Kinds,
    Report,
    TablePath,
    Task,
    column_option,
)
from nearkin.cli.reading import reads_tables

if TYPE_CHECKING:
    from nearkin.io.files import ReadOptions


@reads_tables
def fit(
    path: TablePath,
    reading: "ReadOptions",
    target: Annotated[str, column_option("--target", "The column to predict.")],
    out: Annotated[
        str | None, Option(metavar="MODEL", help="Save the model. It holds the training rows.")
    ] = None,
    test: Annotated[
        str | None, Option(metavar="TABLE", help="Score on this table, not on held-out rows.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    task: Task = None,
    id_column: Id = None,
    group: Group = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    k: Annotated[
        int | None, Option("--k", min=1, metavar="N", help="Fix the number of neighbours.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Fix the metric, such as euclidean or gower.")
    ] = None,
    weights: Annotated[
        str | None,
        Option(metavar="NAME", help="Fix the vote: uniform, distance or distance_squared."),
    ] = None,
) -> None:
    """Learn to predict a column, and score the model on rows that it has not seen."""
    from nearkin.core.threads import thread_count
    from nearkin.kernels.learning.head_start import compile_alongside

    if k is None and metric is None and weights is None and thread_count() > 1:
        compile_alongside()

    from nearkin.cli import fitting, inputs

    roles = inputs.Roles(target, id_column, group, ignore or [], kinds or [])
    fixed = {
        "n_neighbors": k,
        "metric": metric and metric.lower(),
        "weights": weights and weights.lower(),
    }
    fitting.fit(path, reading, roles, task, fixed, test, fitting.Outputs(out, report, as_json))

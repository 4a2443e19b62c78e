"""The commands that score a model: `nearkin fit` and `nearkin evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from nearkin.cli.options import (
    By,
    Device,
    Group,
    Id,
    Ignore,
    Json,
    Kinds,
    ModelPath,
    NoRows,
    Report,
    RowWeight,
    TablePath,
    Task,
    Thresholds,
    column_option,
    parsed_thresholds,
    reads_tables,
)
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.io.source import ReadOptions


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
    no_rows: NoRows = False,
    as_json: Json = False,
    task: Task = None,
    id_column: Id = None,
    time: Annotated[
        list[str] | None,
        column_option("--time", "What orders the rows. By default, inferred. May be repeated."),
    ] = None,
    no_time: Annotated[bool, Option("--no-time", help="Look for no time column.")] = False,
    subject: Annotated[
        list[str] | None,
        column_option("--subject", "Whose rows they are, such as a store. May be repeated."),
    ] = None,
    score_on: Annotated[
        Literal["random", "later", "new"] | None,
        Option(case_sensitive=False, help="Which rows will come. By default, inferred."),
    ] = None,
    group: Group = None,
    no_group: Annotated[bool, Option("--no-group", help="Look for no subject column.")] = False,
    row_weight: RowWeight = None,
    exposure: Annotated[
        str | None,
        column_option("--exposure", "What a count or amount is proportional to, such as years."),
    ] = None,
    increasing: Annotated[
        list[str] | None,
        column_option(
            "--increasing", "The value, or the last class's chance, never falls as this rises."
        ),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        column_option("--decreasing", "It never rises as this does. Both may be repeated."),
    ] = None,
    thresholds: Thresholds = None,
    by: By = None,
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
    device: Device = "cpu",
) -> None:
    """Learn to predict a column, and score the model on rows that it has not seen."""
    if time is not None and no_time:
        raise InputError("Give --time or --no-time, not both.")
    if group is not None and no_group:
        raise InputError("Give --group or --no-group, not both.")

    if subject and no_group:
        raise InputError("Give --subject or --no-group, not both.")
    if score_on and test is not None:
        raise InputError("--score-on chooses among held-out rows, so it cannot go with --test.")
    threshold = parsed_thresholds(thresholds)

    from nearkin.core.threads import thread_count
    from nearkin.kernels.precompiling import compile_alongside

    if k is None and metric is None and weights is None and thread_count() > 1:
        compile_alongside()

    from nearkin.cli import fitting, inputs

    roles = inputs.Roles(
        target,
        id_column,
        group,
        ignore or [],
        kinds or [],
        time or [],
        row_weight,
        exposure,
        subject or [],
        by or [],
        increasing or [],
        decreasing or [],
    )
    settings: dict[str, Any] = {
        "n_neighbors": k,
        "metric": metric and metric.lower(),
        "weights": weights and weights.lower(),
        "time_column": None if no_time else _listed(time),
        "group_column": None if no_group else _listed(subject),
        "device": device,
    }
    if threshold:
        settings["threshold"] = threshold
    outputs = fitting.Outputs(out, report, not no_rows, as_json)
    fitting.fit(path, reading, roles, task, settings, test, score_on, outputs)


def _listed(names: list[str] | None) -> str | list[str]:
    """The setting for an option that may be repeated."""
    return names[0] if names and len(names) == 1 else names or "auto"


@reads_tables
def evaluate(
    model_path: ModelPath,
    path: TablePath,
    reading: "ReadOptions",
    report: Report = None,
    no_rows: NoRows = False,
    as_json: Json = False,
    target: Annotated[str | None, column_option("--target", "By default, the model's own.")] = None,
    group: Annotated[
        str | None, column_option("--group", "Rows that share a value count as one.")
    ] = None,
    row_weight: RowWeight = None,
    by: By = None,
    device: Device = "cpu",
) -> None:
    """Score a model on a table that holds the target."""
    from nearkin.cli import fitting
    from nearkin.cli.inputs import Roles

    outputs = fitting.Outputs(None, report, not no_rows, as_json)
    roles = Roles(target, group=group, row_weight=row_weight, by=by or [])
    fitting.evaluate(model_path, path, reading, roles, outputs, device)

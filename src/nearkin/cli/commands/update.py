"""`nearkin update`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nearkin.cli.console import note
from nearkin.cli.options import ModelPath, column_option
from nearkin.cli.reading import reads_tables
from nearkin.core.display import counted
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.auto.layout import Layout
    from nearkin.io.files import ReadOptions


@reads_tables
def update(
    model_path: ModelPath,
    reading: "ReadOptions",
    out: Annotated[str, Option(metavar="MODEL", help="Save the model. It may be the same file.")],
    add: Annotated[
        str | None, Option(metavar="TABLE", help="Add these rows, which hold the target.")
    ] = None,
    forget: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Forget the row with this --id, or number. May be repeated."),
    ] = None,
    relearn: Annotated[
        bool, Option("--relearn", help="Then learn the metric again, as fit would.")
    ] = False,
    group: Annotated[str | None, column_option("--group", "By default, that of fit.")] = None,
    row_weight: Annotated[
        str | None, column_option("--row-weight", "By default, that of fit.")
    ] = None,
) -> None:
    """Forget rows, and then add rows. Two updates of one file take turns."""
    if add is None and not (forget or relearn):
        raise InputError("There is nothing to do. Give --add TABLE, --forget ID or --relearn.")
    if add is None and (group or row_weight):
        raise InputError("--group and --row-weight are for the table of --add.")

    from nearkin.auto.estimators import AutoEstimator
    from nearkin.core.atomic import check_output
    from nearkin.core.locking import sole_writer
    from nearkin.storage import load, save
    from nearkin.table.text import quoted

    check_output(out, [add], "model")
    with sole_writer(out):
        model = load(model_path)
        if not isinstance(model, AutoEstimator):
            raise InputError(
                f"{quoted(model_path)} holds a {type(model).__name__}. Only the models of "
                "nearkin fit, AutoClassifier and AutoRegressor can be updated."
            )
        new = add is not None and _read(add, reading, model.fitted_.layout, group, row_weight)
        before = len(model.targets_)
        kept = len(model.forget(forget or []).targets_)
        if new:
            model.partial_fit(*new)
        if relearn and (new or not forget):  # forgetting has learned again already
            model.relearn()
        save(model, out)

    count = len(model.targets_)
    if forget:
        note(f"Forgot {counted(before - kept, 'row')}.")
    if new:
        note(f"Added {counted(count - kept, 'row')}.")
    note(f"Saved {out}, which holds {counted(count, 'training row')}.")


def _read(
    path: str, reading: "ReadOptions", layout: "Layout", group: str | None, row_weight: str | None
) -> tuple[Any, ...]:
    """The arguments of `partial_fit`."""
    from nearkin.cli.inputs import row_weights
    from nearkin.io.files import read_raw
    from nearkin.table.text import quoted

    target, schema, originals = layout.target.name, layout.schema, layout.originals
    table = read_raw(path, reading, [target, *(f.name for f in schema.used if schema.named)])
    if table.find(target) is None:
        raise InputError(
            f"{table.source.name} has no column {quoted(target)}, which is the target."
        )
    group = group or (originals.group_name and table.find(originals.group_name))
    row_weight = row_weight or (originals.weight_name and table.find(originals.weight_name))
    by_name = schema.matches_by_name(table.names, table.named)
    X = table if by_name else table.drop(filter(None, (target, group, row_weight)))
    return X, table.column(target), group and table.column(group), row_weights(table, row_weight)

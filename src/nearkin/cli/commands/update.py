"""`nearkin update`: add rows to a saved model, forget rows, or learn again."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from nearkin.cli.console import note, show
from nearkin.cli.options import Device, ModelPath, column_option, reads_tables
from nearkin.core.display import cell, counted, text_table
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.explain.protocols import StoredRows, Updatable
    from nearkin.io.source import ReadOptions

_SHOWN_ROWS, _SHOWN_COLUMNS = 20, 5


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
        Option(metavar="ID", help="Forget the row with this value in fit's --id. May be repeated."),
    ] = None,
    forget_rows: Annotated[
        list[int] | None,
        Option("--forget-row", metavar="N", help="Forget row N, counted from 0. May be repeated."),
    ] = None,
    relearn: Annotated[
        bool, Option("--relearn", help="Then learn the metric again, as fit would.")
    ] = False,
    group: Annotated[str | None, column_option("--group", "By default, that of fit.")] = None,
    row_weight: Annotated[
        str | None, column_option("--row-weight", "By default, that of fit.")
    ] = None,
    device: Device = "cpu",
) -> None:
    """Forget rows, and then add rows. Two updates of one file take turns."""
    forgets = bool(forget or forget_rows)
    if add is None and not (forgets or relearn):
        raise InputError("There is nothing to do. Give --add TABLE, --forget ID or --relearn.")
    if add is None and (group or row_weight):
        raise InputError("--group and --row-weight are for the table of --add.")

    from nearkin.core.atomic import check_output, sole_writer
    from nearkin.explain.protocols import Updatable
    from nearkin.storage import load, save
    from nearkin.table.text import quoted

    check_output(out, [add], "model")
    with sole_writer(out):
        model = load(model_path, device)
        if not isinstance(model, Updatable):
            raise InputError(
                f"{quoted(model_path)} holds a {type(model).__name__}. Only the models of "
                "nearkin fit, AutoClassifier and AutoRegressor can be updated."
            )
        new = add is not None and _read(add, reading, model, group, row_weight)
        before = model.stored_rows()
        kept = model.forget(forget or [], rows=forget_rows or []).row_numbers_
        if new:
            model.partial_fit(*new)
        if relearn and (new or not forgets):  # forgetting has learned again already
            model.relearn()
        save(model, out)

    count = len(model.targets_)
    if forgets:
        _show_forgotten(before, kept)
    if new:
        note(f"Added {counted(count - len(kept), 'row')}.")
    note(f"Saved {out}, which holds {counted(count, 'training row')}.")


def _show_forgotten(stored: "StoredRows", kept: Any) -> None:
    """List the rows that are gone, with enough of their cells to know them by."""
    import numpy as np

    numbers = np.setdiff1d(stored.numbers, kept)
    rows = stored.records(stored.rows_numbered(numbers[:_SHOWN_ROWS]))
    names, has_ids = list(rows[0].values)[:_SHOWN_COLUMNS] if rows else [], stored.ids is not None
    header = ["row", *[str(stored.id_name)] * has_ids, stored.target_name, *names]
    lines = ([x.row, *[x.id] * has_ids, x.target, *map(x.values.get, names)] for x in rows)
    note(f"Forgot {counted(len(numbers), 'row')}:")
    show(text_table(header, ([cell(x, 24) for x in line] for line in lines), [0]), aside=True)
    if len(numbers) > _SHOWN_ROWS:
        note(f"and {counted(len(numbers) - _SHOWN_ROWS, 'more row')}.")


def _read(
    path: str, reading: "ReadOptions", model: "Updatable", group: str | None, row_weight: str | None
) -> tuple[Any, ...]:
    """The arguments of `partial_fit`."""
    from nearkin.cli.inputs import row_weights
    from nearkin.io.files import read_raw
    from nearkin.table.text import quoted

    target, schema = model.target_.name, model.schema_
    table = read_raw(path, reading, [target, *(f.name for f in schema.used if schema.named)])
    if table.find(target) is None:
        raise InputError(
            f"{table.source.name} has no column {quoted(target)}, which is the target."
        )
    group = group or (model.groups_name_ and table.find(model.groups_name_))
    row_weight = row_weight or (model.sample_weight_name_ and table.find(model.sample_weight_name_))
    by_name = schema.matches_by_name(table.names, table.named)
    X = table if by_name else table.drop(filter(None, (target, group, row_weight)))
    return X, table.column(target), group and table.column(group), row_weights(table, row_weight)

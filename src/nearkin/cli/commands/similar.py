"""`nearkin similar`: the rows most like each row, and likely duplicates."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nearkin.cli.console import check_one_prints, note, present, show_json
from nearkin.cli.options import Device, Id, Ignore, Json, Kinds, Out, Probability, reads_tables
from nearkin.core.errors import InputError

if TYPE_CHECKING:
    from nearkin.io.source import ReadOptions
    from nearkin.similar import AutoNeighbors
    from nearkin.similar.catalog import Rows
    from nearkin.similar.matches import Matches

Searched = Annotated[
    str,
    Argument(metavar="TABLE", help="The rows to search: a table, or a saved model for its own."),
]
To = Annotated[
    str | None, Option(metavar="OTHER", help="Look up the rows of this table, not TABLE's own.")
]
Row = Annotated[int | None, Option(min=0, metavar="N", help="Only this row; the first is 0.")]
Count = Annotated[int, Option("--k", min=1, metavar="N", help="How many rows to list for each.")]
Grouped = Annotated[bool, Option("--duplicates", help="List likely duplicate records in groups.")]
Within = Annotated[
    float | None, Option(min=0, metavar="DISTANCE", help="Count rows this near as duplicates.")
]
Weights = Annotated[
    list[str] | None,
    Option("--weight", metavar="COLUMN=NUMBER", help="The others count 1. May be repeated."),
]
Borrowed = Annotated[
    str | None, Option("--model", metavar="MODEL", help="Compare TABLE's rows by its metric.")
]
Saved = Annotated[
    str | None, Option("--save", metavar="MODEL", help="Save the rows with their metric.")
]


@reads_tables
def similar(
    path: Searched,
    reading: "ReadOptions",
    to: To = None,
    row: Row = None,
    k: Count = 5,
    duplicates: Grouped = False,
    within: Within = None,
    probability: Probability = None,
    out: Out = None,
    as_json: Json = False,
    weights: Weights = None,
    id_column: Id = None,
    ignore: Ignore = None,
    kinds: Kinds = None,
    model_path: Borrowed = None,
    saved: Saved = None,
    device: Device = "cpu",
) -> None:
    """List the rows most like each row as CSV, or show one row's, or the likely duplicates."""
    from nearkin.cli.inputs import Roles
    from nearkin.core.atomic import check_apart, check_output
    from nearkin.io.files import read_raw
    from nearkin.io.write import check_table_output
    from nearkin.similar import AutoNeighbors, Catalog
    from nearkin.storage import load, save

    check_table_output(out, [path, to, model_path])
    if saved is not None:
        check_output(saved, [path, to, model_path, out], "model")
        check_apart(saved, out, "--save and --out")
    own_rows = path != "-" and _is_model(path)
    duplicates = duplicates or within is not None or probability is not None
    check_one_prints(out, as_json)
    _refuse_together(path == to == "-", "TABLE and --to cannot both be standard input")
    _refuse_together(own_rows and model_path, "TABLE is a model already, so --model has no use")
    _refuse_together(
        duplicates and (to or row is not None or model_path),
        "--duplicates looks through one whole table, so it takes no --to, --row or --model",
    )
    _refuse_together(
        (own_rows or model_path)
        and (weights or kinds or ignore or saved or (own_rows and id_column)),
        "A saved model has settled its columns, so --weight, --kind, --ignore, --id and --save "
        "do not apply",
    )
    if own_rows or model_path:
        model = load(model_path or path, device)
    else:
        roles = Roles(id=id_column, ignored=ignore or [], kinds=kinds or [])
        model = _fitted(path, reading, roles, weights or [], device)
    if saved is not None:
        save(model, saved)
        note(f"Saved the model to {saved}.")
        if not (duplicates or to or out or as_json or row is not None):
            return None
    if duplicates:
        if not isinstance(model, AutoNeighbors):
            raise InputError("--duplicates compares every column, so give it the table itself.")
        return present(model.duplicates(within, min_probability=probability), out, as_json)
    catalog = model.catalog_ if isinstance(model, AutoNeighbors) else Catalog.of_model(model)
    names = list(catalog.metric.columns) if hasattr(model, "feature_names_in_") else []
    if model_path:
        table = read_raw(path, reading, names)
        catalog = catalog.over(table, id_column and table.column(id_column).name)
    queries = None if to is None else catalog.read(read_raw(to, reading, names))
    if row is not None:
        place = _place_of(row, queries or catalog.rows)
        return present(catalog.matches(queries, k, place), out, as_json)
    return _present_all(catalog.batches(queries, k), out, as_json)


def _is_model(path: str) -> bool:
    from nearkin.core.atomic import kind_of

    path = os.path.expanduser(path)
    # Looking into a pipe would use up its rows. The table reader says why a file cannot be read.
    return os.path.isfile(path) and os.access(path, os.R_OK) and kind_of(path) == "model"


def _refuse_together(given: Any, message: str) -> None:
    if given:
        raise InputError(f"{message}.")


def _fitted(
    path: str, reading: "ReadOptions", roles: Any, weights: list[str], device: str
) -> "AutoNeighbors":
    from nearkin.cli.inputs import read_parts
    from nearkin.similar import AutoNeighbors

    column_weights = dict(map(_weight, weights))
    parts = read_parts(path, reading, roles)
    model = AutoNeighbors(
        kinds=parts.kinds, column_weights=column_weights, id_column=parts.id_column, device=device
    )
    return model.fit(parts.X)


def _weight(given: str) -> tuple[str, float]:
    name, _, number = given.rpartition("=")
    try:
        return name, float(number if name else "")
    except ValueError:
        raise InputError(f"--weight takes COLUMN=NUMBER, such as name=2, not {given!r}.") from None


def _place_of(row: int, rows: "Rows") -> Any:
    if row in rows.numbers:
        return (rows.numbers == row).nonzero()[0]
    if row < rows.numbers.max():
        raise InputError(f"The model does not hold row {row}. Give the table with --to.")
    raise InputError(f"There is no row {row}: the last is {rows.numbers.max()}, counted from 0.")


def _present_all(batches: "Iterable[Matches]", out: str | None, as_json: bool) -> None:
    from nearkin.io.write import write_batches

    if as_json:
        batches = list(batches)
        documents = [batch.to_dict() for batch in batches]
        show_json(documents[0] | {"answers": [a for each in documents for a in each["answers"]]})
    if out is not None or not as_json:
        write_batches((batch.to_batch() for batch in batches), out)
    if out not in (None, "-"):
        note(f"Wrote the nearest rows to {out}.")

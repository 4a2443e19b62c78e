"""`nearkin impute` and `nearkin audit`."""

from nearkin.cli.console import note, show, show_json
from nearkin.cli.inputs import ReadOptions, Roles, read_parts
from nearkin.core.errors import InputError
from nearkin.insight.audit import auditing
from nearkin.insight.imputation import impute_table
from nearkin.io.write import check_table_output, write_batches, write_table


def impute(path: str, options: ReadOptions, roles: Roles, out: str | None) -> None:
    check_table_output(out, [path])
    parts = read_parts(path, options, roles)
    imputation = impute_table(parts.X, parts.kinds)
    note(*parts.X.notes, *write_table(imputation.table, out))
    show(imputation, aside=out in (None, "-"))


def audit(
    path: str, options: ReadOptions, roles: Roles, task: str | None, out: str | None, as_json: bool
) -> None:
    check_table_output(out, [path])
    if as_json and out == "-":
        raise InputError("--json and --out - would both print. Give --out a file.")
    parts = read_parts(path, options, roles)
    found = auditing.audit(
        parts.X,
        parts.y,
        task=task,
        groups=parts.groups,
        kinds=parts.kinds,
        id_column=parts.id_column,
    )
    note(*parts.X.notes)
    if out is not None:
        note(*write_batches([dict(found.to_frame().items())], out))
    if as_json:
        show_json(found.to_dict())
    else:
        show(found, aside=out == "-")

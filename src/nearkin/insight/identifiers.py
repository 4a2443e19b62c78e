"""The column that names the rows of a later table."""

from nearkin.auto import AutoEstimator
from nearkin.table import Column, Table


def identifiers(model: AutoEstimator, table: Table) -> Column | None:
    """The model's id column in `table`, if both have one. Without names it goes by position."""
    name, schema = model.stored_rows().id_name, model.schema_
    if name is None:
        return None
    if not schema.matches_by_name(table.names, table.named):
        return table.columns[schema.names.index(name)]
    return None if table.find(name) is None else table.column(name)

"""Tables as people keep them: their cells, the kinds of their columns, and their encoding."""

from nearkin.table.column import Column
from nearkin.table.frames import as_table
from nearkin.table.kinds.category import CategoryField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import Coordinate, Field
from nearkin.table.kinds.number import NumberField
from nearkin.table.kinds.ordered import OrderedField
from nearkin.table.schema import Schema
from nearkin.table.table import Table
from nearkin.table.target import Target, read_target

__all__ = [
    "CategoryField",
    "Column",
    "Coordinate",
    "DateField",
    "Field",
    "NumberField",
    "OrderedField",
    "Schema",
    "Table",
    "Target",
    "as_table",
    "read_target",
]

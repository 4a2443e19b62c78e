"""Raw tables: their cells, the kinds of their columns, and their encoding as numbers.

A table goes through these steps on its way to a model:

1. `frames`, or the `io` package for a file, turns the input into a `Table` of Arrow `Column`s.
2. `parse` reads text cells as numbers, dates, levels and gaps.
3. `kinds` infers a `Field` for each training column, which fixes how that column is read.
4. The `Schema` holds the fields, and encodes any later table as a matrix of floats.

`target` does the same for the column to predict. `filling` goes the other way, and writes imputed
values back into the caller's table. A *gap* is a missing value, and a *level* is one of a
category's values.
"""

from nearkin.table.frames import as_table
from nearkin.table.kinds.category import CategoryField, OrderedField
from nearkin.table.kinds.date import DateField
from nearkin.table.kinds.field import Coordinate, Field
from nearkin.table.kinds.number import NumberField
from nearkin.table.schema import Schema
from nearkin.table.table import Column, Table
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

"""Tables as people keep them: column kinds, encoding, and reading and writing files."""

from nearkin.table.column import Column
from nearkin.table.coordinate import Coordinate
from nearkin.table.field import Field
from nearkin.table.frames import as_table
from nearkin.table.schema import Schema
from nearkin.table.table import Table
from nearkin.table.target import Target, read_target

__all__ = ["Column", "Coordinate", "Field", "Schema", "Table", "Target", "as_table", "read_target"]

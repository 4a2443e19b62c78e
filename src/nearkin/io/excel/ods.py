"""The size of an ods file's sheets, which calamine loads all at once."""

import re
from zipfile import ZipFile

from nearkin.core.errors import InputError
from nearkin.io import limits
from nearkin.table.source import Source

_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^>]*)")
_REPEATS = re.compile(rb"""-repeated=["'](\d{1,12})""")


def check_extent(archive: ZipFile, source: Source) -> None:
    """Refuse what would fill the memory: a sheet is held as the rectangle around its cells."""
    before = row = column = height = width = 0
    for found in _TAG.finditer(archive.read("content.xml")):
        tag, attributes = found.groups()
        count = int(repeats[1]) if (repeats := _REPEATS.search(attributes)) else 1
        if tag == b"table":
            before, row, height, width = before + height * width, 0, 0, 0
        elif tag == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value" in attributes or b"formula" in attributes:
                height, width = row, max(width, column)
    if (cells := before + height * width) > limits.HELD_CELLS:
        raise InputError(
            f"The sheets of {source.name} span {cells:,} cells, and the limit is "
            f"{limits.HELD_CELLS:,}. Delete any cell far off the table."
        )

"""The sizes past which a file is refused. Each is far above real use."""

COLUMNS = 20_000
CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2**30  # of a workbook, which is a zip archive
SHEET_CELLS = 50_000_000  # in the rectangle that spans a sheet's filled cells

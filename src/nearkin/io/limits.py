"""The sizes past which a file is refused. Each is far above real use."""

CELL_CHARACTERS = 1_000_000
LINE_CHARACTERS = 10_000_000
UNPACKED_BYTES = 2**30  # of a workbook or a compressed file
PACKING_RATIO = 100  # a compressed file may also unpack to this many times its size
HELD_CELLS = 50_000_000  # in JSON, and in the rectangle that spans a sheet's filled cells

"""The sizes past which a table is refused. Each is far above real use."""

COLUMNS = 20_000
CLASSES = 10_000

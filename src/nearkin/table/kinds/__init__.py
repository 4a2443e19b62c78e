"""The kinds of column, such as number, date or category. Each is a subclass of `field.Field`.

A kind recognises its columns in a training table, encodes their cells as numbers, and decodes them
again. `registry` tries the kinds in turn on each column.
"""

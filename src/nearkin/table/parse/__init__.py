"""Parse cells of text as numbers, dates, levels and gaps.

`notation` has the method that `numbers` and `dates` share, and `shapes` vectorises it. `contents`
decides which of them a column is written in, and `levels` reads the columns that are neither.
"""

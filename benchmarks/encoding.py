"""Encoding one row, and a large table, of 14 mixed columns; and reading text that needs parsing.

Usage: python benchmarks/encoding.py [ROWS]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl

from nearkin.table import Schema

from harness import best_time, describe_machine, print_table


def mixed(rows):
    """Six columns of numbers and eight of words."""
    rng = np.random.default_rng(0)
    words = [f"word{n}" for n in range(12)]
    columns = {f"number{n}": rng.normal(0, 100, rows).round(n) for n in range(6)}
    return pd.DataFrame(columns | {f"word{n}": rng.choice(words, rows) for n in range(8)})


def texts(rows):
    """Columns of text in which nearly every cell is different."""
    rng = np.random.default_rng(0)
    moments = pd.to_datetime(16 * 10**8 + rng.integers(10**8, size=rows), unit="s")  # three years
    yield "$1,234.50", [f"${amount:,.2f}" for amount in rng.uniform(0, 1e6, rows)]
    yield "31/01/2024 09:30:00", moments.strftime("%d/%m/%Y %H:%M:%S")
    yield "2024-01-31T09:30:00Z", moments.strftime("%Y-%m-%dT%H:%M:%SZ")
    yield "2024-01-31 09:30:00", moments.astype(str)


def results(rows):
    frame = mixed(rows)
    schema, one = Schema.infer(frame[:5000]), frame[:1].copy()
    record = one.to_dict("records")[0]
    for name, row in [("a dict", record), ("a list of one dict", [record]), ("pandas", one)]:
        seconds = best_time(lambda row=row: [schema.encode(row) for _ in range(100)], budget=1)
        yield f"One row: {name}", f"{seconds * 1e4:.0f}"
    for name, table in [("pandas", frame), ("polars", pl.from_pandas(frame))]:
        seconds = best_time(lambda table=table: schema.encode(table), budget=2)
        yield f"{rows:,} rows: {name}", f"{seconds / rows * 1e6:.2f}"
    for name, cells in texts(rows // 10):
        column = pd.DataFrame({"x": cells})
        seconds = best_time(lambda c=column: Schema.infer(c).encode(c), repeats=2, budget=2)
        yield f"Inferring and encoding {name}", f"{seconds / len(column) * 1e6:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    describe_machine()
    print_table(["Input", "µs a row"], results(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))

"""Reading a CSV of 1,000,000 rows and 20 columns, against pandas and against a tenth of it.

Usage: python benchmarks/reading.py [ROWS]

Each reading runs in a process of its own. Memory is its peak above what the imports take.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from nearkin import read_table
from nearkin.io.files import read_batches
from nearkin.table import Schema

from harness import describe_machine, print_table

EUROPEAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}


def stream(path):
    schema = None
    for batch in read_batches(path):
        schema = schema or Schema.infer(batch)
        schema.encode(batch)


READERS = {
    "pandas": pd.read_csv,
    "pandas, european": lambda path: pd.read_csv(path, parse_dates=["day"], **EUROPEAN),
    "read_table": read_table,
    "batches": stream,
}


def make_files(folder, rows):
    """Ten columns of decimals, four of whole numbers, four of words, a date and an identifier."""
    rng = np.random.default_rng(0)
    words = [f"word {n}" for n in range(30)]
    columns = {f"decimal{n}": rng.normal(0, 100, rows).round(4) for n in range(10)}
    columns |= {f"whole{n}": rng.integers(0, 10 ** (n + 1), rows) for n in range(4)}
    columns |= {f"word{n}": rng.choice(words, rows) for n in range(4)}
    columns["day"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, rows)
    columns["id"] = [f"C{n:08}" for n in range(rows)]
    columns["decimal0"][rng.random(rows) < 0.05] = np.nan
    frame = pd.DataFrame(columns)
    frame.to_csv(folder / "plain.csv", index=False)
    frame[: rows // 10].to_csv(folder / "tenth.csv", index=False)
    frame.to_csv(folder / "european.csv", index=False, **EUROPEAN)


def read_once(reader, path):
    before = psutil.Process().memory_info().rss
    start = time.perf_counter()
    READERS[reader](path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps([seconds, (peak - before) / 2**20]))


def in_a_process(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def measure(reader, path):
    return np.min([json.loads(in_a_process("read", reader, path)) for _ in range(2)], axis=0)


def results(folder):
    pandas, _ = measure("pandas", folder / "plain.csv")
    for reader in ("read_table", "batches"):
        seconds, memory = measure(reader, folder / "plain.csv")
        growth = np.array([seconds, memory]) / measure(reader, folder / "tenth.csv")
        ratios = (f"{ratio:.1f}" for ratio in (seconds / pandas, *growth))
        yield reader, f"{seconds:.2f}", f"{memory:.0f}", *ratios
    seconds, memory = measure("read_table", folder / "european.csv")
    ratio = seconds / measure("pandas, european", folder / "european.csv")[0]
    yield "read_table, decimal commas", f"{seconds:.2f}", f"{memory:.0f}", f"{ratio:.1f}", "", ""


def main(rows=1_000_000):
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        in_a_process("make", folder, rows)  # a child inherits its parent's peak memory
        header = ["Reader", "Seconds", "MiB", "× pandas", "× a tenth's time", "× a tenth's memory"]
        print_table(header, results(Path(folder)))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", folder, rows]:
            make_files(Path(folder), int(rows))
        case ["read", reader, path]:
            read_once(reader, path)
        case arguments:
            main(*map(int, arguments))

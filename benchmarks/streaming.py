"""The peak memory of `nearkin predict` on 1,000,000 rows and on 10,000,000."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import harness

NEARKIN = [sys.executable, "-m", "nearkin"]
WRITE = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet
path, rows, rng = sys.argv[1], int(sys.argv[2]), np.random.default_rng(0)
x = rng.normal(size=(3, rows)).round(4)
colour = pa.array(["red", "green", "blue"]).take(rng.integers(3, size=rows))
table = pa.table({"a": x[0], "b": x[1], "c": x[2], "colour": colour, "y": x[0] * x[1] > 0})
(pa.csv.write_csv if path.endswith("csv") else pa.parquet.write_table)(table, path)
"""


def peak(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen([*NEARKIN, *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024, time.perf_counter() - start


def rows(folder):
    def written(name, count):
        subprocess.run([sys.executable, "-c", WRITE, folder / name, str(count)], check=True)
        return folder / name

    train, model = written("train.csv", 2000), folder / "m.kin"
    fit = [*NEARKIN, "fit", train, "--target", "y", "--k", "5", "--out", model]
    subprocess.run(fit, check=True, capture_output=True)
    peak("predict", model, written("warm.csv", 50_000), "--out", folder / "out.csv")
    for kind in ("csv", "parquet"):
        (small, _), (large, seconds) = (
            peak("predict", model, written(f"in.{kind}", count), "--out", folder / f"out.{kind}")
            for count in (1_000_000, 10_000_000)
        )
        yield kind, f"{small:.0f}", f"{large:.0f}", f"{large / small:.2f}", f"{seconds:.0f}"


if __name__ == "__main__":
    header = ["Format", "1,000,000 rows, MB", "10,000,000 rows, MB", "Ratio", "10,000,000 rows, s"]
    with tempfile.TemporaryDirectory() as scratch:
        harness.print_table(header, rows(Path(scratch)))

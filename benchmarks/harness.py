"""What every benchmark shares: where the data is, how to time, and how to print."""

import os
import platform
import time
from pathlib import Path

DATA = Path(os.environ.get("NEARKIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def cpu_info(field):
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")


def free_the_peers():
    """Let OpenBLAS use the processor's best kernels. Call this before NumPy is imported."""
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ.pop("OPENBLAS_CORETYPE", None)
    if "avx512f" in cpu_info("flags"):
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"


def describe_machine():
    from threadpoolctl import threadpool_info

    print(f"{cpu_info('model name') or platform.processor()}, {os.cpu_count()} cores")
    for pool in threadpool_info():
        kernels = pool.get("architecture", "")
        print(f"  {pool['prefix']} {pool['version'] or ''} {kernels} x{pool['num_threads']}")


def best_time(run, repeats=5, budget=4.0):
    """The least wall time of up to `repeats` calls, stopping once `budget` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def print_table(header, rows):
    """Print a Markdown table, a row at a time as `rows` yields them."""
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)

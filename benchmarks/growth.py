"""Time adding 10 rows to a plain classifier and answering a query, beside a fit and a query.

python benchmarks/growth.py [--rows N ...]
"""

import argparse
import time

import numpy as np

from nearkin import KNeighborsClassifier

from harness import best_time, describe_machine, print_table

COLUMNS, BATCH, BATCHES = 20, 10, 200


def timed(metric, rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + BATCH * BATCHES, COLUMNS))
    y, query, model = X[:, 0] > 0, X[:1] + 0.1, KNeighborsClassifier(metric=metric)
    fit = best_time(lambda: model.fit(X[:rows], y[:rows]).predict(query), repeats=3)
    alone = best_time(lambda: model.predict(query), repeats=50, budget=1)
    steps = []
    for start in range(rows, len(X), BATCH):
        began = time.perf_counter()
        model.partial_fit(X[start : start + BATCH], y[start : start + BATCH]).predict(query)
        steps.append(time.perf_counter() - began)
    times = (f"{1e3 * seconds:.2f}" for seconds in (fit, alone, np.median(steps), np.mean(steps)))
    return metric, f"{rows:,}", *times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[30_000, 1_000_000])
    sizes = parser.parse_args().rows
    describe_machine()
    header = ["Metric", "Rows", "Fit and query, ms", "Query", "Add and query: median", "Mean"]
    print_table(
        header, (timed(metric, rows) for metric in ("euclidean", "gower") for rows in sizes)
    )


if __name__ == "__main__":
    main()

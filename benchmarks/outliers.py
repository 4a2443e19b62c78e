"""Time LocalOutlierFactor against scikit-learn's, with that at its faster algorithm.

python benchmarks/outliers.py [--rows N] [--columns N]
"""

# ruff: noqa: E402
from harness import best_time, describe_machine, free_the_peers, print_table

free_the_peers()

import argparse

import numpy as np
from sklearn import neighbors

import nearkin

TRIAL_QUERIES = 1_000


def tables(rows, columns):
    rng = np.random.default_rng(0)
    yield "normal", rng.normal(size=(rows, columns))
    centres = rng.normal(scale=4, size=(50, columns))
    yield "50 clusters", centres[rng.integers(0, 50, rows)] + rng.normal(size=(rows, columns))


def faster_algorithm(X):
    """The one with which scikit-learn answers a sample of the rows soonest."""

    def seconds(algorithm):
        search = neighbors.NearestNeighbors(n_neighbors=20, algorithm=algorithm, n_jobs=-1).fit(X)
        return best_time(lambda: search.kneighbors(X[:TRIAL_QUERIES]), repeats=2, budget=1)

    return min(("brute", "kd_tree"), key=seconds)


def compared(name, X):
    algorithm = faster_algorithm(X)
    ours = nearkin.LocalOutlierFactor()
    theirs = neighbors.LocalOutlierFactor(algorithm=algorithm, n_jobs=-1)
    own = best_time(lambda: ours.fit(X), repeats=3, budget=8)
    peer = best_time(lambda: theirs.fit(X), repeats=2, budget=8)
    difference = np.abs(ours.negative_outlier_factor_ - theirs.negative_outlier_factor_).max()
    return name, f"{own:.2f}", f"{peer:.2f} ({algorithm})", f"{peer / own:.1f}", f"{difference:.0e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=16)
    options = parser.parse_args()
    describe_machine()
    header = ["Rows", "nearkin, s", "scikit-learn, s", "Times as fast", "Largest difference"]
    print_table(header, (compared(*table) for table in tables(options.rows, options.columns)))


if __name__ == "__main__":
    main()

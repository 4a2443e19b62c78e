"""Approximate search against nearkin's exact search: recall on unseen queries, and speed."""

import time

import harness

harness.free_the_peers()

import numpy as np  # noqa: E402

from nearkin import NearestNeighbors  # noqa: E402


def clustered(clusters):
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1_005_000, 128), np.float32)
    table += rng.standard_normal((clusters, 128), np.float32)[
        rng.integers(clusters, size=len(table))
    ]
    return table[:1_000_000], table[1_000_000:]


def mnist():
    digits = np.load(harness.DATA / "mnist.npz")["X"]
    return digits[:60_000], digits[60_000:]


def compare(name, X, Q, metric, recall):
    exact = NearestNeighbors(n_neighbors=10, metric=metric).fit(X)
    truth = exact.kneighbors(Q)[1]
    slow = harness.best_time(lambda: exact.kneighbors(Q))
    start = time.perf_counter()
    rough = NearestNeighbors(n_neighbors=10, metric=metric, algorithm="approximate", recall=recall)
    reported = rough.fit(X).recall_
    build = time.perf_counter() - start
    fast = harness.best_time(lambda: rough.kneighbors(Q))
    found = (rough.kneighbors(Q)[1][:, :, None] == truth[:, None]).any(axis=2).mean()
    repaid = f"{round(build / (slow - fast) * len(Q), -3):,.0f}" if fast < slow else "never"
    return (
        name,
        recall,
        f"{reported:.3f}",
        f"{found:.3f}",
        f"{slow / fast:.1f}",
        f"{build:.0f}",
        repaid,
    )


def rows():
    digits = mnist()
    yield compare("MNIST", *digits, "euclidean", 0.95)
    yield compare("MNIST", *digits, "euclidean", 0.8)
    yield compare("MNIST, cosine", *digits, "cosine", 0.99)
    for clusters in (1000, 100):
        yield compare(
            f"1,000,000 × 128 in {clusters:,} clusters", *clustered(clusters), "euclidean", 0.95
        )


if __name__ == "__main__":
    harness.describe_machine()
    header = [
        "Rows",
        "Asked",
        "Reported",
        "Unseen queries",
        "Speed-up",
        "Build, s",
        "Queries to repay",
    ]
    harness.print_table(header, rows())

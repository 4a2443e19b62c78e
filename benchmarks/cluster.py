"""Time one single-threaded Dask worker against two, and extend the rates to a billion rows.

python benchmarks/cluster.py [--rows N] [--queries N]
"""

import argparse
import pickle
import time

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster, wait

import nearkin
from nearkin import distributed
from nearkin.distributed import shards

from harness import best_time, describe_machine, print_table

COLUMNS, K, SHARDS, QUERY_BLOCKS = 32, 10, 8, 4
FAR_ROWS, FAR_MACHINES, FAR_CORES, FAR_QUERIES, FAR_SHARD_ROWS = 10**9, 100, 16, 10**5, 625_000


def table(rows, parts, seed):
    """Normal rows, which give a tree nothing to prune, made on the workers."""
    X = da.random.default_rng(seed).standard_normal((rows, COLUMNS), chunks=(rows // parts, -1))
    return X, (X[:, 0] + X[:, 1] > 0).astype(int)


def on_cluster(workers, rows, queries):
    """The seconds to fit and to predict, and the predictions."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
        model = distributed.KNeighborsClassifier(K, n_jobs=1)
        small = table(40_000, SHARDS, 2)
        model.fit(*small).predict(small[0][:4_000]).compute()  # loads the kernels

        X, y = table(rows, SHARDS, 0)
        Q = table(queries, QUERY_BLOCKS, 1)[0].persist()
        wait(Q)
        start = time.perf_counter()
        model.fit(X, y)
        fit = time.perf_counter() - start
        labels = model.predict(Q).compute()
        return fit, best_time(lambda: model.predict(Q).compute(), repeats=3, budget=30), labels


def on_one_thread(rows, queries):
    X, y = da.compute(*table(rows, SHARDS, 0))
    Q = table(queries, QUERY_BLOCKS, 1)[0].compute()
    model = nearkin.KNeighborsClassifier(K, n_jobs=1)
    fit = best_time(lambda: model.fit(X, y), repeats=1)
    labels = model.predict(Q)
    return fit, best_time(lambda: model.predict(Q), repeats=2, budget=15), labels


def reply_bytes():
    """What one shard sends back for one query."""
    X, y = table(10_000, 1, 3)
    (shard,) = distributed.KNeighborsClassifier(K).fit(X, y)._shards
    votes = shards.votes(shard.compute(), shards.QueryBlock(X[:1_000].compute()), K, 1)
    return len(pickle.dumps(votes)) / 1_000


def estimate(pairs_per_second, reply):
    cores, n_shards = FAR_MACHINES * FAR_CORES, FAR_ROWS // FAR_SHARD_ROWS
    outward = FAR_QUERIES * COLUMNS * 8 * FAR_MACHINES
    inward = FAR_QUERIES * reply * n_shards * 8 / 7  # each round of merging passes on an eighth
    yield "pairs per second per worker, measured", f"{pairs_per_second:.2e}"
    yield "bytes per query per shard, measured", f"{reply:.0f}"
    yield "rows per machine, as float64", f"{FAR_ROWS / FAR_MACHINES * COLUMNS * 8 / 1e9:.1f} GB"
    yield "search", f"{FAR_ROWS * FAR_QUERIES / pairs_per_second / cores:.0f} s"
    yield "queries sent, in all", f"{outward / 1e9:.1f} GB"
    yield "replies sent, in all, at most", f"{inward / 1e9:.0f} GB"
    seconds = (outward + inward) / FAR_MACHINES / 1.25e9
    yield "time on a 10 Gbit/s link per machine", f"{seconds:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--queries", type=int, default=10_000)
    options = parser.parse_args()
    describe_machine()
    runs = {
        "no cluster, one thread": on_one_thread(options.rows, options.queries),
        "one worker": on_cluster(1, options.rows, options.queries),
        "two workers": on_cluster(2, options.rows, options.queries),
    }
    local, one, two = runs.values()
    print(f"\n{options.rows:,} x {COLUMNS} rows, {options.queries:,} queries, k = {K}\n")
    print_table(
        ["Set-up", "Fit (s)", "Predict (s)", "Speed against one worker", "Same labels"],
        (
            (name, f"{fit:.2f}", f"{seconds:.2f}", f"{one[1] / seconds:.2f}", same)
            for name, (fit, seconds, labels) in runs.items()
            for same in [np.array_equal(labels, local[2])]
        ),
    )
    print(f"\nTarget: two workers at least 1.6. Reached {one[1] / two[1]:.2f}.\n")
    title = f"Estimate: {FAR_QUERIES:,} queries, {FAR_MACHINES} machines of {FAR_CORES} cores"
    rate = options.rows * options.queries / two[1] / 2
    print_table([title, f"{FAR_ROWS:,} rows"], estimate(rate, reply_bytes()))


if __name__ == "__main__":
    main()

"""Gower search, imputation and Minkowski p = 3, against the libraries that also offer them.

    python benchmarks/metrics.py [SHARE]

Times are fit plus query on all cores. A slow peer is timed on a sample of the queries and scaled
up. SHARE, from 0 to 1, takes that part of the rows for a quick check.
"""

import sys

import harness

harness.free_the_peers()

import faiss  # noqa: E402
import gower  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from sklearn import impute, neighbors  # noqa: E402

import nearkin  # noqa: E402

from peers import for_faiss  # noqa: E402

K = 10
SHARE = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0


def suite(name):
    table = pd.read_parquet(harness.DATA / "suite" / f"{name}.parquet")
    return table.sample(frac=SHARE, random_state=0, ignore_index=True)


def warm_time(run):
    run()
    return harness.best_time(run)


def row(work, peer, ours, theirs, target):
    return work, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:,.1f}", f"{target:,}"


def gower_search():
    table, count = suite("adult").drop(columns="target"), round(5000 * SHARE)
    queries, rows, matrix = table[:count], table[count:], for_faiss(table)

    def with_nearkin(**params):
        model = nearkin.NearestNeighbors(n_neighbors=K, metric="gower", metric_params=params)
        return model.fit(rows).kneighbors(queries)[0]

    def with_faiss():
        index = faiss.IndexFlat(matrix.shape[1], faiss.METRIC_GOWER)
        index.add(matrix[count:])
        return index.search(matrix[:count], K)[0]

    # FAISS skips gaps and was given the ranges of all rows; on those terms the two must agree.
    ranges = [np.ptp(c) if pd.api.types.is_numeric_dtype(c) else 1 for _, c in table.items()]
    np.testing.assert_allclose(with_nearkin(missing="skip", ranges=ranges), with_faiss(), atol=1e-6)

    # The package takes object arrays, and no gaps. Its set-up is paid once, not for each query.
    cells = table.fillna("?").to_numpy(object)
    is_category = np.array([not pd.api.types.is_numeric_dtype(c) for _, c in table.items()])

    def package_time(sample):
        def run():
            distances = gower.gower_matrix(cells[:sample], cells[count:], cat_features=is_category)
            np.argpartition(distances, K, axis=1)

        return harness.best_time(run, repeats=2)

    few, more = package_time(10), package_time(110)
    package = few + (more - few) / 100 * (count - 10)
    work, ours = f"Gower, adult, {count:,} queries", warm_time(with_nearkin)
    yield row(work, "FAISS", ours, harness.best_time(with_faiss), 15)
    yield row(work, "gower, from 110 queries", ours, package, 1000)


def imputation():
    table = suite("california_housing").drop(columns="target").select_dtypes("number").to_numpy()
    table = np.where(np.random.default_rng(0).random(table.shape) < 0.1, np.nan, table)
    ours = warm_time(lambda: nearkin.KNNImputer().fit_transform(table))
    theirs = harness.best_time(lambda: impute.KNNImputer().fit_transform(table), budget=20)
    yield row("KNNImputer, california_housing, 10% hidden", "scikit-learn", ours, theirs, 20)


def minkowski():
    rng = np.random.default_rng(0)
    rows, queries = rng.normal(size=(round(100_000 * SHARE), 32)), rng.normal(size=(1000, 32))

    def search(library, queries, **settings):
        model = library.NearestNeighbors(n_neighbors=K, p=3, **settings)
        return model.fit(rows).kneighbors(queries)[1]

    def with_scikit_learn():  # brute force is its own choice at this width
        return search(neighbors, queries[:200], algorithm="brute", n_jobs=-1)

    np.testing.assert_array_equal(search(nearkin, queries[:200]), with_scikit_learn())
    ours, theirs = warm_time(lambda: search(nearkin, queries)), harness.best_time(with_scikit_learn)
    work = f"Minkowski p = 3, {len(rows):,} × 32, 1,000 queries"
    yield row(work, "scikit-learn, from 200 queries", ours, 5 * theirs, 50)


if __name__ == "__main__":
    harness.describe_machine()
    header = ["Work", "Peer", "nearkin (s)", "Peer (s)", "Times as fast", "Target"]
    comparisons = (gower_search, imputation, minkowski)
    harness.print_table(header, (line for compare in comparisons for line in compare()))

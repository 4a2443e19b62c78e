"""Time NeighborsSearchCV on the churn grid, and leave-one-out against a single query.

python benchmarks/tuning.py [--sample SETTINGS_PER_METRIC] [--powers HIGHEST_P]
"""

# ruff: noqa: E402
from harness import DATA, best_time, describe_machine, free_the_peers, print_table

free_the_peers()

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn import neighbors
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    ParameterGrid,
    StratifiedKFold,
)

from nearkin import KNeighborsClassifier, NearestNeighbors, NeighborsSearchCV

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from churn import GRID, prepared


def sampled_grid_search(X, y, grid, per_metric):
    """GridSearchCV's time for the whole grid, scaled from random settings of each metric."""
    rng, sample = np.random.default_rng(0), []
    for metric in grid["metric"]:
        settings = ParameterGrid(grid | {"metric": [metric]})
        sample += [settings[place] for place in rng.choice(len(settings), per_metric, False)]
    grids = [{name: [value] for name, value in setting.items()} for setting in sample]

    def run(grids):
        GridSearchCV(neighbors.KNeighborsClassifier(), grids, n_jobs=-1, refit=False).fit(X, y)

    run(grids[:4])  # starts the workers
    return best_time(lambda: run(grids), repeats=1) * len(ParameterGrid(grid)) / len(sample)


def scores_from_one_graph(X, y, train, test, p, grid):
    """One fold and metric, as a careful user would do it: search once, and reuse the graph."""
    search = neighbors.NearestNeighbors(n_neighbors=max(grid["n_neighbors"]), p=p).fit(X[train])
    graph = search.kneighbors_graph(X[test], mode="distance")
    # Fitting reads only the shape of the training graph, so the peer is spared that search.
    model = neighbors.KNeighborsClassifier(metric="precomputed")
    model.fit(sparse.eye_array(len(train), format="csr"), y[train])
    votes = ParameterGrid({name: grid[name] for name in ("n_neighbors", "weights")})
    return [np.mean(model.set_params(**vote).predict(graph) == y[test]) for vote in votes]


def careful_search(X, y, grid):
    folds = list(StratifiedKFold(5).split(X, y))
    jobs = [
        delayed(scores_from_one_graph)(X, y, *fold, p, grid) for p in grid["p"] for fold in folds
    ]
    return best_time(lambda: Parallel(n_jobs=-1)(jobs), repeats=1)


def churn_grid(per_metric, highest_power):
    X, y = prepared(DATA / "churn.csv")[0]
    y, grid = y.to_numpy(), GRID | {"p": range(1, highest_power + 1)}
    search = NeighborsSearchCV(KNeighborsClassifier(), grid, cv=5).fit(X, y)  # loads the kernels
    ours = best_time(lambda: search.fit(X, y), budget=10)
    yield "NeighborsSearchCV, refit included", f"{ours:.2f}", ""
    theirs = sampled_grid_search(X, y, grid, per_metric)
    label = f"GridSearchCV(n_jobs=-1), scaled from {3 * per_metric} settings"
    yield label, f"{theirs:,.0f}", f"{theirs / ours:,.0f} (target: at least 1,000)"
    careful = careful_search(X, y, grid)
    yield "scikit-learn, one graph per fold and metric", f"{careful:.1f}", f"{careful / ours:.0f}"


def letter_leave_one_out():
    table = pd.read_parquet(DATA / "suite" / "letter.parquet")
    X, y = table.drop(columns="target").to_numpy(float), table["target"].to_numpy(str)
    index = NearestNeighbors(n_neighbors=100).fit(X)
    query = best_time(lambda: index.kneighbors(X), budget=10)
    yield "one 100-neighbour query of all rows", f"{query:.3f}", ""
    for scoring, target in [("accuracy", " (target: at most 2)"), ("neg_log_loss", "")]:
        grid = {"n_neighbors": range(1, 101)}
        search = NeighborsSearchCV(KNeighborsClassifier(), grid, cv=LeaveOneOut(), scoring=scoring)
        seconds = best_time(lambda search=search: search.fit(X, y), budget=10)
        label = f"leave-one-out over k = 1 to 100, {scoring}"
        yield label, f"{seconds:.3f}", f"{seconds / query:.2f}{target}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=30)
    parser.add_argument("--powers", type=int, default=30)
    options = parser.parse_args()
    describe_machine()
    print()
    print_table(["Churn grid", "Seconds", "Ratio"], churn_grid(options.sample, options.powers))
    print()
    print_table(["letter", "Seconds", "Ratio"], letter_leave_one_out())

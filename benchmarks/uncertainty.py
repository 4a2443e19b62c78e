"""How good a regressor's quantiles and intervals are, on the regression sets of the suite.

    python benchmarks/uncertainty.py [quantiles] [blanks]

`quantiles` compares the pinball loss over nine quantiles with that of two peers. `blanks` measures
how often 90% intervals hold the truth when a heavy column is blank at prediction time. Each set is
split into at most 10,000 training rows and 1,000 test rows.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

from nearkin import AutoRegressor
from nearkin.core.errors import NearkinWarning

from harness import DATA, best_time, print_table

LEVELS = np.arange(1, 10) / 10


def splits():
    """Each set's name, its training rows and targets, and its test rows and targets."""
    for name in pd.read_csv(DATA / "suite" / "index.csv").query("task == 'regression'")["name"]:
        X = pd.read_parquet(DATA / "suite" / f"{name}.parquet").sample(frac=1, random_state=0)
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        y, cut = X.pop("target").to_numpy(), min(1000, len(X) // 4)
        yield name, X[cut : cut + 10_000], y[cut : cut + 10_000], X[:cut], y[:cut]


def pinball(found, y):
    misses = y[:, None] - found
    return np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()


def lightgbm(X, y, queries):
    """A model for each level, with as many trees as early stopping wants. Sorted, so none cross."""
    import lightgbm as lgb

    cut, found = len(X) * 4 // 5, []
    for level in LEVELS:
        settings = {"objective": "quantile", "alpha": level, "learning_rate": 0.05, "verbose": -1}
        stopping = {"valid_sets": [lgb.Dataset(X[cut:], y[cut:])]}
        stopping["callbacks"] = [lgb.early_stopping(50, verbose=False)]
        rounds = lgb.train(settings, lgb.Dataset(X[:cut], y[:cut]), 2000, **stopping).best_iteration
        found.append(lgb.train(settings, lgb.Dataset(X, y), rounds).predict(queries))
    return np.sort(np.transpose(found))


def forests(X, y, queries):
    """Meinshausen's forest with each of three sizes of leaf, of which the test picks the best."""
    from quantile_forest import RandomForestQuantileRegressor

    both = pd.get_dummies(pd.concat([X, queries]), dtype=float)
    both = both.fillna(both.median()).to_numpy()
    for leaf in (1, 5, 15):
        forest = RandomForestQuantileRegressor(
            200, min_samples_leaf=leaf, max_samples_leaf=None, max_features=0.5, n_jobs=-1
        )
        yield forest.fit(both[: len(X)], y).predict(both[len(X) :], LEVELS.tolist())


def quantiles():
    ratios = []

    def row(name, X, y, queries, truth):
        start, model = time.perf_counter(), AutoRegressor().fit(X, y)
        ours, seconds = model.predict_quantiles(queries, LEVELS), time.perf_counter() - start
        start, boosted = time.perf_counter(), pinball(lightgbm(X, y, queries), truth)
        their_seconds = time.perf_counter() - start
        forest = min(pinball(found, truth) for found in forests(X, y, queries))
        costs = [
            best_time(lambda rows=rows: model.predict_quantiles(rows, LEVELS), 50)
            / best_time(lambda rows=rows: model.predict(rows), 50)
            for rows in (queries[:1], queries)
        ]
        ratios.append([pinball(ours, truth) / boosted, pinball(ours, truth) / forest, *costs])
        return (
            name,
            *(f"{ratio:.2f}" for ratio in ratios[-1]),
            f"{seconds:.1f}",
            f"{their_seconds:.1f}",
        )

    header = ["Set", "Loss over LightGBM's", "Over the forest's", "Cost, one row", "Cost, batch"]
    print_table([*header, "Seconds", "LightGBM"], (row(*split) for split in splits()))
    print("\nGeometric means:", *np.exp(np.log(ratios).mean(axis=0)).round(3))


def blanks():
    def row(name, X, y, queries, truth):
        model = AutoRegressor().fit(X, y)

        def measure(rows):
            low, high = model.predict_interval(rows, 0.9).T
            return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)

        coverage, width = measure(queries)
        cells = [f"{coverage:.1%}"]
        for column in sorted(X, key=model.feature_weights_.get, reverse=True)[:3]:
            blanked, wider = measure(queries.assign(**{column: np.nan}))
            cells.append(f"{column}: {blanked:.1%}, {wider / width:.1f} times as wide")
        return name, *cells

    header = ["Set", "Complete", "Heaviest blank", "Second", "Third"]
    print_table(header, (row(*split) for split in splits()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", NearkinWarning)
    AutoRegressor().fit(np.random.default_rng(0).normal(size=(300, 3)), np.arange(300))  # compiles
    for part in sys.argv[1:] or ["quantiles", "blanks"]:
        {"quantiles": quantiles, "blanks": blanks}[part]()

"""How often 90% intervals hold the truth when a heavy column is blank at prediction time.

    python benchmarks/uncertainty.py

Each regression set of the suite is split into at most 10,000 training rows and 1,000 test rows.
"""

import warnings

import numpy as np
import pandas as pd

from nearkin import AutoRegressor
from nearkin.core.errors import NearkinWarning

from harness import DATA, print_table


def row(name):
    X = pd.read_parquet(DATA / "suite" / f"{name}.parquet").sample(frac=1, random_state=0)
    y, cut = X.pop("target"), min(1000, len(X) // 4)
    model = AutoRegressor().fit(X[cut : cut + 10_000], y[cut : cut + 10_000])

    def measure(rows):
        low, high = model.predict_interval(rows, 0.9).T
        return np.mean((low <= y[:cut]) & (y[:cut] <= high)), np.mean(high - low)

    coverage, width = measure(X[:cut])
    cells = [f"{coverage:.1%}"]
    for column in sorted(X, key=model.feature_weights_.get, reverse=True)[:3]:
        blanked, wider = measure(X[:cut].assign(**{column: np.nan}))
        cells.append(f"{column}: {blanked:.1%}, {wider / width:.1f} times as wide")
    return name, *cells


if __name__ == "__main__":
    warnings.simplefilter("ignore", NearkinWarning)
    sets = pd.read_csv(DATA / "suite" / "index.csv").query("task == 'regression'")["name"]
    print_table(["Set", "Complete", "Heaviest blank", "Second", "Third"], map(row, sets))

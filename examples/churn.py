"""Tune k, the weights and the metric to predict which telecom customers leave.

python examples/churn.py [FOLDER with churn.csv]

The data are Iranian Churn, by R. Jafari-Marandi and colleagues, from the UCI repository.
"""

import time

import pandas as pd
import sources
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nearkin import KNeighborsClassifier, NeighborsSearchCV, plots

ONLINE = "https://archive.ics.uci.edu/static/public/563/iranian+churn+dataset.zip"
CATEGORIES = ["Age Group", "Tariff Plan", "Status", "Call Failure", "Complains"]
KS = range(1, 31)
GRID = {
    "n_neighbors": KS,
    "metric": ["euclidean", "manhattan", "minkowski"],
    "p": range(1, 31),
    "weights": ["uniform", "distance"],
}


def prepared(source):
    """The training, validation and test rows as (X, y), encoded by the training rows."""
    table = pd.read_csv(source).rename(columns=lambda name: " ".join(name.split()))
    rest, test = train_test_split(table, test_size=500, random_state=42)
    train, validation = train_test_split(rest, test_size=500, random_state=42)
    numbers = [name for name in table if name not in (*CATEGORIES, "Churn")]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), CATEGORIES),
    ).fit(train)
    return [(encoder.transform(part), part["Churn"]) for part in (train, validation, test)]


def main():
    parts = prepared(sources.local("churn.csv") or ONLINE)

    # 1. Accuracy against k under Minkowski p = 3, for each weighting.
    curve = NeighborsSearchCV(
        KNeighborsClassifier(p=3),
        {"n_neighbors": KS, "weights": GRID["weights"]},
        cv=KFold(5, shuffle=True, random_state=42),
    ).fit(*parts[0])
    plots.score_curve(curve).figure.savefig("churn.png")
    print("Drew accuracy against k in churn.png")
    results = pd.DataFrame(curve.cv_results_)
    best = results.loc[results.groupby("param_weights", sort=False)["mean_test_score"].idxmax()]
    winners = [(row.params | {"p": 3}, row.mean_test_score) for row in best.itertuples()]

    # 2. The whole grid.
    start = time.perf_counter()
    search = NeighborsSearchCV(KNeighborsClassifier(), GRID, cv=5).fit(*parts[0])
    seconds = time.perf_counter() - start
    print(f"Scored {len(search.cv_results_['params']):,} settings on 5 folds in {seconds:.1f} s\n")
    winners.append((search.best_params_, search.best_score_))

    # 3. The three winners, on rows that took no part in choosing them.
    rows = []
    for params, score in winners:
        model = KNeighborsClassifier(**params).fit(*parts[0])
        power = model.effective_metric_params_.get("p")
        metric = f"{model.effective_metric_} {power:g}" if power else model.effective_metric_
        scores = [model.score(X, y) for X, y in parts]
        rows.append([model.weights, model.n_neighbors, metric, score, *scores])
    header = ["weights", "k", "metric", "CV", "training", "validation", "test"]
    print(pd.DataFrame(rows, columns=header).to_string(index=False, float_format="%.4f"))


if __name__ == "__main__":
    main()

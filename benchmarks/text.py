"""How accurate the Auto estimators are on tables with text, against skrub's tabular_pipeline.

    python benchmarks/text.py [PART ...] [--only TABLE] [--cache FILE]

The parts are tables and noise; both by default. An error is the RMSE, or for classes the root of
the Brier score. `--cache` keeps the peer's results, whose times are then of another run.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

from harness import DATA, describe_machine, free_the_peers, print_table

free_the_peers()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

from nearkin import AutoClassifier, AutoRegressor  # noqa: E402

NOISE_TABLES = ["abalone", "concrete", "credit_g", "phoneme", "telco_churn", "ames"]


def trial(model, frame, classify):
    """The error on the rows that are marked `is_test`, and the seconds to fit the others."""
    X, y, test = frame.drop(columns=["target", "is_test"]), frame["target"], frame["is_test"]
    start = time.perf_counter()
    model.fit(X[~test], y[~test])
    seconds = time.perf_counter() - start
    if classify:
        misses = model.predict_proba(X[test]) - (y[test].to_numpy()[:, None] == model.classes_)
    else:
        misses = model.predict(X[test]) - y[test].to_numpy()
    return float(np.sqrt(np.square(misses).sum() / len(misses))), seconds


def ours(frame, classify):
    return trial(AutoClassifier() if classify else AutoRegressor(), frame, classify)


def theirs(frame, classify):
    from skrub import tabular_pipeline

    pipeline = tabular_pipeline("classifier" if classify else "regressor")
    seeds = [name for name in pipeline.get_params() if name.endswith("random_state")]
    return trial(pipeline.set_params(**dict.fromkeys(seeds, 0)), frame, classify)


def warm_up():
    """Compiling is not fitting."""
    frame = pd.read_parquet(DATA / "text" / "videogame_sales.parquet")[:600]
    ours(frame, False)
    ours(frame.assign(target=frame["target"] > 0), True)


def tables(only, cache):
    peer = json.loads(cache.read_text()) if cache and cache.exists() else {}
    tasks = pd.read_csv(DATA / "text" / "index.csv", index_col="name")["task"]
    results = []

    def lines():
        for name in only or tasks.index:
            problem = (
                pd.read_parquet(DATA / "text" / f"{name}.parquet"),
                tasks[name] != "regression",
            )
            if name not in peer:
                peer[name] = theirs(*problem)
            if cache:
                cache.write_text(json.dumps(peer))
            (error, seconds), (their_error, their_seconds) = ours(*problem), peer[name]
            results.append((error / their_error, seconds, their_seconds))
            errors = f"{error:.4g}", f"{their_error:.4g}", f"{error / their_error:.3f}"
            yield name, *errors, f"{seconds:.1f}", f"{their_seconds:.1f}"

    warm_up()
    print_table(["Table", "nearkin", "skrub", "Ratio", "nearkin, s", "skrub, s"], lines())
    ratios, seconds, their_seconds = np.transpose(results)
    print(f"\nError, geometric mean: {np.exp(np.log(ratios).mean()):.3f} of skrub's")
    print(f"Fitting, in total: {seconds.sum() / their_seconds.sum():.2f} of skrub's time\n")


def noise(only):
    """The error with a column that means nothing, over the error without it."""
    tasks = pd.read_csv(DATA / "suite" / "index.csv", index_col="name")["task"]
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghijklmnoprstu"), 6)) for _ in range(2000)]
    often = 1 / np.arange(1, len(words) + 1)
    results = []

    def lines():
        for name in only or NOISE_TABLES:
            frame = pd.read_parquet(DATA / "suite" / f"{name}.parquet")
            frame["is_test"], classify = (
                random.random(len(frame)) < 0.25,
                tasks[name] != "regression",
            )
            texts = map(" ".join, random.choice(words, (len(frame), 12), p=often / often.sum()))
            columns = list(texts), list(random.normal(size=(len(frame), 64)))
            clean = ours(frame, classify)[0]
            results.append([ours(frame.assign(noise=c), classify)[0] / clean for c in columns])
            yield name, *(f"{ratio:.3f}" for ratio in results[-1])
        yield "Geometric mean", *(f"{ratio:.3f}" for ratio in np.exp(np.log(results).mean(axis=0)))

    print_table(["Table", "With random words", "With random vectors"], lines())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["tables", "noise", []], metavar="PART")
    parser.add_argument("--only", action="append", metavar="TABLE")
    parser.add_argument("--cache", type=Path, metavar="FILE")
    asked = parser.parse_args()
    describe_machine()
    if "tables" in asked.parts or not asked.parts:
        tables(asked.only, asked.cache)
    if "noise" in asked.parts or not asked.parts:
        noise(asked.only)

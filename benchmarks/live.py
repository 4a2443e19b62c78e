"""How fast the Auto model answers and takes new rows, beside default CatBoost and the release.

    python benchmarks/live.py [PART ...] [--tables NAME ...] [--rows N] [--released SRC]

answers  a row in a batch, and one row alone, beside CatBoost
batches  a row in a batch, beside the code in SRC
million  the same against 1,000,000 rows of 20 columns
adding   adding 10 rows to 30,000 and answering a query, beside a fit
growing  the error after growing by half through partial_fit, beside a fresh fit's

All run by default. --rows caps the training rows, for a quick try. An error is the RMSE, or for
classes the root of the Brier score.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from nearkin import AutoClassifier, AutoRegressor

from harness import DATA, best_time, describe_machine, print_table

TABLES = ["adult", "california_housing", "diamonds", "magic"]
SINGLES, BATCH, BATCHES = 100, 10, 100


class Problem(NamedTuple):
    """A table of the suite, split three to one."""

    name: str
    classify: bool
    X: pd.DataFrame
    X_test: pd.DataFrame
    y: np.ndarray
    y_test: np.ndarray

    @classmethod
    def read(cls, name, most_rows):
        task = pd.read_csv(DATA / "suite" / "index.csv", index_col="name").loc[name, "task"]
        frame = pd.read_parquet(DATA / "suite" / f"{name}.parquet")
        y = frame.pop("target").to_numpy()
        X, X_test, y, y_test = train_test_split(frame, y, test_size=0.25, random_state=0)
        tested = slice(most_rows)
        return cls(
            name, task == "classification", X[tested], X_test[tested], y[tested], y_test[tested]
        )

    def nearkin(self):
        return AutoClassifier() if self.classify else AutoRegressor()

    def answerer(self, model):
        return model.predict_proba if self.classify else model.predict

    def error(self, model, X_test):
        answers = self.answerer(model)(X_test)
        truth = self.y_test[:, None] == model.classes_ if self.classify else self.y_test
        return float(np.sqrt(np.square(answers - truth).sum() / len(answers)))


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def one_row_time(answer, queries):
    """The median over different rows, in the best of three passes."""
    return min(np.median([seconds(lambda q=q: answer(q)) for q in queries]) for _ in range(3))


def single_rows(X):
    frames = [X.iloc[[row]] for row in range(min(SINGLES, len(X)))]
    dicts = X[:SINGLES].to_dict("records")
    return {"dict": dicts, "list of dicts": [[row] for row in dicts], "frame": frames}


def catboost_times(problem):
    """Its error, and its least times over the forms of input and the numbers of threads."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(problem.X.select_dtypes(exclude="number"))
    X, X_test = (
        part.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
        for part in (problem.X, problem.X_test)
    )
    kind = CatBoostClassifier if problem.classify else CatBoostRegressor
    model = kind(cat_features=text, verbose=0, allow_writing_files=False).fit(X, problem.y)
    answerers = [lambda rows, n=n: problem.answerer(model)(rows, thread_count=n) for n in (1, -1)]
    typed = X_test.astype({name: "category" if name in text else np.float32 for name in X_test})
    batch = min(
        best_time(lambda answer=answer, rows=rows: answer(rows), budget=1)
        for answer in answerers
        for rows in (X_test, typed)
    )
    forms = single_rows(X_test)["frame"], X_test[:SINGLES].to_numpy(object).tolist()
    frame, bare = (min(one_row_time(answer, rows) for answer in answerers) for rows in forms)
    return problem.error(model, X_test), batch / len(X_test), frame, bare


def answers(options):
    ratios = []

    def line(problem):
        model = problem.nearkin().fit(problem.X, problem.y)
        answer, error = problem.answerer(model), problem.error(model, problem.X_test)
        batch = best_time(lambda: answer(problem.X_test)) / len(problem.X_test)
        ones = [one_row_time(answer, rows) for rows in single_rows(problem.X_test).values()]
        their_error, their_batch, frame, bare = catboost_times(problem)
        ratios.append(
            [
                batch / their_batch,
                ones[-1] / frame,
                min(ones) / min(frame, bare),
                error / their_error,
            ]
        )
        return (
            problem.name,
            f"{len(problem.X):,}",
            *(f"{1e6 * each:.2f}" for each in (batch, their_batch)),
            " / ".join(f"{1e6 * each:.0f}" for each in ones),
            f"{1e6 * bare:.0f} / {1e6 * frame:.0f}",
            f"{error / their_error:.3f}",
        )

    header = ["Table", "Rows", "µs a row in a batch", "CatBoost"]
    header += ["One row, µs: dict / list of dicts / frame", "CatBoost: list / frame", "Error ratio"]
    print_table(header, (line(Problem.read(name, options.rows)) for name in options.tables))
    batch, frame, best, error = map(geometric_mean, zip(*ratios, strict=True))
    print(
        f"\nTimes CatBoost, as geometric means: a batch {batch:.1f}, a one-row frame {frame:.2f}, "
        f"one row in the fastest form of each {best:.2f}, the error {error:.3f}."
    )


def smooth_problem(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 2000, 20))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:] @ np.geomspace(1, 0.05, 17)
    y += rng.normal(0, 0.3, len(y))
    return Problem("smooth", False, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def time_batch(name, n_rows):
    """Print the seconds to fit, the seconds a row and the error of the nearkin that is imported."""
    problem = smooth_problem(n_rows) if name == "smooth" else Problem.read(name, n_rows)
    model, queries = problem.nearkin(), problem.X_test
    fit = seconds(lambda: model.fit(problem.X, problem.y))
    error, answer = problem.error(model, queries), problem.answerer(model)
    print(json.dumps([fit, best_time(lambda: answer(queries), 3) / len(queries), error]))


def beside_released(names, n_rows, released):
    versions, times = {"this code": []} | ({"released": [released]} if released else {}), []

    def line(name, version):
        paths = os.pathsep.join([*versions[version], str(Path(__file__).parent)])
        command = sys.executable, "-c", f"import live; live.time_batch({name!r}, {n_rows})"
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths})
        fit, row, error = json.loads(printed)
        times.append(row)
        return name, version, f"{fit:.1f}", f"{1e6 * row:.1f}", f"{error:.4f}"

    header = ["Table", "Version", "Fit, s", "µs a row in a batch", "Error"]
    print_table(header, (line(name, version) for name in names for version in versions))
    if released:
        ratio = geometric_mean(times[::2]) / geometric_mean(times[1::2])
        print(f"\nA row takes {ratio:.3f} of the released time.")


def batches(options):
    beside_released(options.tables, options.rows, options.released)


def million(options):
    beside_released(["smooth"], options.rows or 1_000_000, options.released)


def adding(options):
    def line(problem):
        n_rows = min(30_000, len(problem.X) - BATCH * BATCHES)
        X, y, query = problem.X, problem.y, problem.X_test.iloc[0].to_dict()
        problem.nearkin().fit(X[:500], y[:500]).partial_fit(X[500:510], y[500:510])  # compiles
        model = problem.nearkin()
        fit = seconds(lambda: model.fit(X[:n_rows], y[:n_rows]))
        added = [slice(at, at + BATCH) for at in range(n_rows, len(X), BATCH)[:BATCHES]]
        steps = [seconds(lambda b=b: model.partial_fit(X[b], y[b]).predict(query)) for b in added]
        times = (f"{1e3 * each:.1f}" for each in (steps[0], np.median(steps), np.mean(steps)))
        return problem.name, f"{n_rows:,}", f"{fit:.1f}", *times, f"1/{fit / np.mean(steps):.0f}"

    header = ["Table", "Rows", "Fit, s", "Add and query, ms: first", "Median", "Mean", "Of a fit"]
    print_table(header, (line(Problem.read(name, options.rows)) for name in options.tables))


def growing(options):
    ratios = []

    def line(problem):
        X, y, first = problem.X, problem.y, 2 * len(problem.X) // 3
        model = problem.nearkin().fit(X[:first], y[:first])
        before = problem.error(model, problem.X_test)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for rows in np.array_split(np.arange(first, len(X)), 20):
                model.partial_fit(X.iloc[rows], y[rows])
        grown = problem.error(model, problem.X_test)
        fresh = problem.error(problem.nearkin().fit(X, y), problem.X_test)
        ratios.append(grown / fresh)
        alarms = sum("drifted" in str(each.message) for each in caught)
        errors = (f"{error:.4g}" for error in (before, grown, fresh))
        return problem.name, f"{len(X):,}", *errors, f"{grown / fresh:.3f}", alarms

    header = ["Table", "Rows", "Error before", "Grown", "Fresh fit", "Ratio", "False alarms of 20"]
    print_table(header, (line(Problem.read(name, options.rows)) for name in options.tables))
    print(f"\nThe ratio's geometric mean is {geometric_mean(ratios):.3f}.")


def main():
    parts = {part.__name__: part for part in (answers, batches, million, adding, growing)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--tables", nargs="+", default=TABLES, metavar="NAME")
    parser.add_argument("--rows", type=int, metavar="N")
    parser.add_argument("--released", metavar="SRC", help="the src folder of the released code")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    if options.released and not (Path(options.released) / "nearkin").is_dir():
        parser.error(f"{options.released} has no folder nearkin")
    describe_machine()
    for name in options.parts or parts:
        print(f"\n## {name}\n")
        parts[name](options)


if __name__ == "__main__":
    main()

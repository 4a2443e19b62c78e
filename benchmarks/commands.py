"""Every command and public method beside what it cannot avoid, or its best peer. Worst first.

python benchmarks/commands.py [targets] [commands] [methods] [--only TEXT]

A command runs in a process of its own. "Start-up" is a process that only imports an Auto estimator.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import impute, metrics, neighbors

import nearkin

import harness

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
# A child inherits its parent's peak memory, so a small process stands between.
MEASURED = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


class Row(NamedTuple):
    work: str
    measured: float
    beside: str
    reference: float
    wanted: float  # the ratio not to exceed
    unit: str = "s"

    @property
    def ratio(self):
        return self.measured / self.reference


def python(*arguments, repeats=2, **variables):
    environment = os.environ | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    costs, line = [], [sys.executable, "-c", MEASURED, *map(str, arguments)]
    for _ in range(repeats):
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        costs.append(list(map(float, done.stdout.split())))
    return Cost(*np.min(costs, axis=0))


def command(line, **settings):
    return python("-m", "nearkin", *line.split(), **settings)


@cache
def start_up():
    return python("-c", "import nearkin; nearkin.AutoClassifier", repeats=4).seconds


def timed(work, *arguments, **settings):
    return harness.best_time(partial(work, *arguments, **settings), 3, budget=6)


# Tables


def written(frame, name):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    return name


def numbers(rows, width=15):
    return pd.DataFrame(np.random.default_rng(0).normal(0, 100, (rows, width)).round(4)).add_prefix(
        "x"
    )


def census(rows):
    return pd.read_parquet(harness.DATA / "suite" / "adult.parquet")[:rows]


def mixed(rows, seed=0):
    """Ten decimals, four whole numbers, four words, a date, an identifier, gaps and a target."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(0, 100, (rows, 10)).round(4)).add_prefix("decimal")
    for n in range(4):
        frame[f"whole{n}"] = rng.integers(0, 10 ** (n + 1), rows)
        frame[f"word{n}"] = rng.choice([f"word {level}" for level in range(30)], rows)
    frame["day"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, rows)
    frame["id"] = [f"C{n:08}" for n in range(rows)]
    effect = frame.decimal1 * np.sin(frame.decimal2 / 60) + 60 * (frame.word0 < "word 2")
    frame["target"] = (effect + rng.normal(0, 30, rows)).round(2)
    frame.loc[rng.random(rows) < 0.05, "decimal0"] = np.nan
    return frame


def sentences(rows, rng):
    words = np.array(["".join(rng.choice(list("aeioubcdklmnprst"), 6)) for _ in range(5000)])
    return [" ".join(words[rng.zipf(1.3, 14) % len(words)]) for _ in range(rows)]


def visits(rows):
    """Customers who come back, with a date and a remark. Returns it, and a plain table as wide."""
    rng, plain = np.random.default_rng(0), numbers(rows, 9)
    customers, remarks = rng.integers(rows // 12, size=rows), sentences(rows, rng)
    habit, keen = rng.normal(size=rows)[customers], np.array([text < "e" for text in remarks])
    target = plain.x0 / 100 + np.sin(plain.x1 / 50) + habit + keen + rng.normal(0, 0.5, rows)
    days = np.datetime64("2020-01-01") + np.sort(rng.integers(0, 1200, rows))
    extra = {"date": days, "customer_id": [f"C{n}" for n in customers], "remark": remarks}
    return plain.iloc[:, :6].assign(**extra, target=target), plain.assign(target=target)


def vectors(rows, width):
    rng = np.random.default_rng(0)
    embedding = list(rng.standard_normal((rows, width), np.float32))
    return pd.DataFrame({"embedding": embedding, "title": sentences(rows, rng)})


# What is measured


def similar_rows():
    plain = numbers(40_000)
    search = timed(lambda: nearkin.NearestNeighbors().fit(plain).kneighbors())
    for name, table in {"numbers": plain, "adult": census(40_000)}.items():
        taken = command(f"similar {written(table, 'rows.csv')} --out near.csv").seconds
        work = f"`similar`, every row of 40,000 × 15 ({name})"
        yield Row(work, taken, "start-up and a plain search", start_up() + search, 2)


def fitting():
    for rows, wanted in [(4000, 2), (40_000, 1.5)]:
        frame = census(rows)
        fit = timed(nearkin.AutoClassifier().fit, frame.drop(columns="target"), frame.target)
        taken = command(f"fit {written(frame, 'rows.csv')} --target target --out m.kin").seconds
        yield Row(f"`fit`, {rows:,} rows", taken, "start-up and a fit", start_up() + fit, wanted)


def fitting_in_time():
    rich, plain = (
        command(f"fit {written(frame, 'rows.csv')} --target target").processor_seconds
        for frame in visits(5000)
    )
    yield Row("`fit` with a date, a subject and text", rich, "a plain table", plain, 1.5)


def reading():
    for name, frame, wanted in [("numbers", numbers(200_000), 1.5), ("mixed", mixed(200_000), 3)]:
        path = written(frame, "rows.csv")
        times = timed(nearkin.read_table, path), "pandas", timed(pd.read_csv, path)
        yield Row(f"`read_table`, {name}", *times, wanted)


def embeddings():
    frame = vectors(40_000, 384)
    alone, both = written(frame[["embedding"]], "alone.parquet"), written(frame, "both.parquet")
    peak = command(f"similar {alone} --row 0").megabytes
    yield Row("`similar --row 0`, 40,000 × 384", peak, "the goal", 600, 1, "MB")
    written(frame[:10_000], both), written(frame[["embedding"]][:10_000], alone)
    both, alone = (command(f"similar {path} --out near.csv").seconds for path in (both, alone))
    yield Row("`similar`, text beside a vector", both, "the vector alone", alone, 2)


def model_sizes():
    letters = pd.read_parquet(harness.DATA / "suite" / "letter.parquet")
    letters = letters[letters.target.isin(letters.target.unique()[:10])]
    messages = pd.read_parquet(harness.DATA / "text" / "sms_spam.parquet").drop(columns="is_test")
    tables = {"some text": visits(5000)[0], "only text": messages, "ten classes": letters}
    for name, frame in tables.items():
        command(f"fit {written(frame, 'rows.csv')} --target target --out m.kin", repeats=1)
        model, table = (os.path.getsize(path) / 2**20 for path in ("m.kin", "rows.csv"))
        yield Row(f"A model with {name}", model, "its CSV", table, 2, "MB")


def first_fit():
    with tempfile.TemporaryDirectory() as empty:
        line, cold = f"fit {PENGUINS} --target species", {"NUMBA_CACHE_DIR": empty, "repeats": 1}
        first, second = command(line, **cold).seconds, command(line, **cold).seconds
    yield Row("The first `fit`, beyond the second", first - second, "the goal", 4, 1)


COMMANDS = [
    "fit rows.csv --target target --no-time --out m.kin",
    "predict m.kin rows.csv --out out.csv",
    "predict m.kin rows.csv --coverage 0.9 --quantiles 0.1,0.9 --out out.csv",
    "evaluate m.kin rows.csv --by word0",
    "evaluate m.kin rows.csv --report page.html",
    "explain m.kin rows.csv --row 0",
    "update m.kin --add new.csv --out more.kin",
    "impute rows.csv --out out.csv",
    "audit rows.csv --target target --out out.csv",
    "similar rows.csv --to new.csv --out out.csv",
    "similar rows.csv --duplicates --out out.csv",
    "link new.csv rows.csv --out out.csv",
]


def growth():
    """No command should take more than ten times the time or the memory at ten times the rows."""
    costs = []
    written(mixed(500, seed=1).assign(id=lambda frame: "N" + frame.id), "new.csv")
    for rows in (4000, 40_000):
        written(mixed(rows), "rows.csv")
        costs.append([command(line, repeats=1 + (rows == 4000)) for line in COMMANDS])
    for line, small, large in zip(COMMANDS, *costs, strict=True):
        name, *words = line.split()
        flags = [word for word in words if word.startswith("--") and word != "--out"]
        work = f"`{' '.join([name, *flags])}`, 40,000 × 21"
        yield Row(work, large.seconds, "a tenth of the rows", small.seconds, 10)
        yield Row(work, large.megabytes, "a tenth of the rows", small.megabytes, 10, "MB")


def plain_methods():
    """Twice as fast as scikit-learn is a ratio of 0.5."""
    for rows in (2000, 20_000):
        X = numbers(rows).to_numpy() / 100
        Q, gappy, y = X[:1000] + 0.1, np.where(abs(X) < 0.03, np.nan, X), X[:, 0]
        uses = {
            "KNeighborsClassifier": lambda made, X=X, Q=Q, y=y: made().fit(X, y > 0).predict(Q),
            "KNeighborsRegressor": lambda made, X=X, Q=Q, y=y: made().fit(X, y).predict(Q),
            "RadiusNeighborsRegressor": lambda made, X=X, Q=Q, y=y: made(3).fit(X, y).predict(Q),
            "NearestNeighbors": lambda made, X=X, Q=Q: made(p=3).fit(X).kneighbors(Q[:100]),
            "KNeighborsTransformer": lambda made, X=X: made().fit_transform(X),
            "LocalOutlierFactor": lambda made, X=X: made().fit(X),
            "KNNImputer": lambda made, gappy=gappy: made().fit_transform(gappy),
            "pairwise_distances": lambda function, X=X, Q=Q: function(Q, X),
        }
        for name, use in uses.items():
            peer = next(getattr(m, name) for m in (neighbors, impute, metrics) if hasattr(m, name))
            if hasattr(neighbors, name):
                peer = partial(peer, algorithm="brute", n_jobs=-1)  # its best at this width
            times = timed(use, getattr(nearkin, name)), "scikit-learn", timed(use, peer)
            yield Row(f"`{name}`, {rows:,} rows", *times, 0.5)


def auto_methods():
    """Each beside the predictions or the fit that it is made of."""
    frame = census(11_000)
    X, y = frame.drop(columns="target"), frame.target
    Q, model = X[10_000:], nearkin.AutoClassifier().fit(X[:10_000], y[:10_000])
    asked, first = (
        timed(model.predict, Q),
        timed(nearkin.AutoClassifier().fit, X[:10_000], y[:10_000]),
    )
    for name in ("predict_proba", "predict_set", "assess", "kneighbors"):
        yield Row(f"`{name}`, 1,000 rows", timed(getattr(model, name), Q), "`predict`", asked, 2)
    for name in ("explain", "reasons", "counterfactuals"):  # each answers about a thousand mixtures
        taken = timed(getattr(model, name), Q[:10])
        yield Row(f"`{name}`, 10 rows", taken, "`predict` of 1,000", asked, 10)
    nearkin.save(model, "m.kin")
    for name, work in {
        "held_out": model.held_out,
        "save": partial(nearkin.save, model, "m.kin"),
        "load": lambda: nearkin.load("m.kin").predict(Q[:1]),
        "partial_fit": lambda: model.partial_fit(Q[:10], y[-10:]).predict(Q[:1]),
    }.items():
        yield Row(f"`{name}`, 10,000 rows", timed(work), "`fit`", first, 0.25)


PARTS = {
    "targets": [
        similar_rows,
        fitting,
        fitting_in_time,
        reading,
        embeddings,
        model_sizes,
        first_fit,
    ],
    "commands": [growth],
    "methods": [plain_methods, auto_methods],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--only", default="", help="part of the name of a function here")
    asked = parser.parse_args()
    harness.describe_machine()
    warnings.simplefilter("ignore")
    chosen = [each for part in asked.parts for each in PARTS[part] if asked.only in each.__name__]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = [row for measure in chosen for row in measure()]
    harness.print_table(
        ["Work", "Takes", "Beside", "Which takes", "Ratio", "Wanted"],
        (
            (row.work, f"{row.measured:.3g} {row.unit}", row.beside,
             f"{row.reference:.3g} {row.unit}", f"{row.ratio:.2f}", row.wanted)
            for row in sorted(rows, key=lambda row: -row.ratio / row.wanted)
        ),
    )  # fmt: skip
    print(f"Start-up takes {start_up():.2f} s.")


if __name__ == "__main__":
    main()

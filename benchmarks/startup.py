"""How long the command line takes to answer, over the time to import scikit-learn and pandas."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import harness

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def main():
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "NUMBA_CACHE_DIR": folder}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

        def timed(*arguments, repeats=7):
            def run():
                subprocess.run(
                    [sys.executable, *arguments], env=env, capture_output=True, check=True
                )

            return harness.best_time(run, repeats, budget=20)

        fit = "-m", "nearkin", "fit", PENGUINS, "--target", "species", "--out", f"{folder}/m.kin"
        imports = timed("-c", "import sklearn.neighbors, pandas")
        times = {
            "`import sklearn.neighbors, pandas`": imports,
            "`nearkin --help`": timed("-m", "nearkin", "--help"),
            "`nearkin fit`, the first ever": timed(*fit, repeats=1),
            "`nearkin fit`": timed(*fit, repeats=2),
            "`nearkin predict`": timed("-m", "nearkin", "predict", f"{folder}/m.kin", PENGUINS),
        }
    rows = ((name, f"{taken:.2f}", f"{taken / imports:.2f}") for name, taken in times.items())
    harness.print_table(["Command", "Seconds", "Ratio"], rows)


if __name__ == "__main__":
    main()

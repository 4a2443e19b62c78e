import runpy
import sys

import pytest
from sklearn.model_selection import KFold

from nearkin import KNeighborsClassifier, NeighborsSearchCV


@pytest.fixture
def churn(examples, data, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(examples)
    monkeypatch.setattr(sys, "argv", ["churn.py", str(data)])
    monkeypatch.chdir(tmp_path)
    return runpy.run_path(examples / "churn.py")


@pytest.mark.parametrize(
    ("weights", "k", "p", "validated", "tested", "tolerance"),
    [
        ("uniform", 1, 3, 0.9121, 0.914, 5e-5),
        ("distance", 14, 3, 0.9219, 0.912, 5e-5),
        ("distance", 13, 1, 0.9349, 0.918, 2.1e-3),  # one row's label depends on a tie
    ],
)
def test_the_published_winners(churn, data, weights, k, p, validated, tested, tolerance):
    train, _, test = churn["prepared"](data / "churn.csv")
    grid = {"weights": [weights], "n_neighbors": [k], "p": [p]}
    folds = KFold(5, shuffle=True, random_state=42)
    search = NeighborsSearchCV(KNeighborsClassifier(), grid, cv=folds).fit(*train)
    assert search.best_score_ == pytest.approx(validated, abs=tolerance)
    assert search.score(*test) == pytest.approx(tested, abs=tolerance)


def test_the_example_prints_its_table_and_draws_its_curve(churn, capsys, tmp_path):
    churn["main"]()
    lines = capsys.readouterr().out.splitlines()
    assert "5,400 settings" in lines[1]
    assert [line.split()[0] for line in lines[-3:-1]] == ["uniform", "distance"]
    assert all(float(line.split()[-1]) > 0.9 for line in lines[-3:])
    assert (tmp_path / "churn.png").stat().st_size > 10_000

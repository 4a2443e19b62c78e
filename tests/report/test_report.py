import re

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearkin import AutoClassifier, AutoRegressor, InputError, KNeighborsClassifier
from nearkin.insight.evaluation import assess, evaluate
from nearkin.report import write_report

SECTIONS = [
    "verdict",
    "columns",
    "effects",
    "settings",
    "errors",
    "chances",
    "map",
    "predictions",
    "suspects",
]


@pytest.fixture(scope="module")
def birds(examples):
    birds = pd.read_csv(examples / "penguins.csv")
    birds.loc[10, "species"] = "Gentoo"
    return birds.assign(note="checked")


@pytest.fixture(scope="module", params=["fit", "evaluate"])
def report(request, birds, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    if request.param == "fit":
        model = AutoClassifier(metric="gower").fit(birds.drop(columns="species"), birds["species"])
        evaluation = assess(model)
        write_report(path, model, evaluation, source="penguins.csv")
        return path, f"{evaluation.score.value:.1%}"
    X, y = birds.drop(columns="body_mass_g"), birds["body_mass_g"]
    model = AutoRegressor().fit(X[::2], y[::2])
    evaluation = evaluate(model, X[1::2], y[1::2])
    write_report(path, model, evaluation, X[1::2])
    return path, f"{evaluation.score.value:.3f}"


@pytest.fixture
def render_report(tmp_path):
    def written(*arguments, **options):
        write_report(tmp_path / "page.html", *arguments, **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return written


def test_the_page_is_one_small_file_that_says_what_it_shows(report):
    path, score = report
    page = path.read_text(encoding="utf-8")
    assert [file.name for file in path.parent.iterdir()] == ["report.html"]
    assert len(page) < 500_000
    assert "shows real rows" in page
    assert f"<b>{score}</b>" in page
    assert "http" not in page.replace("http-equiv", "")


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_a_browser_with_the_verdict_first(report, opened, width):
    page = opened(report[0], width)
    sections = [name for name in SECTIONS if name != "chances" or "species" in page.title()]
    assert page.eval_on_selector_all("section", "all => all.map(part => part.id)") == sections
    assert page.locator(".figures .main").bounding_box()["y"] < 600
    assert page.locator("#effects img").count() >= 3
    assert "constant" in page.inner_text("#columns")


def test_a_plain_model_gets_the_parts_that_apply(birds, render_report):
    X, y = birds.drop(columns="species"), birds["species"]
    model = KNeighborsClassifier(metric="gower").fit(X[::2], y[::2])
    page = render_report(model, evaluate(model, X[1::2], y[1::2]), X[1::2])
    assert [name for name in SECTIONS if f'id="{name}"' not in page] == [
        "columns",
        "effects",
        "suspects",
    ]


def test_a_pipeline_is_reported_in_its_last_steps_columns(birds, render_report):
    X, y = birds.select_dtypes("number").fillna(0), birds["species"]
    model = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(X[::2], y[::2])
    assert "The rows that voted" in render_report(model, evaluate(model, X[1::2], y[1::2]), X[1::2])


def test_a_rare_class_leads_with_its_ranking_and_no_rows_shows_no_cell(render_report):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"who": [f"Name{n}" for n in range(1200)], "debt": rng.random(1200), "pin": "s3cret"}
    )
    y = np.where(rng.random(1200) < 0.3 * X["debt"] ** 4, "bad", "good")
    model = AutoClassifier(id_column="who", n_neighbors=40).fit(X[:600], y[:600])
    evaluation = evaluate(model, X[600:], y[600:])
    page = render_report(model, evaluation, X[600:], rows=False)
    assert f"<b>{evaluation.score.measures['roc_auc']:.3f}</b>" in page
    assert all(f"{line.recall:.1%}" in page for line in evaluation.thresholds)
    assert [name for name in SECTIONS if f'id="{name}"' not in page] == SECTIONS[-3:]
    assert not re.search("Name\\d|s3cret|real rows", page)


def test_a_model_of_no_use_is_called_so(render_report):
    X, y = [[0.5], [1.25], [3.0], [4.5]], [7.0] * 4
    model = AutoRegressor().fit(X, y)
    assert "not clearly better" in render_report(model, assess(model))


def test_a_report_that_fails_leaves_the_old_one(birds, tmp_path):
    X, y = birds.drop(columns="species"), birds["species"]
    model, path = KNeighborsClassifier(metric="gower").fit(X[:30], y[:30]), tmp_path / "page.html"
    path.write_text("kept")
    with pytest.raises(InputError, match="Give the test table"):
        write_report(path, model, evaluate(model, X[30:60], y[30:60]))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("tested", [False, True])
def test_a_report_on_later_rows_says_which_model_each_part_is_about(render_report, tested):
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=220)})
    y = 500 + np.random.default_rng(0).normal(1, 5, 220).cumsum()
    model = AutoRegressor(n_neighbors=5).fit(X[:200], y[:200])
    scored = (evaluate(model, X[200:], y[200:]), X[200:]) if tested else (assess(model),)
    page = render_report(model, *scored)
    assert "How later rows are predicted" in page
    assert ("and so do the explained predictions" in page) != tested
    assert ("Each prediction is a vote" in page) != tested

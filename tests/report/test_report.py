import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError, KNeighborsClassifier
from nearkin.insight.evaluation import assess, evaluate
from nearkin.report import render_report, write_report

SECTIONS = ["verdict", "columns", "settings", "errors", "map", "predictions", "suspects"]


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
    assert page.eval_on_selector_all("section", "all => all.map(part => part.id)") == SECTIONS
    assert page.locator(".figures .main").bounding_box()["y"] < 600
    assert page.locator("img").count() == 3
    assert "constant" in page.inner_text("#columns")


def test_a_plain_model_gets_the_parts_that_apply(birds):
    X, y = birds.drop(columns="species"), birds["species"]
    model = KNeighborsClassifier(metric="gower").fit(X[::2], y[::2])
    page = render_report(model, evaluate(model, X[1::2], y[1::2]), X[1::2])
    assert [name for name in SECTIONS if f'id="{name}"' not in page] == ["columns", "suspects"]


def test_a_model_of_no_use_is_called_so():
    X, y = [[0.5], [1.25], [3.0], [4.5]], [7.0] * 4
    model = AutoRegressor().fit(X, y)
    assert "do not show that the model is better" in render_report(model, assess(model))


def test_an_input_is_never_overwritten(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("kept")
    with pytest.raises(InputError, match="overwrite an input"):
        write_report(table, None, None, inputs=[table])
    assert table.read_text() == "kept"

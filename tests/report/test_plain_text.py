"""Names and cells that look like markup stay text in the terminal, the plots and the page."""

import base64
import io
import re
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console

from nearkin import AutoClassifier, KNeighborsRegressor, audit, plots
from nearkin.insight.evaluation import assess
from nearkin.report import write_report

HTML, MATH, MARKUP, ESCAPE = "<i>x</i>&lt;", r"$\oops{$", "[red]x[/b]", "\x1b[2Jx"
TEXTS = [HTML, MATH, MARKUP, ESCAPE, "_hidden", "{{ 7*7 }}"]
SHOWN = [text.replace("\x1b", r"\x1b") for text in TEXTS]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    codes = np.arange(120) % 6
    X = pd.DataFrame({name: codes + rng.normal(0, 0.2, 120) for name in TEXTS})
    X["kind" * 40] = np.array(TEXTS)[codes]
    X["tag"] = [f"{HTML}{row}" for row in range(120)]
    X.loc[9, ESCAPE] = 500
    codes[0] = 2
    return X, pd.Series(np.array(TEXTS)[codes], name=HTML + MATH)


@pytest.fixture(scope="module")
def model(table):
    return AutoClassifier(id_column="tag", metric="gower").fit(*table)


def svg_texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("text")}


def test_terminal(table, model):
    console = Console(file=io.StringIO(), force_terminal=True, width=160)
    console.print(model.explain(table[0][:5]))
    console.print(audit(*table, id_column="tag"))
    text = re.sub(r"\x1b\[[\d;]*m", "", console.file.getvalue())  # Rich's own colours
    assert "\x1b" not in text
    assert all(shown in text for shown in SHOWN)
    assert f"Recorded as {MARKUP}" in text


def test_notebook(table, model):
    html = model.explain(table[0][:5])._repr_html_()
    assert "&lt;i&gt;x&lt;/i&gt;&amp;lt;" in html
    assert "<i>" not in html
    assert "mathjax_ignore" in html


def test_plots(table, model):
    X, y = table
    line = KNeighborsRegressor().fit(X[[MATH]], X[HTML].rename(ESCAPE))
    grid = {
        "params": [{"n_neighbors": 1, "metric": text} for text in TEXTS],
        "mean_test_score": [1] * 6,
        "std_test_score": [0] * 6,
    }
    for plot, arguments, expected in [
        (plots.row_map, [model], SHOWN),
        (plots.row_map, [line], [SHOWN[3]]),
        (plots.decision_regions, [model, [MATH, ESCAPE]], SHOWN),
        (plots.neighbors, [model, X[1:]], [MATH]),
        (plots.column_weights, [model], SHOWN),
        (plots.confusion_matrix, [y, y], SHOWN),
        (plots.regression_curve, [line], [MATH, SHOWN[3]]),
        (plots.score_curve, [grid], SHOWN),
    ]:
        svg = io.BytesIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            plot(*arguments, ax=Figure().add_subplot()).figure.savefig(svg, format="svg")
        assert set(expected) <= svg_texts(svg.getvalue()), plot.__name__


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, model, assess(model), source=HTML)
    return path


def test_page_source(report):
    page = report.read_text(encoding="utf-8")
    assert "<i>" not in page
    assert "\x1b" not in page
    pictures = [svg_texts(base64.b64decode(svg)) for svg in re.findall(r'base64,([^"]+)', page)]
    assert sum(set(SHOWN) <= texts for texts in pictures) >= 2


def test_page_in_a_browser(report, opened):
    page = opened(report, 360)
    assert page.locator("i, script").count() == 0
    assert page.title() == f"Predicting {HTML}{MATH}"
    for section in ("#columns", "#errors", "#predictions", "#suspects"):
        assert all(shown in page.inner_text(section) for shown in SHOWN)


def test_one_case_in_a_browser(table, model, opened, tmp_path):
    path = tmp_path / "case.html"
    path.write_text(model.explain(table[0][:1], limit=5).to_html(source=HTML), encoding="utf-8")
    page = opened(path, 360)
    assert page.locator("i, script").count() == 0
    assert all(shown in page.inner_text("main") for shown in SHOWN)

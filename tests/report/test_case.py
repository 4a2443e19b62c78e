"""The page for one case, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor


@pytest.fixture(scope="module", params=[AutoRegressor, AutoClassifier])
def case(request, tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(1000, 9000, (200, 14))).add_prefix("A rather long name ")
    X["lat"], X["lon"] = rng.normal([38.6, -121.4], 0.1, (200, 2)).T
    price = 40 * X.iloc[:, :3].sum(axis=1)
    y = price > 700_000 if request.param is AutoClassifier else price
    model = request.param(n_neighbors=9).fit(X[1:], y[1:].rename("price"))
    path = tmp_path_factory.mktemp("case") / "case.html"
    explanation = model.explain(X[:1], limit=5)
    path.write_text(explanation.to_html(), encoding="utf-8")
    return path


def test_the_answer_is_on_a_phones_first_screen(case, opened):
    page = opened(case, 360)
    lead = page.locator(".lead").bounding_box()
    assert lead["y"] + lead["height"] < 640
    assert page.locator("svg .number").all_text_contents()[:5] == list("12345")


def test_it_prints_on_one_page_with_nothing_cut_off(case, opened):
    page = opened(case, 688)  # A4 less its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1

"""What a reader sees adds up, and says what the numbers say."""

import math
import re

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoRegressor, InputError
from nearkin.explain.answers import SimilarRow
from nearkin.explain.places import kilometres_away, map_of
from nearkin.explain.sheet import sheets

PLACE = ("lat", "lon")


def number(text):
    return float(re.sub("[,%]", "", text))


def sheet_of(explanation):
    return sheets(explanation, explanation.answers)[0][0]


def test_a_house_is_priced_in_three_sentences(appraiser, listings):
    query = listings[0][:1].assign(sqft=2900.0, age=40.0, town="Bath")
    low, high = appraiser.predict_interval(query, 0.8)[0]
    price, likely, why = sheet_of(appraiser.explain(query, coverage=0.8)).lead
    assert (
        price == f"Row 0 (ref H1-0): price is predicted to be {appraiser.predict(query)[0]:,.0f}."
    )
    assert f"{low:,.0f} to {high:,.0f}" in likely
    assert "80% of the time" in likely
    assert why.endswith("is raised most by sqft (2900), and lowered most by age (40).")


def test_a_loan_is_set_against_the_base_rate(lender, loans):
    explanation = lender.explain(pd.DataFrame({"debt": [0.85], "years": [5.0]}))
    (answer,) = explanation
    chance, rates, why = sheet_of(explanation).lead
    assert f"the chance that outcome is bad is {answer.estimate[0]:.1%}" in chance
    vote = sum(kin.contribution for kin in answer.neighbors) + answer.remainder
    overall = (loans[1] == "bad").mean()
    assert f"{100 * vote[0]:.0f} in 100 similar rows, against {100 * overall:.0f} in 100" in rates
    assert "raised most by debt (0.85)" in why


@pytest.mark.parametrize("row", range(4))
def test_the_rounded_figures_add_up(appraiser, lender, listings, loans, row):
    house = sheet_of(appraiser.explain(listings[0][row : row + 1], limit=5))
    for sheet in (house, sheet_of(lender.explain(loans[0][row : row + 1]))):
        *parts, total = (number(step.amount) for step in sheet.steps)
        assert sum(parts) == pytest.approx(total)
        assert all(0 <= step.start <= step.end <= 1 for step in sheet.steps)
    lines = {line.name: line.cells for line in house.grid}
    for place in range(5):
        adjustments = [number(cells[place].amount or "0") for cells in lines.values()]
        adjusted = number(lines["price"][place].text) + sum(adjustments)
        assert adjusted == number(lines["adjusted"][place].text)


def test_the_comparables_remainder_is_accounted_for(appraiser, listings):
    explanation = appraiser.explain(listings[0][:1], limit=2)
    closing, (answer,) = sheet_of(explanation).closing, explanation
    mean, others, prediction, rest = map(number, re.findall(r"\d[\d,]*", closing))
    assert (mean, others) == (round(answer.adjusted_mean), answer.remainder_rows)
    assert prediction == mean + (rest if "higher" in closing else -rest) == round(answer.estimate)


def test_an_empty_row_is_given_no_reasons_and_no_similar_rows(appraiser, lender):
    for model in (appraiser, lender):
        sheet = sheet_of(model.explain([dict.fromkeys(model.feature_names_in_)]))
        assert (sheet.steps, sheet.grid, sheet.closing) == ([], [], "")
        assert "fallback" in sheet.lead[1]


def test_a_page_holds_one_answer_and_can_leave_out_the_rows(appraiser, listings):
    explanation = appraiser.explain(listings[0][:2])
    assert "H0-" in explanation[:1].to_html()
    assert "H0-" not in explanation[:1].to_html(rows=False)
    with pytest.raises(InputError, match="one answer"):
        explanation.to_html()


def test_a_map_has_true_bearings_and_distances_across_the_date_line():
    query = {"lat": 0.0, "lon": 179.5}
    cells = [(0.0, -179.5), (0.5, 179.5), (0.501, 179.5), (None, None)]
    rows = [SimilarRow(0, None, 0, 0, dict(zip(PLACE, pair, strict=True)), {}) for pair in cells]
    assert kilometres_away(PLACE, query, rows[0].values) == pytest.approx(111.2, abs=0.01)
    (east, north, beside), rings = map_of(PLACE, query, rows)
    radius = east.point[0] - 0.5
    assert (east.point[1], *north.point) == pytest.approx((0.5, 0.5, 0.5 - radius / 2))
    assert math.dist(north.point, beside.point) < 0.01 < 0.07 < math.dist(north.label, beside.label)
    assert rings[0] == (pytest.approx(radius * 50 / 111.2, rel=1e-3), "50 km")
    assert map_of(PLACE, rows[3].values, rows) is None


def test_a_place_is_one_reason_and_keeps_its_two_cells():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([38.6, -121.4, 0], 0.1, (80, 3)).round(4), columns=[*PLACE, "z"])
    explanation = AutoRegressor(n_neighbors=5).fit(X[1:], X[1:].sum(axis=1)).explain(X[:1])
    assert explanation[0].values == pytest.approx(X.iloc[0].to_dict())
    sheet = sheet_of(explanation)
    assert {step.name for step in sheet.steps[1:-1]} == {"location", "z"}
    assert number(sheet.steps[-1].amount) == pytest.approx(explanation[0].estimate, abs=1e-3)
    (line,) = (line for line in sheet.grid if line.name == "location")
    assert line.cells[0].text.endswith(" km away")
    assert len(sheet.map.dots) == 5

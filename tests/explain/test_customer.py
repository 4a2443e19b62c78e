"""The page for a customer, and its settings."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError
from nearkin.explain.page_settings import PageSettings, with_unit

COLUMNS = {
    "MI_DRV": {"label": "Mileage", "unit": "miles"},
    "yr_reg": "Year",
    "shr_wear": {"label": "Wear", "unit": "%", "scale": 100},
}


@pytest.fixture(scope="module")
def cars():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "plate_no": [f"PLATE{row}" for row in range(400)],
            "mi_drv": rng.integers(1000, 90_000, 400),
            "yr_reg": rng.integers(2005, 2020, 400),
            "shr_wear": rng.random(400),
            "col_cd": rng.choice(["r", "g", "b"], 400),
        }
    )
    y = 20_000 - X["mi_drv"] / 10 + 600 * (X["yr_reg"] - 2010) - 4000 * X["shr_wear"]
    return X, (y + rng.normal(0, 500, 400)).rename("amt_gbp")


@pytest.fixture(scope="module")
def valuation(cars):
    model = AutoRegressor(id_column="plate_no", time_column=None).fit(*cars)
    return model.explain(cars[0][:1].assign(mi_drv=123_456, col_cd="pink"), limit=5)


@pytest.fixture(scope="module")
def buyer(cars):
    model = AutoClassifier(id_column="plate_no", time_column=None, threshold={"rej_cd": 0.2})
    return model.fit(cars[0], np.where(cars[1] < 12_000, "rej_cd", "acc_cd"))


def text_of(page):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def test_a_valuation_has_round_amounts_and_no_name_from_the_table(valuation, cars):
    settings = {"title": "Your car", "noun": "car", "unit": "£", "columns": COLUMNS}
    page = valuation.to_html(source="cars.kin", settings=settings)
    text = text_of(page)
    assert not [name for name in [*cars[0], "amt_gbp", "PLATE", "cars.kin"] if name in page]
    assert not re.search(r"\brows?\b|column", text, re.IGNORECASE)
    assert f"£{float(f'{valuation[0].prediction:.3g}'):,.0f}" in text
    assert "123,456 miles" in text
    assert f"Year {cars[0]['yr_reg'][0]}" in text
    assert "1 other detail" in text
    assert "car 5" in text
    assert "unusual" in text
    assert not re.search(r"\d\.\d{3}", text)
    assert "car 1" not in text_of(valuation.to_html(rows=False, settings=settings))


def test_a_decision_shows_no_other_customer_and_its_changes_work_as_printed(buyer, cars):
    classes = {"REJ_CD": "declined", "acc_cd": "accepted"}
    settings, checked = {"noun": "offer", "classes": classes}, 0
    settings["columns"] = COLUMNS | {"col_cd": "Colour"}
    for row in cars[0][buyer.predict(cars[0]) == "rej_cd"][:15].to_dict("records"):
        explanation = buyer.explain([row], fixed=["mi_drv", "yr_reg", "col_cd"])
        text = text_of(explanation.to_html(settings=settings))
        assert "for this offer: declined" in text
        assert "threshold of 20%" in text
        assert "_cd" not in text
        assert "offer 1" not in text
        if wear := re.search(r"It would be accepted if Wear were ([\d.]+)%", text):
            checked += 1
            assert len(wear[1].replace(".", "").lstrip("0")) <= 3
            assert buyer.predict([row | {"shr_wear": float(wear[1]) / 100}]) == "acc_cd"
    assert checked > 3


def test_a_main_reason_must_have_a_label(valuation):
    with pytest.raises(InputError, match="must name 'mi_drv'"):
        valuation.to_html(settings={"columns": {"yr_reg": "Year", "shr_wear": "Wear"}})


def test_the_settings_stay_text(valuation, buyer, cars):
    text = "<b x>&lt;{{ 7*7 }}{0}"
    columns = {name: {"label": text, "unit": text} for name in [*cars[0], "amt_gbp", "target"]}
    settings = dict.fromkeys(["title", "noun", "plural", "unit", "chance"], text)
    settings |= {"columns": columns, "classes": {"rej_cd": text, "acc_cd": "\x1b[2J"}}
    for explanation in (valuation, buyer.explain(cars[0][:1], to="rej_cd")):
        page = explanation.to_html(settings=settings)
        assert "<b x>" not in page
        assert "\x1b" not in page
        assert text_of(page).count(text) > 10


@pytest.mark.parametrize(
    ("number", "unit", "written"),
    [
        ("-5", "£", "-£5"),
        ("+5", "US$", "+US$5"),
        ("5", "%", "5%"),
        ("5", "kg", "5 kg"),
        ("5", "{} €", "5 €"),
        ("5", "", "5"),
    ],
)
def test_a_unit_goes_where_people_put_it(number, unit, written):
    assert with_unit(number, unit) == written


def test_a_file_is_read_as_people_save_it(saved):
    path = saved('\ufeffTitle = "Café"\r\n[Columns]\r\n"a.b" = { Label = "AB" }\r\n', "page.toml")
    settings = PageSettings.read(path)
    assert (settings.title, settings.columns["a.b"].label) == ("Café", "AB")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title: Your car", "is not TOML"),
        ('title = "Café"'.encode("cp1252"), "not UTF-8"),
        ('titel = "x"', "'titel' is not a key"),
        ("title = 3", "must be text"),
        ('columns = "x"', "must be a section"),
        ('[columns]\na.b = "x"', "has a dot in it"),
        ('[columns]\na = { label = "x", scale = 0 }', "must be above 0"),
        ("[classes]\nbad = 1", "must be text"),
    ],
)
def test_a_slip_in_the_file_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        PageSettings.read(saved(content, "page.toml"))

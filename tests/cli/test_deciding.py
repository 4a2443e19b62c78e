"""From a fit with a threshold and a monotone column to a customer's page."""

from pathlib import Path

import numpy as np
import pytest

FIT = "fit", "penguins.csv", "--target", "sex", "--no-time", "--no-group"


def test_a_lenders_path(nearkin, penguins):
    rule = "--threshold", "male=0.2", "--increasing", "BODY_MASS_G", "--ignore", "island"
    fit = nearkin(*FIT, *rule, "--by", "island", "--out", "m.kin", "--report", "fit.html")
    assert "The chance of 'male' never falls with a rise in 'body_mass_g'." in fit.out
    assert "predicts male from a chance of 20% up" in fit.out
    assert "Torgersen" in fit.out
    assert all(x in Path("fit.html").read_text("utf-8") for x in ("each segment", "20% up"))

    penguins[4:40].to_csv("few.csv", index=False)
    answers = nearkin("predict", "m.kin", "few.csv", "--reasons", 6).frame
    is_male = answers["prediction"] == "male"
    assert is_male.equals(answers["probability_male"].astype(float) >= 0.2)
    effects = answers.filter(like="effect").replace("", np.nan).astype(float)
    assert not (effects.mul(np.where(is_male, 1, -1), axis=0) <= 0).any(axis=None)
    assert (answers["reason_6"] == "").any()
    assert (answers["reason_1"] != "").any()
    strict = nearkin("predict", "m.kin", "few.csv", "--threshold", "male=0.9").frame
    assert (strict["prediction"] == "male").sum() < is_male.sum()

    found = nearkin("evaluate", "m.kin", "few.csv", "--by", "island", "--json").json
    known = penguins[4:40]["sex"].notna().to_numpy()
    rates = is_male[known].groupby(penguins[4:40]["island"].to_numpy()[known]).mean()
    assert {
        x["level"]: x["decisions"]["male"]["value"] for x in found["segments"]
    } == pytest.approx(rates.to_dict())

    labels = "".join(f'{name} = "Detail {n}"\n' for n, name in enumerate(penguins))
    Path("page.toml").write_text(f'title = "Your bird"\n[columns]\n{labels}', "utf-8")
    row = "explain", "m.kin", "few.csv", "--row", is_male.argmax(), "--to", "female"
    page = "--settings", "page.toml", "--report", "case.html"
    (answer,) = nearkin(*row, "--fixed", "species", *page, "--json").json["answers"]
    assert answer["counterfactual"]["changes"].keys() < {*penguins} - {"species"}
    text = Path("case.html").read_text("utf-8")
    assert "It would be female if Detail" in text
    assert "m.kin" not in text
    assert "_mm" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--increasing", "year", "--decreasing", "Year"), "both --increasing and --decreasing"),
        (("--increasing", "sex"), "is the target"),
        (("--decreasing", "year", "--ignore", "year"), "is --decreasing, so it cannot be"),
        (("--increasing", "island"), "--kind COLUMN=KIND"),
        (("--threshold", "0.2"), "takes CLASS=P"),
        (("--threshold", "bad=0.2"), "no class 'bad'"),
        (("--target", "body_mass_g", "--threshold", "3000=0.2"), "is for classes"),
        (("--by", "region"), "no column 'region'"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(nearkin, arguments, message):
    outcome = nearkin(*FIT, *arguments, "--out", "m.kin")
    assert outcome.code == 2
    assert message in outcome.err
    assert not Path("m.kin").exists()

"""Counts, exposure, quantiles and ordered classes at the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def policies(nearkin):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"power": rng.uniform(50, 200, 500), "years": rng.uniform(0.1, 1, 500)})
    table["claims"] = rng.poisson(table["power"] / 150 * table["years"])
    table.to_csv("policies.csv", index=False)
    return table


def test_a_count_is_regressed_scored_by_its_total_and_given_quantiles(nearkin, policies):
    fit = "fit", "policies.csv", "--target", "claims", "--test", "policies.csv"
    found = nearkin(*fit, "--json").json
    assert (found["task"], found["totals"]["actual"]) == ("regression", policies["claims"].sum())
    printed = nearkin(*fit, "--exposure", "Years", "--out", "m.kin", "--report", "r.html").out
    for text in (" ".join(printed.split()), Path("r.html").read_text()):
        assert "100.0% of the actual" in text
        assert "Poisson deviance explained" in text

    asked = "predict", "m.kin", "policies.csv", "--coverage", 0.8
    frame = nearkin(*asked, "--quantiles", "0.9, 0.1").frame
    assert list(frame)[:5] == ["prediction", "lower", "upper", "quantile_0.9", "quantile_0.1"]
    assert frame["upper"].equals(frame["quantile_0.9"])

    nearkin("explain", "m.kin", "policies.csv", "--row", 0, "--report", "case.html")
    assert Path("case.html").read_text().count("<circle") == 50


@pytest.mark.parametrize("quantiles", ["10,90", "0.1;0.9", "", "0", "nan"])
def test_bad_quantiles_are_refused(nearkin, model, quantiles):
    found = nearkin("predict", model, "penguins.csv", "--quantiles", quantiles)
    assert found.code != 0
    assert "between 0 and 1" in found.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--exposure", "claims"], "is the target"),
        (["--exposure", "years", "--ignore", "years"], "is --exposure"),
        (["--exposure", "years", "--task", "classification"], "not for classification"),
        (["--kind", "claims=number"], "use --task"),
    ],
)
def test_contradictions_are_refused(nearkin, policies, options, message):
    found = nearkin("fit", "policies.csv", "--target", "claims", *options)
    assert found.code != 0
    assert message in " ".join(found.err.split())


def test_kind_gives_the_target_an_order(nearkin):
    order = "species=ordered:Adelie,Gentoo,Chinstrap"
    options = "--kind", order, "--test", "penguins.csv", "--ignore", "bill_length_mm"
    nearkin("fit", "penguins.csv", "--target", "species", *options, "--out", "m.kin")
    sets = set(
        nearkin("predict", "m.kin", "penguins.csv", "--coverage", 0.95).frame["prediction_set"]
    )
    assert "Adelie | Chinstrap" not in sets
    assert "Adelie | Chinstrap | Gentoo" in sets


def test_a_subject_is_named_and_kept_and_the_score_is_chosen(nearkin):
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product(
        [range(2018, 2022), range(1, 13), range(9)], names=["y", "m", "unit"]
    ).to_frame(index=False)
    table["sold"] = 100 * (1 + table["unit"] % 4) + rng.normal(size=len(table))
    table.to_csv("units.csv", index=False)
    fit = "fit", "units.csv", "--target", "sold", "--k", 5, "--time", "y", "--time", "m"
    found = nearkin(*fit, "--subject", "Unit", "--json").json
    assert (found["time_column"], found["group_column"]) == (["y", "m"], "unit")
    assert (found["scheme"], found["baseline_name"]) == ("later", "each subject's latest value")
    assert found["score"]["value"] > 0.99
    new = nearkin(*fit, "--subject", "unit", "--score-on", "NEW").out
    assert "on new subjects (95%" in new
    assert "a model of their own" not in " ".join(new.split())
    assert "a model of their own" in " ".join(nearkin(*fit, "--subject", "unit").out.split())
    for options in (
        ["--no-group"],
        ["--ignore", "unit"],
        ["--score-on", "new", "--test", "units.csv"],
    ):
        assert nearkin(*fit, "--subject", "unit", *options).code == 2

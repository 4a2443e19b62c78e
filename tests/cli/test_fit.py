import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("file", "target", "metric", "floor"),
    [
        ("penguins.csv", "species", "accuracy", 0.96),
        ("titanic.csv", "survived", "accuracy", 0.76),
        ("churn.csv", " CHURN", "accuracy", 0.935),
        ("mushroom.csv", "class", "accuracy", 0.997),
        ("suite/ames.parquet", "target", "r2", 0.80),
    ],
)
def test_raw_files_need_only_a_target(nearkin, data, file, target, metric, floor):
    score = nearkin("fit", data / file, "--target", target, "--json").json["score"]
    assert score["metric"] == metric
    assert score["value"] >= floor > score["baseline"]


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_shuffled_target_scores_as_chance(nearkin, penguins, repeats):
    penguins["species"] = np.random.default_rng(0).permutation(penguins["species"])
    pd.concat([penguins[::2]] * repeats).to_csv("shuffled.csv", index=False)
    fit = ("fit", "shuffled.csv", "--target", "species", "--no-time", "--json")
    score = nearkin(*fit).json["score"]
    assert not score["beats_baseline"]
    assert score["value"] < score["baseline"] + 0.05


def test_a_group_is_held_out_whole(nearkin):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(80), 6)
    visits = pd.DataFrame(rng.normal(size=(80, 3))[person] + rng.normal(0, 0.01, (480, 3)))
    visits = visits.add_prefix("x").assign(person=person, ill=rng.choice(["y", "n"], 80)[person])
    visits.to_csv("visits.csv", index=False)
    fit = ("fit", "visits.csv", "--target", "ill", "--json", "--k", 3)
    assert nearkin(*fit, "--no-group").json["score"]["value"] > 0.95
    inferred = nearkin(*fit).json
    assert (inferred["group_column"], inferred["score"]["value"] < 0.7) == ("person", True)
    printed = nearkin(*fit[:4], "--k", 3)
    assert "on new subjects" in printed.out
    assert "--ignore" not in printed.out + printed.err
    assert nearkin(*fit, "--group", "Person").json["score"]["value"] < 0.7


def test_time_can_be_named_or_turned_off(nearkin):
    walk = np.random.default_rng(0).normal(size=200).cumsum()
    table = pd.DataFrame({"lot": np.arange(200) ** 1.01, "y": walk})
    table.to_csv("named.csv", index=False)
    table.assign(lot=pd.date_range("2020-01-01", periods=200)).to_csv("dated.csv", index=False)

    def scheme(*given):
        return nearkin("fit", *given, "--target", "y", "--k", 3, "--json").json["scheme"]

    assert scheme("named.csv", "--time", "LOT") == scheme("dated.csv") == "later"
    assert scheme("named.csv") == scheme("dated.csv", "--no-time") == "random"


def test_row_weights_reach_the_model_and_the_score(nearkin):
    x = np.random.default_rng(0).normal(size=200)
    honest = np.arange(200) % 2 == 0
    table = pd.DataFrame({"x": x, "y": (x > 0) == honest, "trust": np.where(honest, 100, 1)})
    table.to_csv("t.csv", index=False)
    weighted = ("--row-weight", "trust", "--json")
    fit = nearkin("fit", "t.csv", "--target", "y", "--k", 15, "--out", "m.kin", *weighted).json
    assert (fit["columns"][1]["kind"], fit["score"]["value"] > 0.9) == ("row weight", True)
    table.assign(x=np.sign(x) * np.abs(x[::-1] + 0.01)).to_csv("t.csv", index=False)
    assert nearkin("evaluate", "m.kin", "t.csv", *weighted).json["score"]["value"] > 0.9
    assert nearkin("evaluate", "m.kin", "t.csv", "--json").json["score"]["value"] < 0.6


def test_the_summary_names_task_columns_settings_and_recall(nearkin):
    code, out, err = nearkin(
        "fit", "penguins.csv", "--target", "Species", "--ignore", "year", "--k", 5
    )
    assert code == 0
    for expected in ("Classification of 'species'", "bill_length_mm", "--ignore", "Settings:"):
        assert expected in out
    for expected in ("95% interval", "Baseline 0.4", "log loss", "recall", "Chinstrap"):
        assert expected in out
    assert "not saved" in err


def test_rows_without_a_target_are_counted_and_left_out(nearkin):
    fit = nearkin("fit", "penguins.csv", "--target", "body_mass_g", "--k", 9, "--json").json
    assert (fit["task"], fit["rows"], fit["rows_without_target"]) == ("regression", 342, 2)
    assert fit["errors"]["mae"] < fit["errors"]["baseline_mae"] / 2


def test_settings_and_kinds_can_be_fixed(nearkin):
    fixed = ("--k", 7, "--metric", "Euclidean", "--weights", "distance")
    kinds = ("--kind", "YEAR=category", "--kind", "island=ordered:Dream,Biscoe,Torgersen")
    fit = nearkin("fit", "penguins.csv", "--target", "species", *fixed, *kinds, "--json").json
    settings = fit["settings"]
    assert (settings["n_neighbors"], settings["metric"], settings["weights"]) == (
        7,
        "euclidean",
        "distance",
    )
    kinds = {column["name"]: column["kind"] for column in fit["columns"]}
    assert (kinds["year"], kinds["island"]) == ("category", "ordered")


def test_a_test_table_scores_as_evaluate_does(nearkin, penguins):
    penguins[::2].to_csv("train.csv", index=False)
    penguins[1::2].to_parquet("test.parquet")
    fit = ("fit", "train.csv", "--target", "species", "--out", "m.kin", "--test", "test.parquet")
    score = nearkin(*fit, "--k", 5, "--json").json["score"]
    evaluation = nearkin("evaluate", "m.kin", "test.parquet", "--json", "--report", "r.html").json
    assert (evaluation["score"], evaluation["rows"]) == (score, 172)
    assert "real rows" in Path("r.html").read_text(encoding="utf-8")
    hidden = nearkin("evaluate", "m.kin", "test.parquet", "--report", "n.html", "--no-rows")
    assert "no row of the data" in hidden.err
    assert Path("n.html").stat().st_size < Path("r.html").stat().st_size


def test_the_model_keeps_the_identifier_and_no_other_unused_column(nearkin, penguins):
    numbers = np.arange(len(penguins))
    extra = {"tag": [f"TAG{n}" for n in numbers], "keeper": [f"SECRET{n}" for n in numbers]}
    penguins.assign(**extra, nest=[f"NEST{n // 2}" for n in numbers]).to_csv("t.csv", index=False)
    roles = ("--id", "tag", "--group", "nest", "--test", "t.csv")
    assert nearkin("fit", "t.csv", "--target", "species", *roles, "--out", "m.kin").code == 0
    with zipfile.ZipFile("m.kin") as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert b"TAG7" in contents
    assert b"SECRET" not in contents
    assert b"NEST" not in contents


def test_a_column_that_gives_the_target_away_is_flagged(nearkin, penguins):
    penguins.assign(code=penguins["species"].str[0]).to_csv("leak.csv", index=False)
    fit = ("fit", "leak.csv", "--target", "species", "--k", 5)
    _, out, err = nearkin(*fit)
    assert "Likely leak: 'code'" in out
    assert "'code'" not in err
    assert "--ignore" in nearkin(*fit, "--json").err


def test_users_text_stays_text(nearkin, penguins):
    penguins["species"] = penguins["species"].replace(
        {"Adelie": "[red]A[/red]", "Gentoo": "\x1b[2JG"}
    )
    penguins.rename(columns={"island": "[bold]:smile:\x1b]0;x\x07"}).to_csv("t.csv", index=False)
    fit = nearkin("fit", "t.csv", "--target", "species", "--k", 5, "--out", "m.kin")
    explained = nearkin("explain", "m.kin", "t.csv", "--row", 0)
    assert "[bold]:smile:" in fit.out
    for outcome in (fit, explained):
        assert "[red]A[/red]" in outcome.out
        assert "\x1b" not in outcome.out + outcome.err

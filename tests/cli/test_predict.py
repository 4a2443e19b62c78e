import io
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, KNeighborsClassifier, load, save
from nearkin.io import files
from nearkin.io.csv import delimited

PROBABILITIES = ["probability_Adelie", "probability_Chinstrap", "probability_Gentoo"]


def test_one_row_for_each_in_order(nearkin, model, penguins):
    answers = nearkin("predict", model, "penguins.csv").frame
    assert list(answers) == ["prediction", *PROBABILITIES, "far_from_training"]
    assert answers["prediction"].tolist() == load(model).predict(penguins).tolist()
    np.testing.assert_allclose(answers[PROBABILITIES].astype(float).sum(axis=1), 1, rtol=1e-5)
    exact = load(model).predict_proba(penguins)
    assert answers[PROBABILITIES].map(float).to_numpy().tolist() == [
        [float(f"{p:.6g}") for p in row] for row in exact
    ]


@pytest.mark.parametrize(
    ("name", "read"),
    [("o.parquet", pd.read_parquet), ("o.xlsx", partial(pd.read_excel, engine="openpyxl"))],
)
def test_the_extension_sets_the_format(nearkin, model, name, read):
    assert nearkin("predict", model, "penguins.csv", "--out", name).out == ""
    printed = nearkin("predict", model, "penguins.csv").frame
    assert read(name)["prediction"].tolist() == printed["prediction"].tolist()


def test_another_dialect_of_one_row_gets_the_same_answer(nearkin, model, penguins):
    row = penguins.drop(columns="species").iloc[[200], ::-1].rename(columns=str.upper)
    row.assign(SEX=row["SEX"].str.title()).to_csv("one.csv", sep=";", decimal=",", index=False)
    alone = nearkin("predict", model, "one.csv").frame
    assert (
        alone.iloc[0].tolist() == nearkin("predict", model, "penguins.csv").frame.iloc[200].tolist()
    )


def test_identifiers_and_labels_keep_their_spelling(nearkin, penguins):
    labels = penguins["species"].map({"Adelie": "01", "Gentoo": "2.50", "Chinstrap": "+"})
    table = penguins.assign(species=labels, ring=[f"{n:020}" for n in range(len(penguins))])
    table.to_csv("t.csv", index=False)
    nearkin("fit", "t.csv", "--target", "species", "--id", "RING", "--k", 5, "--out", "m.kin")
    answers = nearkin("predict", "m.kin", "t.csv").frame
    assert list(answers)[:2] == ["ring", "prediction"]
    assert answers["ring"].tolist() == table["ring"].tolist()
    assert set(answers["prediction"]) == {"01", "2.50", "+"}
    assert "no identifier" in nearkin("predict", "m.kin", "penguins.csv").err


def test_far_rows_are_marked_and_unseen_categories_counted(nearkin, model, penguins):
    odd = penguins.iloc[[0, 1, 2]].copy()
    odd.loc[1, ["bill_length_mm", "flipper_length_mm"]] = 400, 20
    odd.loc[2, "island"] = "Atlantis"
    odd.to_csv("odd.csv", index=False)
    outcome = nearkin("predict", model, "odd.csv")
    assert outcome.frame["far_from_training"].str.lower().tolist()[:2] == ["false", "true"]
    assert "'island': 1 cell" in outcome.err


def test_a_drifted_table_is_named_with_its_columns(nearkin, model, penguins):
    penguins.loc[:99, "bill_length_mm"] *= 10
    penguins.to_csv("t.csv", index=False)
    said = r"has drifted: (99|10\d) rows .* in 'bill_length_mm' \((99|10\d)\)"
    assert re.search(said, nearkin("predict", model, "t.csv").err)
    assert re.search(said, nearkin("evaluate", model, "t.csv").out)
    drift = nearkin("evaluate", model, "t.csv", "--json").json["drift"]
    assert drift["far_columns"]["bill_length_mm"] >= 99
    assert "drifted" not in nearkin("predict", model, "penguins.csv").err


def test_training_rows_are_named_and_can_be_answered_without_themselves(nearkin):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=200), "y": rng.choice(["a", "b"], 200)})
    table[:150].to_csv("train.csv", index=False)
    table.to_csv("all.csv", index=False)
    nearkin("fit", "train.csv", "--target", "y", "--k", 1, "--out", "m.kin")
    plain, without = (
        nearkin("predict", "m.kin", "all.csv", *flag) for flag in ([], ["--training"])
    )
    assert "150 of 200 rows" in plain.err
    assert (plain.frame["prediction"] == table["y"])[:150].all()
    assert (without.frame["prediction"] == table["y"])[:150].mean() < 0.7
    assert without.frame["in_training"].str.lower().tolist() == ["true"] * 150 + ["false"] * 50
    assert without.frame["prediction"][150:].equals(plain.frame["prediction"][150:])


@pytest.mark.parametrize("limit", [0.002, 0.99])
def test_a_threshold_decides_its_class(nearkin, model, limit):
    given = ("--threshold", f"chinstrap={limit}", "--coverage", 0.5)
    answers = nearkin("predict", model, "penguins.csv", *given).frame
    chances = answers[PROBABILITIES].astype(float).rename(columns=lambda name: name[12:])
    others = chances.drop(columns="Chinstrap").idxmax(axis=1)
    expected = others.mask(chances["Chinstrap"] >= limit, "Chinstrap")
    assert answers["prediction"].tolist() == expected.tolist() != chances.idxmax(axis=1).tolist()
    assert all(row.prediction in row.prediction_set for row in answers.itertuples())


@pytest.mark.parametrize("named", [True, False])
def test_an_id_column_given_by_position(nearkin, named):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=40), "ring": rng.permutation(40) + 700})
    X = table if named else table.to_numpy()
    save(AutoClassifier(id_column=1, n_neighbors=3).fit(X, table["x"] > 0), "m.kin")
    table.to_csv("t.csv", index=False)
    assert nearkin("predict", "m.kin", "t.csv").frame["ring"].astype(int).equals(table["ring"])


def test_reasons_are_the_strongest_columns_in_order(nearkin, model, penguins):
    rows = penguins.iloc[[0, 200, 300]]
    rows.to_csv("t.csv", index=False)
    outcome = nearkin("predict", model, "t.csv", "--reasons", 2, "--threshold", "gentoo=0.5")
    answers = outcome.frame
    assert list(answers)[-4:] == ["reason_1", "effect_1", "reason_2", "effect_2"]
    assert "probability of 'Gentoo'" in outcome.err
    for place, (_, effects) in enumerate(load(model).reasons(rows, label="Gentoo").iterrows()):
        for rank, name in enumerate(effects.abs().nlargest(2).index, 1):
            assert answers[f"reason_{rank}"][place] == name
            assert float(answers[f"effect_{rank}"][place]) == pytest.approx(effects[name], rel=1e-5)


def test_coverage_adds_sets_or_intervals(nearkin, model):
    answers = nearkin("predict", model, "penguins.csv", "--coverage", 0.99).frame
    assert all(row.prediction in row.prediction_set.split(" | ") for row in answers.itertuples())
    nearkin("fit", "penguins.csv", "--target", "body_mass_g", "--k", 9, "--out", "mass.kin")
    answers = nearkin("predict", "mass.kin", "penguins.csv", "--coverage", 0.9).frame
    assert (np.diff(answers[["lower", "prediction", "upper"]].astype(float)) > 0).all()


def test_a_plain_estimator_saved_from_python(nearkin, penguins):
    X, y = penguins.drop(columns="species"), penguins["species"]
    plain = KNeighborsClassifier(metric="gower").fit(X, y)
    save(plain, "plain.kin")
    answers = nearkin("predict", "plain.kin", "penguins.csv").frame
    assert answers["prediction"].tolist() == plain.predict(X).tolist()
    assert nearkin("evaluate", "plain.kin", "penguins.csv", "--json").json["score"]["value"] > 0.97


def test_explain_shows_the_rows_behind_an_answer(nearkin, model):
    (answer,) = nearkin("explain", model, "penguins.csv", "--row", 200, "--json").json["answers"]
    assert (answer["row"], answer["prediction"]) == (200, "Gentoo")
    assert answer["neighbors"][0]["row"] == 200
    assert "line 202" in nearkin("explain", model, "penguins.csv", "--row", 200).err


def test_impute_keeps_every_present_cell(nearkin):
    outcome = nearkin("impute", "penguins.csv")
    given = pd.read_csv("penguins.csv", dtype=str, keep_default_na=False)
    assert outcome.frame.where(given != "NA", "NA").equals(given)
    assert not pd.read_csv(io.StringIO(outcome.out)).isna().any(axis=None)
    assert "bill_length_mm" in outcome.err


@pytest.mark.parametrize("last", ["average,Dream,40,17,200,,male,2008", ",,,,,,,\nAdelie,,,,,,,"])
def test_every_row_with_separators_has_an_output_row(nearkin, model, last):
    lines = Path("penguins.csv").read_text().splitlines()[:40]
    text = "\n".join([*lines[:9], ",,,,,,,", *lines[9:], last])
    Path("t.csv").write_text(text)
    imputed = nearkin("impute", "t.csv")
    assert len(imputed.frame) == len(nearkin("predict", model, "t.csv").frame) == text.count("\n")
    assert imputed.frame["bill_length_mm"][9] == lines[9].split(",")[2]
    assert (imputed.frame.fillna("").iloc[8] == "").all()  # an empty line is no record to invent


@pytest.mark.parametrize("last", ["Total,,", "average,1.5,", "Total,21,42"])
def test_totals_among_numbers_keep_their_row_and_get_no_answer(nearkin, last):
    lines = ["year,x,y", *(f"{2000 + n},{n}.5,{2 * n}.5" for n in range(12))]
    Path("train.csv").write_text("\n".join(lines))
    Path("t.csv").write_text("\n".join([*lines, "2012,12.5,", last]))
    nearkin("fit", "train.csv", "--target", "y", "--id", "year", "--k", 2, "--out", "m.kin")
    predicted, imputed = nearkin("predict", "m.kin", "t.csv"), nearkin("impute", "t.csv")
    label = last.split(",")[0]
    assert predicted.frame.iloc[-1].tolist() == [label, "", ""]
    assert imputed.out.splitlines()[-1] == last
    assert imputed.frame["y"][12]
    assert all("line 15 holds totals" in outcome.err for outcome in (predicted, imputed))
    read_sheet = partial(pd.read_excel, engine="calamine")
    for out, read in [("o.parquet", pd.read_parquet), ("o.xlsx", read_sheet)]:
        for command in [("predict", "m.kin"), ("impute",)]:
            assert nearkin(*command, "t.csv", "--out", out).code == 0
            assert read(out)["year"].tolist()[13:] == [label]
    assert nearkin("impute", "o.xlsx").frame["year"].tolist()[12:] == ["2012", label]


@pytest.mark.parametrize(("encoding", "town"), [("cp1251", "Москва"), ("cp1252", "Besançon")])
def test_impute_writes_the_encoding_that_it_read(nearkin, encoding, town):
    present = "town,x\n" + "".join(f"{town},{n}.5\nOslo,{n}.25\n" for n in range(9))
    Path("t.csv").write_bytes(f"{present}{town},\n".encode(encoding))
    assert nearkin("impute", "t.csv", "--out", "o.csv").code == 0
    assert Path("o.csv").read_bytes().startswith(present.encode(encoding))


def test_audit_puts_a_wrong_label_first(nearkin, penguins):
    penguins.loc[200, "species"] = "Adelie"
    penguins.to_csv("t.csv", index=False)
    assert (
        "Likely wrong labels"
        in nearkin("audit", "t.csv", "--target", "species", "--out", "a.csv").out
    )
    assert pd.read_csv("a.csv")["row"][0] == 200
    assert nearkin("audit", "t.csv", "--json").json["rows"] == 344


@pytest.mark.parametrize(
    ("trained", "doubtful", "contrary", "option", "value"),
    [
        ("{0}/{1}/2023", "01/07/2023", "13/07/2023", ["--dates", "day-first"], 7),
        ("{0}.5", "7.000", "0,5", ["--decimal", "comma"], 12),
    ],
)
@pytest.mark.parametrize("between", [0, 3000])
def test_a_file_that_contradicts_training_gets_no_answer(
    nearkin, monkeypatch, trained, doubtful, contrary, option, value, between
):
    monkeypatch.setattr(files, "_BATCH_BYTES", 8000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2000)
    rows = [f"{trained.format(month, day)},{month}" for month in range(1, 13) for day in (2, 15)]
    Path("train.csv").write_text("\n".join(["x,y", *rows]))
    fit = ["fit", "train.csv", "--target", "y", "--task", "regression", "--k", 1, "--no-time"]
    assert nearkin(*fit, "--test", "train.csv", "--out", "m.kin").code == 0
    Path("alone.csv").write_text(f"x\tother\n{doubtful}\tz\n")
    alone = nearkin("predict", "m.kin", "alone.csv").frame["prediction"].astype(float)
    assert alone[0] != value

    lines = [f"{doubtful}\tz"] * (1 + between)
    Path("both.csv").write_text("\n".join(["x\tother", *lines, f"{contrary}\tz"]))
    refused = nearkin("predict", "m.kin", "both.csv")
    assert (refused.code, refused.out) == (2, "")
    assert f"{contrary!r} is a" in refused.err
    assert f"with {option[0]}" in refused.err
    settled = nearkin("predict", "m.kin", "both.csv", *option).frame["prediction"].astype(float)
    assert settled[:-1].tolist() == [value] * (1 + between)

from pathlib import Path

import pandas as pd


def test_chosen_columns_are_filled_and_flagged(nearkin):
    given = pd.read_csv("penguins.csv")
    assert (
        nearkin("impute", "penguins.csv", "--column", "sex", "--flags", "--out", "o.csv").code == 0
    )
    filled = pd.read_csv("o.csv")
    assert filled.columns.tolist() == [*given.columns, "sex_filled"]
    assert filled["sex_filled"].tolist() == given["sex"].isna().tolist()
    assert filled.isna().sum().sum() == given.drop(columns="sex").isna().sum().sum()


def test_flags_beside_a_row_of_totals_and_over_a_column_of_that_name(nearkin):
    lines = [f"r{n},{n * 1.5},{'' if n == 4 else n * n}" for n in range(12)]
    Path("t.csv").write_text("\n".join(["name,x,y", *lines, "Total,99,490"]) + "\n")
    assert nearkin("impute", "t.csv", "--flags").out.splitlines()[-1] == "Total,99,490,"
    Path("t.csv").write_text("\n".join(["y_filled,x,y", *lines]) + "\n")
    assert "'y_filled', but the table has one" in nearkin("impute", "t.csv", "--flags").err


def test_draws_are_numbered_files_that_repeat(nearkin):
    assert (
        "d-1.csv to d-3.csv"
        in nearkin("impute", "penguins.csv", "--draws", "3", "--out", "d.csv").err
    )
    texts = [Path(f"d-{n}.csv").read_text() for n in (1, 2, 3)]
    assert len(set(texts)) == 3
    nearkin("impute", "penguins.csv", "--draws", "1", "--out", "e.csv")
    assert Path("e-1.csv").read_text() == texts[0]
    assert "give --out" in nearkin("impute", "penguins.csv", "--draws", "2").err
    assert (
        "overwrite an input" in nearkin("impute", "d-2.csv", "--draws", "2", "--out", "d.csv").err
    )
    assert Path("d-1.csv").read_text() == texts[0]

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from nearkin import AutoImputer, InputError, load, save
from nearkin.insight.imputation import impute_table


@pytest.fixture(scope="module")
def houses():
    """A whole table, and the same with a fifth of its cells hidden."""
    random = np.random.default_rng(0)
    area, town = random.lognormal(4.5, 0.3, 600), random.choice(["Ely", "Rye", "Wick"], 600)
    rate = pd.Series(town).map({"Ely": 3, "Rye": 5, "Wick": 1.5})
    table = pd.DataFrame(
        {
            "area": area,
            "town": town,
            "price": area * rate * random.lognormal(0, 0.05, 600),
            "rooms": np.rint(area / 25 + random.normal(0, 0.4, 600)),
            "sold": pd.Timestamp("2020") + pd.to_timedelta(random.integers(900, size=600), "D"),
            "noise": random.normal(size=600),
        }
    )
    return table, table.mask(random.random(table.shape) < 0.2)


def test_fills_are_possible_and_good_and_present_cells_stay(houses):
    table, gappy = houses
    filled = AutoImputer().fit_transform(gappy)
    pd.testing.assert_frame_equal(filled.mask(gappy.isna()), gappy)
    assert filled.notna().all(axis=None)
    assert set(filled["rooms"]) <= set(table["rooms"])
    assert (filled["sold"].dt.normalize() == filled["sold"]).all()
    assert filled["price"].between(table["price"].min(), table["price"].max()).all()
    told = gappy["price"].isna() & gappy[["area", "town"]].notna().all(axis=1)
    assert abs(filled["price"] / table["price"] - 1)[told].mean() < 0.07
    assert (filled["noise"] - table["noise"])[gappy["noise"].isna()].std() < 1.03 * table["noise"][
        gappy["noise"].isna()
    ].std()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_other_frames_get_the_same_fills_in_their_own_type(houses, convert):
    given = convert(houses[1])
    filled = AutoImputer().fit_transform(given)
    assert (type(filled), filled.schema) == (type(given), given.schema)
    expected = AutoImputer().fit_transform(houses[1])
    np.testing.assert_allclose(filled["price"].to_numpy(), expected["price"])


def test_a_row_is_filled_alike_alone_in_any_order_and_on_any_threads(houses):
    imputer, gappy = AutoImputer(n_jobs=1).fit(houses[1][::-1]), houses[1]
    together = AutoImputer(n_jobs=2).fit_transform(gappy)
    pd.testing.assert_frame_equal(imputer.transform(gappy), together)
    for row in range(5):
        pd.testing.assert_frame_equal(
            imputer.transform(gappy[row : row + 1]), together[row : row + 1]
        )


def test_new_rows_may_lack_what_training_had_and_the_model_is_saved_whole(houses, tmp_path):
    table, gappy = houses
    imputer, new = AutoImputer().fit(table[:500]), gappy[500:].replace("Rye", "Deal")
    save(imputer, tmp_path / "imputer.kin")
    expected = AutoImputer().fit(table[:500]).transform(new)
    assert expected.notna().all(axis=None)
    for twin in load(tmp_path / "imputer.kin"), pickle.loads(pickle.dumps(imputer)):
        pd.testing.assert_frame_equal(twin.transform(new), expected)
        pd.testing.assert_frame_equal(twin.sample(new, 1)[0], imputer.sample(new, 1)[0])


def test_a_pipeline(houses):
    X = houses[1][["area", "rooms", "noise"]].to_numpy()
    pipeline = make_pipeline(AutoImputer(), LinearRegression()).fit(
        X[:400], houses[0]["area"][:400]
    )
    assert pipeline.score(X[400:], houses[0]["area"][400:]) > 0.85


def test_only_the_chosen_columns_are_filled(houses):
    gappy = houses[1].assign(id=[f"h{n}" for n in range(600)])
    left = AutoImputer(columns=["Price"]).fit_transform(gappy).isna().sum()
    assert left.to_dict() == gappy.isna().sum().to_dict() | {"price": 0}
    with pytest.raises(InputError, match=r"'id' cannot be filled \(identifier"):
        AutoImputer(columns=["id"]).fit(gappy)


def test_draws_are_real_values_that_differ_and_repeat_by_the_seed(houses):
    gappy = houses[1]
    first, second = AutoImputer().fit(gappy).sample(gappy, 2)
    for name, column in gappy.items():
        assert set(first[name]) == set(column.dropna())
        assert not first[name].equals(second[name])
    pd.testing.assert_frame_equal(first.mask(gappy.isna()), gappy)
    pd.testing.assert_frame_equal(AutoImputer(n_jobs=1).fit(gappy).sample(gappy, 1)[0], first)
    assert not AutoImputer(random_state=1).fit(gappy).sample(gappy, 1)[0].equals(first)


def test_draws_keep_the_spread_and_how_two_gaps_go_together():
    random = np.random.default_rng(0)
    a = random.normal(size=1500)
    table = pd.DataFrame({"a": a, "b": a + random.normal(0, 0.5, 1500), "c": random.random(1500)})
    table.loc[:599, ["a", "b"]] = np.nan
    (drawn,) = AutoImputer().fit(table).sample(table, 1)
    np.testing.assert_allclose(drawn[:600][["a", "b"]].cov(), [[1, 1], [1, 1.25]], atol=0.2)


def test_the_donors_of_a_cell_are_like_rows_that_have_a_value(houses):
    table, gappy = houses
    row = int((gappy["price"].isna() & gappy.drop(columns="price").notna().all(axis=1)).argmax())
    donors = AutoImputer().fit(gappy).donors(gappy, row, "price", 5)
    assert donors["price"].tolist() == gappy["price"][donors["row"]].tolist()
    assert donors["weight"].is_monotonic_decreasing
    assert (table["town"][donors["row"]] == table["town"][row]).all()


def test_a_gap_that_does_not_apply_stays_and_the_reason_is_given():
    random = np.random.default_rng(0)
    age = random.integers(80, size=500)
    job = np.where(age < 16, None, random.choice(["employed", "retired"], 500))
    pay = np.where(job == "employed", random.lognormal(10, 0.3, 500), np.nan)
    table = pd.DataFrame({"age": age, "job": job, "pay": pay})
    lost = np.flatnonzero(job == "employed")[:20]
    table.loc[lost, "pay"] = np.nan
    imputation = impute_table(table)
    assert imputation.table["pay"].notna().tolist() == (job == "employed").tolist()
    assert imputation.imputer.inapplicable_["job"] == ["age is below 16"]
    assert "job is retired" in imputation.columns[1].inapplicable
    assert "no row has a value where age is below 16" in str(imputation)
    assert AutoImputer(fill_all=True).fit_transform(table).notna().all(axis=None)


@pytest.mark.parametrize("seed", range(10))
def test_a_rising_rate_of_gaps_is_no_rule(seed):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(2, 1000))
    table = pd.DataFrame({"x": x, "y": np.where(random.logistic(size=1000) < 2 * x, np.nan, y)})
    assert AutoImputer().fit(table).inapplicable_ == {}


def test_text_and_places_help():
    random = np.random.default_rng(0)
    lat, lon = random.uniform(50, 54, 500), random.uniform(-4, 1, 500)
    kinds, words = random.integers(2, size=500), ["quiet garden", "busy station"]
    filler = ["".join(random.choice([*"abcdefgh"], 6)) for _ in range(500)]
    notes = [
        f"a flat by the {words[k]} with a view of {f} and more"
        for k, f in zip(kinds, filler, strict=True)
    ]
    table = pd.DataFrame({"lat": lat, "lon": lon, "notes": notes})
    table["noise"] = 40 + 30 * kinds + random.normal(size=500)
    table["rain"] = np.sin(2 * lat) * np.cos(2 * lon)
    table.loc[:49, "noise"] = table.loc[50:99, "rain"] = np.nan
    assert [column.error < 0.35 * column.baseline for column in impute_table(table).columns] == [
        True
    ] * 2


def test_a_wide_table_finds_the_columns_that_add_up():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(400, 60))).add_prefix("c")
    table["total"] = total = 3 * table["c7"] + table["c31"] - table["c52"] / 2
    table.loc[:39, "total"] = np.nan
    imputer = AutoImputer(columns=["total"]).fit(table)
    assert imputer.model_.learned.shared is None
    assert (imputer.transform(table)["total"] - total)[:40].std() < 0.15
    assert imputer.sample(table, 1)[0].notna().all(axis=None)


@pytest.mark.parametrize("rows", [2, 3, 9, 12, 20])
@pytest.mark.parametrize("names", [["x"], ["x", "y"], ["kind", "x"]])
def test_tiny_tables(rows, names):
    x = np.sqrt(np.arange(rows + 1.0) + 2)
    table = pd.DataFrame({"x": x, "y": x**3, "kind": np.where(x > 1.6, "a", "b")})[names]
    table.iloc[-1, 0] = None
    imputer = AutoImputer().fit(table)
    assert impute_table(table).table.notna().all(axis=None)
    assert imputer.sample(table, 3)[2].notna().all(axis=None)
    assert len(imputer.donors(table, 0, names[0]))


def test_a_gap_stays_if_another_fill_shows_that_it_does_not_apply():
    random = np.random.default_rng(0)
    age = random.integers(2, 40, 400)
    pay = np.where(age < 16, np.nan, random.lognormal(10, 0.3, 400))
    # Two adults have the extreme hints, so that the hint makes no rule of its own.
    hint = np.where(np.arange(400) < 2, [-5, 50] * 200, age + random.normal(size=400))
    age[:2], pay[:2] = 20, 30_000
    imputer = AutoImputer().fit(pd.DataFrame({"age": age, "hint": hint, "pay": pay}))
    asked = pd.DataFrame({"age": np.nan, "hint": [8.0, 30.0], "pay": np.nan})
    assert imputer.inapplicable_ == {"pay": ["age is below 16"]}
    assert imputer.transform(asked)["pay"].isna().tolist() == [True, False]


def test_a_list_keeps_a_whole_number_that_no_float_can_hold():
    rows = [[2**60 + 1, 1.5], [7, None], [9, 2.5]]
    filled = AutoImputer(kinds={0: "number", 1: "number"}).fit_transform(rows)
    assert filled.tolist()[0] == rows[0]

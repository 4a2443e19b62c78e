"""`forget` gives the model of a real fit on the other rows, and leaves no trace."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError, load, save

from model_files import unpacked

_WORDS = ["quiet", "noisy", "garden", "flat", "near", "station", "school", "bright", "damp", "old"]
_TRACES = ["zanzibar", "Atlantis", "withheld", "secret-7", "mauve"]
_ODD_AREA, _ODD_PRICE = 987.654321, 123.456789


def listings(count, seed=0):
    """A column of every kind. Rows 7 and 8 hold cells, levels and words that no other has."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "ref": [f"ref-{seed}-{row}" for row in range(count)],
            "area": rng.uniform(30, 200, count),
            "rooms": rng.integers(1, 7, count),
            "fee": [f"${fee:,.2f}" for fee in rng.uniform(100, 3000, count)],
            "built": rng.choice([*map(str, range(1950, 2020)), *["N.V."] * 9], count),
            "town": rng.choice(["Ash", "Birch", "Cedar", None], count),
            "state": rng.choice(["low", "medium", "high"], count),
            "size": pd.Categorical(rng.choice([*"QZB"], count), [*"QZBX"], ordered=True),
            "zone": pd.Categorical(rng.choice([10, 20, 5], count)),
            "lift": rng.random(count) < 0.5,
            "sold": pd.Timestamp("2020-01-01", tz="Europe/Paris")
            + pd.to_timedelta(rng.integers(10**8, size=count), unit="s"),
            "walk": pd.to_timedelta(rng.integers(3000, size=count), unit="s"),
            "lat": rng.uniform(48, 49, count),
            "lon": rng.uniform(2, 3, count),
            "look": rng.normal(size=(count, 3)).tolist(),
            "advert": [" ".join(rng.choice(_WORDS, 5)) for _ in range(count)],
            "country": "France",
        }
    )
    y = X["area"] + 90 * X["advert"].str.contains("garden") + 30 * X["rooms"]
    y += rng.normal(size=count)
    X.loc[7, ["ref", "area"]] = "secret-7", _ODD_AREA
    X.loc[[7, 8], ["town", "built"]] = "Atlantis", "withheld"
    X.loc[[7, 8], "advert"] += " zanzibar"
    y[7] = _ODD_PRICE
    return X, y.rename("price")


def assert_same(one, other, X):
    method = "predict_proba" if hasattr(one, "classes_") else "predict_interval"
    assert [(f.name, f.kind, f.levels) for f in one.columns_] == [
        (f.name, f.kind, f.levels) for f in other.columns_
    ]
    assert (one.time_column_, one.group_column_) == (other.time_column_, other.group_column_)
    np.testing.assert_array_equal(one.rows_, other.rows_)
    np.testing.assert_array_equal(one.groups_, other.groups_)
    np.testing.assert_array_equal(one.predict(X), other.predict(X))
    np.testing.assert_array_equal(getattr(one, method)(X), getattr(other, method)(X))


def traces(content):
    numbers = [np.float64(number).tobytes() for number in (_ODD_AREA, _ODD_PRICE)]
    return [trace for trace in [*map(str.encode, _TRACES), *numbers] if trace in content]


def test_forgetting_is_a_fit_without_the_rows_and_leaves_no_trace(tmp_path):
    (X, y), path = listings(160), tmp_path / "model.kin"
    weights = np.random.default_rng(1).uniform(0.5, 3, len(X))
    model = AutoRegressor(id_column="ref", time_column=None)
    save(model.fit(X[:130], y[:130], sample_weight=weights[:130]), path)
    assert model.selection_["model"] == "learned"
    assert len(traces(unpacked(path))) == 6

    save(load(path).partial_fit(X[130:], y[130:], sample_weight=weights[130:]), path)
    model = load(path).forget(["secret-7", "ref-0-8", "ref-0-140"])
    kept = np.delete(np.arange(160), [7, 8, 140])
    fresh = AutoRegressor(id_column="ref", time_column=None)
    fresh.fit(X.iloc[kept], y[kept], sample_weight=weights[kept])
    assert_same(model, fresh, listings(20, seed=1)[0].drop([7, 8]))
    assert np.array_equal(model.row_numbers_, kept[fresh.row_numbers_])
    assert model.schema_ == fresh.schema_
    save(model, path)
    assert not traces(unpacked(path)) + traces(pickle.dumps(model))


def test_a_class_goes_with_its_last_row_and_time_is_found_again(tmp_path):
    X, y = listings(90)
    X, labels = X.drop(columns="advert"), np.where(y > y.median(), "red", "blue").astype(object)
    labels[[7, 8]], labels[80:] = "mauve", "amber"
    model = AutoClassifier(n_neighbors=3, time_column="sold").fit(X[:80], labels[:80])
    model.partial_fit(X[80:], labels[80:]).forget([8, 7])
    fresh = AutoClassifier(n_neighbors=3, time_column="sold")
    fresh.fit(X.drop([7, 8]), np.delete(labels, [7, 8]))
    assert model.classes_.tolist() == ["amber", "blue", "red"]
    assert_same(model, fresh, X.drop([7, 8]))
    save(model, tmp_path / "model.kin")
    assert not traces(unpacked(tmp_path / "model.kin"))


@pytest.mark.parametrize("how", ["given", "subject", "unused subject"])
def test_groups_survive_adding_and_forgetting(how):
    rng = np.random.default_rng(0)
    people = rng.integers(2000 if how == "unused subject" else 25, size=120)
    people[100:110] = people[:10]
    X = pd.DataFrame({"x": rng.normal(size=120), "patient": [f"p{n}" for n in people]})
    y, settings = X["x"] + people % 3, {"n_neighbors": 3, "group_column": "patient"}
    groups = [None] * 3
    if how == "given":
        patients, settings = X.pop("patient"), {"n_neighbors": 3}
        groups = patients[:100], patients[100:], patients.drop([3, 50])
    model = AutoRegressor(**settings).fit(X[:100], y[:100], groups[0])
    model.partial_fit(X[100:], y[100:], groups[1])
    if how != "subject":
        in_order = model.groups_[np.argsort(model.row_numbers_)]
        assert np.array_equal(pd.factorize(in_order)[0], pd.factorize(people)[0])
    fresh = AutoRegressor(**settings).fit(X.drop([3, 50]), y.drop([3, 50]), groups[2])
    assert_same(model.forget([3]).forget(50), fresh, X)


_NUMBERS = [str(n * 1.25) for n in range(40)]


@pytest.mark.parametrize(
    ("cells", "odd", "kind"),
    [
        (["5"] * 40, ["6", "7"], None),
        (["$5"] * 40, ["$6", "$7"], None),
        (["low", "medium", "high", "low"] * 10, ["mauve", "mauve"], None),
        (["low", "medium", "high", "low"] * 10, ["very high", "very high"], None),
        (["MAUVE"] + ["blue", "red"] * 19 + ["Red"], ["mauve", "mauve"], None),
        (["b2", "b10"] * 20, ["mauve", "mauve"], "ordered"),
        ([*_NUMBERS[:38], "lost", "lost"], ["withheld", "7"], "number"),
        ([*_NUMBERS[:37], ">9.125", ">7", ">8"], ["withheld", "withheld"], None),
        ([n.replace(".", ",") for n in _NUMBERS[:38]] + [">1,125"] * 2, ["1,5", "2"], None),
        ([f"{day}/03/2024" for day in range(1, 31)] + ["never"] * 10, ["withheld"] * 2, None),
    ],
)
def test_a_column_is_what_the_other_rows_make_it(cells, odd, kind, tmp_path):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=42), "c": [*odd, *cells]})
    settings = {"n_neighbors": 3, "kinds": kind and {"c": kind}, "time_column": None}
    model = AutoRegressor(**settings).fit(X, X["x"] ** 2).forget([0]).forget([1])
    assert_same(model, AutoRegressor(**settings).fit(X[2:], X["x"][2:] ** 2), X[2:])
    save(model, tmp_path / "model.kin")
    assert not traces(unpacked(tmp_path / "model.kin"))


def test_identifiers_that_also_name_the_subjects_survive_forgetting():
    X = pd.DataFrame({"client": [f"c{row // 2}" for row in range(30)], "x": np.arange(30) ** 1.5})
    model = AutoRegressor(n_neighbors=2, id_column="client", group_column="client").fit(X, X["x"])
    assert sorted(model.forget("c0").forget("c1").stored_rows().ids) == sorted(X["client"][4:])


def test_a_place_is_found_once_the_row_that_hid_it_is_gone():
    X, y = listings(40)
    X = X[["lat", "lon"]].assign(lat=[999, *X["lat"][1:]])
    model = AutoRegressor(n_neighbors=3).fit(X, y).forget([0])
    assert [field.kind for field in model.columns_] == ["place", "place"]
    assert_same(model, AutoRegressor(n_neighbors=3).fit(X[1:], y[1:]), X[1:])


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1, 99], "No stored row has the row number '99'"),
        ([-1], "No stored row"),
        ([1.5], "No stored row"),
        ([None], "'' cannot be the row number"),
        ([2, 3, 2], "'2' is given more than once"),
        ([True, False], "not by a mask"),
        (range(9), "fewer than 2 rows"),
    ],
)
def test_a_refusal_changes_nothing(ids, message):
    model = AutoRegressor(n_neighbors=1).fit(np.arange(10.0)[:, None] ** 2, np.arange(10))
    before = model.fitted_
    with pytest.raises(InputError, match=message):
        model.forget(ids)
    assert model.forget([]).fitted_ is before


def test_all_the_rows_of_a_shared_identifier_go():
    X = pd.DataFrame({"client": [1, 2, 2, 3, 4], "x": [0.5, 1.5, 2, 4, 8]})
    model = AutoRegressor(id_column="client").fit(X, X["x"])
    with pytest.warns(UserWarning, match="all 2 rows"):
        assert sorted(model.forget(2.0).row_numbers_) == [0, 3, 4]


@pytest.mark.parametrize("unset", ["", " ", None, np.nan])
def test_an_empty_identifier_forgets_nobody(unset):
    X = pd.DataFrame({"client": ["a", "", None, " ", "b"], "x": [0.5, 1.5, 2, 4, 8]})
    model = AutoRegressor(id_column="client").fit(X, X["x"])
    with pytest.raises(InputError, match="cannot be the 'client' of a row"):
        model.forget([unset])
    assert sorted(model.forget(rows=[1, 2]).row_numbers_) == [0, 3, 4]


@pytest.mark.parametrize("name", ["id", "Serial No."])
def test_a_number_that_may_be_an_identifier_is_not_taken_for_a_row(name):
    X = pd.DataFrame({name: np.arange(1, 41), "x": np.arange(40) ** 1.5})
    model = AutoRegressor(n_neighbors=2).fit(X, X["x"])
    for _ in range(2):  # and again once the model has learned anew
        with pytest.raises(InputError, match=f"'17' may mean a row's number or its '{name}'"):
            model.forget(17)
        model.forget(rows=model.row_numbers_.max())
    assert sorted(model.row_numbers_) == list(range(38))


def test_a_released_model_can_forget():
    model = load(Path(__file__).parents[2] / "storage/saved/format-1-auto-plain.kin")
    kinds, ids, numbers = model.columns_, model.stored_rows().ids, model.row_numbers_
    model.forget((numbers if ids is None else ids)[0])
    assert sorted(model.row_numbers_) == sorted(numbers[1:])
    assert [field.kind for field in model.columns_] == [field.kind for field in kinds]

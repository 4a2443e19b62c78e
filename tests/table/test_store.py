"""The store gives back the matrix of the tables that it read, however they were written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearkin import InputError
from nearkin.core.codec import decode, encode
from nearkin.io.files import read_raw
from nearkin.io.source import ReadOptions
from nearkin.table import Schema, as_table
from nearkin.table.reinference import infer_again, stored_table
from nearkin.table.store import NO_GROUP, Cells, Store

WORDS = ["quiet", "noisy", "garden", "flat", "near", "station", "school", "bright", "damp", "old"]
JOBS = [f"{first} {second} keeper" for first in WORDS[:5] for second in WORDS[5:]]
KINDS = {"ref": "identifier", "zone": "category"}


def frame(rng, count):
    """A column of every kind, each with gaps."""

    def some(values):
        return rng.choice(np.array(values, object), count)

    def nanoseconds(most):
        return pd.to_timedelta(rng.integers(most, size=count), unit="ns")

    X = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, count),
            "single": rng.normal(size=count).astype(np.float32),
            "rooms": pd.array(rng.integers(1, 7, count)),
            "fee": [f"${fee:,.2f}" for fee in rng.uniform(100, 3000, count)],
            "built": some([*map(str, range(1950, 2020)), *["N.V.", ">2020", ">2021"] * 4]),
            "town": some(["Ash", "Ash", "ASH", " ash", "Birch", "n/a", f"Town {count}"]),
            "state": some(["low", "medium", "high", "High"]),
            "size": pd.Categorical(some([*"QZB"]), [*"QZBX"], ordered=True),
            "zone": pd.array(some([10, 20, count]).astype(int)),
            "lift": pd.array(rng.random(count) < 0.5),
            "job": some([*JOBS, JOBS[0].upper()]),
            "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(999, size=count), unit="D"),
            "sold": pd.Timestamp("2020", tz="Europe/Paris") + nanoseconds(10**17),
            "walk": nanoseconds(10**13),
            "lat": rng.uniform(48, 49, count),
            "lon": rng.uniform(-3, 3, count),
            "spot": [f"({north}, {east})" for north, east in rng.uniform(1, 80, (count, 2))],
            "look": rng.normal(size=(count, 3)).tolist(),
            "advert": [" ".join(rng.choice(WORDS, 6)) + " " for _ in range(count)],
        }
    )
    X = X.mask(rng.random(X.shape) < 0.05)
    return X.assign(ref=[f"ref-{number}" for number in rng.integers(10**12, size=count)])


def written(X, rng, path):
    """The frame as a table: typed, as records, or from a file with either decimal mark."""
    match rng.integers(4):
        case 0:
            return as_table(X)
        case 1:
            return as_table(X.to_dict("records"))
        case 2:
            X.to_csv(path, index=False)
            return read_raw(path)
    X = X.assign(
        day=X["day"].dt.strftime("%d/%m/%Y"), fee=X["fee"].str.replace("[$,]", "", regex=True)
    )
    X.assign(fee=X["fee"].astype(float)).to_csv(path, index=False, sep=";", decimal=",")
    return read_raw(path, ReadOptions(decimal=",", dates="day-first"))


def store_of(schema, table, **arrays):
    return Store(Cells.read(schema, table, "ref"), len(table), np.arange(len(table)), **arrays)


def bits(encoded):
    """Equal only if the floats, and each text's terms, are the same to the last bit."""
    matrix = np.hstack([encoded.matrix, *(block.toarray() for block in encoded.terms.values())])
    return np.where(np.isnan(matrix), np.nan, matrix).view(np.int64)


@pytest.mark.parametrize("seed", range(8))
def test_the_stored_cells_encode_as_their_tables_did(seed, tmp_path):
    rng = np.random.default_rng(seed)
    first = frame(rng, 200)
    first.loc[3, "fee"] = "on request"
    table = written(first, rng, tmp_path / "0.csv") if seed % 2 else as_table(first)
    schema = Schema.infer(table, KINDS)
    assert [field.name for field in schema.fields if not field.used] == ["ref"]
    store, rows = store_of(schema, table), schema.encode_with_terms(table)
    assert rows.terms
    ids = first["ref"].tolist()

    for step in rng.choice(["add", "take", "save"], 12, p=[0.6, 0.2, 0.2]):
        if step == "add":
            X = frame(rng, rng.choice([1, 2, 40]))
            table = written(X, rng, tmp_path / f"{store.n_given}.csv")
            schema = schema.extended(table)
            store = store.extended(store_of(schema, table))
            rows, ids = rows.followed_by(schema.encode_with_terms(table)), [*ids, *X["ref"]]
        elif step == "take":
            store = store.take(rng.permutation(len(store))[5:])
        else:
            store = decode(Store, encode(store))
            store.cells.check_against(schema, "ref")
        assert_array_equal(bits(store.cells.encode(schema)), bits(rows[store.row_numbers]))
        assert store.cells.texts("ref").tolist() == [ids[row] for row in store.row_numbers]


@pytest.mark.parametrize("seed", range(4))
def test_some_stored_rows_give_the_schema_and_the_matrix_of_those_rows(seed):
    rng = np.random.default_rng(seed)
    X = frame(rng, 300)
    schema, kept = Schema.infer(X, KINDS), np.sort(rng.permutation(300)[:200])
    store = store_of(schema, as_table(X)).take(kept)
    table = stored_table(store, schema, "ref", None)
    again, fresh = infer_again(store, schema, table, KINDS), Schema.infer(X.iloc[kept], KINDS)
    assert again.state() == fresh.state() != schema.state()
    found = Cells.read(again, table, "ref").encode(again)
    assert_array_equal(bits(found), bits(fresh.encode_with_terms(X.iloc[kept])))


def test_the_bytes_depend_on_the_rows_alone():
    X = frame(np.random.default_rng(0), 200)
    X.loc[7, ["town", "advert", "ref"]] = "Atlantis"
    schema, kept = Schema.infer(X, KINDS), np.delete(np.arange(200), 7)[::-1]
    store = store_of(schema, as_table(X[:150]))
    for start in range(150, 200, 5):
        store = store.extended(store_of(schema, as_table(X[start : start + 5])))
    assert b"Atlantis" in store.cells.state().tobytes()
    at_once = store_of(schema, as_table(X.iloc[kept])).cells.state().tobytes()
    assert store.take(kept).cells.state().tobytes() == at_once
    assert b"Atlantis" not in at_once


def test_adding_rows_one_by_one_leaves_the_first_in_place_and_makes_few_batches():
    cells = first = Cells.of({"x": pa.array(np.arange(5000.0))})
    for value in range(5000, 6000):
        cells = cells.extended(Cells.of({"x": pa.array([float(value)])}))
        assert len(cells.batches) <= 11
    assert cells.batches[0] is first.batches[0]
    assert cells["x"].to_pylist() == list(range(6000))


def test_a_change_to_the_callers_table_does_not_reach_the_store():
    values = np.arange(9) / 2
    table = as_table({"x": pd.Series(values, copy=False)})
    cells = Cells.read(Schema.infer(table), table, None)
    values[:] = 0
    assert table.columns[0].floats().max() == 0
    assert cells["x"].to_pylist() == [n / 2 for n in range(9)]


def test_rows_that_came_without_weights_or_groups_get_the_defaults():
    table = as_table({"x": [0.5, 1.5]})
    schema = Schema.infer(table)
    weighted = store_of(schema, table, weights=np.array([2.0, 3.0]))
    store = weighted.extended(store_of(schema, table, groups=np.array([7, 8])))
    assert store.weights.tolist() == [2, 3, 1, 1]
    assert store.groups.tolist() == [NO_GROUP, NO_GROUP, 7, 8]
    assert store.subjects is None


def test_a_stream_that_points_past_its_dictionary_is_refused():
    stream = Cells.of({"x": pa.array([*"abcdefg"]).dictionary_encode()}).state().tobytes()
    indices = np.arange(7, dtype=np.int32)
    damaged = stream.replace(indices.tobytes(), (indices * 1000).tobytes())
    with pytest.raises(ValueError, match="out of bounds"):
        Cells.from_state(np.frombuffer(damaged, np.uint8))


@pytest.mark.parametrize("columns", [{"x": ["a", "b"]}, {"y": [0.5, 1.5]}, {"x": [0.5, np.inf]}])
def test_cells_that_reading_could_not_have_given_are_refused(columns):
    schema = Schema.infer({"x": [0.5, 1.5]})
    cells = Cells.of({name: pa.array(values) for name, values in columns.items()})
    with pytest.raises(InputError, match="do not fit"):
        cells.check_against(schema, None) or cells.encode(schema)

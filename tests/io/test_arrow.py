"""Parquet and Feather, as pandas, polars and Spark write them."""

import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError, NearkinWarning, read_table
from nearkin.io.files import read_raw


def save(frame, path, how):
    table = pa.Table.from_pandas(frame)
    if how == "parquet":
        return pq.write_table(table, path)
    with getattr(pa.ipc, f"new_{how}")(str(path), table.schema) as writer:
        return writer.write_table(table, 300)


def numbered(ids):
    return pd.DataFrame({"n": list(ids)}, index=pd.RangeIndex.from_range(ids, name="id"))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("how", ["parquet", "file", "stream"])
@pytest.mark.parametrize("ids", [range(1, 1201), range(9000, 0, -7), range(0)])
def test_a_named_range_index_is_a_column(tmp_path, how, ids):
    save(numbered(ids), path := tmp_path / "t", how)
    assert read_table(path).to_dict("list") == {"n": list(ids), "id": list(ids)}
    save(numbered(ids).rename_axis(None), path, how)
    assert list(read_table(path)) == ["n"]


def test_each_part_has_its_own_index(tmp_path):
    numbered(range(1, 4)).to_parquet(tmp_path / "0.parquet")
    numbered(range(10, 30, 10)).to_parquet(tmp_path / "1.parquet")
    numbered(range(7, 9)).to_parquet(tmp_path / "2.parquet", index=True)
    assert read_table(tmp_path)["id"].tolist() == [1, 2, 3, 10, 20, 7, 8]


def test_a_range_that_is_not_that_of_the_rows_gives_no_ids(tmp_path):
    pq.write_table(pa.Table.from_pandas(numbered(range(1, 9)))[4:], tmp_path / "t")
    with pytest.warns(NearkinWarning, match="does not hold its pandas index 'id'"):
        assert read_table(tmp_path / "t").to_dict("list") == {"n": [5, 6, 7, 8]}


def test_periods_and_intervals_are_read_in_a_fresh_process(tmp_path):
    months, bands = pd.period_range("2023-05", periods=2, freq="M"), pd.interval_range(0, 2)
    frame = pd.DataFrame({"month": months, "quarter": months.asfreq("Q"), "band": bands})
    for how in ("parquet", "file"):
        save(frame, tmp_path / how, how)
    script = "import json, sys, nearkin\n"
    script += "print(json.dumps([nearkin.read_table(p).to_dict('list') for p in sys.argv[1:]]))"
    command = [sys.executable, "-c", script, tmp_path / "parquet", tmp_path / "file"]
    cells = {"month": ["2023-05", "2023-06"], "quarter": ["2023Q2"] * 2}
    assert (
        json.loads(subprocess.check_output(command)) == [cells | {"band": ["(0, 1]", "(1, 2]"]}] * 2
    )


@pytest.mark.parametrize("keys", [["01234", "98765"], ["+1", "2"], ["0x1F", "a/b c"], [-3, 2020]])
def test_a_partition_is_read_as_it_was_written(rows_of, tmp_path, keys):
    pq.write_to_dataset(pa.table({"n": [1, 2, 3], "key": [*keys, None]}), tmp_path, ["key"])
    assert dict(rows_of(read_table(tmp_path))) == {"n": "key", 1: keys[0], 2: keys[1], 3: None}


@pytest.mark.parametrize("keys", ["year", ["zip", "open"]])
def test_partitions_of_polars(rows_of, tmp_path, keys):
    frame = pl.DataFrame({"year": [2020, 2021], "zip": ["1", "2"], "open": [True, False], "n": 1.5})
    frame.write_parquet(tmp_path / "t", partition_by=keys)
    assert rows_of(read_table(tmp_path / "t")) == [frame.columns, *map(list, frame.rows())]


@pytest.mark.parametrize("how", ["write_ipc", "write_ipc_stream"])
def test_nested_text_of_polars(tmp_path, how):
    cells = {"tags": [["a", "b"], ["c"]], "at": [{"k": ["x"]}, None], "raw": [b"a", b"b"]}
    cells |= {"level": ["b", "a"], "levels": [["a"], ["b"]], "pair": [["a", "b"], ["c", "d"]]}
    kinds = {"level": pl.Enum(["b", "a"]), "levels": pl.List(pl.Categorical)}
    frame = pl.DataFrame(cells, schema_overrides=kinds | {"pair": pl.Array(pl.String, 2)})
    getattr(frame, how)(path := tmp_path / "t")
    assert read_raw(path).column("tags").texts() == ["['a', 'b']", "['c']"]
    frame = read_table(path)
    for name in ("tags", "levels", "pair"):
        assert list(map(list, frame[name])) == cells[name]
    assert list(frame["at"][0]["k"]) == ["x"]
    assert frame[["raw", "level"]].to_numpy().tolist() == [["a", "b"], ["b", "a"]]


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        (".hoodie/hoodie.properties", "a Hudi"),
        ("_delta_log/0.json", "a Delta"),
        ("metadata/v1.metadata.json", "an Iceberg"),
    ],
)
@pytest.mark.parametrize("asked", ["", "t", "t/data", "t/data/year=2020"])
def test_a_table_that_keeps_old_rows_is_refused_by_name(tmp_path, marker, name, asked):
    pq.write_to_dataset(pa.table({"n": [1], "year": [2020]}), tmp_path / "t/data", ["year"])
    assert len(read_table(tmp_path / asked)) == 1
    (tmp_path / "t" / marker).parent.mkdir()
    (tmp_path / "t" / marker).touch()
    with pytest.raises(InputError, match=f"{name} table"):
        read_table(tmp_path / asked)


def test_parts_that_disagree_are_not_called_damaged(tmp_path):
    for name, cell in [("a", 1), ("b", "x")]:
        pq.write_table(pa.table({"n": [cell]}), tmp_path / name)
    with pytest.raises(InputError, match="not of one table"):
        read_table(tmp_path)


def test_categories_of_intervals_are_refused_by_name(tmp_path):
    pd.DataFrame({"band": pd.cut([1, 2, 3], 2)}).to_feather(tmp_path / "t")
    # To older versions of Arrow, the file that they write is malformed.
    with pytest.raises(InputError, match=r"categories of intervals|malformed"):
        read_table(tmp_path / "t")

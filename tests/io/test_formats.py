"""Each format is read, or refused by its name."""

import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError, read_table

CSV = "a,b\né,1.5\nx,\n".encode()
ROWS = [["a", "b"], ["é", 1.5], ["x", None]]
RECORDS = [{"a": "é", "b": 1.5}, {"a": "x"}]


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def compressed(codec):
    with pa.CompressedOutputStream(packed := pa.BufferOutputStream(), codec) as stream:
        stream.write(CSV)
    return packed.getvalue().to_pybytes()


PACKED = {codec: compressed(codec) for codec in ["gzip", "bz2", "zstd", "lz4"]}
PACKED["xz"] = lzma.compress(CSV)
PACKED["zip"] = zipped(**{"data/": "", "data/t.csv": CSV, "__MACOSX/data/._t.csv": "\0"})


@pytest.mark.parametrize("codec", PACKED)
def test_a_compressed_file_is_read_unless_it_is_cut_short(rows_of, saved, codec):
    assert rows_of(read_table(saved(PACKED[codec]))) == ROWS
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_table(saved(PACKED[codec][:-9]))


def test_any_format_may_be_compressed(rows_of, saved):
    joined = gzip.compress(CSV[:6]) + gzip.compress(CSV[6:])
    for content in [joined, gzip.compress(json.dumps(RECORDS).encode()), zipped(t=PACKED["gzip"])]:
        assert rows_of(read_table(saved(content))) == ROWS


def test_what_unpacks_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("nearkin.io.formats.UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="more than its limit of 1 MiB"):
        read_table(saved(gzip.compress(b"a\n" * 2**20)))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        f"```json\n// exported\n{json.dumps(RECORDS)}\n```\n",
        json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-16"),
        json.dumps({"count": 2, "data": RECORDS}),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
        '{"a": "é", "b": 1.5}\n{"b": NaN, "a": "x"}\n',
        '{"a": "é", "b": "1,5 €"}\n{"a": "x", "b": null}\n',
    ],
)
def test_json_records(rows_of, saved, content):
    assert rows_of(read_table(saved(content))) == ROWS


def test_json_values(rows_of, saved):
    records = [
        {"id": 2**60 + 1, "at": {"day": "2020-01-02", "ok": True}, "n": 1.234},
        {"id": 1, "at": {"day": None, "ok": False}, "n": "2.5"},
    ]
    assert rows_of(read_table(saved(json.dumps(records)))) == [
        ["id", "at.day", "at.ok", "n"],
        [2**60 + 1, datetime(2020, 1, 2), True, 1.234],
        [1, None, False, 2.5],
    ]
    assert rows_of(read_table(saved('{"a": 1, "b": "x"}'))) == [["a", "b"], [1, "x"]]


@pytest.mark.parametrize("how", ["write_ipc", "write_ipc_stream"])
def test_feather(rows_of, tmp_path, how):
    getattr(pl.DataFrame(RECORDS), how)(tmp_path / "t", compression="zstd")
    assert rows_of(read_table(tmp_path / "t")) == ROWS


def test_a_folder_of_parquet_parts_is_read_in_their_order(tmp_path):
    for number in range(12):
        (folder := tmp_path / f"year={2020 + number // 11}").mkdir(exist_ok=True)
        part = {"n": [number], "late": [number or None]} | ({"last": ["x"]} if number > 10 else {})
        pq.write_table(pa.table(part), folder / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    frame = read_table(tmp_path)
    assert frame["n"].tolist() == list(range(12))
    assert frame.iloc[-1].to_dict() == {"n": 11, "late": 11, "year": 2021, "last": "x"}
    (tmp_path / "notes.txt").write_text("read me")
    with pytest.raises(InputError, match="not of Parquet files only"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("+1 1:0.5 3:-1e-3\n-1 2:1\n", "a libsvm file"),
        ("# made by a tool\n0,2 qid:1 10:1 \r\n", "a libsvm file"),
        ('{"a": 1}\n{"a": \n', "not valid JSON.*line 3"),
        ('{"a": "\\ud83d"}', "not valid JSON"),
        (pd.DataFrame(RECORDS).to_html(), "an HTML or XML document"),
        ('<?xml version="1.0"?>\n<Workbook/>'.encode("utf-16"), "an HTML or XML document"),
        (pickle.dumps(RECORDS), "a Python pickle"),
        (gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        (zipped(train=CSV, test=CSV), r"zip archive of 2 files \('train', 'test'\)"),
        (zipped(**{"xl/workbook.bin": ""}), "an xlsb workbook"),
        (gzip.compress(gzip.compress(PACKED["zip"])), "within archives"),
    ],
    ids=lambda value: ascii(value[:4]),  # later bytes of an archive hold the time it was made
)
def test_what_is_not_read_is_refused_by_name(saved, content, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(content))


def test_files_of_other_programs_are_refused_by_name(saved, tmp_path):
    np.save(tmp_path / "NumPy.npy", np.eye(2))
    pd.DataFrame({"a": [1]}).to_stata(tmp_path / "Stata.dta")
    with closing(sqlite3.connect(tmp_path / "SQLite.db")) as database:
        database.execute("create table t (a)")
    with tarfile.open(tmp_path / "tar.gz", "w:gz") as archive:
        archive.add(saved(CSV))
    for name in ["NumPy.npy", "Stata.dta", "SQLite.db", "tar.gz"]:
        with pytest.raises(InputError, match=f"is an? {name.partition('.')[0]}"):
            read_table(tmp_path / name)


@pytest.mark.parametrize("header", ["[mm],b", "ORC,b", "BZh,b", "%share,b", "<5,b", "{a},b"])
def test_a_header_is_not_taken_for_a_signature(saved, header):
    assert list(read_table(saved(f"{header}\n1,2\n"))) == header.split(",")


def test_a_tilde_is_the_home_folder(rows_of, saved, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert rows_of(read_table(f"~/{saved(CSV).name}")) == ROWS


@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_excel"])
def test_values_named_as_missing_are_gaps_in_any_format(rows_of, tmp_path, save):
    frame = pd.DataFrame({"n": [1.5, -200, 9999], "word": ["a", "b", "unbekannt"]})
    getattr(frame, save)(path := tmp_path / "t.xlsx", index=False)
    assert rows_of(read_table(path, missing=-200))[2:] == [[None, "b"], [9999, "unbekannt"]]
    assert rows_of(read_table(path, missing=["9999", "unbekannt"]))[2:] == [[-200, "b"], [None] * 2]

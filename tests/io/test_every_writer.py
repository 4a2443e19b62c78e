"""A frame of every kind of column gets the same answers through any library and any format."""

import json
import subprocess
import sys
from html import escape
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from nearkin import AutoRegressor, save

# In a process of its own, because pandas teaches Arrow its types only when it first writes one.
READER = """
import json, sys, warnings
import nearkin
from nearkin.io.files import read_raw

warnings.simplefilter("ignore", nearkin.NearkinWarning)
model, found = nearkin.load(sys.argv[1]), {}
for path in sys.argv[2:]:
    for read in (read_raw, nearkin.read_table):
        try:
            table = read(path)
            rows = model.schema_.encode(table).tolist()
            found[f"{read.__name__} {path}"] = rows, model.predict(table).tolist()
        except nearkin.InputError as error:
            found[f"{read.__name__} {path}"] = str(error)
print(json.dumps(found))
"""
KINDS = {
    **dict.fromkeys(["amount", "count", "wait", "lag", "clock"], "number"),
    **dict.fromkeys(["flag", "town", "zip", "phone"], "category"),
    **dict.fromkeys(["day", "moment", "zoned", "month"], "date"),
    **dict.fromkeys(["lat", "lon", "point"], "place"),
    "size": "ordered",
    "notes": "free text",
    "look": "vector",
}


def every_kind(seed, count):
    rng = np.random.default_rng(seed)
    start, words = pd.Timestamp("2021-01-01"), ["quiet", "noisy", "garden", "flat", "near", "old"]
    moments = start + pd.to_timedelta(rng.integers(10**8, size=count), "s")
    places = rng.normal([48.8, 2.3], 0.3, (count, 2)).round(5)
    frame = pd.DataFrame(
        {
            "amount": rng.lognormal(3, 2, count).round(rng.integers(1, 5)),
            "count": pd.array(rng.integers(-5, 5000, count), "Int64"),
            "wait": pd.to_timedelta(rng.integers(90, size=count), "D"),
            "lag": pd.to_timedelta(rng.integers(10**6, size=count), "s"),
            "clock": moments.time,
            "flag": pd.array(rng.random(count) < 0.5, "boolean"),
            "town": pd.Categorical(rng.choice(["Zürich", "a, b", 'the "old" one', "=A1"], count)),
            "zip": rng.choice(["01234", "00501", "90210"], count),
            "phone": rng.choice(["+44 20 7946", "@home", "-ve"], count),
            "day": moments.date,
            "moment": moments,
            "zoned": moments.tz_localize("UTC").tz_convert(
                ["Asia/Tokyo", "Europe/Paris"][seed % 2]
            ),
            "month": moments.to_period("M"),
            "lat": places[:, 0],
            "lon": places[:, 1],
            "point": [f"POINT ({east} {north})" for north, east in places[::-1]],
            "size": pd.Categorical(rng.choice([*"SML"], count), [*"SML"], ordered=True),
            "notes": [" ".join(rng.choice(words, 6)) for _ in range(count)],
            "look": rng.normal(size=(count, 3)).round(3).tolist(),
        }
    )
    gaps = rng.random(frame.shape) < 0.08
    gaps[:4] = False
    return frame.mask(gaps)


def spelled(frame, *names):
    """With some columns as text, for a writer that cannot hold their type."""
    texts = {name: frame[name].map(str, na_action="ignore").astype("string") for name in names}
    return frame.assign(**texts)


def as_arff(frame, path):
    types = ["numeric" if dtype.kind in "if" else "string" for dtype in frame.dtypes]
    lines = ["@relation r", *map("@attribute {} {}".format, frame, types), "@data"]
    for row in frame.itertuples(index=False):
        lines.append(",".join("?" if pd.isna(cell) is True else f"'{cell}'" for cell in row))
    path.write_text("\n".join(lines), encoding="utf-8")


def as_ods(frame, path):
    def cell(value):
        if pd.isna(value) is True:
            return "<table:table-cell/>"
        if isinstance(value, pd.Timedelta):
            kind = f'"time" office:time-value="PT{value.total_seconds():.0f}S"'
        elif isinstance(value, float):
            kind = f'"float" office:value="{value}"'
        else:
            kind = f'"string" office:string-value="{escape(str(value))}"'
        return f"<table:table-cell office:value-type={kind}/>"

    rows = [frame.columns, *frame.itertuples(index=False)]
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="s">{body}</table:table>')


def by_pandas(frame):
    # pandas writes a period to JSON as its parts, and a duration to a sheet as a bare number.
    records, sheet = spelled(frame, "month"), spelled(frame, "zoned", "wait", "lag", "month")
    writers = {
        "csv": lambda path: frame.to_csv(path, index=False),
        "semicolons.csv": lambda path: frame.to_csv(path, sep=";", decimal=",", index=False),
        "tsv.gz": lambda path: frame.to_csv(path, sep="\t"),
        "parquet": frame.to_parquet,
        "feather": frame.to_feather,
        "jsonl": lambda path: records.to_json(
            path, orient="records", lines=True, date_format="iso"
        ),
        "xlsx": lambda path: (
            spelled(sheet, "town").replace("=A1", " =A1").to_excel(path, index=False)
        ),
        "ods": lambda path: as_ods(frame, path),
        "arff": lambda path: as_arff(frame, path),
    }
    for orient in ("columns", "split", "index", "records"):
        writers[f"{orient}.json"] = lambda path, orient=orient: records.to_json(
            path, orient=orient, date_format="iso"
        )
    return writers


def by_polars(frame):
    whole = pl.from_pandas(spelled(frame, "month")).with_columns(part=pl.lit(2020))
    flat = pl.from_pandas(spelled(frame, "month", "look", "wait", "lag"))
    sheet = pl.from_pandas(spelled(frame, "month", "look", "wait", "lag", "zoned"))
    return {
        "csv": flat.write_csv,
        "parquet": whole.write_parquet,
        "folder": lambda path: whole.write_parquet(path, partition_by="part"),
        "feather": whole.write_ipc,
        "stream": whole.write_ipc_stream,
        "json": whole.write_json,
        "jsonl": whole.write_ndjson,
        "xlsx": sheet.write_excel,
    }


def by_pyarrow(frame):
    whole = pa.table(frame)
    flat = pa.table(spelled(frame, "month", "look", "wait", "lag"))
    return {
        "csv": lambda path: pyarrow.csv.write_csv(flat, path),
        "parquet": lambda path: pq.write_table(whole, path, row_group_size=7),
        "folder": lambda path: pq.write_to_dataset(whole, path),
        "feather": lambda path: pyarrow.feather.write_feather(whole, path, compression="zstd"),
    }


@pytest.mark.parametrize("seed", range(2))
def test_every_library_and_format_gives_the_same_answers(seed, tmp_path):
    training, frame = every_kind(seed, 150), every_kind(seed + 10, 25)
    model = AutoRegressor(n_neighbors=3, weights="distance", time_column=None, group_column=None)
    model.fit(training, np.random.default_rng(seed).normal(size=150))
    assert {field.name: field.kind for field in model.columns_ if field.used} == KINDS
    save(model, tmp_path / "model.kin")
    paths = []
    for library in (by_pandas, by_polars, by_pyarrow):
        for ending, write in library(frame).items():
            write(path := tmp_path / f"{library.__name__}.{ending}")
            paths.append(path)

    command = [sys.executable, "-c", READER, tmp_path / "model.kin", *paths]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert len(found) == 2 * len(paths) == 50
    assert not {way: refusal for way, refusal in found.items() if isinstance(refusal, str)}
    for way, (rows, predictions) in found.items():
        np.testing.assert_allclose(rows, model.schema_.encode(frame), 1e-12, 1e-6, err_msg=way)
        np.testing.assert_allclose(predictions, model.predict(frame), 1e-6, err_msg=way)

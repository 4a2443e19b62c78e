"""A row's answer is the same alone, in any batch and from any file format."""

import csv
import json
import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from nearkin import AutoRegressor
from nearkin.io.files import read_batches, read_raw
from nearkin.table import Schema

MARKS = [".", ",", ".,", ",.", ", ", ".'"]  # decimal, then thousands
UNITS = ["{}", "${}", "{} €", "{} kg", "{} bhp", "{}%"]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y"]
CLOCKS = ["", " %H:%M", " %H:%M:%S+02:00", " %H:%M:%SZ", " %I:%M %p"]
GAPS = ["", "NA", "n/a", "?", "#N/A"]
ROWS = 60


def number_column(draw):
    marks, unit, decimals = draw.choice(MARKS), draw.choice(UNITS), draw.choice([0, 2, 3])
    # Many cells such as 57.399 have two readings alone; the first, in millions, has one.
    values = [1_250_000, *(10 ** draw.uniform(0, 6) for _ in range(ROWS - 1))]
    spelling = {ord("."): marks[0], ord(","): marks[1:]}
    cells = [unit.format(f"{value:,.{decimals}f}".translate(spelling)) for value in values]
    return cells, [round(value, decimals) for value in values]


def date_column(draw):
    layout, start = draw.choice(DAYS) + draw.choice(CLOCKS), datetime(2020, 1, 25)
    moments = [start + timedelta(minutes=n and draw.randrange(10**6)) for n in range(ROWS)]
    return [moment.strftime(layout) for moment in moments]


def text_table(seed):
    """Columns of text cells with gaps, and the values that the first was written from."""
    draw = random.Random(seed)
    amounts, truth = number_column(draw)
    table = {
        "amount": amounts,
        "size": number_column(draw)[0],
        "seen": date_column(draw),
        "paid": date_column(draw),
        "town": draw.choices(["Zürich", "a, b", 'the "old" one', "None", " Gent "], k=ROWS),
        "branch": draw.choices(["007", "010", "120"], k=ROWS),
    }
    for name, cells in table.items():
        for row in draw.sample(range(1, ROWS), 5):
            cells[row] = draw.choice(GAPS)
            truth[row] = np.nan if name == "amount" else truth[row]
    return table, truth


def as_csv(path, table, separator=","):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([table, *zip(*table.values(), strict=True)])


def as_semicolons(path, table):
    as_csv(path, table, ";")


def as_parquet(path, table):
    pq.write_table(pa.table(table), path)


def as_json_lines(path, table):
    records = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    path.write_text("\n".join(map(json.dumps, records)))


def as_xlsx(path, table):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for column, (name, cells) in enumerate(table.items()):
            sheet.write_column(0, column, [name, *cells])


FORMATS = [as_csv, as_semicolons, as_parquet, as_json_lines, as_xlsx]


def check_every_way(answer, table, expected, path, seed):
    draw = random.Random(seed)
    for save in FORMATS:
        for size in (1, 1, draw.randint(2, 5), ROWS):
            rows = draw.sample(range(ROWS), size)
            save(path, {name: [cells[row] for row in rows] for name, cells in table.items()})
            found = np.concatenate([answer(batch) for batch in read_batches(path, None, [*table])])
            np.testing.assert_allclose(found, expected[rows], 1e-12, err_msg=save.__name__)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("seed", range(10))
def test_a_row_is_encoded_alike_in_any_batch_and_format(tmp_path, seed):
    table, truth = text_table(seed)
    FORMATS[seed % len(FORMATS)](tmp_path / "train", table)
    training = read_raw(tmp_path / "train")
    schema = Schema.infer(training)
    kinds = [field.kind for field in schema.used]
    assert kinds == ["number", "number", "date", "date", "category", "category"]
    expected = schema.encode(training)
    np.testing.assert_allclose(expected[:, 0], truth, 1e-12)
    check_every_way(schema.encode, table, expected, tmp_path / "rows", seed)


def test_a_row_is_predicted_alike_in_any_batch_and_format(tmp_path):
    table, truth = text_table(seed=100)
    frame = pa.table(table)
    model = AutoRegressor(n_jobs=1).fit(frame, np.log(np.nan_to_num(truth, nan=1000)))
    check_every_way(model.predict, table, model.predict(frame), tmp_path / "rows", seed=100)

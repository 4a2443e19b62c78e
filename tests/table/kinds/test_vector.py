import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearkin import AutoNeighbors, NearkinWarning
from nearkin.table import Schema, as_table

VECTORS = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
FORMS = {
    "arrays": lambda: pd.DataFrame({"v": list(VECTORS)}),
    "lists": lambda: pd.DataFrame({"v": VECTORS.tolist()}),
    "json": lambda: pd.DataFrame({"v": [json.dumps(row) for row in VECTORS.tolist()]}),
    "printed": lambda: pd.DataFrame({"v": [f"[ {'  '.join(map(str, r))}\n]" for r in VECTORS]}),
    "arrow": lambda: pa.table({"v": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 5)}),
    "polars": lambda: pl.DataFrame({"v": VECTORS}),
}


def with_cell(cell):
    return pd.DataFrame({"v": [*map(str, VECTORS.tolist()), cell]})


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_list_gives_the_same_block(form):
    schema = Schema.infer(FORMS[form]())
    assert (schema.fields[0].kind, schema.fields[0].roles) == ("vector", ("part",) * 5)
    np.testing.assert_array_equal(schema.encode(FORMS[form]()), VECTORS)
    assert Schema.from_state(schema.state()) == schema


@pytest.mark.parametrize("gap", [None, "", "NA", "[]", "[nan, null, NaN, None, nan]"])
def test_an_empty_cell_is_a_gap(gap):
    schema = Schema.infer(with_cell(gap))
    matrix = schema.encode(with_cell(gap))
    assert np.isnan(matrix[-1]).all()
    assert np.isnan(schema.encode(pd.DataFrame({"v": [gap]}))).all()
    assert schema.decode(matrix)["v"][-1] is None
    lists = schema.fields[0].typed(as_table(with_cell(gap)).columns[0])
    assert lists.to_pylist() == [*VECTORS.tolist(), None]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 2]", "is not a list of 5 numbers"),
        ("[1, 2, nan, 4, 5]", "has a missing or infinite number"),
        ("[1, 2, 1e99, 4, 5]", "has a missing or infinite number"),
        ("[1 2 ... 4 5]", "is not a list of numbers"),
    ],
)
def test_a_broken_vector_is_a_gap_and_is_named(cell, message):
    with pytest.warns(NearkinWarning, match=f"20, column 'v'.*{message}"):
        matrix = Schema.infer(with_cell(cell)).encode(with_cell(cell))
    np.testing.assert_array_equal(matrix, [*VECTORS, [np.nan] * 5])


def test_other_lists_are_no_vectors():
    frame = pd.DataFrame(
        {
            "basket": [list(range(n, n + 1 + n % 4)) for n in range(20)],
            "tags": [["a", "b"], ["b", "c"]] * 10,
            "same": [[1, 2]] * 20,
        }
    )
    basket, tags, same = Schema.infer(frame).fields
    assert (basket.used, basket.reason) == (False, "lists of different lengths")
    assert (tags.kind, same.kind) == ("category", "constant")


def test_a_vector_is_shown_by_its_first_numbers():
    (field,) = Schema.infer(FORMS["lists"]()).fields
    assert field.spell(np.array([1, 0.25, 1 / 3, 4, 5])) == "[1, 0.25, 0.333, …]"


def test_lists_of_floats_are_spelled_out_only_when_shown():
    table = as_table(FORMS["arrow"]())
    model = AutoNeighbors().fit(table)
    assert model.kneighbors(table, 1)[1].ravel().tolist() == list(range(20))
    assert not any("cells" in vars(c) for c in (*table.columns, *model._table.columns))
    shown = model.explain(table)[3].values["v"]
    assert np.array_equal(np.float32(json.loads(shown)), VECTORS[3])

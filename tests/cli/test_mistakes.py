from pathlib import Path

import pytest

FIT = "fit penguins.csv --target species"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("fit penguins.csv --target specis", ["specis", "species"]),
        ("fit empty.csv --target species", ["empty.csv", "empty"]),
        ("fit header.csv --target species", ["header.csv", "no rows"]),
        ("fit absent.csv --target species", ["absent.csv", "No such file"]),
        ("fit infinite.csv --target species", ["line 4", "bill_length_mm", "infinity"]),
        (f"{FIT} --k 1000", ["1,000", "344"]),
        (f"{FIT} --metric nearness", ["nearness", "euclidean"]),
        (f"{FIT} --weights heavy", ["heavy", "uniform"]),
        (f"{FIT} --kind year", ["COLUMN=KIND"]),
        (f"{FIT} --kind year=era", ["era", "category"]),
        (f"{FIT} --ignore species", ["is the target"]),
        (f"{FIT} --task regression", ["line 2", "Adelie"]),
        (f"{FIT} --time island", ["island", "dates or numbers"]),
        (f"{FIT} --time year --no-time", ["not both"]),
        (f"{FIT} --time year --ignore year", ["is --time"]),
        (f"{FIT} --row-weight body_mass_g", ["line 5", "--row-weight"]),
        (f"{FIT} --no-rows", ["--report"]),
        (f"{FIT} --out penguins.csv", ["overwrite an input"]),
        (f"{FIT} --out a --report a", ["same file"]),
        (f"{FIT} --out nowhere/m.kin", ["does not exist"]),
        ("predict MODEL narrow.csv --out o.csv", ["narrow.csv", "bill_length_mm"]),
        ("predict MODEL infinite.csv --out o.csv", ["line 4", "infinity"]),
        ("predict MODEL penguins.csv --out penguins.csv", ["overwrite an input"]),
        ("predict MODEL penguins.csv --coverage 90", ["between 0 and 1"]),
        ("predict MODEL penguins.csv --threshold Emperor=0.1", ["Emperor", "Adelie"]),
        ("predict MODEL penguins.csv --threshold Adelie=10", ["CLASS=P"]),
        ("predict penguins.csv MODEL", ["penguins.csv", "not a nearkin model"]),
        ("evaluate MODEL unlabelled.csv", ["species", "--target"]),
        ("explain MODEL penguins.csv --row 344", ["344 rows"]),
        ("impute penguins.csv --out penguins.csv", ["overwrite an input"]),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(nearkin, model, penguins, command, named):
    Path("empty.csv").touch()
    penguins[:0].to_csv("header.csv", index=False)
    penguins.drop(columns="bill_length_mm").to_csv("narrow.csv", index=False)
    penguins.drop(columns="species").to_csv("unlabelled.csv", index=False)
    penguins.loc[2, "bill_length_mm"] = float("inf")
    penguins.to_csv("infinite.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = nearkin(*(model if word == "MODEL" else word for word in command.split()))
    assert (code, out) == (2, "")
    assert all(text in err for text in named), err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearkin import KNeighborsRegressor, load, save

from model_files import unpacked

SHOPS = (
    "shop_id,name,town,staff\n"
    "s1,Miller & Sons Bakery,Leeds,4\n"
    "s2,Miller and Sons Bakery,Leeds,4\n"
    's3,"=HYPERLINK(""x"") Books",York,2\n'
    "s4,[bold]Green\x1b[2J Grocer,Hull,9\n"
    "s5,Harbour Fish Bar,Whitby,3\n"
    "s6,Castle Tea Rooms,Durham,6\n"
    "s7,Old Mill Garage,Ripon,12\n"
    "s8,Abbey Florist,Selby,1\n"
)


@pytest.fixture
def similar(nearkin):
    Path("shops.csv").write_text(SHOPS)
    Path("new.csv").write_text("staff;name;town;ID\n3;Harbor Fishbar;Whitby;a\n1;Abey Florist;;b\n")
    return lambda *arguments: nearkin("similar", *arguments)


def test_every_row_gets_its_nearest_and_text_stays_text(similar):
    frame = similar("shops.csv", "--k", 2).frame
    assert len(frame) == 16
    first = frame.iloc[0][["query_id", "id", "agree", "close", "differ"]].tolist()
    assert first == ["s1", "s2", "town, staff", "name", ""]
    assert frame["query_name"][4].startswith("'=HYPERLINK")
    shown = similar("shops.csv", "--row", 3).out
    assert "Rows like row 3 (s4)" in shown
    assert "[bold]Green\\x1b[2J" in shown


def test_a_second_table_is_looked_up_in_the_first(similar):
    assert similar("shops.csv", "--to", "new.csv", "--k", 1, "--out", "found.parquet").code == 0
    assert pd.read_parquet("found.parquet")[["query_id", "id"]].sum(axis=1).tolist() == [
        "as5",
        "bs8",
    ]
    (answer,) = similar("shops.csv", "--to", "new.csv", "--row", 1, "--json").json["answers"]
    assert (answer["row"], answer["neighbors"][0]["id"]) == (1, "s8")
    weighed = similar("shops.csv", "--to", "new.csv", "--weight", "name=0", "--ignore", "town")
    assert weighed.frame["agree"][0] == "staff"


def test_duplicates_come_in_groups(similar):
    assert "1 group of likely duplicates" in similar("shops.csv", "--duplicates").out
    assert similar("shops.csv", "--duplicates", "--out", "-").frame["id"].tolist() == ["s1", "s2"]
    assert similar("shops.csv", "--within", 0, "--json").json["groups"] == []


def test_saved_rows_are_searched_again(similar):
    settings = "shops.csv", "--weight", "name=3", "--id", "shop_id"
    assert similar(*settings, "--save", "shops.kin").out == ""
    fresh = similar(*settings, "--to", "new.csv")
    assert similar("shops.kin", "--to", "new.csv").out == fresh.out
    assert len(similar("new.csv", "--model", "shops.kin").frame) == 2


def test_a_predictor_lends_its_metric(similar, model):
    distances, rows = load(model).kneighbors(pd.read_csv("penguins.csv")[:3], 4)
    found = similar(model, "--to", "penguins.csv", "--k", 4).frame[:12]
    assert found["distance"].astype(float).tolist() == pytest.approx(distances.ravel(), abs=1e-6)
    assert "body_mass_g" in found["agree"][0]
    assert found["close"][0] == found["differ"][0] == ""
    own = similar("penguins.csv", "--model", model, "--row", 0, "--k", 3, "--json").json
    assert [match["row"] for match in own["answers"][0]["neighbors"]] == rows[0, 1:].tolist()
    assert "Rows like row 5" in similar(model, "--row", 5).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shops.csv --row 8", "There is no row 8"),
        ("shops.csv --weight name", "--weight takes COLUMN=NUMBER"),
        ("shops.csv --duplicates --to new.csv", "takes no --to"),
        ("shops.csv --to penguins.csv", "has no columns 'name'"),
        ("shops.csv --to new.csv --out new.csv", "new.csv"),
        ("shops.csv --save shops.csv", "shops.csv"),
        ("shops.csv --save both.csv --out ./both.csv", "name the same file"),
        ("shops.csv --model shops.csv", "is not a nearkin model"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_lost(similar, arguments, message):
    outcome = similar(*arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert Path("shops.csv").read_text() == SHOPS


def test_a_plain_model_fitted_on_an_array_lends_its_metric(similar):
    save(KNeighborsRegressor(1).fit([[0, 0], [3, 4], [3, 9]], [1, 2, 3]), "plain.kin")
    Path("points.csv").write_text("a,b\n3,5\n")
    found = similar("plain.kin", "--to", "points.csv", "--k", 1).frame
    assert found.loc[0, ["row", "distance", "agree"]].tolist() == ["1", "1", "x0"]


@pytest.mark.parametrize("secret", ["{}@example.org", "ACC-7731-{}"])
def test_a_column_that_is_left_out_is_not_saved(nearkin, secret):
    cells = {"contact": [secret.format(row) for row in range(30)], "age": np.arange(30) ** 1.5}
    pd.DataFrame(cells).to_csv("people.csv", index=False)
    done = nearkin("similar", "people.csv", "--save", "m.kin")
    assert "Column 'contact' is not saved" in done.err
    assert secret.format(17).encode() not in unpacked("m.kin")
    assert nearkin("similar", "people.csv", "--save", "m.kin", "--id", "contact").code == 0
    assert load("m.kin").explain()[17].id == secret.format(17)

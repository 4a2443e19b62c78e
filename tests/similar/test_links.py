import json
import pickle

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoNeighbors, InputError, NearkinWarning, load, save

from model_files import unpacked


@pytest.fixture(scope="module")
def lists():
    """Two shops' lists. Left row i is right row 159 - i, for i from 40 to 119."""
    random = np.random.default_rng(0)
    brands = random.choice(["Norda", "Velmo", "Kestrel", "Orbis", "Tamar"], 160)
    things = random.choice(["kettle", "steam iron", "toaster", "hand blender"], 160)
    series = ["".join(random.choice(list("ABCDKLMRSTX"), 2)) for _ in range(160)]
    numbers, prices = random.choice(range(100, 999), 160, False), random.uniform(9, 99, 160)
    parts = list(zip(brands, things, series, numbers, strict=True))
    left = pd.DataFrame({"name": [f"{b} {t} {s}-{n}" for b, t, s, n in parts], "price": prices})
    right = pd.DataFrame({"Name": [f"{t.title()}, {s}{n} by {b}" for b, t, s, n in parts]})
    right["price"] = [f"${price:.2f}" for price in prices * random.uniform(0.9, 1.1, 160)]
    right["stock"] = random.integers(9, size=160)
    left.insert(0, "id", range(160))
    right = right[::-1][:120].reset_index(drop=True)
    return left[:120].round(2), right.assign(id=range(120))


TRUE = [(query, 159 - query) for query in range(40, 120)]


def pairs_of(links):
    return list(zip(links.queries.tolist(), links.rows.tolist(), strict=True))


def test_partners_are_paired_and_the_others_stay_unmatched(lists):
    left, right = lists
    links = AutoNeighbors().fit(right).link(left)
    assert pairs_of(links) == TRUE
    assert links.unmatched_queries.tolist() == links.unmatched_rows.tolist() == [*range(40)]
    frame = links.to_frame()
    assert frame.columns.tolist() == [
        *["query", "query_id", "row", "id", "probability", "for", "against"],
        *["query_name", "query_price", "Name", "price", "stock"],
    ]
    assert frame["stock"].tolist() == right["stock"][frame["row"]].tolist()
    assert frame["for"].str.contains("name").all()
    everything = links.to_frame(unmatched=True)
    assert everything["query"].tolist() == [*range(120)]
    assert everything["row"].isna().tolist() == [True] * 40 + [False] * 80
    assert json.loads(json.dumps(links.to_dict()))["pairs"][0]["row"] == 119
    assert "80 likely pairs. Without a partner: 40 of 120 queries" in repr(links)


def test_a_column_that_disagrees_is_named_and_a_gap_says_nothing(lists):
    left, right = lists[0].copy(), lists[1].copy()
    left.loc[40, "price"], left.loc[41, "price"] = 9000.5, None
    right.loc[119, "price"], right.loc[118, "price"] = "$1.10", None
    frame = AutoNeighbors().fit(right).link(left).to_frame()
    assert frame.loc[:1, ["query", "for", "against"]].to_numpy().tolist() == [
        [40, "name", "price"],
        [41, "name", ""],
    ]


def test_columns_of_one_table_and_its_keys_change_nothing(lists):
    left, right = lists
    expected = AutoNeighbors().fit(right[["Name", "price"]]).link(left[["name", "price"]])
    found = AutoNeighbors().fit(right).link(left.assign(note=left["name"][::-1].to_numpy()))
    np.testing.assert_array_equal(found.probabilities, expected.probabilities)


def test_columns_of_other_names_are_paired_and_the_probability_is_set(lists):
    left, model = lists[0][["name"]].rename(columns={"name": "title"}), AutoNeighbors()
    with pytest.raises(InputError, match="share no column"):
        model.fit(lists[1]).link(left)
    links = model.link(left, columns={"title": "name"})
    assert pairs_of(model.link(left, columns={"title": "name"}, min_probability=0.9)) == TRUE
    least = float(np.median(links.probabilities))
    sure = model.link(left, columns={"title": "name"}, min_probability=least)
    assert 0 < len(sure) == (links.probabilities >= least).sum() < len(links)


def test_equal_rows_share_their_partner(lists):
    left, right = lists
    links = AutoNeighbors().fit(pd.concat([right, right[119:]]).drop(columns="id")).link(left)
    assert pairs_of(links)[:3] == [(40, 119), (40, 120), (41, 118)]


def test_many_records_may_have_one_partner(lists):
    left, right = lists
    orders = pd.concat([left[40:60].assign(price=left["price"] + cents) for cents in (0, 1, 2, 3)])
    links = AutoNeighbors().fit(right).link(orders.drop(columns="id"))
    assert links.rows.tolist() == [*range(119, 99, -1)] * 4


def test_one_query_or_none_that_matches(lists):
    left, right = lists
    model = AutoNeighbors().fit(right)
    assert pairs_of(model.link(left[50:51])) == [(0, 109)]
    for names in ["A garden hose", "Seeds"], [None, "..."]:
        links = model.link(pd.DataFrame({"name": names}))
        assert (len(links.to_frame()), len(links.to_frame(unmatched=True))) == (0, 2)
        assert "0 likely pairs" in repr(links)


def test_an_address_is_evidence_but_is_not_saved(tmp_path):
    random = np.random.default_rng(0)
    emails = ["".join(random.choice(list("abcdefghij"), 9)) + "@example.org" for _ in range(60)]
    people = pd.DataFrame({"email": emails, "plan": random.choice(["basic", "gold"], 60)})
    model = AutoNeighbors().fit(people)
    for each in model, pickle.loads(pickle.dumps(model)):
        assert pairs_of(each.link(people[::-1])) == [(at, 59 - at) for at in range(60)]
    with pytest.warns(NearkinWarning, match="'email' is not saved"):
        save(model, tmp_path / "m.kin")
    assert b"example.org" not in unpacked(tmp_path / "m.kin")
    model = AutoNeighbors(kinds={"email": "text"}).fit(people)
    save(model, tmp_path / "m.kin")
    assert load(tmp_path / "m.kin").link(people).to_dict() == model.link(people).to_dict()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_probability": 90}, "between 0 and 1"),
        ({"columns": {"nmae": "name"}}, "Is 'name' meant"),
        ({"columns": ["name"]}, "must map"),
        ({"columns": {"name": "name", "price": "NAME"}}, "the same one"),
    ],
)
def test_a_mistake_is_named(lists, settings, message):
    with pytest.raises(InputError, match=message):
        AutoNeighbors().fit(lists[1]).link(lists[0], **settings)

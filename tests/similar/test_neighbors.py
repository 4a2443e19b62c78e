import pickle
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

from nearkin import AutoNeighbors, InputError, load, save

from model_files import unpacked

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.NearkinWarning")

FIRST = ["Annika", "Bernard", "Carla", "Dmitri", "Elena", "Farid", "Greta", "Hiroshi"]
LAST = ["Schmidt", "Nilsson", "Ruiz", "Petrov", "Okafor", "Haddad", "Larsen", "Tanaka"]


def people(count, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{seed}{number:04}" for number in range(count)],
            "name": [f"{random.choice(FIRST)} {random.choice(LAST)}" for _ in range(count)],
            "email": [f"user{seed}.{number}@example.org" for number in range(count)],
            "plan": random.choice(["basic", "gold", "trial"], count),
            "spend": random.lognormal(size=count),
        }
    )
    return frame.mask(random.random(frame.shape) < [0, 0.1, 0, 0.1, 0.1])


def plain_distances(rows, queries, weights):
    """The metric as docs/similar.md states it, pair by pair."""

    def runs(text):
        text = f" {text.lower().replace(' ', '')} "
        return Counter([text[:2], text[-2:], *(text[at : at + 3] for at in range(len(text) - 2))])

    names = set(rows["name"].dropna())
    holders = Counter(run for name in names for run in runs(name))

    def spelling(text):
        rarity = {run: 1 + np.log((1 + len(names)) / (1 + holders[run])) for run in runs(text)}
        own = {run: np.sqrt(count) * rarity[run] for run, count in runs(text).items()}
        return {run: value / np.linalg.norm([*own.values()]) for run, value in own.items()}

    known = np.sort(rows["spend"].dropna())
    middle, spread = known[len(known) // 2], known.clip(known[1], known[-2]).std()

    def amount(value, gap_axis):
        score = 2 * np.arcsinh((value - middle) / spread / 2)
        return np.eye(3)[gap_axis] if np.isnan(value) else np.array([score, 0, 0])

    def distance(query, row):
        squares = {
            "plan": query.plan != row.plan or pd.isna(query.plan),
            "spend": np.square(amount(query.spend, 1) - amount(row.spend, 2)).sum() / 2,
        }
        if isinstance(query.name, str):
            theirs = spelling(row.name) if isinstance(row.name, str) else {}
            squares["name"] = 1 - sum(v * theirs.get(r, 0) for r, v in spelling(query.name).items())
        shares = [weights.get(name, 1) for name in squares]
        return np.sqrt(max(0, np.average([*squares.values()], weights=shares)))

    return np.array([[distance(q, row) for row in rows.itertuples()] for q in queries.itertuples()])


@pytest.mark.parametrize(("seed", "weights"), [(0, {}), (1, {"name": 3}), (2, {"spend": 0.2})])
def test_the_nearest_rows_are_those_of_a_plain_reference(seed, weights):
    rows, queries = people(45, seed), people(12, seed + 10)
    queries["name"] = queries["name"].str.replace("r", "x", n=1)
    queries.loc[0, ["name", "plan"]] = None, "platinum"
    distances, found = AutoNeighbors(6, column_weights=weights).fit(rows).kneighbors(queries)
    plain = plain_distances(rows, queries, weights)
    np.testing.assert_allclose(distances, np.sort(plain)[:, :6], atol=1e-7)
    np.testing.assert_allclose(distances, np.take_along_axis(plain, found, 1), atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_records_are_compared_by_all_their_text_as_one(seed):
    random = np.random.default_rng(seed)

    def records(count):
        words = random.choice(FIRST + LAST, (2, count, 3))
        frame = pd.DataFrame({"a": map(" ".join, words[0]), "b": map(" ".join, words[1])})
        return frame.mask(random.random(frame.shape) < [0, 0.2])

    def terms(cell):
        words, joined = cell.lower().split(), f" {cell.lower()} "
        return {
            *((word,) for word in words),
            *(joined[at : at + 3] for at in range(len(joined) - 2)),
        }

    rows, queries = records(40), records(8)
    holders = Counter(term for cell in rows.stack().dropna() for term in terms(cell))
    idf = pd.Series({term: max(0, np.log(41 / (1 + n))) + 0.3 for term, n in holders.items()})

    def pooled(record):
        cells = [idf.reindex([*terms(cell)]).fillna(np.log(41) + 0.3) for cell in record.dropna()]
        scaled = [cell / np.linalg.norm(cell) ** 0.5 for cell in cells]
        total = pd.concat(scaled).groupby(level=0, sort=False).sum()
        return total / np.linalg.norm(total)

    ours, theirs = ([pooled(record) for _, record in t.iterrows()] for t in (queries, rows))
    cosines = np.array([[(one * other).sum() for other in theirs] for one in ours])
    by_column = AutoNeighbors(40, column_weights={"a": 1}).fit(rows).kneighbors(queries)
    columns = np.take_along_axis(by_column[0], by_column[1].argsort(), 1) ** 2
    share = 0.025 * queries.notna().sum(axis=1).to_numpy()[:, None]
    plain = np.sqrt((0.95 * (1 - cosines) + share * columns) / (0.95 + share))
    distances, found = AutoNeighbors(4).fit(rows).kneighbors(queries)
    np.testing.assert_allclose(distances, np.sort(plain)[:, :4], atol=1e-7)
    np.testing.assert_allclose(distances, np.take_along_axis(plain, found, 1), atol=1e-7)


def test_two_gaps_do_not_agree():
    rows = pd.DataFrame({"x": [1.0, 2, 3, 9, 8], "y": [None, 5.0, 4, 6, 7]})
    rows["kind"] = [None, "a", "b", "a", "b"]
    matches = AutoNeighbors(2).fit(rows).explain(rows[:1].assign(x=2.0))[0].neighbors
    assert matches[0].row == 1
    assert not any({"y", "kind"} & {*match.agree, *match.close} for match in matches)


def test_kinds_weights_and_identifiers(frame_of):
    rows = people(60, 0).astype(object)
    rows["label"] = [f"Customer {number}" for number in range(60)]
    model = AutoNeighbors(column_weights={"Name": 2, "plan": 0})
    model.fit(frame_of(rows.where(rows.notna(), None).to_dict("list")))
    used = {name: weight for name, weight in model.feature_weights_.items() if weight}
    assert used == pytest.approx({"name": 2 / 3, "spend": 1 / 3})
    assert model.id_column_ == "customer_id"
    assert model.explain(rows[["name", "spend"]][:1])[0].neighbors[0].id == "C00000"


def test_a_row_is_nearest_to_itself_but_left_out_of_its_own_list():
    rows = people(50, 0)
    model = AutoNeighbors().fit(rows)
    whole = rows[["plan", "spend"]].notna().all(axis=1)
    np.testing.assert_array_equal(model.kneighbors(rows)[0][:, 0] == 0, whole)
    assert (model.kneighbors(return_distance=False) != np.arange(50)[:, None]).all()
    alone = [model.kneighbors(rows[row : row + 1])[0][0] for row in range(8)]
    np.testing.assert_array_equal(alone, model.kneighbors(rows)[0][:8])


@pytest.mark.parametrize(
    ("names", "query"),
    [
        (["Château Latour", "Chablis Moreau", "Bodega Lanzaga"], "chateau LATUOR"),
        (["Иван Петров", "Пётр Иванов", "Анна Смирнова"], "Иван Петорв"),
        (["北京大学", "南京银行", "上海交通"], "北京大学院"),
        (["Ben", "Alex", "Tin"], "Bn"),
        (["pizza 🍕🍕", "pizza 🍔🍟", "sushi 🍣"], "🍕🍕"),
    ],
)
def test_a_typo_in_any_script_finds_its_record(names, query):
    model = AutoNeighbors().fit(pd.DataFrame({"name": names[::-1]}))
    assert model.kneighbors(pd.DataFrame({"name": [query]}), 1)[1].item() == 2


def test_odd_cells_get_an_answer():
    model = AutoNeighbors().fit(people(40, 0)[["name"]])
    cells = ["", None, "...", "🙂", "Carla Ruiz " * 90_000]
    distances = model.kneighbors(pd.DataFrame({"name": cells}), 2)[0]
    np.testing.assert_allclose(distances[:4], 1)
    assert distances[4, 0] < 0.8
    wild = pd.DataFrame({"x": [1e308, -1e308, 0.5, 1.5, 2.5], "y": [1.0, None, None, None, None]})
    assert np.isfinite(AutoNeighbors(2).fit(wild).kneighbors()[0]).all()


def test_an_explanation_sorts_the_columns():
    rows = people(40, 0)
    rows.loc[7, ["name", "plan", "spend"]] = "Wolfgang Amadeus", "gold", 1.0
    query = pd.DataFrame({"name": ["Wolfgang Amadues"], "plan": ["GOLD"], "spend": [2.5]})
    explanation = AutoNeighbors().fit(rows).explain(query, 3)
    first = explanation[0].neighbors[0]
    assert (first.row, first.id, first.values["name"]) == (7, "C00007", "Wolfgang Amadeus")
    assert (first.agree, first.close, first.differ) == (("plan",), ("name",), ("spend",))
    squares = np.square([*first.column_distances.values()])
    assert first.distance == pytest.approx(np.sqrt(squares.mean()))
    line = explanation.to_frame().iloc[0]
    assert line[["rank", "id", "close", "query_name"]].tolist() == [
        1,
        first.id,
        "name",
        query.name[0],
    ]
    assert explanation.to_dict()["answers"][0]["neighbors"][0]["agree"] == ["plan"]


def test_long_text_goes_by_its_words():
    filler = "and it came on time and was much as the picture had shown it to be, " * 2
    topics = ["zipper broke", "lovely linen", "colour faded", "zipper stuck", "runs small"]
    model = AutoNeighbors().fit(pd.DataFrame({"review": [f"{t} {filler}" for t in topics]}))
    first = model.explain(pd.DataFrame({"review": ["The linen is LOVELY"]}))[0].neighbors[0]
    assert (first.row, first.words["review"][:2]) == (1, ["lovely", "linen"])


def test_places_are_compared_along_the_globe_and_vectors_as_a_whole():
    random = np.random.default_rng(0)
    places = pd.DataFrame({"lat": random.uniform(50, 70, 40), "lon": random.uniform(-9, 9, 40)})
    places["lon"] = places["lon"] % 360 - 180
    found = AutoNeighbors(3).fit(places).explain().to_frame()
    plain = np.sort(6371.0088 * haversine_distances(np.radians(places)))[:, 1:4]
    np.testing.assert_allclose(found["km"], plain.ravel())

    vectors = (random.normal(size=(40, 6)) * [9, 1, 1, 1, 1, 0.1]).astype(np.float32)
    model = AutoNeighbors(3).fit(pd.DataFrame({"v": list(vectors)}))
    plain = np.linalg.norm(vectors[:, None] - vectors, axis=2).argsort()[:, 1:4]
    np.testing.assert_array_equal(model.kneighbors()[1], plain)
    assert re.search(r"^v .* distance \d\.\d\d", repr(model.explain()), re.MULTILINE)


def test_a_query_is_printed_beside_its_matches():
    shops = pd.DataFrame({"name": ["Abbey Florist", "Harbour Fish Bar"], "staff": [1, 3]})
    query = pd.DataFrame({"name": ["Harbor Fishbar"], "staff": [3]})
    lines = repr(AutoNeighbors().fit(shops).explain(query)).splitlines()
    cells = [re.split(" {2,}", line.strip()) for line in lines]
    assert ["this row", "row 1", "row 0"] in cells
    assert ["name", "Harbor Fishbar", "≈ Harbour Fish Bar", "Abbey Florist"] in cells
    assert ["staff", "3", "=", "1"] in cells


def test_a_wide_table_prints_the_columns_that_differ():
    rows = np.random.default_rng(0).normal(size=(9, 40))
    query = rows[:1] + 0.5 * (np.arange(40) == 37)
    lines = repr(AutoNeighbors(1).fit(rows).explain(query)).splitlines()
    assert lines[4].startswith("x37 ")
    assert "Not shown: 20 less telling columns." in lines


def test_pickled_matches_hold_only_the_rows_that_they_show():
    rows = people(40, 0)
    rows.loc[39, "name"] = "Zyx Qwv"
    matches = AutoNeighbors().fit(rows).explain(rows[:1])
    assert "Zyx" not in matches.to_json()
    for each in (matches, AutoNeighbors().fit(rows).explain(rows[:1])):  # read, and not yet read
        assert b"Zyx" not in pickle.dumps(each)
        assert pickle.loads(pickle.dumps(each)).to_json() == matches.to_json()


@pytest.mark.parametrize("as_array", [False, True])
def test_a_saved_model_gives_the_same_answers_and_holds_no_unused_cell(as_array, tmp_path):
    rows = people(40, 0).assign(seen=pd.date_range("2024-01-01", periods=40, tz="CET"))
    rows = rows.to_numpy() if as_array else rows
    model = AutoNeighbors().fit(rows)
    assert pickle.loads(pickle.dumps(model)).id_column_ == model.id_column_ is not None
    model = AutoNeighbors(id_column=0).fit(rows)
    save(model, tmp_path / "m.kin")
    assert b"example.org" not in unpacked(tmp_path / "m.kin")
    for again in (load(tmp_path / "m.kin"), pickle.loads(pickle.dumps(model))):
        assert again.explain(rows[:5]).to_json() == model.explain(rows[:5]).to_json()
        assert again.columns_ == model.columns_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"column_weights": {"nmae": 2}}, "Is 'name' meant"),
        ({"column_weights": {"name": -1}}, "must be a number from 0 up"),
        ({"column_weights": {"email": 2}}, "has a weight but is not compared"),
        ({"column_weights": dict.fromkeys(["name", "plan", "spend"], 0)}, "nothing to compare"),
        ({"kinds": dict.fromkeys(["name", "plan", "spend"], "id")}, "No column can be used"),
        ({"n_neighbors": 0}, "whole number from 1"),
        ({"n_neighbors": 31}, "there are 30 training rows"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        AutoNeighbors(**settings).fit(people(30, 0)).kneighbors(people(2, 1))


def test_a_code_for_no_data_does_not_flatten_its_column():
    ages = np.append(np.linspace(20, 80, 95), [999_999] * 5)
    distances = AutoNeighbors().fit(ages[:, None]).kneighbors([[30]], 95)[0]
    assert 1 < distances.max() < 2


def test_changing_the_frame_after_fit_changes_no_answer():
    rows = np.asfortranarray(np.random.default_rng(0).normal(size=(50, 3)))
    queries, expected = rows[:5].copy(), AutoNeighbors().fit(rows.copy()).kneighbors(rows[:5])
    model = AutoNeighbors().fit(pd.DataFrame(rows, copy=False))
    rows *= 3
    np.testing.assert_array_equal(model.kneighbors(queries), expected)

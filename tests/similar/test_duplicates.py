import numpy as np
import pandas as pd
import pytest

from nearkin import AutoNeighbors, InputError


def made_up(count, random):
    syllables = [consonant + vowel for consonant in "bdgklmnprst" for vowel in "aeiou"]
    return ["".join(own).title() for own in random.choice(syllables, (count, 4))]


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    first, last, street = (made_up(300, random) for _ in range(3))
    frame = pd.DataFrame(
        {
            "name": [f"{a} {b}" for a, b in zip(first, last, strict=True)],
            "address": [f"{random.integers(99)} {name} Road" for name in street],
            "plan": random.choice(["basic", "gold"], 300),
        }
    )
    again = frame.iloc[[5, 5, 40, 90, *[200] * 30]].reset_index(drop=True)
    again.loc[0, "name"] = again.loc[0, "name"][:-1]
    again.loc[1, "address"] = again.loc[1, "address"].replace("Road", "Rd")
    again.loc[2, "address"] = None
    again.loc[3, "name"] = again.loc[3, "name"].upper()
    return pd.concat([frame, again], ignore_index=True)


def test_records_with_typos_and_gaps_are_grouped_and_equal_ones_come_first(customers):
    found = AutoNeighbors().fit(customers).duplicates()
    assert found.groups[:2] == [[90, 303], [200, *range(304, 334)]]
    assert sorted(found.groups[2:]) == [[5, 300, 301], [40, 302]]
    frame = found.to_frame()
    assert frame["name"].tolist() == customers["name"][frame["row"]].tolist()
    assert "200, 304, and 29 more" in " ".join(repr(found).split())


def test_the_groups_are_the_same_in_any_order(customers):
    order = np.random.default_rng(1).permutation(len(customers))
    shuffled = AutoNeighbors().fit(customers.iloc[order]).duplicates().groups
    groups = AutoNeighbors().fit(customers).duplicates().groups
    assert sorted(sorted(order[group]) for group in shuffled) == sorted(groups)


def test_rows_that_agree_by_chance_are_no_duplicates(examples):
    model = AutoNeighbors().fit(pd.read_csv(examples / "penguins.csv"))
    assert repr(model.duplicates()) == "No likely duplicates."
    assert len(model.duplicates().to_frame()) == 0


@pytest.mark.parametrize("within", [0, 0.004, 0.3])
def test_a_given_distance_links_every_pair_within_it(within):
    values = np.concatenate([np.linspace(0, 0.01, 15), np.linspace(0.2, 0.21, 15), [2, 4, 4]])
    groups = AutoNeighbors().fit(values[:, None]).duplicates(within).groups
    near = {0: [], 0.004: [[*range(15)], [*range(15, 30)]], 0.3: [[*range(30)]]}[within]
    assert sorted(groups) == [*near, [31, 32]]
    with pytest.raises(InputError, match="from 0 up"):
        AutoNeighbors().fit(values[:, None]).duplicates(-1)


def test_one_thing_may_have_hundreds_of_records(customers):
    random = np.random.default_rng(0)

    def mistyped(text):
        at = random.integers(len(text))
        return text[:at] + random.choice(list("qwxyz")) + text[at + 1 :]

    copies = customers.iloc[[7] * 200].assign(name=lambda frame: frame["name"].map(mistyped))
    groups = AutoNeighbors().fit(pd.concat([customers[:300], copies])).duplicates().groups
    assert groups == [[7, *range(300, 500)]]


def test_two_lists_that_fill_their_own_columns_are_matched(customers):
    random, sites = np.random.default_rng(0), customers[:200].drop(columns="plan")
    lists = [
        sites.assign(**{f"{side}{n}": random.integers(50, size=200) for n in range(4)})
        for side in "ab"
    ]
    groups = AutoNeighbors().fit(pd.concat(lists)).duplicates().groups
    assert sorted(groups) == [[row, row + 200] for row in range(200)]


def test_different_people_are_no_duplicates():
    random = np.random.default_rng(0)
    given, state = random.choice(made_up(60, random), 500), random.choice(made_up(9, random), 500)
    people = pd.DataFrame({"given": given, "surname": made_up(500, random), "state": state})
    assert not AutoNeighbors().fit(people).duplicates().groups
    members = pd.DataFrame(
        {"plan": random.choice(["a", "b"], 300), "age": random.integers(20, 40, 300)}
    )
    members["email"] = [f"{name}@example.org" for name in made_up(300, random)]
    assert not AutoNeighbors().fit(members).duplicates().groups


@pytest.mark.parametrize("within", [None, 0.3])
def test_two_gaps_are_no_likeness(customers, within):
    empty = pd.DataFrame({"plan": ["gold", "gold", None, None]})
    assert not AutoNeighbors().fit(pd.concat([customers[:300], empty])).duplicates(within).groups


def test_repeated_measurements_are_no_duplicates():
    random = np.random.default_rng(0)
    plots = pd.DataFrame({"variety": made_up(50, random) * 4, "block": np.repeat(range(4), 50)})
    plots[["yield", "height", "moisture"]] = random.normal(20, 3, (200, 3)).round(1)
    assert not AutoNeighbors().fit(plots).duplicates().groups


def test_a_higher_probability_keeps_only_the_surer_groups(customers):
    model = AutoNeighbors().fit(customers)
    assert model.duplicates(min_probability=1 - 1e-15).groups == model.duplicates().groups[:2]
    assert model.duplicates().to_frame()["probability"].between(0.5, 1).all()
    with pytest.raises(InputError, match="not by both"):
        model.duplicates(0.1, min_probability=0.9)


def test_rows_that_share_only_a_weight_of_four_digits_are_not_one_thing():
    random = np.random.default_rng(0)
    births = pd.DataFrame(
        {
            "grams": random.choice(random.choice(range(2000, 5000), 150, False), 200),
            "age": random.integers(16, 45, 200),
            "pounds": random.integers(90, 200, 200),
        }
    )
    assert not AutoNeighbors().fit(births.drop_duplicates()).duplicates().groups

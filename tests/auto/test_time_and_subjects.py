"""Later rows and new subjects: finding the column, serving them, and scoring them truthfully."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from nearkin import AutoRegressor, InputError, load, save

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.core.errors.NearkinWarning")

RNG, COUNT = np.random.default_rng(0), 240
STEPS, DAYS = np.arange(COUNT), pd.date_range("2020-01-01", periods=COUNT)
OWNERS = STEPS // 8
NAMES = np.array([f"n{number}" for number in OWNERS])


def columns_found(columns, groups=None, **settings):
    X = pd.DataFrame({"x": np.sin(STEPS)} | columns).sample(frac=1, random_state=0)
    y = np.cos(OWNERS**2)[X.index] + X["x"]
    model = AutoRegressor(n_neighbors=1, **settings).fit(X, y, groups)
    return model.time_column_, model.group_column_


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"sold": DAYS, "birth_date": DAYS - pd.Timedelta(days=9000)}, "sold"),
        ({"step": STEPS + 500}, "step"),
        ({"Year": 2000 + STEPS // 40, "week": STEPS % 40}, ["Year", "week"]),
        ({"order_timestamp": 1.7e9 + RNG.uniform(0, 1e6, COUNT)}, "order_timestamp"),
        ({"year_built": 1900 + OWNERS, "lead_time": STEPS % 90, "dob": DAYS}, None),
        ({"day": 1 + STEPS % 31, "hour": STEPS % 24, "month": 1 + STEPS % 12}, None),
        ({"Year": 2020 - RNG.geometric(0.25, COUNT)}, None),
        ({"time": RNG.integers(2000, size=COUNT)}, None),
    ],
)
def test_the_time_column_is_inferred(columns, expected):
    assert columns_found(columns)[0] == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"patient": OWNERS}, "patient"),
        ({"CustomerID": NAMES, "region_id": OWNERS % 9}, "CustomerID"),
        ({"loan_id": STEPS // 2}, "loan_id"),
        ({"chick": OWNERS, "visit": STEPS % 8}, "chick"),
        ({"prof": NAMES, "height": np.sqrt(OWNERS), "sex": OWNERS % 2}, "prof"),
        ({"neighbourhood": NAMES, "rent": np.sqrt(OWNERS), "park": OWNERS % 2}, None),
        ({"colour": NAMES, "customer_age": 20 + STEPS % 37, "student": STEPS % 2}, None),
    ],
)
def test_the_subject_column_is_inferred(columns, expected):
    assert columns_found(columns)[1] == expected


def test_either_column_can_be_given_or_turned_off():
    columns = {"day": DAYS, "patient": NAMES, "batch": STEPS, "cage": OWNERS // 2}
    assert columns_found(columns) == ("day", "patient")
    assert columns_found(columns, time_column="Batch", group_column=4) == ("batch", "cage")
    assert columns_found(columns, time_column=None, group_column=None) == (None, None)
    assert columns_found(columns, groups=OWNERS) == ("day", None)
    with pytest.raises(InputError, match="'patient' must hold dates or numbers"):
        columns_found(columns, time_column="patient")
    with pytest.raises(InputError, match="both the time and the group"):
        columns_found(columns, group_column="day")


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def visits(first, count, seed):
    """Five rows for each patient, whose own level is most of the target."""
    rng, patients = np.random.default_rng(seed), np.repeat(np.arange(first, first + count), 5)
    X = pd.DataFrame({"patient": patients, "dose": rng.normal(size=len(patients))})
    levels = np.random.default_rng(9).normal(0, 2, 1000)
    return X, levels[patients] + X["dose"] + rng.normal(0, 0.2, len(X))


@pytest.fixture(scope="module")
def clinic():
    return AutoRegressor().fit(*visits(0, 50, seed=0))


def test_old_subjects_are_recognised_and_new_ones_are_served(clinic, tmp_path):
    old, new = visits(0, 50, seed=1), visits(500, 100, seed=2)
    assert clinic.score(*old) > 0.9
    assert (clinic.predict(new[0]) - new[0]["dose"]).std() < 0.6
    assert min(coverage(clinic, *old), coverage(clinic, *new)) > 0.85
    mixed = pd.concat([old[0][:2], new[0][:2]]).iloc[[0, 2, 1, 3]]
    found = clinic.assess(mixed, 0.9)
    assert found.new_subject.tolist() == [False, True, False, True]
    assert (np.diff(found.interval)[1::2] > 3 * np.diff(found.interval)[::2]).all()
    assert found.prediction.tolist() == [clinic.predict(mixed[n : n + 1])[0] for n in range(4)]
    np.testing.assert_allclose([each.estimate for each in clinic.explain(mixed)], found.prediction)
    save(clinic, tmp_path / "model.kin")
    np.testing.assert_equal(vars(load(tmp_path / "model.kin").assess(mixed, 0.9)), vars(found))
    assert clinic.leaks_ == {}


def test_new_subjects_are_scored_apart():
    model = AutoRegressor(metric="gower").fit(*visits(0, 50, seed=0))
    random, whole = model.held_out()
    assert (random.scheme, whole.scheme, whole.column) == ("random", "group", "patient")
    scores = [r2_score(model.targets_[each.rows], each.estimates) for each in (random, whole)]
    assert scores[1] < 0.35 < 0.7 < scores[0]
    assert len(np.unique(whole.units)) == 50


def test_a_random_walk_is_unpredictable_and_its_intervals_say_so():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"day": DAYS, "x": rng.normal(size=COUNT)}), rng.normal(size=COUNT).cumsum()
    model = AutoRegressor(metric="gower").fit(X[:200], y[:200])
    _, later = model.held_out()
    for fold in np.unique(later.folds):
        own = later.folds == fold
        assert r2_score(model.targets_[later.rows[own]], later.estimates[own]) < 0.1
    found = model.assess(X[190:210], 0.9)
    assert found.later.tolist() == [False] * 10 + [True] * 10
    assert np.diff(found.interval)[10:].mean() > 1.5 * np.diff(found.interval)[:10].mean()
    assert not found.outside.get("day")


@pytest.mark.parametrize(("stride", "least", "most"), [(1, 2, 20), (0, 0.8, 1.5)])
def test_intervals_widen_with_the_time_ahead_where_the_level_wanders(stride, least, most, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"step": np.arange(2000), "x": rng.normal(size=2000)})
    y = X["x"] + rng.normal(size=2000) + stride * rng.normal(size=2000).cumsum()
    model = AutoRegressor(metric="gower").fit(X[:600], y[:600])
    widths = np.diff(model.predict_interval(X[600:]))[:, 0]
    assert least < widths[-100:].mean() / widths[:100].mean() < most
    save(model, tmp_path / "model.kin")
    np.testing.assert_equal(
        np.diff(load(tmp_path / "model.kin").predict_interval(X[600:])).T[0], widths
    )


def changing(name):
    """A level that rises, or an effect that changes sign halfway."""
    rng, steps = np.random.default_rng(0), np.arange(480)
    X = pd.DataFrame({"step": steps, "x": rng.normal(size=480)})
    y = X["x"] + steps / 100 if name == "trend" else X["x"] * np.sign(steps - 150)
    return X, y + rng.normal(0, 0.2, 480)


@pytest.mark.parametrize("name", ["trend", "switch"])
def test_later_rows_are_predicted_and_covered(name):
    X, y = changing(name)
    model = AutoRegressor().fit(X[:360], y[:360])
    assert model.score(X[360:], y[360:]) > 0.8
    assert coverage(model, X[360:], y[360:]) > 0.8


def test_a_passing_shock_is_not_carried_far_ahead():
    def carried(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"step": np.arange(600), "x": rng.normal(size=600)})
        shocks = rng.choice([-1, 1], 600)[rng.poisson(0.1, 600).cumsum()]
        y = X["x"] + shocks + rng.normal(0, 0.1, 600)
        model = AutoRegressor().fit(X[:450], y[:450])
        return np.abs(model.predict(X[480:]) - X["x"][480:]).mean()

    assert np.mean([carried(seed) for seed in range(5)]) < 0.5  # the latest value would give 1

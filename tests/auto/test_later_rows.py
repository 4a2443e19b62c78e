"""Later rows start from their subject's own past."""

import html

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError, NearkinWarning, load, save
from nearkin.insight.evaluation import assess, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::nearkin.core.errors.NearkinWarning")

STORES, WEEKS = 10, 130


def chain(seed=0):
    """Stores of very different sizes, with a peak each Christmas and a lift from promotions."""
    rng = np.random.default_rng(seed)
    weeks, stores = np.divmod(np.arange(STORES * WEEKS), STORES)
    X = pd.DataFrame(
        {"Store": stores, "Date": pd.Timestamp("2020-08-07") + pd.to_timedelta(7 * weeks, "D")}
    )
    X["discount"] = rng.uniform(0, 1, len(X))
    walks = rng.normal(0, 0.01, (WEEKS, STORES)).cumsum(axis=0).ravel()
    logs = np.linspace(7, 10, STORES)[stores] + 0.6 * (weeks % 52 == 20) + 0.15 * X["discount"]
    return X, np.exp(logs + walks + rng.normal(0, 0.02, len(X))).rename("sales"), weeks


@pytest.fixture(scope="module")
def shops():
    X, y, weeks = chain()
    return AutoRegressor().fit(X[weeks < 117], y[weeks < 117]), X[weeks >= 117], y[weeks >= 117]


def test_later_weeks_beat_the_obvious_answer(shops):
    model, X, y = shops
    found = model.assess(X, 0.9)
    assert (model.time_column_, model.group_column_) == ("Date", "Store")
    assert np.abs(found.prediction / y - 1).max() < 0.2
    assert np.abs(found.prediction - y).mean() < 0.6 * np.abs(found.baseline - y).mean()
    assert np.mean((found.interval[:, 0] <= y) & (y <= found.interval[:, 1])) > 0.8
    result = evaluate(model, X, y)
    assert result.baseline_name == "each subject's latest value"
    latest = np.tile(chain()[1][1160:1170], 13)
    assert result.errors.baseline_mae == pytest.approx(np.abs(y - latest).mean())


def test_an_explanation_tells_the_past(shops):
    model, X, _ = shops
    explanation, y = model.explain(X[3:4]), chain()[1]
    latest, seasonal = explanation[0].past
    assert (latest.label, latest.row) == ("this Store, at its latest", 1163)
    assert (seasonal.label, seasonal.time) == ("this Store, the same week last year", "2021-11-05")
    assert (latest.value, seasonal.value) == (y[1163], y[1173 - 520])
    assert explanation[0].start == pytest.approx(explanation[0].prediction, rel=0.15)
    assert "the same week last year" in explanation.to_html()
    assert explanation.to_dict()["answers"][0]["past"][0]["row"] == 1163


def test_the_sentences_credit_the_past(shops):
    model, X, _ = shops
    explanation = model.explain(X[3:4])
    latest, seasonal = explanation[0].past
    page = " ".join(html.unescape(explanation.to_html()).split())
    assert (
        f"sales was {latest.value:,.0f} for this Store, at its latest (2022-10-28), and "
        f"{seasonal.value:,.0f} for this Store, the same week last year (2021-11-05)."
    ) in page
    assert "so the prediction leans on this row's own past" in page
    assert "The answer starts from this row's own past" in page
    assert "own past" not in html.unescape(model.explain(chain()[0][3:4]).to_html())


def test_analogues_that_are_not_trusted_get_no_credit():
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=201)})
    y = 500 + np.random.default_rng(0).normal(0, 5, 200).cumsum()
    explanation = AutoRegressor().fit(X[:200], y).explain(X[200:])
    assert explanation[0].prediction == pytest.approx(explanation[0].start)
    page = " ".join(html.unescape(explanation.to_html()).split())
    assert "Rows that were in a like state add nothing." in page
    assert "so the prediction keeps to this row's own past" in page


def test_a_row_is_answered_alike_alone_after_loading_and_without_its_columns(shops, tmp_path):
    model, X, y = shops
    save(model, tmp_path / "model.kin")
    whole, again = model.assess(X, 0.9), load(tmp_path / "model.kin").assess(X[50:51], 0.9)
    np.testing.assert_allclose(again.interval[0], whole.interval[50], rtol=1e-6)
    assert np.abs(model.predict(X.assign(discount=np.nan)) / y - 1).max() < 0.3


def test_added_rows_bring_each_past_up_to_date(shops, tmp_path):
    save(shops[0], tmp_path / "model.kin")
    model, X, y = load(tmp_path / "model.kin"), *shops[1:]
    is_added = (X["Store"] == 0) & (X["Date"] < X["Date"].max())
    model.partial_fit(X[is_added], 2 * y[is_added])
    last = X[-STORES:]
    np.testing.assert_allclose(model.predict(last) / y[-STORES:], [2] + [1] * 9, rtol=0.25)
    # The other stores' next week is now no later than the table, but still later than their own.
    np.testing.assert_allclose(model.predict(X[1:STORES]), y[1:STORES], rtol=0.12)
    model.partial_fit(X[1:STORES], y[1:STORES])  # which fills in an earlier period
    save(model, tmp_path / "model.kin")
    np.testing.assert_allclose(load(tmp_path / "model.kin").predict(last), model.predict(last))


def test_later_rows_lead_where_subjects_recur_and_no_answer_sees_its_future():
    X, y, weeks = chain()
    model = AutoRegressor(n_neighbors=10).fit(X, y)
    result = assess(model)
    assert result.scheme == "later"
    assert result.errors.mae < result.errors.baseline_mae
    assert "on later rows" in result.verdict
    assert "16 weeks ahead" in result.method
    assert [own.scheme for own in result.other_scores] == ["random", "group"]
    assert assess(model, score_on="new").scheme == "group"

    changed = assess(AutoRegressor(n_neighbors=10).fit(X, y * np.where(weeks >= 110, 3, 1)))
    before, after = (pd.Series(own.predicted, own.positions) for own in (result, changed))
    earlier = before.index[weeks[before.index] < 110]
    assert len(earlier) > 100
    np.testing.assert_allclose(after[earlier], before[earlier], rtol=1e-5)


def test_a_score_that_cannot_be_had_is_refused():
    model = AutoRegressor(n_neighbors=3).fit(
        np.random.default_rng(0).normal(size=(40, 2)), range(40)
    )
    for score_on, message in (("later", "time column"), ("new", "subjects"), ("x", "must be")):
        with pytest.raises(InputError, match=message):
            assess(model, score_on)


def test_a_model_year_leads_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(2010, 2020, 600), "miles": rng.uniform(0, 1, 600)})
    y = np.where(X["year"] > 2017, 9, 1) * (2 - X["miles"]) + rng.normal(0, 0.1, 600)
    assert assess(AutoRegressor(n_neighbors=5).fit(X, y)).scheme == "random"
    assert assess(AutoRegressor(n_neighbors=5, time_column="year").fit(X, y)).scheme == "later"


@pytest.mark.parametrize("name", ["tick", "stamp"])
def test_a_daily_cycle_goes_on(name):
    steps = np.arange(288 * 6)
    times = (
        steps + 1000 if name == "tick" else pd.date_range("2024", periods=len(steps), freq="5min")
    )
    means = 60 + 50 * np.sin(2 * np.pi * steps / 288)
    X, y = pd.DataFrame({name: times}), np.random.default_rng(0).poisson(means)
    model = AutoRegressor(time_column=name).fit(X[:-200], y[:-200])
    assert np.abs(model.predict(X[-200:]) - means[-200:]).mean() < 4


@pytest.mark.parametrize("named", [False, True])
def test_time_and_subject_may_be_several_columns(named):
    rng = np.random.default_rng(0)
    X = pd.MultiIndex.from_product(
        [range(2010, 2016), range(1, 13), ["north", "south"], ["tea", "jam", "oil"]],
        names=["year", "month", "region", "item"],
    ).to_frame(index=False)
    y = np.tile(rng.uniform(50, 500, 6), 72) * (1 + (X["month"] == 7)) * rng.normal(1, 0.02, 432)
    settings = {}
    if named:
        X["month"] = pd.to_datetime(X["month"].astype(str), format="%m").dt.month_name()
        settings = {"time_column": ["year", "month"], "group_column": ["item", "region"]}
    model = AutoRegressor(**settings).fit(X[:-42], y[:-42])
    assert (model.time_column_, model.group_column_) == (["year", "month"], ["item", "region"])
    assert model.assess(X[-48:]).later.tolist() == [False] * 6 + [True] * 42
    np.testing.assert_allclose(model.predict(X[-42:]), y[-42:], rtol=0.1)
    assert model.assess(X[-1:]).baseline_name.endswith("value of the same month last year")
    assert model.relearn().explain(X[-1:])[0].past[1].label.endswith("the same month last year")


def test_a_falling_trend_is_damped_and_never_reaches_zero():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=3000)})
    y = 1000 - 4 * np.arange(200) + np.random.default_rng(0).normal(0, 5, 200)
    found = AutoRegressor().fit(X[:200], y).predict(X[200:])
    assert found[10] == pytest.approx(160, abs=30)
    assert 0 < found[-1] < found[10]
    signed = AutoRegressor().fit(X[:200], y - 600).predict(X[200:])
    assert signed[-1] - signed[-500] > -100


@pytest.mark.parametrize("added", [False, True])
def test_one_stray_date_is_named_and_changes_nothing_else(added, tmp_path):
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=530)})
    y = np.arange(530) / 10 + np.random.default_rng(0).normal(0, 0.5, 530)
    stray, rest = X[:500].copy(), np.arange(500) != 250
    stray.loc[250, "day"] += pd.DateOffset(years=10)
    model = AutoRegressor().fit(X[:500][rest], y[:500][rest])
    expected = model.predict(X[500:])
    with pytest.warns(NearkinWarning, match=r"2032-09-08.*Row"):
        model.partial_fit(stray[~rest], y[250:251]) if added else model.fit(stray, y[:500])
    save(model, tmp_path / "model.kin")
    for own in (load(tmp_path / "model.kin"), model.relearn()):
        assert own.assess(X[500:]).later.all()
        np.testing.assert_allclose(own.predict(X[500:]), expected, atol=0.3)


def test_a_change_in_the_mix_of_rows_is_no_change_of_level():
    rng, days = np.random.default_rng(0), np.repeat(np.arange(120), 10)
    is_large = rng.random(1200) < np.where((days >= 80) & (days < 100), 0.9, 0.2)
    X = pd.DataFrame({"sold": pd.Timestamp("2020") + pd.to_timedelta(days, "D"), "large": is_large})
    X["age"] = rng.uniform(0, 1, 1200)
    y = (100 + 200 * is_large) * np.where(days >= 60, 1.2, 1) * rng.normal(1, 0.03, 1200)
    found = AutoRegressor().fit(X[:1000], y[:1000]).predict(X[1000:])
    assert np.abs(found / y[1000:] - 1).mean() < 0.05


def test_a_subjects_last_class_carries_over():
    rng = np.random.default_rng(0)
    states = (rng.random((12, 120)) < 0.07).cumsum(axis=0) + rng.integers(2, size=120)
    X = pd.DataFrame(
        {"year": np.repeat(np.arange(2000, 2012), 120), "person": np.tile(np.arange(120), 12)}
    )
    y = np.where(states.ravel() % 2, "member", "other")
    model = AutoClassifier().fit(X[:-120], y[:-120])
    assert model.score(X[-120:], y[-120:]) > np.mean(y[-120:] == y[-240:-120]) - 0.05


def test_rare_demand_keeps_its_total_and_its_exposure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"week": np.repeat(np.arange(60), 40), "sku": np.tile(np.arange(40), 60)})
    X["days_open"] = rng.integers(3, 8, len(X))
    means = np.tile(rng.uniform(0.01, 0.2, 40), 60) * X["days_open"]
    model = AutoRegressor(exposure_column="days_open", time_column="week", group_column="sku")
    found = model.fit(X[:-200], rng.poisson(means[:-200])).predict(X[-200:])
    assert found.sum() == pytest.approx(means[-200:].sum(), rel=0.15)
    assert found.min() > 0
    np.testing.assert_allclose(
        model.predict(X[-200:].assign(days_open=14)), 14 * found / X["days_open"][-200:]
    )


def test_store_sales_over_christmas(data):
    table = pd.read_csv(data / "store_sales.csv")
    dates, y = pd.to_datetime(table["Date"], dayfirst=True), table.pop("Weekly_Sales")
    known, asked = dates < "2011-11", (dates >= "2011-11") & (dates < "2012-02")
    found = AutoRegressor().fit(table[known], y[known]).predict(table[asked])
    assert np.abs(found - y[asked]).mean() < 60_000  # copying last year's week has 63,000


@pytest.mark.parametrize("count", [8, 12, 25])
def test_a_short_series_goes_on_from_its_end(count):
    X, y = pd.DataFrame({"year": 1990 + np.arange(count + 2)}), 100 * 1.05 ** np.arange(count + 2)
    model = AutoRegressor().fit(X[:count], y[:count])
    np.testing.assert_allclose(model.predict(X[count:]), y[count:], rtol=0.07)


def test_the_subject_and_the_exposure_each_get_their_own_reason():
    X, y, weeks = chain()
    X["days"] = np.where(weeks < 40, np.random.default_rng(0).integers(5, 8, len(X)), 5)
    model = AutoRegressor(exposure_column="days").fit(X[:400], (y * X["days"])[:400])
    answer = model.explain(X[409:410], limit=20)[0]  # the largest store, open for the fewest days
    assert answer.reasons["Store"] > 0 > answer.reasons["days"]
    assert max(kin.adjustments["days"] for kin in answer.neighbors) <= 0

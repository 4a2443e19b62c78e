import json
import pickle

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, InputError, KNeighborsRegressor
from nearkin.explain.reasons import PermutationSampler


def test_reasons_recover_an_additive_function(appraiser, sold, sales, listings):
    X, parts = listings
    truth = parts - sold[1].mean()
    errors = (appraiser.reasons(X) - truth).abs().mean() / sales[1].std()
    assert errors.max() < 0.05
    assert errors["noise"] < 0.01


@pytest.mark.parametrize("training", [False, True])
def test_reasons_lead_from_the_mean_target_to_the_answer(appraiser, lender, sales, loans, training):
    for model, (X, y) in [(appraiser, sales), (lender, loans)]:
        assessment = model.assess(X[:3], 0.9, training=training)
        estimates = assessment.prediction if model is appraiser else assessment.probabilities
        mean = y.mean() if model is appraiser else [(y == x).mean() for x in model.classes_]
        for answer, estimate in zip(
            model.explain(X[:3], training=training), estimates, strict=True
        ):
            np.testing.assert_allclose(
                answer.baseline + sum(answer.reasons.values()), estimate, atol=1e-9
            )
            np.testing.assert_allclose(answer.baseline, mean, rtol=0.05)


def test_reasons_are_the_same_alone_in_a_batch_and_in_a_copy(appraiser, listings):
    X = listings[0].set_index(np.arange(100, 120))
    batch = appraiser.reasons(X)
    alone = pickle.loads(pickle.dumps(appraiser)).explain(X[7:8].iloc[:, ::-1], limit=3)[0]
    assert alone.reasons == pytest.approx(batch.loc[107].to_dict(), abs=1e-3)
    among = appraiser.explain(X)[7].neighbors[2]
    assert alone.neighbors[2].adjustments == pytest.approx(among.adjustments, abs=1e-3)


@pytest.mark.parametrize("overlap", [4, 8])
def test_the_top_reason_matters_most_alone_and_the_others_keep_their_part(overlap):
    """Either of the first two cells makes the other needless, yet Shapley values put them first."""
    X = np.random.default_rng(0).uniform(0, 1, (4000, 3))
    model = AutoRegressor(n_neighbors=5).fit(X, overlap * X[:, :2].max(axis=1) + X[:, 2])
    *twins, third = model.reasons([[0.95, 0.95, 0.95]]).iloc[0]
    assert third > max(twins) > min(twins) > third / 3


def test_reasons_that_each_suffice_alone_are_both_kept():
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = AutoClassifier(n_neighbors=5).fit(X, X[:, :2].max(axis=1) > 1)
    first, second, idle = model.reasons([[2.5, 2.5, 0]]).iloc[0]
    assert min(first, second) > 0.2 > abs(idle)


def test_adjustments_are_the_models_own_differences(appraiser, sales, listings):
    query = listings[0][:1]
    (answer,) = appraiser.explain(query, limit=5)
    shares = [kin.share for kin in answer.neighbors]
    assert shares == sorted(shares, reverse=True)
    for kin in answer.neighbors:
        own = sales[0].iloc[[kin.row]]
        change = answer.estimate - appraiser.predict(own)[0]
        assert kin.adjusted == pytest.approx(kin.target + change)
        more = query["sqft"].item() - own["sqft"].item()
        assert kin.adjustments["sqft"] == pytest.approx(100 * more, rel=0.3, abs=3000)
        assert kin.values["town"] != query["town"].item() or kin.adjustments["town"] == 0
    assert answer.adjusted_mean == pytest.approx(answer.estimate, rel=0.02)


def test_one_explanation_asks_for_under_a_thousand_estimates_and_only_when_read(monkeypatch):
    rng, asked = np.random.default_rng(0), []
    X = rng.normal(size=(150, 40))
    model = AutoClassifier(n_neighbors=9).fit(X, X[:, 0] + rng.normal(size=150) > 1)
    contributions = PermutationSampler.contributions

    def counting(self, estimate, starts, ends, orders):
        asked.append(self.lengths(starts, ends).sum())
        return contributions(self, estimate, starts, ends, orders)

    monkeypatch.setattr(PermutationSampler, "contributions", counting)
    explanation = model.explain(X + 0.1)
    explanation.to_frame()
    explanation.to_json(reasons=False)
    assert asked == []
    explanation[:1].to_json()
    repr(explanation[:1])
    assert len(asked) == 2
    assert sum(asked) < 700


def test_a_pickled_explanation_keeps_its_reasons_but_not_the_model(appraiser, listings):
    explanation = appraiser.explain(listings[0][:1], limit=2)
    packed = pickle.dumps(explanation)
    assert pickle.loads(packed).to_json() == explanation.to_json()
    assert len(packed) < 5000


def test_the_rarer_class_is_explained_with_rows_of_each_outcome(lender, loans):
    X, y = loans
    safe, risky = explanation = lender.explain(pd.DataFrame({"debt": [0.02, 0.9], "years": 5.0}))
    assert explanation.classes == ["bad", "good"]
    assert (safe.label, safe.prediction) == ("bad", "good")
    assert safe.reasons["debt"][0] < 0 < risky.reasons["debt"][0]
    distances, rows = lender.kneighbors(pd.DataFrame([safe.values]), len(X))
    for label, found in [("bad", safe.outcomes[:5]), ("good", safe.outcomes[5:])]:
        assert [y[row.row] for row in found] == [label] * 5
        expected = distances[0][y[rows[0]] == label][:5]
        assert [row.distance for row in found] == pytest.approx(expected)


def test_the_class_can_be_asked_for_as_typed(lender, appraiser, loans, listings):
    X = loans[0][:2]
    assert lender.explain(X, label=" Good")[0].label == "good"
    pd.testing.assert_frame_equal(lender.reasons(X, label="good"), -lender.reasons(X), atol=1e-6)
    with pytest.raises(InputError, match="no class 'late', only 'bad', 'good'"):
        lender.explain(X, label="late")
    with pytest.raises(InputError, match="no class to explain"):
        appraiser.explain(listings[0], label="bad")


def test_of_many_classes_each_prediction_is_explained(examples):
    birds = pd.read_csv(examples / "penguins.csv")
    X = birds.drop(columns="species")
    model = AutoClassifier(n_neighbors=7).fit(X[::2], birds["species"][::2])
    queries = X.iloc[[1, 201, 301]]
    explanation, reasons = model.explain(queries), model.reasons(queries)
    assert [answer.label for answer in explanation] == ["Adelie", "Gentoo", "Chinstrap"]
    for answer, (_, line) in zip(explanation, reasons.iterrows(), strict=True):
        assert answer.baseline == pytest.approx(explanation.overall, abs=0.02)
        assert line.sum() == pytest.approx(
            (answer.estimate - answer.baseline)[answer.estimate.argmax()]
        )


def test_a_training_row_is_named_and_can_be_left_out(appraiser, lender, sales, loans, listings):
    queries = pd.concat([listings[0][:1], sales[0][7:8]])
    new, seen = appraiser.explain(queries)
    assert (new.training_row, new.notes, seen.training_row) == (None, (), 7)
    assert (seen.id, seen.neighbors[0].row) == ("H0-7", 7)
    assert "training row 7, which votes on it" in seen.notes[0]
    again, unseen = appraiser.explain(queries, limit=500, training=True)
    assert again.estimate == pytest.approx(new.estimate)
    assert 7 not in [kin.row for kin in unseen.neighbors]
    assert "left out" in unseen.notes[0]
    assert 7 not in [row.row for row in lender.explain(loans[0][7:8], training=True)[0].outcomes]


@pytest.mark.parametrize(("column", "value"), [("sqft", 8000.0), ("age", -100.0)])
def test_a_cell_beyond_the_range_is_far_and_shows_its_true_difference(
    appraiser, sales, listings, column, value
):
    (answer,) = appraiser.explain(listings[0][:1].assign(**{column: value}))
    assert answer.values[column] == value
    assert all(column not in kin.near and kin.far[0] == column for kin in answer.neighbors)
    difference = np.abs(sales[0][column] - value).min()
    assert f"{column} is {value:g}, which is {difference:g} beyond" in answer.notes[0]


def test_new_levels_gaps_and_empty_rows_are_explained_and_named(appraiser, listings):
    X = listings[0][:3].copy()
    X.loc[0, "town"], X.loc[1, "sqft"] = "Dover", np.nan
    X.loc[2] = None
    explanation = appraiser.explain(X)
    assert any("Dover as its town" in note for note in explanation[0].notes)
    assert any("Not given: sqft" in note for note in explanation[1].notes)
    assert "Row 2" in repr(explanation)
    for answer in json.loads(explanation.to_json())["answers"]:
        total = answer["baseline"] + sum(answer["reasons"].values())
        assert total == pytest.approx(answer["estimate"])
        assert answer["interval"][0] < answer["estimate"] < answer["interval"][1]


def test_a_plain_model_has_no_reasons():
    (answer,) = KNeighborsRegressor(1).fit([[0]], [0]).explain([[0]])
    assert [answer.reasons, answer.baseline, answer.neighbors[0].adjusted] == [None] * 3

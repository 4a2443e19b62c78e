import numpy as np
import pytest
from sklearn import metrics

from nearkin import AutoClassifier, KNeighborsClassifier, KNeighborsRegressor
from nearkin.insight.evaluation import assess, evaluate


def loans(count, seed, strength=1.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2))
    return X, np.where(rng.logistic(size=count) < strength * X[:, 0] - 3.3, "bad", "good")


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_of_two_classes_match_scikit_learn(weighted):
    (X, y), train = loans(1500, 0), loans(2000, 1)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else np.ones(len(y))
    model, given = KNeighborsClassifier(150).fit(*train), {"sample_weight": weights}
    result = evaluate(model, X, y, **(given if weighted else {}))
    bad, chance = y == "bad", model.predict_proba(X)[:, 0]
    prior = np.full(len(y), np.mean(train[1] == "bad"))
    for found, p in ((result.score.measures, chance), (result.score.measure_baselines, prior)):
        assert found == pytest.approx({
            "roc_auc": metrics.roc_auc_score(bad, p, **given),
            "average_precision": metrics.average_precision_score(bad, p, **given),
            "log_loss": metrics.log_loss(bad, p, **given),
        })  # fmt: skip
    assert result.score.value == pytest.approx(model.score(X, y, **given))
    assert (result.positive_label, len(result.thresholds) > 2) == ("bad", True)
    for line in result.thresholds:
        pair = bad, chance >= line.threshold
        assert line.precision == pytest.approx(metrics.precision_score(*pair, **given))
        assert line.recall == pytest.approx(metrics.recall_score(*pair, **given))
    assert sum(part.rows for part in result.calibration) == result.rows == np.count_nonzero(weights)
    assert all(abs(part.predicted - part.observed) < 0.08 for part in result.calibration)


def test_the_figures_of_more_classes_match_scikit_learn_in_any_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.digitize(X[:, 0] + rng.normal(0, 0.5, 900), [-1.7, 0.3])
    model = KNeighborsClassifier(40).fit(X[:500], y[:500])
    monkeypatch.setattr("nearkin.insight.evaluation.probabilities._PROBABILITIES_AT_ONCE", 300)
    result, pair = evaluate(model, X[500:], y[500:]), (y[500:], model.predict_proba(X[500:]))
    assert result.score.measures == pytest.approx({
        "roc_auc": metrics.roc_auc_score(*pair, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(*pair),
        "log_loss": metrics.log_loss(*pair),
    })  # fmt: skip
    assert result.positive_label is None
    assert {line.label for line in result.thresholds} == {0}


@pytest.mark.parametrize(("strength", "useful"), [(1.2, True), (0, False)])
def test_the_verdict_on_a_rare_class_does_not_rest_on_accuracy(strength, useful):
    result = assess(AutoClassifier(metric="gower").fit(*loans(1500, 0, strength)))
    assert result.score.low < result.score.baseline
    assert result.score.beats_baseline == useful
    assert ("not clearly better" in result.verdict) != useful


def test_a_vote_that_is_always_sure_can_still_beat_the_baseline():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1))
    y = X[:, 0] + rng.normal(0, 0.3, 600) > 0
    assert evaluate(
        KNeighborsClassifier(1).fit(X[:300], y[:300]), X[300:], y[300:]
    ).score.beats_baseline


def test_weighted_errors_match_scikit_learn():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 1)), rng.random(100)
    y = X[:, 0] + rng.normal(size=200)
    model = KNeighborsRegressor(20).fit(X[:100], y[:100])
    result = evaluate(model, X[100:], y[100:], sample_weight=weights)
    pair = y[100:], model.predict(X[100:])
    assert result.score.value == pytest.approx(metrics.r2_score(*pair, sample_weight=weights))
    assert result.errors.mae == pytest.approx(
        np.average(np.abs(np.subtract(*pair)), weights=weights)
    )


def test_a_class_of_no_weight_is_still_one_of_the_classes():
    X = np.random.default_rng(0).normal(size=(150, 2))
    y = np.digitize(X[:, 0], [-0.3, 1])
    model = AutoClassifier(metric="gower").fit(X, y, sample_weight=y < 2)
    assert assess(model).positive_label == evaluate(model, X, y).positive_label

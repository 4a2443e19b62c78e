import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin import InputError
from nearkin.vote.decision import DecisionRule


def naive(row, thresholds):
    ratios = {place: row[place] / limit for place, limit in thresholds.items()}
    free = [place for place in range(len(row)) if place not in thresholds]
    if not free or max(ratios.values(), default=0) >= 1:
        return max(ratios, key=ratios.get)
    return max(free, key=row.__getitem__)


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(0, 5))
def test_the_rule_is_the_documented_one_and_only_the_winner_has_a_margin(seed, n_classes, count):
    rng = np.random.default_rng(seed)
    rows = rng.dirichlet(np.ones(n_classes), 50)
    thresholds = {int(x): rng.uniform(0.05, 0.9) for x in rng.permutation(n_classes)[:count]}
    rule = DecisionRule(thresholds)
    assert rule.decide(rows).tolist() == [naive(row, thresholds) for row in rows]
    assert ((rule.margins(rows) > 0) == np.eye(n_classes, dtype=bool)[rule.decide(rows)]).all()


def test_a_share_that_rounds_to_its_threshold_reaches_it():
    rule = DecisionRule.of({"BAD ": 0.3}, np.array(["good", "bad"]))
    assert rule.decide(np.array([[0.7, 1 - 0.7 - 1e-16], [0.701, 0.299]])).tolist() == [1, 0]


@pytest.mark.parametrize("given", [0.2, {"bad": 20}, {"bad": 0}, {"bad": "0.2"}, {"ugly": 0.2}])
def test_a_slip_is_refused(given):
    with pytest.raises(InputError, match=r"threshold takes|no class 'ugly'"):
        DecisionRule.of(given, np.array(["good", "bad"]))

"""Learning the metric: the whole loss's gradient, the sampling of queries, and the embeddings."""

import numpy as np
import pytest
from scipy.special import log_softmax

from nearkin import AutoClassifier, AutoRegressor
from nearkin.auto import recipe
from nearkin.auto.gam.cross_fitting import fit_gam
from nearkin.auto.metric.embedding import MeanMetric, merged
from nearkin.auto.metric.inputs import Inputs
from nearkin.auto.metric.nca import Batch, FoldData, Objective
from nearkin.auto.metric.parameters import Initialiser
from nearkin.core.codec import encode
from nearkin.kernels.learning.float_lanes import LANES, padded

import naive_auto

N_ROWS, N_NEIGHBORS = 300, 20  # no more than take part in the ridge fit, so the loss is smooth


@pytest.fixture(scope="module", params=["values", "amounts", "classes"])
def fit(request, houses, bands):
    X, y = houses(N_ROWS)
    kind = AutoClassifier if request.param == "classes" else AutoRegressor
    y = {"values": y, "amounts": np.exp(y / 80), "classes": bands(y)}[request.param]
    weights = np.random.default_rng(0).uniform(0.5, 2, N_ROWS)
    return fit_gam(kind(n_neighbors=3).fit(X, y, sample_weight=weights).fitted_.training)


def member_at(parameters, values):
    """The member that the values stand for, in float64."""
    at, spacing = parameters.at, parameters.spacing
    stretches = values[at["tilts"]][:, None] * spacing.log_ratios + values[at["pieces"]]
    heights = np.pad(spacing.by_rank * np.exp(stretches), [(0, 0), (1, 0)]).cumsum(axis=1)
    heights -= (heights * spacing.masses).sum(axis=1, keepdims=True)
    heights /= np.sqrt((heights**2 * spacing.masses).sum(axis=1, keepdims=True))
    base, overall = values[at["weights"]], np.exp(values[at["overall"]])
    weights = np.exp([base, base + values[at["kernel"]], base]) * overall[:3, None]
    weights[2, len(heights) + len(at["directions"]) :] = 0
    parts = {"directions": values[at["directions"]], "head": values[at["head"]]}
    rest = {"inputs": parameters.inputs, "settings": overall[3:]}
    return {"heights": heights, "weights": weights} | parts | rest


def loss(member, fit, inputs, batch, dispersion):
    """The mean loss of the corrected and of the bare vote, with the penalty on the weights."""
    link, training = encode(fit.gam.link), fit.training
    at, mu, sigma = naive_auto.metric_inputs(encode(inputs), training.rows, fold=1)
    truth = fit.gam.link.truth(training.standard_targets)
    signals, total = naive_auto.signals(link, truth, mu, sigma), 0.0
    points, _, is_category = naive_auto.embedding(member, at)
    for query, weight, rows in zip(*batch, strict=True):
        masses = training.weights[rows] / training.weights[rows].mean()
        votes = naive_auto.vote_and_fit(
            points[rows], points[query], masses, signals[rows], member["weights"],
            member["settings"], is_category, N_NEIGHBORS,
        )  # fmt: skip
        heads = member["head"], member["fixed head"]
        for part, vote, head in zip([1, recipe.VOTE_WEIGHT], votes, heads, strict=False):
            scale = None if sigma is None else sigma[query]
            answer = naive_auto.head(link, head, vote, mu[query], scale)
            if sigma is None:
                total -= weight * part * log_softmax(answer)[truth[query]]
            else:
                total += weight * part * (answer[0] - truth[query]) ** 2 / 2 / dispersion
    penalty = 2 * recipe.SPARSITY / N_ROWS * np.sqrt(member["weights"][0] / member["scale"]).sum()
    return total / len(batch.queries) + penalty


@pytest.mark.parametrize("family", [0, 1])
def test_the_whole_gradient_matches_finite_differences(fit, family):
    rng, inputs = np.random.default_rng(family), Inputs.fit(fit)
    parameters = Initialiser(inputs, fit.rows).parameters(family, 0, rng)
    parameters.values += rng.normal(0, 0.1, len(parameters.values))
    data, rows = FoldData.of(fit, inputs, 1), rng.permutation(N_ROWS)
    neighbors = [rng.choice(rows[LANES:], N_NEIGHBORS, replace=False) for _ in range(LANES)]
    batch = Batch(rows[:LANES], rng.uniform(0.5, 2, LANES), np.array(neighbors))

    member = parameters.member()
    objective = Objective(data, LANES, N_NEIGHBORS, padded(member.n_axes))
    gradient = parameters.gradient(member, objective.gradients(member, data, batch), N_ROWS)
    dispersion = data.head.dispersion(objective.squared_error)

    def loss_at(values):
        # The penalty presses on each axis's own weight, and not on the factor that they share.
        shared = (values - parameters.values)[parameters.at["overall"][0]]
        moved = member_at(parameters, values) | {"scale": np.exp(shared), "fixed head": member.head}
        return loss(moved, fit, inputs, batch, dispersion)

    assert parameters.at["directions"].size or family == 1
    for name, places in parameters.at.items():
        move = np.zeros(len(gradient))
        move[places] = rng.normal(size=places.shape)
        ahead, behind = (loss_at(parameters.values + step * move) for step in (1e-6, -1e-6))
        slope = (ahead - behind) / 2e-6
        assert gradient @ move == pytest.approx(slope, rel=0.01, abs=2e-4), name


def test_the_weights_of_drawn_queries_undo_their_priorities(fit):
    data, rows = FoldData.of(fit, Inputs.fit(fit), 0), np.arange(N_ROWS)
    rng, draws = np.random.default_rng(0), []
    for _ in range(300):
        drawn, weights = data.draw(rows, 48, rng)
        assert len(set(drawn)) == 48
        draws.append(np.mean(weights * data.priorities[drawn]))
    assert np.mean(draws) == pytest.approx(data.priorities.mean(), rel=0.03)


def test_pruning_keeps_the_heaviest_inputs_as_they_were(fit):
    parameters = Initialiser(Inputs.fit(fit), fit.rows).parameters(1, 0, np.random.default_rng(0))
    before = parameters.member()
    parameters.prune(before, most_axes=3, progress=1)
    after, heaviest = parameters.member(), np.sort(np.argsort(-before.weights[0], stable=True)[:3])
    np.testing.assert_array_equal(after.inputs, before.inputs[heaviest])
    np.testing.assert_array_equal(after.weights, before.weights[:, heaviest])


def test_a_merged_member_has_the_mean_metric_of_its_family(fit):
    inputs = Inputs.fit(fit)
    initialiser, rng = Initialiser(inputs, fit.rows), np.random.default_rng(0)
    members = [initialiser.parameters(1, fold, rng).member() for fold in range(recipe.FOLDS)]
    positions = inputs.read(fit.rows, -1).positions
    mean, one = (MeanMetric(own, inputs.width, 0.001) for own in (members, [merged(members)]))
    np.testing.assert_allclose(one.weights, mean.weights, rtol=1e-5)
    points = [own.points(own.member_points(positions)) for own in (one, mean)]
    np.testing.assert_allclose(*points, atol=1e-5)

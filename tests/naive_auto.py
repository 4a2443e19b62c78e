"""A whole Auto prediction in plain NumPy, written from docs/auto.md. It imports nothing of nearkin.

Its functions take the plain state of a fitted model, and encoded rows in the model's own order of
coordinates. It leaves out text, wide tables, merged members and extrapolation.
"""

import numpy as np
from scipy.special import expit, softmax

VALUE, LEVEL, GAP, YEAR_SINE, YEAR_COSINE, HOUR, WEEKDAY, DIFFERENCE, RATIO, CROSS = range(10)
DAY, YEAR = 86_400, 365.2425 * 86_400


def _feature(form, a, b):
    with np.errstate(all="ignore"):
        return {
            VALUE: a,
            LEVEL: np.nan_to_num(a, nan=-1e300),
            GAP: 1.0 * np.isnan(a),
            YEAR_SINE: np.sin(2 * np.pi * a / YEAR),
            YEAR_COSINE: np.cos(2 * np.pi * a / YEAR),
            HOUR: a % DAY / 3600,
            WEEKDAY: np.nan_to_num(a // DAY % 7, nan=-1),
            DIFFERENCE: a - b,
            RATIO: np.where(b == 0, np.nan, a / b),
            CROSS: a * 2**24 + b,
        }[form]


def positions(knots, rows):
    """Each feature's position among its knots or levels, as (rows, features)."""
    found = np.empty((len(rows), len(knots["sources"])))
    for place, (form, first, second) in enumerate(knots["sources"]):
        own = knots["values"][knots["starts"][place] : knots["starts"][place + 1]]
        values = _feature(form, rows[:, first], rows[:, second])
        known = np.isin(values, own) if form in (LEVEL, WEEKDAY, CROSS) else ~np.isnan(values)
        between = np.interp(values, own, np.arange(len(own)))
        found[:, place] = np.where(known, between, knots["fallbacks"][place])
    return found


def _curve(table, at):
    return np.interp(at, np.arange(len(table)), table)


def features(state, rows):
    """The positions of the numbers, the categories and the crosses."""
    numbers, categories = positions(state["numbers"], rows), positions(state["categories"], rows)
    bins = state["knot_bins"][state["numbers"]["starts"][:-1] + (numbers + 0.5).astype(int)]
    count = len(state["crosses"]["sources"])
    crosses = np.zeros((len(rows), count))
    for _ in range(count):  # a cross may read earlier ones, so each pass settles at least one more
        crosses, before = (
            positions(state["crosses"], np.hstack([bins, categories, crosses])),
            crosses,
        )
        if np.array_equal(crosses, before):
            break
    return numbers, categories, crosses


def linear_predictors(model, at):
    """η, as (rows, predictors)."""
    starts, etas = model["starts"], []

    def effect(table, feature):
        return _curve(table[starts[feature] : starts[feature + 1]], at[:, feature])

    for place, table in enumerate(model["tables"]):
        g = np.array([effect(model["factor_tables"][place], j) for j in model["factors"][place]])
        products = np.einsum("jk,jn,kn->n", model["products"][place], g, g)
        main = sum(effect(table, feature) for feature in range(at.shape[1]))
        etas.append(model["intercepts"][place] + main + products)
    return np.transpose(etas)


def inverse_link(link, eta):
    """μ, and the scale σ of a residual."""
    if link["kind"] == "identity":
        return eta, np.ones(eta.shape)
    if link["kind"] == "log":  # `zero` is where a target of 0 lies, in standard units
        return link["zero"] * (1 - np.exp(eta)), np.exp(eta) + link["scale_floor"]
    chances = expit(np.hstack([-eta, eta]) if eta.shape[1] == 1 else eta)
    return chances / chances.sum(axis=1, keepdims=True), None


def metric_inputs(inputs, rows, fold=-1):
    """The inputs of the metric, with μ and σ."""
    gam = inputs["gam"]
    numbers, categories, crosses = features(gam["features"], rows)
    eta = linear_predictors(gam["models"][fold], np.hstack([numbers, categories, crosses]))
    firsts = gam["features"]["categories"]["starts"][:-1] + np.arange(categories.shape[1])
    encodings = inputs["encodings"][fold][firsts + categories.astype(int)].reshape(len(rows), -1)
    supervised = positions(inputs["supervised"], np.hstack([encodings, eta]))
    return np.hstack([numbers, supervised, categories]), *inverse_link(gam["link"], eta)


def embedding(member, at):
    """A member's points z, a name for each of its axes, and which of those are categories."""
    numbers, categories = np.split(member["inputs"], [len(member["heights"])])
    warped = np.column_stack(list(map(_curve, member["heights"], at.T[numbers])))
    directions = [f"direction {line}" for line in range(len(member["directions"]))]
    points = np.hstack([warped, warped @ member["directions"].T, at[:, categories]])
    names = [*numbers, *directions, *categories]
    return points, names, np.arange(len(names)) >= len(names) - len(categories)


def distances(a, b, weights, is_category):
    apart = np.abs(a[:, None] - b[None])
    return np.where(is_category, apart > 0, apart) @ weights


def mean_distances(members, queries, stored, faint_axis):
    """Under the mean metric, as (queries, stored rows)."""
    at, axes = np.vstack([queries, stored]), {}
    for member in members:
        points, names, is_category = embedding(member, at)
        for name, *axis in zip(names, points.T, member["weights"][0], is_category, strict=True):
            axes.setdefault(name, []).append(axis)
    points, weights, is_category = [], [], []
    for own in axes.values():
        coordinates, parts, kinds = zip(*own, strict=True)
        points.append(coordinates[0] if kinds[0] else np.average(coordinates, 0, np.float64(parts)))
        weights.append(sum(parts) / len(members))
        is_category.append(kinds[0])
    points, weights = np.transpose(points), np.float64(weights)
    weights[weights < faint_axis * weights.sum()] = 0
    apart = distances(points[: len(queries)], points[len(queries) :], weights, is_category)
    return apart / weights.sum()


def vote_and_fit(points, query, masses, signals, weights, settings, is_category, n_close):
    """For one query and its shortlist: S, V, and the predictive variance of the second signal."""
    (ridge, curvature), to_query = (
        settings,
        distances(query[None], points, weights[0], is_category)[0],
    )
    shares = masses * np.exp(to_query.min() - to_query)
    shares /= shares.sum()
    vote = shares @ signals

    edge = np.sort(to_query)[n_close] if len(points) > n_close else np.inf
    close = to_query < edge * (1 - 1e-6)
    both = np.vstack([points[close], query])
    u = (both - shares @ points) * weights[2]
    squares = np.square(u[:, None] - u[None]).sum(axis=2)
    gram = np.exp(-distances(both, both, weights[1], is_category) - curvature * squares) + u @ u.T
    system = gram[:-1, :-1] + np.diag(ridge / masses[close] + 1e-4 * gram.diagonal()[:-1])
    ridge_weights, residuals = np.linalg.solve(system, gram[-1, :-1]), signals[close] - vote
    variance = gram[-1, -1] - ridge_weights @ gram[-1, :-1] + ridge
    chi_square = residuals[:, 1] @ np.linalg.solve(system, residuals[:, 1]) / max(1, close.sum())
    return vote + ridge_weights @ residuals, vote, variance * chi_square


def signals(link, targets, mu, sigma):
    """What the rows vote with. `targets` are class codes, or values in standard units."""
    if sigma is None:
        return np.hstack([np.eye(len(link["prior"]))[targets], mu])
    return np.hstack([targets[:, None], (targets[:, None] - mu) / sigma])


def head(link, theta, S, mu, sigma):
    """One member's answer to one query, from the vote on its signals."""
    if sigma is None:
        (y, expected), epsilon = np.split(S, 2), np.exp(theta[6])
        ratio = theta[1] * np.arcsinh(y / epsilon) - theta[2] * np.arcsinh(expected / epsilon)
        difference = theta[3] * y - theta[4] * expected
        return theta[0] * np.log(mu) + ratio + difference + theta[5] * np.log(link["prior"])
    return mu + theta[0] * (S[0] - mu) + theta[1] * sigma * S[1]


def blended(blend, link, families, mu, vote):
    """One query's probabilities, or its value in standard units."""
    parts = blend["parts"]
    if blend["kind"] == "values":
        value = parts[:-1] @ families + parts[-1] * mu
        value = value.clip(vote - blend["cap"], vote + blend["cap"])
        return value.clip(*blend["reach"]).clip(*blend["limits"])
    common = parts[-1] * np.log(mu) + blend["prior_part"] * np.log(link["prior"])
    mixed = parts[:-1] / parts[:-1].sum() @ softmax(parts[:-1].sum() * families + common, axis=1)
    return (1 - blend["floor"]) * mixed + blend["floor"] / len(mixed)


def predict(model, stored, targets, queries):
    """Each query's estimate, its bare vote on the target, and its distances to the stored rows."""
    learned, task = model["parameters"]["members"], model["task"]
    link, members = learned["inputs"]["gam"]["link"], learned["members"]
    origin, unit = task.get("origin", 0), task.get("unit", 1)
    stored_at, *expected = metric_inputs(learned["inputs"], stored)
    voted = signals(link, targets if "prior" in link else (targets - origin) / unit, *expected)
    at, mu, sigma = metric_inputs(learned["inputs"], queries)
    apart = mean_distances(members, at, stored_at, learned["faint_axis"])

    estimates, votes = [], []
    for query, shortlist in enumerate(np.argsort(apart, axis=1)[:, : learned["shortlist"]]):
        masses = model["weights"][shortlist] / model["weights"][shortlist].mean()
        answers, bare = [], []
        for member in members:
            points, _, is_category = embedding(member, np.vstack([stored_at[shortlist], at[query]]))
            S, V, _ = vote_and_fit(
                points[:-1], points[-1], masses, voted[shortlist], np.float64(member["weights"]),
                member["settings"], is_category, learned["n_close"],
            )  # fmt: skip
            scale = None if sigma is None else sigma[query]
            answers.append(head(link, member["head"], S, mu[query], scale))
            bare.append(V[: mu.shape[1]])
        families = np.mean(np.split(np.array(answers), 2), axis=1)
        votes.append(np.mean(bare, axis=0))
        estimates.append(
            blended(model["parameters"]["blend"], link, families, mu[query], votes[-1])
        )
    if balance := model["balance"]:
        estimates = np.clip(
            balance["slope"] * np.array(estimates) + balance["shift"], *balance["limits"]
        )
    return origin + unit * np.array(estimates), origin + unit * np.array(votes), apart

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import InputError, KNeighborsClassifier, KNeighborsRegressor, plots
from nearkin.insight.evaluation import evaluate

pytestmark = pytest.mark.filterwarnings("error", "ignore::nearkin.NearkinWarning")
BILL = ["bill_length_mm", "bill_depth_mm"]


def drawn(plot, *args, **options):
    ax = Figure(layout="constrained", dpi=30).add_subplot()
    assert plot(*args, **options, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="raw")
    return ax


def words(ax):
    return " ".join([ax.get_title("left"), *(text.get_text() for text in ax.texts)])


def legend(ax):
    return sorted(text.get_text() for text in ax.get_legend().get_texts())


@pytest.fixture(scope="module")
def birds(examples):
    return pd.read_csv(examples / "penguins.csv")


@pytest.fixture(scope="module")
def numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 4)) * [5, 3, 1, 1]
    return X, (X[:, 0] > 0).astype(int)


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_every_model_plot_takes_a_raw_table(birds, target, auto, monkeypatch):
    monkeypatch.setattr(plots.regions, "_STEPS", 30)
    birds = birds[birds[target].notna()][::3]
    X, classify = birds.drop(columns=target), target == "species"
    if auto:
        model = nearkin.AutoClassifier() if classify else nearkin.AutoRegressor()
    else:
        model = (KNeighborsClassifier if classify else KNeighborsRegressor)(metric="gower")
    model.fit(X, birds[target])
    assert len(drawn(plots.row_map, model).collections[0].get_offsets()) == len(X)
    assert "stand-in" in words(drawn(plots.decision_regions, model))
    assert "Row 3 is predicted" in words(drawn(plots.neighbors, model, X, row=3))
    assert sum(
        bar.get_width() for bar in drawn(plots.column_weights, model).patches
    ) == pytest.approx(1)
    if auto:
        assert "Row 0 is predicted" in words(drawn(plots.neighbors, model, X.iloc[3].to_dict()))
        assert f"k = {model.selection_['n_neighbors']}" in words(drawn(plots.score_curve, model))
    if classify:
        assert "held at" in words(drawn(plots.decision_regions, model, BILL, refit=False))
    else:
        curve = drawn(plots.regression_curve, model, "flipper_length_mm").lines[0].get_ydata()
        assert curve[-1] > curve[0]


def test_the_map_is_pca_under_the_euclidean_metric(numbers):
    X, y = numbers
    ax = drawn(plots.row_map, KNeighborsClassifier().fit(X, y))
    pca = PCA(2).fit(X)
    points = np.abs(ax.collections[0].get_offsets())
    np.testing.assert_allclose(np.sort(points, 0), np.sort(np.abs(pca.transform(X)), 0), atol=1e-8)
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


def test_a_map_of_other_rows_through_a_pipeline(numbers):
    X, y = numbers
    model = make_pipeline(StandardScaler(), PCA(3), KNeighborsClassifier()).fit(X, y)
    ax = drawn(plots.row_map, model, X[:12], [0, 1, 7] * 4, method="tsne")
    assert len(ax.collections[0].get_offsets()) == 12
    assert legend(ax) == ["0", "1", "other"]


def test_many_classes_each_look_different_and_the_rarest_are_pooled():
    y = np.repeat(np.arange(50), np.arange(50) // 10 + 1)
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None]
    ax = drawn(plots.row_map, KNeighborsClassifier().fit(X, y))
    looks = {
        (tuple(line.get_color()), line.get_marker()) for line in ax.get_legend().legend_handles
    }
    assert len(looks) == 31
    assert len({text.get_text() for text in ax.texts} & set(legend(ax))) > 5
    assert "20 others" in legend(ax)
    assert drawn(plots.confusion_matrix, y, y).get_yticklabels()[-1].get_text() == "21 others"


def test_regions_of_a_two_column_model_are_its_own_predictions():
    model = KNeighborsClassifier(1).fit([[0, 0], [0, 1], [1, 0], [1, 1]], ["l", "l", "l", "r"])
    ax = drawn(plots.decision_regions, model)
    assert "The model itself (k = 1, uniform weights)" in words(ax)
    image = np.asarray(ax.images[0].get_array())
    same = (image == image[-1, -1]).all(axis=2)
    assert same[120:, 120:].all()
    assert same.sum() == 120 * 120


@pytest.mark.parametrize("kind", ["RadiusNeighborsClassifier", "RadiusNeighborsRegressor"])
def test_regions_are_white_where_no_row_is_within_the_radius(kind):
    model = getattr(nearkin, kind)(0.3).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    ax = drawn(plots.decision_regions, model)
    white = (np.asarray(ax.images[0].get_array()) == 1).all(axis=2)
    assert (white[120, 120], white[10, 10], white[-10, -10]) == (True, False, False)
    assert "within the radius" in words(ax)


def test_a_model_of_several_outputs_is_drawn_for_its_first(numbers):
    X = numbers[0][:, :2]
    both, first = (KNeighborsRegressor().fit(X, y) for y in (X, X[:, 0]))
    curves = [drawn(plots.regression_curve, model).lines[0].get_ydata() for model in (both, first)]
    np.testing.assert_allclose(*curves)
    drawn(plots.decision_regions, KNeighborsClassifier().fit(X, X > 0))
    drawn(plots.row_map, both, X)


def test_effects_of_numbers_dates_and_numbered_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(150), "zone": pd.Categorical(rng.choice([7, 20, 100], 150))})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 150), "D")
    model = nearkin.AutoRegressor(n_neighbors=5, time_column=None)
    model.fit(X, X["x"] + (X["zone"] == 20) + rng.normal(0, 0.3, 150))
    ax = drawn(plots.column_effect, model, "zone")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["7", "20", "100"]
    assert ax.lines[0].get_ydata().argmax() == 1
    days, means = drawn(plots.column_effect, model, "day").lines[0].get_data()
    assert means[3] == pytest.approx(model.predict(X.assign(day=days[3])).mean(), abs=0.1)
    with pytest.raises(InputError, match="not a column of numbers"):
        plots.regression_curve(model, "zone")


def test_calibration_draws_the_bins_of_an_evaluation(numbers):
    X, y = numbers
    evaluation = evaluate(KNeighborsClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    drawn_bins = drawn(plots.calibration, evaluation).lines[0].get_xydata().tolist()
    assert drawn_bins == [[part.predicted, part.observed] for part in evaluation.calibration]


def test_neighbours_stand_at_their_true_distances(numbers):
    X, y = numbers
    model = KNeighborsClassifier(6).fit(X, y)
    neighbors = drawn(plots.neighbors, model, X + 0.1, row=4).collections[1].get_offsets()
    np.testing.assert_allclose(np.hypot(*neighbors.T), model.kneighbors(X[4:5] + 0.1)[0][0])


def test_the_curve_of_a_one_column_model_is_its_prediction(numbers):
    model = KNeighborsRegressor(8).fit(numbers[0][:, :1], numbers[0][:, 1])
    x, curve = drawn(plots.regression_curve, model).lines[0].get_data()
    np.testing.assert_allclose(curve, model.predict(x[:, None]))


def test_column_weights_reveal_a_column_that_rules_by_scale(numbers):
    ax = drawn(
        plots.column_weights,
        KNeighborsClassifier().fit(numbers[0] * [1, 1, 1e3, 1], numbers[1]),
        top=2,
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x2", "x0", "2 other columns"]


def test_confusion_has_actual_down_and_predicted_across():
    ax = drawn(plots.confusion_matrix, ["10", "10", "10", "9"], ["10", "9", "9", "9"])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["9", "10"]
    assert {text.get_position(): text.get_text() for text in ax.texts}[0, 1] == "2\n67%"


def test_predicted_against_actual():
    ax = drawn(plots.predicted_vs_actual, [1, 2, 3], [1, 2, 9])
    assert "Off by 2 on average" in words(ax)
    assert ax.get_xlim() == ax.get_ylim()


@pytest.mark.parametrize("kind", [GridSearchCV, nearkin.NeighborsSearchCV])
def test_score_curve_marks_the_best_setting(numbers, kind):
    grid = {"n_neighbors": [1, 5, 9], "weights": ["uniform", "distance"], "p": [1, 2]}
    search = kind(KNeighborsClassifier(), grid, cv=2, scoring="neg_brier_score").fit(*numbers)
    ax = drawn(plots.score_curve, search)
    assert legend(ax) == ["distance", "uniform"]
    assert "at the best p" in words(ax)
    best = [search.best_params_["n_neighbors"], search.best_score_]
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[0], best)
    table = pd.DataFrame(search.cv_results_)
    assert legend(drawn(plots.score_curve, table, by="p")) == ["p = 1", "p = 2"]


@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[1.0, 2.0]] * 3, [[0, 1e200], [1e200, 0], [0, 0]]])
def test_degenerate_rows_still_draw(X):
    model = KNeighborsRegressor(1).fit(X, [5.0] * len(X))
    for ax in (drawn(plots.row_map, model), drawn(plots.neighbors, model, X)):
        assert np.isfinite(np.vstack([dots.get_offsets() for dots in ax.collections])).all()


def test_without_axes_a_figure_is_made():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    ax = plots.predicted_vs_actual([1, 2], [1, 2])
    assert ax.figure is plt.gcf()
    plt.close(ax.figure)


def test_mistakes_are_named(numbers):
    model = KNeighborsClassifier().fit(*numbers)
    for message, call in {
        "'pca' or 'tsne'": lambda: plots.row_map(model, method="umap"),
        "x0, x1, x2, x3": lambda: plots.decision_regions(model, ["x0", "nope"]),
        "two different columns": lambda: plots.decision_regions(model, ["x0"]),
        "needs a regressor": lambda: plots.regression_curve(model),
        "from 0 to 79": lambda: plots.neighbors(model, numbers[0], row=80),
        "not StandardScaler": lambda: plots.row_map(StandardScaler()),
        "they have 2 and 1": lambda: plots.confusion_matrix([1, 2], [1]),
        "fitted search": lambda: plots.score_curve(model),
    }.items():
        with pytest.raises(InputError, match=message):
            call()

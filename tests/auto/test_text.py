"""Text, vectors and places in a fitted model, its file and its explanations."""

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoClassifier, AutoRegressor, audit, load, save
from nearkin.insight.imputation import impute_table

from model_files import unpacked

FILLER = [f"{start}{end}" for start in ("ba", "ko", "mi", "tu", "se") for end in ("n", "l", "rk")]


def reviews(count, seed):
    """The target follows one word of the review and the size. The notes mean nothing."""
    random = np.random.default_rng(seed)
    liked, size = random.random(count) < 0.5, random.normal(size=count)
    words = random.choice(FILLER, (2, count, 5))
    verdicts = np.where(liked, "wonderful", "dreadful")
    frame = pd.DataFrame(
        {
            "review": [f"{' '.join(w)} {v}" for w, v in zip(words[0], verdicts, strict=True)],
            "notes": [f"{' '.join(w)} secret" for w in words[1]],
            "size": size,
        }
    )
    return frame, 3 * liked + size + random.normal(0, 0.3, count)


@pytest.fixture(scope="module")
def model():
    return AutoRegressor().fit(*reviews(400, 0))


def test_text_that_helps_is_used_and_has_one_weight(model):
    assert model.score(*reviews(200, 1)) > 0.9
    assert list(model.feature_weights_) == ["review", "notes", "size"]
    assert model.feature_weights_["review"] > 0


def test_text_that_does_not_help_leaves_no_trace(model, tmp_path):
    X, y = reviews(400, 0)
    new = reviews(20, 1)[0].drop(columns="notes")
    without = AutoRegressor().fit(X.drop(columns="notes"), y)
    np.testing.assert_array_equal(model.predict(new), without.predict(new))
    assert (model.feature_weights_["notes"], model.columns_[1].used) == (0, False)
    save(model, tmp_path / "m.kin")
    saved = unpacked(tmp_path / "m.kin")
    assert (b"wonderful" in saved, b"secret" in saved) == (True, False)
    again = load(tmp_path / "m.kin")
    np.testing.assert_array_equal(again.predict(new), model.predict(new))
    assert again.explain(new[:1]).to_json() == model.explain(new[:1]).to_json()


def test_an_explanation_shows_the_cells_and_their_words_as_text(model):
    cell = "<b>[red]ban[/]</b> \x1b[2J wonderful"
    explanation = model.explain(pd.DataFrame({"review": [cell], "size": [0.0]}))
    nearest = explanation[0].neighbors[0]
    assert explanation[0].values["review"] == cell
    assert nearest.values["review"] == reviews(400, 0)[0]["review"][nearest.row]
    assert "wonderful" in nearest.words["review"]
    assert "words in common" in repr(explanation)
    assert "\x1b" not in repr(explanation)
    assert "<b>[red]" not in explanation.to_html()


@pytest.mark.parametrize("settings", [{}, {"n_neighbors": 5}, {"metric": "euclidean"}])
def test_a_table_of_text_alone_takes_any_cell(settings):
    X = reviews(150, 0)[0]
    labels = X["review"].str.endswith("wonderful")
    model = AutoClassifier(**settings).fit(X[["review"]], labels)
    cells = ["tun kol wonderful", "tun kol dreadful", "", None, "🙂", "ban " * 250_000]
    chances = model.predict_proba(pd.DataFrame({"review": cells}))[:, 1]
    assert chances[0] > 0.6 > 0.4 > chances[1]
    np.testing.assert_allclose(chances[2:4], labels.mean())
    assert np.isfinite(chances).all()


def places_and_vectors(count, seed):
    """Around the date line."""
    random = np.random.default_rng(seed)
    north, east = random.uniform(-2, 2, (2, count))
    vectors = random.normal(size=(count, 8))
    frame = pd.DataFrame({"lat": north, "lon": east % 360 - 180, "v": list(vectors)})
    return frame, east + vectors[:, :4].sum(axis=1) / 2


def test_a_place_and_a_vector_are_one_column_each():
    model = AutoRegressor().fit(*places_and_vectors(400, 0))
    assert model.score(*places_and_vectors(200, 1)) > 0.9
    weights = model.feature_weights_
    assert weights["lat"] == weights["lon"] > 0 < weights["v"]
    assert "km away" in repr(model.explain(places_and_vectors(1, 1)[0]))


def test_a_random_vector_costs_nothing():
    X, y = reviews(200, 0)
    noisy = X[["size"]].assign(v=list(np.random.default_rng(5).normal(size=(200, 64))))
    model, without = AutoRegressor().fit(noisy, y), AutoRegressor().fit(X[["size"]], y)
    np.testing.assert_array_equal(model.predict(noisy), without.predict(noisy))


def test_an_audit_sees_places_and_shows_text():
    frame = places_and_vectors(200, 0)[0].assign(review=reviews(200, 0)[0]["review"])
    frame.loc[7, ["lat", "lon"]] = 40, 150
    (finding,) = audit(frame).findings
    assert (finding.row, finding.values["review"]) == (7, frame["review"][7])
    assert "Its lat is 40, 150" in finding.reason


def test_imputing_goes_by_text_and_fills_worded_categories_and_places():
    X = reviews(300, 0)[0].assign(lat=np.linspace(1, 2, 300), lon=np.linspace(3, 4, 300))
    X["job"] = [
        f"{FILLER[row // 20]} grade {'one' if row % 20 < 10 else 'two'}" for row in range(300)
    ]
    X["stars"] = np.where(X["review"].str.endswith("wonderful"), 5.0, 1.0)
    gappy = X.copy()
    gappy.loc[::10, "stars"], gappy.loc[5, "job"], gappy.loc[25, "lat"] = None, None, None
    filled = impute_table(gappy[["review", "stars"]]).table
    assert np.abs(filled["stars"] - X["stars"])[::10].mean() < 0.5
    assert not impute_table(gappy).table.isna().any(axis=None)

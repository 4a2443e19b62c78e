"""Models saved in each released format must go on opening, and answering as they did.

Never regenerate a released format's files in saved/. A new format adds its own, and a migration.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import load, save
from nearkin.core.errors import NearkinWarning
from nearkin.storage import FORMAT_VERSION
from nearkin.storage.archive import Archive

SAVED = Path(__file__).parent / "saved"
LEARNED_AGAIN = sorted(SAVED.glob("format-1-auto-*.kin"))
CARRIED_OVER = sorted(set(SAVED.glob("*.kin")) - set(LEARNED_AGAIN))


def recorded(path, examples):
    expected = pd.read_csv(path.with_suffix(".csv"), index_col="row")
    birds = pd.read_csv(examples / "penguins.csv").loc[expected.index]
    return birds, expected.pop("prediction"), expected


@pytest.mark.parametrize("path", CARRIED_OVER, ids=lambda path: path.stem)
def test_a_released_model_gives_its_recorded_answers(path, examples):
    model, (birds, prediction, expected) = load(path), recorded(path, examples)
    if hasattr(model, "classes_"):
        assert model.classes_.tolist() == sorted(model.classes_)
        assert model.predict(birds).tolist() == prediction.tolist()
        assert_allclose(model.predict_proba(birds), expected[model.classes_], atol=1e-4)
    else:
        assert_allclose(model.predict(birds), prediction, rtol=1e-4)
        assert_allclose(model.predict_interval(birds), expected[["lower", "upper"]], rtol=1e-3)
    assert model.explain(birds[:1])[0].neighbors


@pytest.mark.parametrize("folder", sorted(SAVED.glob("*-unsupervised")), ids=lambda path: path.name)
def test_models_without_a_target_give_their_recorded_answers(folder, examples):
    expected = pd.read_csv(folder / "answers.csv", index_col="row")
    birds = pd.read_csv(examples / "penguins.csv").loc[expected.index]
    birds = birds.assign(sex=None, body_mass_g=None)
    filled = load(folder / "imputer.kin").transform(birds)
    assert filled["sex"].tolist() == expected["sex"].tolist()
    assert_allclose(filled["body_mass_g"].astype(float), expected["body_mass_g"], atol=1)
    distances = load(folder / "neighbors.kin").kneighbors(birds, 1)[0]
    assert_allclose(distances[:, 0], expected["distance"], atol=1e-5)


@pytest.mark.parametrize("path", LEARNED_AGAIN, ids=lambda path: path.stem)
def test_an_old_auto_model_is_learned_again_whole_and_as_accurate(path, examples):
    with pytest.warns(NearkinWarning, match="learned again"):
        model = load(path)
    with path.open("rb") as file:
        old = Archive(file).document()
    stored = model.stored_rows()
    assert_array_equal(model.rows_[:, old["state"]["columns"]], old["state"]["rows"])
    for key in ("targets", "row_numbers", "ids"):
        assert_array_equal(getattr(stored, key), old["state"][key])
    assert [f.kind for f in model.columns_] == [
        f["kind"] for f in old["state"]["schema"]["columns"]
    ]
    assert old["parameters"].items() <= model.get_params().items()

    new, before = (
        next(each["error"] for each in selection["candidates"] if each["chosen"])
        for selection in (model.selection_, old["state"]["selection"])
    )
    assert new < 1.1 * before + 0.01
    birds, prediction, _ = recorded(path, examples)
    if hasattr(model, "classes_"):
        assert np.mean(model.predict(birds) == prediction) > 0.8
    else:
        assert np.corrcoef(model.predict(birds), prediction)[0, 1] > 0.95


def test_the_current_format_has_fixtures():
    assert list(SAVED.glob(f"format-{FORMAT_VERSION}-*.kin"))


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, "titanic"), (1, "hotel"), (2, "houses"), (2, "messages"), (2, "wages")],
)
def test_a_real_model_opens_whole(data, version, name, tmp_path):
    folder = data / "saved" / f"format-{version}"
    expected = json.loads((folder / "expected.json").read_text())[name]
    save(load(folder / f"{name}.kin"), tmp_path / "again.kin")
    model, rows = load(tmp_path / "again.kin"), pd.read_parquet(folder / f"{name}.parquet")[:20]
    assert len(model.targets_) == expected["rows"]
    answers = (
        model.predict_proba(rows).max(1) if hasattr(model, "classes_") else model.predict(rows)
    )
    if version == 2:
        assert {field.name: field.kind for field in model.columns_} == expected["kinds"]
        assert_allclose(answers, expected["answers"], rtol=1e-5)
    else:  # it is learned again, and judged on other folds
        error = next(each["error"] for each in model.selection_["candidates"] if each["chosen"])
        assert error < 1.2 * expected["error"]


def test_real_plain_and_unsupervised_models_open_whole(data):
    old, new = data / "saved/format-1", data / "saved/format-2"
    found = load(old / "gower.kin").predict_proba(pd.read_parquet(old / "titanic.parquet"))
    assert_allclose(
        found[:, 1], json.loads((old / "expected.json").read_text())["gower"], atol=1e-9
    )
    works, model = pd.read_parquet(new / "works.parquet"), load(new / "works.kin")
    as_released = 323.91915559585  # what 0.2.0 gives
    assert model.kneighbors(works[:300], 3)[0].sum() == pytest.approx(as_released, rel=1e-12)

"""Models saved in each released format must go on opening, and answering as they did.

Never regenerate a released format's files in saved/. A new format adds its own, and a migration.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import load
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
        assert model.predict(birds).tolist() == prediction.tolist()
        assert_allclose(model.predict_proba(birds), expected[model.classes_], atol=1e-4)
    else:
        assert_allclose(model.predict(birds), prediction, rtol=1e-4)
        assert_allclose(model.predict_interval(birds), expected[["lower", "upper"]], rtol=1e-3)
    assert model.explain(birds[:1])[0].neighbors


@pytest.mark.parametrize("path", LEARNED_AGAIN, ids=lambda path: path.stem)
def test_an_old_auto_model_is_learned_again_whole_and_as_accurate(path, examples):
    with pytest.warns(NearkinWarning, match="learned again"):
        model = load(path)
    with path.open("rb") as file:
        old = Archive(file).document()
    stored = model.stored_rows()
    state = model.to_state() | {"row_numbers": stored.row_numbers, "ids": stored.ids}
    for key in ("rows", "targets", "row_numbers", "columns", "ids"):
        assert_array_equal(state[key], old["state"][key])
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

"""Models saved in each released format must go on opening, and answering as they did.

Never regenerate the files in saved/. A new format adds files of its own, and a migration.
"""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearkin import load
from nearkin.storage import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.kin")), ids=lambda path: path.stem)
def test_a_released_model_gives_its_recorded_answers(path, examples):
    model, expected = load(path), pd.read_csv(path.with_suffix(".csv"), index_col="row")
    birds = pd.read_csv(examples / "penguins.csv").loc[expected.index]
    prediction = expected.pop("prediction")
    if hasattr(model, "classes_"):
        assert model.predict(birds).tolist() == prediction.tolist()
        assert_allclose(model.predict_proba(birds), expected[model.classes_], atol=1e-4)
    else:
        assert_allclose(model.predict(birds), prediction, rtol=1e-4)
        assert_allclose(model.predict_interval(birds), expected[["lower", "upper"]], rtol=1e-3)
    assert model.explain(birds[:1])[0].neighbors


def test_the_current_format_has_fixtures():
    assert list(SAVED.glob(f"format-{FORMAT_VERSION}-*.kin"))

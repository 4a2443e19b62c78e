"""Write the current format's files in saved/. Run it only until that format is released.

python tests/storage/make_fixtures.py
"""

from pathlib import Path

import pandas as pd

import nearkin
from nearkin.storage import FORMAT_VERSION

HERE = Path(__file__).parent
BIRDS = pd.read_csv(HERE.parents[1] / "examples" / "penguins.csv")
ASKED = list(range(1, len(BIRDS), 14))
MODELS = {
    "auto-classifier": (nearkin.AutoClassifier(), "sex"),
    "auto-monotone": (
        nearkin.AutoClassifier(monotonic={"body_mass_g": 1}, threshold={"male": 0.3}),
        "sex",
    ),
    "auto-plain": (nearkin.AutoClassifier(n_neighbors=7), "species"),
    # So that it has a model for later rows and one for new groups, and is asked about both.
    "auto-regressor": (
        nearkin.AutoRegressor(time_column="year", group_column="island"),
        "body_mass_g",
    ),
    "gower": (nearkin.KNeighborsClassifier(metric="gower", weights="distance"), "species"),
}


def write(name, model, target):
    known = BIRDS.drop(index=ASKED).dropna(subset=target)
    if name == "auto-regressor":
        known = known[(known["year"] < 2009) & (known["island"] != "Torgersen")]
    model.fit(known.drop(columns=target), known[target])
    asked = BIRDS.loc[ASKED].drop(columns=target)
    answers = pd.DataFrame({"prediction": model.predict(asked)}, pd.Index(ASKED, name="row"))
    if hasattr(model, "classes_"):
        answers[list(model.classes_)] = model.predict_proba(asked)
    else:
        answers[["lower", "upper"]] = model.predict_interval(asked)
    path = HERE / "saved" / f"format-{FORMAT_VERSION}-{name}.kin"
    nearkin.save(model, path)
    answers.round(6).to_csv(path.with_suffix(".csv"))


def write_unsupervised():
    known, asked = BIRDS.drop(index=ASKED)[::2], BIRDS.loc[ASKED].assign(sex=None, body_mass_g=None)
    imputer, neighbors = nearkin.AutoImputer().fit(known), nearkin.AutoNeighbors().fit(known)
    answers = imputer.transform(asked)[["sex", "body_mass_g"]]
    answers["distance"] = neighbors.kneighbors(asked, 1)[0].round(6)
    folder = HERE / "saved" / f"format-{FORMAT_VERSION}-unsupervised"
    folder.mkdir(exist_ok=True)
    nearkin.save(imputer, folder / "imputer.kin")
    nearkin.save(neighbors, folder / "neighbors.kin")
    answers.to_csv(folder / "answers.csv", index_label="row")


if __name__ == "__main__":
    write_unsupervised()
    for name, (model, target) in MODELS.items():
        write(name, model, target)

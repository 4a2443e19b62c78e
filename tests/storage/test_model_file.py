import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import nearkin
from nearkin import InputError, load, save

RNG = np.random.default_rng(0)
X, LABELS, VALUES = RNG.normal(size=(60, 3)), RNG.integers(3, size=60), RNG.normal(size=(60, 2))
MIXED = pd.DataFrame({
    "size": np.where(LABELS == 0, np.nan, X[:, 0]),
    "$colour": RNG.choice(["red", "grün"], 60),
    "day": pd.date_range("2020-01-01", periods=60),
})  # fmt: skip
GOWER = {"metric": "gower", "metric_params": {"weights": {"$colour": 2.0}}}
MODELS = {
    "weighted": (
        nearkin.KNeighborsClassifier(p=np.inf, class_weight={0: 2.0, 1: 0, 2: 1}),
        X,
        LABELS,
    ),
    "mixed": (nearkin.KNeighborsClassifier(**GOWER), MIXED, np.array(list("abc"))[LABELS]),
    "outputs": (nearkin.KNeighborsRegressor(metric="mahalanobis"), X, VALUES),
    "sparse": (nearkin.KNeighborsRegressor(metric="cosine"), sparse.csr_array(X), VALUES[:, 0]),
    "radius": (nearkin.RadiusNeighborsClassifier(2, outlier_label="most_frequent"), X, LABELS),
    "radius mean": (nearkin.RadiusNeighborsRegressor(2), X.astype("f4"), VALUES[:, 0]),
    "search": (nearkin.NearestNeighbors(metric_params={"w": np.arange(3.0)}), X, None),
    "graph": (nearkin.KNeighborsTransformer(), X, None),
    "radius graph": (nearkin.RadiusNeighborsTransformer(radius=2), X, None),
    "outliers": (nearkin.LocalOutlierFactor(novelty=True), X, None),
    "imputer": (nearkin.KNNImputer(metric="gower").set_output(transform="pandas"), MIXED, None),
    "auto imputer": (nearkin.AutoImputer(), MIXED, None),
    "auto classes": (nearkin.AutoClassifier(), MIXED, LABELS),
    "auto values": (nearkin.AutoRegressor(), X, X[:, 0] * X[:, 1]),
}


def answers(model, rows):
    methods = ("predict_proba", "predict_interval", "predict", "transform", "kneighbors")
    answer = getattr(model, next(name for name in methods if hasattr(model, name)))(rows)
    return answer.toarray() if sparse.issparse(answer) else answer


@pytest.fixture(params=MODELS)
def saved(request, tmp_path):
    model, rows, y = MODELS[request.param]
    save(model.fit(rows, y), tmp_path / "m.kin")
    return model, rows, tmp_path / "m.kin"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_model_comes_back_whole(saved):
    model, rows, path = saved
    loaded = load(path)
    assert_equal(loaded.get_params(), model.get_params())
    assert type(answers(loaded, rows)) is type(answers(model, rows))
    assert_array_equal(answers(loaded, rows), answers(model, rows))
    save(loaded, path.with_suffix(".again"))
    assert path.with_suffix(".again").read_bytes() == path.read_bytes()


def places_in(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from places_in(node[key])


def damage(members, rng):
    name = rng.choice(["model.json", rng.choice(list(members))])
    if name == "model.json":
        document = json.loads(members[name])
        places = list(places_in(document))
        node, key = places[rng.integers(len(places))]
        values = [None, -1, 0, 10**12, 0.5, "x", [], {}, [[]], {"$array": 0}, {"$float": "nan"}]
        node[key] = values[rng.integers(len(values))]
        return {**members, name: json.dumps(document)}
    array, written = np.load(io.BytesIO(members[name])), io.BytesIO()
    as_floats = array.astype(float)
    changes = [
        array[1:],
        array.T,
        array[None],
        array[:0],
        array.astype(int) + 10**9,
        -1 - as_floats,
    ]
    changes += [as_floats * np.nan, as_floats + np.inf, array.astype(object), array.astype("f2")]
    np.save(written, changes[rng.integers(len(changes))])
    return {**members, name: written.getvalue()}


@pytest.mark.filterwarnings("ignore")
def test_damaged_contents_give_a_clear_error_or_a_model_that_runs(saved):
    _, rows, path = saved
    members, rng, refused = members_of(path), np.random.default_rng(0), 0
    for _ in range(120):
        repack(path, damage(members, rng))
        try:
            answers(load(path), rows)
        except InputError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize("saved", ["mixed"], indirect=True)
def test_a_changed_or_missing_byte_never_changes_an_answer(saved):
    model, rows, path = saved
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole), size=300):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except InputError:
            continue
        assert_array_equal(answers(loaded, rows), answers(model, rows))
    path.write_bytes(whole[:-30])
    with pytest.raises(InputError, match="damaged"):
        load(path)


@pytest.mark.parametrize("saved", ["search"], indirect=True)
def test_newer_and_oversized_files_are_refused(saved):
    path, members = saved[2], members_of(saved[2])
    repack(path, {"model.json": '{"format": "nearkin model", "version": 99}'})
    with pytest.raises(InputError, match="format 99, from a newer nearkin"):
        load(path)
    repack(path, {**members, "0.npy": bytes(2**27 + 2**20)})
    with pytest.raises(InputError, match="unpacks to"):
        load(path)
    boast = members["0.npy"].replace(b"(3,), }           ", b"(300000000000,), }")
    repack(path, {**members, "0.npy": boast})
    with pytest.raises(InputError, match="size that it claims"):
        load(path)


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "m.kin"
    path.write_text("old")
    with pytest.raises(InputError, match="weights is a function"):
        save(nearkin.KNeighborsClassifier(weights=np.exp).fit(X, LABELS), path)
    with pytest.raises(InputError, match="not a Pipeline"):
        save(make_pipeline(nearkin.KNeighborsClassifier()).fit(X, LABELS), path)
    for unfitted in (nearkin.KNeighborsClassifier(), nearkin.AutoClassifier()):
        with pytest.raises(NotFittedError):
            save(unfitted, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_file_is_deflated_only_as_far_as_it_may_be_unpacked(tmp_path, monkeypatch):
    model, path = nearkin.NearestNeighbors().fit(np.zeros((50_000, 4))), tmp_path / "m.kin"
    save(model, path)
    assert path.stat().st_size < 20_000
    monkeypatch.setattr("nearkin.storage.archive.MOST_EXPANSION", 100_000)
    save(model, path)
    assert path.stat().st_size > 1_600_000
    assert load(path).n_samples_fit_ == 50_000

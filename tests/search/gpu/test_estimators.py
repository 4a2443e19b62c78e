"""Whatever searches takes `device`, and answers on a GPU exactly as on the CPU."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin.cli.running import run

pytestmark = pytest.mark.cpu_only

RNG = np.random.default_rng(0)
X = RNG.normal(size=(130, 6))
Y = X.sum(axis=1) + RNG.normal(size=130) / 5
GAPPY = np.where(RNG.random(X.shape) < [0.1, 0, 0, 0, 0, 0], np.nan, X)
FRAME = pd.DataFrame(X, columns=list("abcdef"))


@pytest.fixture
def searches(gpu, monkeypatch):
    """The number of queries in each batch that has reached the GPU."""
    from nearkin.search.gpu.shortlists import CardRows

    counts, shortlists = [], CardRows.shortlists

    def counted(self, words, plan):
        counts.append(len(words))
        return shortlists(self, words, plan)

    monkeypatch.setattr(CardRows, "shortlists", counted)
    monkeypatch.setattr("nearkin.search.devices._TREE_COLUMNS", 0)
    return counts


USES = {
    "KNeighborsClassifier": lambda made: made().fit(X, Y > 0).predict_proba(X[:9]),
    "RadiusNeighborsRegressor": lambda made: made(radius=3).fit(X, Y).predict(X[:9]),
    "NearestNeighbors": lambda made: made().fit(X[:120]).partial_fit(X[120:]).kneighbors(),
    "KNeighborsTransformer": lambda made: made().fit_transform(X).toarray(),
    "LocalOutlierFactor": lambda made: made().fit(X).negative_outlier_factor_,
    "KNNImputer": lambda made: made().fit_transform(GAPPY),
    "AutoImputer": lambda made: made().fit_transform(GAPPY),
    "AutoNeighbors": lambda made: made().fit(FRAME).kneighbors(FRAME[:9]),
    "AutoRegressor": lambda made: made().fit(FRAME, Y).predict(FRAME[:9] + 0.1),
    "kneighbors_graph": lambda made: made(X, 3, mode="distance").toarray(),
    "radius_neighbors_graph": lambda made: made(X, 2, mode="distance").toarray(),
    "audit": lambda made: made(FRAME).to_frame().astype(str),
}


@pytest.mark.parametrize("name", USES)
def test_the_answers_are_those_of_the_cpu(searches, name):
    def on(device):
        return USES[name](lambda *args, **kw: getattr(nearkin, name)(*args, **kw, device=device))

    expected = on("cpu")
    assert not searches
    assert_array_equal(on("cuda"), expected)
    assert searches


@pytest.mark.parametrize("kind", [nearkin.KNeighborsRegressor, nearkin.AutoRegressor])
def test_a_model_moves_between_devices_without_a_new_fit(searches, tmp_path, kind):
    model = kind().fit(FRAME, Y)
    expected = model.predict(FRAME[:5] + 0.1)
    nearkin.save(model.set_params(device="cuda"), tmp_path / "model.kin")
    for moved, device in [
        (model, "cuda"),
        (pickle.loads(pickle.dumps(model)), "cuda"),
        (nearkin.load(tmp_path / "model.kin"), "cpu"),
        (nearkin.load(tmp_path / "model.kin", device="cuda"), "cuda"),
    ]:
        searches.clear()
        assert_array_equal(moved.predict(FRAME[:5] + 0.1), expected)
        assert (moved.device, bool(searches)) == (device, device == "cuda")


def test_the_commands(searches, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(a=GAPPY[:, 0], y=Y).to_csv("rows.csv", index=False)
    assert run(["fit", "rows.csv", "--target", "y", "--out", "model.kin"]) == 0
    FRAME[:5].assign(y=1.0).to_csv("new.csv", index=False)
    for line in [
        "predict model.kin new.csv",
        "evaluate model.kin new.csv",
        "explain model.kin new.csv --row 0",
        "similar rows.csv",
        "impute rows.csv",
        "audit rows.csv",
    ]:
        printed = []
        for device in ("cpu", "CUDA"):
            searches.clear()
            capfd.readouterr()
            assert run([*line.split(), "--device", device]) == 0
            printed.append(capfd.readouterr().out)
        assert printed[0] == printed[1]
        assert searches


def test_on_a_cluster(searches):
    da = pytest.importorskip("dask.array")
    from dask.distributed import Client

    from nearkin import distributed

    with Client(processes=False, n_workers=2, dashboard_address=None):
        model = distributed.KNeighborsRegressor(device="cuda").fit(da.from_array(X, (50, 6)), Y)
        assert sorted(model._turns.values()) == [0, 1]
        predicted = model.predict(X[:9]).compute()
    assert searches == [9, 9, 9]
    assert predicted == pytest.approx(nearkin.KNeighborsRegressor().fit(X, Y).predict(X[:9]))


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_tensors_are_taken_as_arrays(gpu, library):
    module = pytest.importorskip(library)
    if library == "torch":
        rows = module.tensor(X, device=gpu.device, requires_grad=True)
        targets = module.tensor(Y, device=gpu.device)
        halves = rows.bfloat16()
        found = nearkin.NearestNeighbors().fit(halves).kneighbors(halves, 1)[1]
        assert found[:, 0].tolist() == list(range(len(X)))
    else:
        rows, targets = module.asarray(X), module.asarray(Y)
    for kind in (nearkin.KNeighborsRegressor, nearkin.AutoRegressor):
        given, plain = kind().fit(rows, targets), kind().fit(X, Y)
        assert_array_equal(given.predict(rows[:9]), plain.predict(X[:9]))
        assert given.score(rows, targets) == plain.score(X, Y)
    assert_array_equal(nearkin.pairwise_distances(rows), nearkin.pairwise_distances(X))

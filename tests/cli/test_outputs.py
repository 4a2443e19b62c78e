"""No command loses a file, or a finished model."""

import os
import runpy
import shutil
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest

from nearkin import AutoRegressor, InputError, KNeighborsRegressor, load, save, storage
from nearkin.cli import fitting
from nearkin.cli.running import run
from nearkin.report import write_report

FIT = "fit", "penguins.csv", "--target", "species", "--k", "3"
WRITERS = {
    "fit": (*FIT, "--out"),
    "update": ("update", "m.kin", "--forget", "0", "--out"),
    "similar": ("similar", "penguins.csv", "--save"),
    "fit report": (*FIT, "--report"),
    "evaluate report": ("evaluate", "m.kin", "penguins.csv", "--report"),
    "explain report": ("explain", "m.kin", "penguins.csv", "--row", "0", "--report"),
    "predict": ("predict", "m.kin", "penguins.csv", "--out"),
    "impute": ("impute", "penguins.csv", "--out"),
}


@pytest.fixture
def small():
    return KNeighborsRegressor(1).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("writer", [name for name in WRITERS if name not in ("predict", "impute")])
def test_a_table_is_refused_before_any_input_is_read(nearkin, writer):
    table = Path("penguins.csv").rename("training.csv").read_bytes()
    done = nearkin(*WRITERS[writer], "training.csv")
    assert done.code == 2
    assert "training.csv: it is a table" in done.err
    assert (os.listdir(), Path("training.csv").read_bytes()) == (["training.csv"], table)


@pytest.mark.parametrize("writer", ["fit report", "explain report", "predict", "impute"])
def test_only_a_model_replaces_a_model(nearkin, model, writer):
    shutil.copy(model, "m.kin")
    shutil.copy(model, "best")
    assert "best: it is a model" in nearkin(*WRITERS[writer], "best").err
    assert Path("best").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("writer", ["evaluate report", "explain report"])
def test_only_a_report_replaces_a_report(nearkin, model, writer):
    shutil.copy(model, "m.kin")
    assert [nearkin(*WRITERS[writer], "page").code for _ in range(2)] == [0, 0]
    assert "page: it is a report" in nearkin(*WRITERS["update"], "page").err


@pytest.mark.parametrize(
    ("name", "write"), [("t.csv", "to_csv"), ("t.xlsx", "to_excel"), ("t", "to_parquet")]
)
def test_python_replaces_no_table_either(penguins, small, tmp_path, name, write):
    getattr(penguins, write)(path := tmp_path / name)
    table = path.read_bytes()
    with pytest.raises(InputError, match="which a model never replaces"):
        save(small, path)
    with pytest.raises(InputError, match="which a report never replaces"):
        write_report(path, small, evaluation=None)
    assert path.read_bytes() == table


def _repacked(model):
    with zipfile.ZipFile(model) as old, zipfile.ZipFile("repacked", "w") as new:
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name))
    return Path("repacked").read_bytes()


DAMAGED = {
    "directory": lambda model: model.read_bytes().replace(b"PK\1\2", b"PK\0\0"),
    "cut short": lambda model: model.read_bytes()[:1000],
    "start": lambda model: bytes(50) + model.read_bytes()[50:],
}
REPLACEABLE = DAMAGED | {"repacked": _repacked, "empty": lambda model: b""}


@pytest.mark.parametrize("content", REPLACEABLE)
def test_a_model_replaces_any_model_or_an_empty_file(nearkin, model, small, content):
    Path("old").write_bytes(REPLACEABLE[content](model))
    save(small, "old")
    assert isinstance(load("old"), KNeighborsRegressor)


def test_a_model_damaged_past_recognition_goes_by_its_extension(saved, small):
    save(small, path := saved(bytes(4096), "m.kin"))
    assert isinstance(load(path), KNeighborsRegressor)


@pytest.mark.parametrize("damage", DAMAGED)
def test_similar_names_a_damaged_model(nearkin, model, damage):
    Path("m.kin").write_bytes(DAMAGED[damage](model))
    done = nearkin("similar", "m.kin")
    assert done.code == 2
    assert "m.kin is damaged" in done.err


@pytest.mark.parametrize("writer", ["fit", "save"])
def test_a_model_saved_during_an_update_is_not_lost(nearkin, model, small, monkeypatch, writer):
    shutil.copy(model, "m.kin")
    stopped, started, sleep = threading.Event(), [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (stopped.set(), sleep(seconds)))
    write = {"fit": lambda: run([*FIT, "--out", "m.kin"]), "save": lambda: save(small, "m.kin")}

    def load_and_let_the_other_write(path, device):
        """It goes on until it has saved, or sleeps for want of the lock."""
        loaded = load(path, device)
        started.append(pool.submit(write[writer]))
        started[0].add_done_callback(lambda future: stopped.set())
        stopped.wait()
        return loaded

    monkeypatch.setattr(storage, "load", load_and_let_the_other_write)
    with ThreadPoolExecutor(1) as pool:
        assert nearkin(*WRITERS["update"], "m.kin").code == 0
    assert not started[0].result()
    assert load("m.kin").n_neighbors == {"fit": 3, "save": 1}[writer]
    assert sorted(os.listdir()) == ["m.kin", "penguins.csv"]


@pytest.mark.parametrize(
    ("step", "options"), [("assess", []), ("evaluate", ["--test", "penguins.csv"])]
)
def test_fit_saves_before_it_scores(nearkin, monkeypatch, step, options):
    def interrupt(*arguments, **settings):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting.scoring, step, interrupt)
    done = nearkin(*FIT, "--out", "m.kin", *options)
    assert done.code == 130
    assert "Saved m.kin" in done.err
    assert len(load("m.kin").targets_) == 344


@pytest.mark.parametrize("name", ["INV/2024/3", "/a b?c#50%/"])
def test_the_example_server_forgets_any_id(examples, tmp_path, name):
    client = pytest.importorskip("fastapi.testclient").TestClient
    others, path = [f"INV/2023/{number}" for number in range(9)], tmp_path / "m.kin"
    X = pd.DataFrame({"id": [name, *others], "x": [number / 3 for number in range(10)]})
    save(AutoRegressor(n_neighbors=1, id_column="id").fit(X, range(10)), path)
    ask = client(runpy.run_path(str(examples / "serve.py"))["serving"](path), "http://127.0.0.1")
    assert ask.delete(f"/rows/{quote(name, safe='')}").json() == {"rows": 9}
    assert ask.delete("/rows/").status_code == 422
    assert sorted(load(path).stored_rows().ids) == others

"""`nearkin update`, alone, two at once and killed; and the example that serves a model."""

import io
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearkin import AutoRegressor, KNeighborsRegressor, load, save
from nearkin.cli.running import run

from model_files import unpacked

UPDATE = "update", "m.kin", "--out", "m.kin"
_OPTIONS = "--target", "species", "--id", "tag", "--k", "3", "--group", "nest", "--row-weight", "w"


@pytest.fixture(scope="module")
def birds(examples):
    table = pd.read_csv(examples / "penguins.csv")[::3].reset_index(drop=True)
    return table.assign(tag=[f"bird-{n}" for n in table.index], nest=table.index % 40, w=2.5)


@pytest.fixture(scope="module")
def _first(birds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("update")
    birds[:80].to_csv(table := folder / "old.csv", index=False)
    birds[80:].to_csv(folder / "new.csv", index=False, sep=";", decimal=",")
    arguments = "fit", table, *_OPTIONS, "--test", table, "--out", folder / "m.kin"
    assert run(list(map(str, arguments))) == 0
    return folder


@pytest.fixture
def old(nearkin, _first):
    """The bytes of m.kin, a model of the first 80 birds, which lies beside new.csv."""
    shutil.copytree(_first, ".", dirs_exist_ok=True)
    return Path("m.kin").read_bytes()


def test_updating_gives_the_model_of_the_edited_file(nearkin, old, birds):
    done = nearkin(*UPDATE, "--add", "new.csv", "--forget", "bird-5", "--forget", "bird-17")
    assert (done.code, done.out) == (0, "")
    assert "Forgot 2 rows:\n" in done.err
    assert "Added 35 rows.\nSaved m.kin, which holds 113" in done.err
    assert "New among the classes" in done.err
    assert b"bird-17" in unpacked(io.BytesIO(old))
    assert b"bird-17" not in unpacked("m.kin")

    assert nearkin("update", "m.kin", "--relearn", "--out", "again.kin").code == 0
    birds.drop([5, 17]).to_csv("all.csv", index=False)
    assert nearkin("fit", "all.csv", *_OPTIONS, "--test", "all.csv", "--out", "fresh.kin").code == 0
    answers = (
        nearkin("predict", name, "all.csv", "--training", "--coverage", "0.9").frame
        for name in ("again.kin", "fresh.kin")
    )
    pd.testing.assert_frame_equal(*answers)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to do"),
        (["--add", "new.csv", "--forget", "bird-999"], "No stored row has the 'tag' 'bird-999'"),
        (["--forget", "bird-1", "--forget", "bird-1"], "more than once"),
        (["--forget", "bird-0", "--add", "old.csv"], "line 3, column 'tag': 'bird-1' already"),
        (["--add", "penguins.csv"], "has no column 'tag'"),
        (["--add", "new.csv", "--out", "new.csv"], "would overwrite an input"),
        (["--relearn", "--group", "nest"], "for the table of --add"),
    ],
)
def test_a_mistake_changes_nothing(arguments, message, nearkin, old):
    done = nearkin(*UPDATE, *arguments)
    assert done.code == 2
    assert message in done.err
    assert Path("m.kin").read_bytes() == old


def test_only_an_auto_model_is_updated(nearkin):
    save(KNeighborsRegressor(1).fit([[0], [1]], [0, 1]), "m.kin")
    assert "holds a KNeighborsRegressor" in nearkin(*UPDATE, "--relearn").err


_STALLING = """
import os, sys, time
from nearkin.cli.running import run
os.fsync = lambda file: (print("written", flush=True), time.sleep(float(sys.argv[1])))
sys.exit(run(sys.argv[2:]))
"""


def _stalling_update(seconds, *arguments):
    """A process that waits between writing the new model and putting it in place."""
    command = sys.executable, "-c", _STALLING, str(seconds), *UPDATE, *arguments
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_updates_at_once_lose_no_rows(nearkin, old, birds):
    birds[80:82].to_csv("first.csv", index=False)
    birds[82:84].to_csv("second.csv", index=False)
    with _stalling_update(2, "--add", "first.csv") as first:
        assert first.stdout.readline().strip() == b"written"
        assert nearkin(*UPDATE, "--add", "second.csv").code == 0
        first.communicate()
    assert first.returncode == 0
    assert sorted(load("m.kin").stored_rows().ids) == sorted(birds["tag"][:84])


def test_a_kill_leaves_the_old_file_whole_and_blocks_no_later_update(nearkin, old):
    with _stalling_update(60, "--add", "new.csv") as process:
        line = process.stdout.readline()
        process.kill()
    assert line.strip() == b"written"
    assert Path("m.kin").read_bytes() == old
    assert list(Path().glob(".*.part"))
    assert nearkin(*UPDATE, "--forget", "bird-17").code == 0
    assert not list(Path().glob(".*.part"))


def test_the_example_serves_a_model_and_keeps_its_file_current(examples, tmp_path):
    client = pytest.importorskip("fastapi.testclient").TestClient
    X, path = pd.DataFrame({"x": np.arange(10) / 3}), tmp_path / "m.kin"
    save(AutoRegressor(n_neighbors=1).fit(X, np.arange(10)), path)
    served = runpy.run_path(str(examples / "serve.py"))["serving"](path)
    ask, row = client(served, "http://127.0.0.1"), [{"x": 9}]
    assert ask.post("/rows", json={"rows": row, "targets": [50]}).json() == {"rows": 11}
    assert ask.post("/predict", json=row).json() == pytest.approx([50])
    assert ask.delete("/rows/10").json() == {"rows": 10}
    assert ask.post("/predict", json=row).json() == pytest.approx(load(path).predict(row))
    assert "No stored row" in ask.delete("/rows/10").json()["detail"]
    assert ask.post("/predict", json=[{"y": 1}]).status_code == 422


@pytest.mark.parametrize("ignored", [[], ["--ignore", "id"]])
def test_forgetting_takes_an_exact_name_and_shows_what_went(nearkin, ignored):
    people = pd.DataFrame({"id": range(1, 101), "age": range(500, 1500, 10), "y": range(100)})
    people.to_csv("people.csv", index=False)
    fit = ["fit", "people.csv", "--target", "y", "--k", 3, "--test", "people.csv", "--out", "m.kin"]
    assert nearkin(*fit, *ignored).code == 0
    refused = nearkin("update", "m.kin", "--forget", 17, "--out", "m.kin")
    assert (refused.code, len(load("m.kin").targets_)) == (2, 100)
    assert "fit --id COLUMN, and update --forget-row NUMBER" in refused.err
    done = nearkin("update", "m.kin", "--forget-row", 17, "--out", "m.kin")
    assert re.search(r"Forgot 1 row:\nrow +y +age *\n.*\n *17 +17 +670", done.err)

    assert nearkin(*fit, "--id", "id").code == 0
    assert nearkin("update", "m.kin", "--forget", "", "--out", "m.kin").code == 2
    done = nearkin("update", "m.kin", "--forget", 17, "--out", "m.kin")
    assert re.search(r"row +id +y +age *\n.*\n *16 +17 +16 +660", done.err)
    assert set(range(100)) - set(load("m.kin").targets_) == {16}

import io
import json
import shutil
from typing import NamedTuple

import pandas as pd
import pytest

from nearkin.cli.running import run


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def frame(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)


@pytest.fixture
def nearkin(capfd, tmp_path, monkeypatch, examples):
    """Run a command line in a fresh folder that holds penguins.csv."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(examples / "penguins.csv", tmp_path)

    def call(*arguments):
        capfd.readouterr()
        return Outcome(run(list(map(str, arguments))), *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def model(tmp_path_factory, examples):
    path = tmp_path_factory.mktemp("model") / "penguins.kin"
    table = str(examples / "penguins.csv")
    assert run(["fit", table, "--target", "species", "--test", table, "--out", str(path)]) == 0
    return path


@pytest.fixture
def penguins(examples):
    return pd.read_csv(examples / "penguins.csv")

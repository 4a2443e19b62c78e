"""The example scripts run as a user would run them. The MNIST ones get a part of the digits."""

import os
import runpy
import sys

import numpy as np
import pytest


@pytest.fixture
def run(examples, tmp_path, monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(examples)
        monkeypatch.setenv("MPLBACKEND", "agg")
        monkeypatch.setattr(sys, "argv", [script, *map(os.fspath, arguments)])
        runpy.run_path(str(examples / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("script", "figures"),
    [("mushroom.py", ["letters: 0.9975382"]), ("titanic.py", ["0.7528090", "0.7808989"])],
)
def test_published_figures(run, data, script, figures):
    printed = run(script, data)
    assert all(figure in printed for figure in figures)


@pytest.mark.parametrize(("name", "figure"), [("penguins", "0.904"), ("sine", "0.161")])
def test_plots(run, tmp_path, name, figure):
    assert figure in run(f"{name}.py")
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000


def test_mnist_scripts(run, data, tmp_path):
    with np.load(data / "mnist.npz") as digits:
        np.savez(tmp_path / "mnist.npz", X=digits["X"][:1400], y=digits["y"][:1400])
    for script, before in {
        "mnist.py": "raw pixels:",
        "mnist_pca.py": "50 components: accuracy",
    }.items():
        assert float(run(script, tmp_path).partition(before)[2].split()[0]) > 0.8
    assert (tmp_path / "mnist_pca.png").exists()

"""What only a real process shows: imports, pipes, signals and the kernel cache."""

import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

from nearkin.kernels import precompiling
from nearkin.kernels.jit.compiling import is_cached

NEARKIN = [sys.executable, "-m", "nearkin"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")


@pytest.fixture
def long_table(tmp_path, penguins):
    pd.concat([penguins] * 100).to_csv(tmp_path / "long.csv", index=False)
    return tmp_path / "long.csv"


def test_help_loads_neither_numba_nor_scikit_learn():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *NEARKIN[1:], "--help"], capture_output=True, text=True
    )
    assert "predict" in done.stdout
    assert not any(name in done.stderr for name in ("numba", "sklearn", "numpy"))


def test_standard_input(model, examples):
    table = (examples / "penguins.csv").read_bytes()
    done = subprocess.run([*NEARKIN, "predict", model, "-"], input=table, capture_output=True)
    assert len(done.stdout.splitlines()) == 345


@posix
def test_a_closed_pipe_ends_quietly(model, long_table):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*NEARKIN, "predict", model, long_table], **pipes) as process:
        assert process.stdout.readline().startswith(b"prediction")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("command", [["predict"], ["evaluate"], ["evaluate", "--json"]])
def test_a_full_disk_is_named(model, examples, command):
    with open("/dev/full", "w") as full:
        arguments = [*NEARKIN, *command, model, examples / "penguins.csv"]
        done = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr


_PAUSING = """
import os, signal, sys
from nearkin.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, getattr(signal, sys.argv.pop(1)))
os.fsync = lambda file: (print("written", flush=True), sys.stdin.read())
main()
"""


def _signalled(stop, hangup, *arguments):
    """The exit code of a command that gets a signal just before it puts its output in place."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", _PAUSING, hangup, *arguments], **pipes) as process:
        assert process.stdout.readline() == b"written\n"
        process.send_signal(getattr(signal, stop))
        assert b"Traceback" not in process.communicate()[1]
    return process.returncode


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt_leaves_no_partial_file(model, examples, tmp_path, stop):
    command = "predict", model, examples / "penguins.csv", "--out", tmp_path / "out.csv"
    assert _signalled(stop, "SIG_DFL", *command) == 128 + getattr(signal, stop)
    assert not os.listdir(tmp_path)


@posix
def test_a_hangup_leaves_no_partial_model_and_no_lock(examples, tmp_path):
    command = "similar", examples / "penguins.csv", "--save", tmp_path / "m.kin"
    assert _signalled("SIGHUP", "SIG_DFL", *command) == 128 + signal.SIGHUP
    assert not os.listdir(tmp_path)


@posix
def test_a_hangup_is_ignored_under_nohup(model, examples, tmp_path):
    command = "predict", model, examples / "penguins.csv", "--out", tmp_path / "out.csv"
    assert _signalled("SIGHUP", "SIG_IGN", *command) == 0
    assert len(pd.read_csv(tmp_path / "out.csv")) == 344


def test_cold_processes_share_one_cache_and_say_that_they_compile(model, examples, tmp_path):
    arguments = [*NEARKIN, "predict", model, examples / "penguins.csv"]
    settings = {"env": {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    settings |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    cold = [run.communicate() for run in [subprocess.Popen(arguments, **settings) for _ in "12"]]
    out, err = subprocess.Popen(arguments, **settings).communicate()
    assert cold[0][0] == cold[1][0] == out != ""
    assert "Compiling" in cold[0][1] + cold[1][1]
    assert "Compiling" not in err


@pytest.mark.usefixtures("model")
def test_precompiling_covers_what_learning_calls():
    for kernel, arguments in precompiling.ARGUMENT_TYPES.items():
        assert kernel.signatures == [arguments]
        assert is_cached(kernel, arguments)

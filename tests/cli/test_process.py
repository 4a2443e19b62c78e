"""What only a real process shows: imports, pipes, signals and the kernel cache."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from nearkin.kernels.jit.compiling import is_cached
from nearkin.kernels.learning import precompiling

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


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_partial_file(model, long_table, tmp_path, stop):
    arguments = [*NEARKIN, "predict", model, long_table, "--out", tmp_path / "out.csv"]

    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(arguments, stderr=subprocess.PIPE, preexec_fn=hear_interrupts) as process:
        while len(list(tmp_path.iterdir())) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + stop
    assert list(tmp_path.iterdir()) == [long_table]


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

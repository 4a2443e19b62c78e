"""What holds on a machine with no GPU, with or without the extra."""

import os
import subprocess
import sys

import pytest

import nearkin

NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "0"}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], env=NO_GPU, capture_output=True, text=True)


def test_a_gpu_that_is_not_there_is_refused_before_a_table_is_read():
    done = python("-m", "nearkin", "similar", "absent.csv", "--device", "cuda")
    assert done.returncode == 2
    assert done.stderr.startswith("Error: ")
    assert "PyTorch finds none" in done.stderr or "'gpu' extra" in done.stderr


def test_the_cpu_needs_no_pytorch_and_opens_a_pickle_meant_for_a_gpu():
    script = """
import pickle, sys, numpy, nearkin
model = nearkin.NearestNeighbors().fit(numpy.eye(9))
model.set_params(device="cuda").model_
pickle.loads(pickle.dumps(model)).set_params(device="cpu").kneighbors()
print({"torch", "triton"} & set(sys.modules))
"""
    assert python("-c", script).stdout == "set()\n"


@pytest.mark.parametrize("kind", ["NearestNeighbors", "AutoNeighbors", "AutoImputer"])
@pytest.mark.parametrize("device", ["gpu", "cuda:", None, 0])
def test_an_unknown_device_is_named(kind, device):
    with pytest.raises(nearkin.InputError, match="device must be 'cpu', 'cuda'"):
        getattr(nearkin, kind)(device=device).fit([[0], [1]])

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("NEARKIN_EXAMPLES", "30")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="cuda runs tests/search on the GPU engine")


@pytest.fixture(scope="session")
def gpu():
    """Makes device="cuda" work: on a GPU or, where there is none, in Triton's interpreter."""
    if not all(map(find_spec, ("torch", "triton"))):
        pytest.skip('needs the gpu extra: pip install ".[gpu]"')
    import torch

    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            patch.setenv("TRITON_INTERPRET", "1")
        yield import_module("nearkin.search.gpu.card").card_for("cuda")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame_of(request):
    """Makes a frame of each library in turn, from a dict of lists."""
    library = import_module(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes as a file."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save

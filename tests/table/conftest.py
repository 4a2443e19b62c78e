import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame_of(request):
    """Makes a frame of each library in turn, from a dict of lists."""
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[request.param]


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes as a file."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save

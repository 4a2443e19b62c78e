import pytest

from nearkin.io import arrow, files
from nearkin.io.csv import delimited


@pytest.fixture
def rows_of():
    """Turns a frame into a list of its names and rows, with None for a gap."""

    def rows(frame):
        return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]

    return rows


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "_BATCH_BYTES", 8000)
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 301)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 501)
    monkeypatch.setattr(arrow, "_BLOCK_CELLS", 500)

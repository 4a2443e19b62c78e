import dataclasses

import pytest

from nearkin.kernels.jit import processor
from nearkin.search import Index, devices
from nearkin.search.engines import choice, tree
from nearkin.search.engines import scan as engines
from nearkin.search.engines.scan import Scan
from nearkin.search.engines.tree import FlatTree, TiledTree, Tree
from nearkin.search.filters import integers as rounding
from nearkin.search.filters.integers import ByteFilter, ShortFilter
from nearkin.search.filters.sums import SumFilter

SIZES = {
    (module, name): (small, getattr(module, name))
    for module, name, small in [
        (engines, "_OPENING_ROWS", 64),
        (rounding, "_RUN_COLUMNS", 8),
        (tree, "_SMALLEST_SHARED_CELL", 100),
        (tree, "_WAITING_ROWS", 200),
        (TiledTree, "leaf_rows", 64),
    ]
}


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """With `--device cuda`, every index is on the GPU, however narrow.

    Each choice of `engine` then stands for a way to hold the rows there.
    """
    if request.config.getoption("device") == "cpu" or request.node.get_closest_marker("cpu_only"):
        return
    request.getfixturevalue("gpu")
    monkeypatch.setattr(Index.__init__, "__defaults__", (*Index.__init__.__defaults__[:-1], "cuda"))
    monkeypatch.setattr(devices, "_TREE_COLUMNS", 0)
    if "engine" in request.fixturenames:
        way = {"int8": "in_parts", "int16": "card_full", "tree": "small_batches"}
        if fixture := way.get(request.getfixturevalue("engine")):
            request.getfixturevalue(fixture)


@pytest.fixture
def in_parts(gpu, monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.engine._PART_ROWS", 260)


@pytest.fixture
def card_full(gpu, in_parts, monkeypatch):
    """No part may stay on the card."""
    monkeypatch.setattr("nearkin.search.gpu.engine.Part.may_stay", lambda part: False)


@pytest.fixture
def small_batches(gpu, monkeypatch):
    monkeypatch.setattr("nearkin.search.gpu.engine._BATCH_QUERIES", 7)


@pytest.fixture(params=["float32", "int8", "int16", "tree"])
def engine(request, monkeypatch):
    """Force one engine wherever it can serve, however few the rows.

    "int16 tree" and "int8 tree" can be asked for too.
    For most k the blocks shrink too, so that a small table takes the paths of a large, wide one.
    """
    choose = choice.Chooser._choose

    def forced(self, asked):
        shrunk = asked.k not in (2, 150)
        for (module, name), (small, usual) in SIZES.items():
            monkeypatch.setattr(module, name, small if shrunk else usual)
        if not self.geometry.terms:
            return choose(self, asked)
        if request.param == "tree":
            return Tree(self._floats, None), "forced"
        if request.param == "int8 tree" and TiledTree.serves(self.geometry):
            monkeypatch.setattr(rounding, "_RUN_COLUMNS", SIZES[rounding, "_RUN_COLUMNS"][1])
            return TiledTree(self._floats, None), "forced"
        summed = SumFilter.serves(self.geometry)
        if request.param == "int16 tree" and summed:
            return FlatTree(self._floats, None), "forced"
        kind = {"int8": ByteFilter, "int16": SumFilter if summed else ShortFilter}.get(
            request.param
        )
        if kind and kind.serves(self.geometry):
            return Scan(kind(self.geometry, self.points), None), "forced"
        if kind:
            return choose(self, asked)  # bits, for binary rows
        return self._float_scan(asked), "forced"

    monkeypatch.setattr(choice.Chooser, "_choose", forced)
    return request.param


@pytest.fixture
def pretend(monkeypatch):
    """Generate the tiles as for another processor, in code that this one can still run."""
    real = processor.host()

    @dataclasses.dataclass(frozen=True)
    class Pretend(processor.Processor):
        claims: tuple = ()

        def has(self, feature):
            return feature in self.claims

    def switch(vector_bits, registers, claims=()):
        fake = Pretend(real.triple, real.name, real.features, vector_bits, registers, claims)
        monkeypatch.setattr(processor, "host", lambda: fake)

    return switch

import dataclasses

import pytest

from nearkin.kernels import processor
from nearkin.search import choice
from nearkin.search.engines import Scan
from nearkin.search.filters import ByteFilter


@pytest.fixture(params=["float32", "int8", "tree"])
def engine(request, monkeypatch):
    """Force one engine wherever it can serve, however few the rows."""
    choose = choice.Chooser._choose

    def forced(self, asked):
        if not self.geometry.terms:
            return choose(self, asked)
        if request.param == "tree":
            return self._tree(self.points), "forced"
        if request.param == "int8" and ByteFilter.serves(self.geometry):
            return Scan(ByteFilter(self.geometry, self.points), None), "forced"
        if request.param == "int8":
            return choose(self, asked)  # bits, for binary rows
        return self._float_scan(1), "forced"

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

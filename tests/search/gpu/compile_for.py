"""Compile the kernels for a card that need not be there, as a search would launch them.

Run as `python compile_for.py CAPABILITY SHARED_BYTES`. It prints a line of JSON for each kernel.
"""

import json
import sys
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from nearkin.search import fit_metric
from nearkin.search.geometry import geometry_of
from nearkin.search.gpu import shortlists
from nearkin.search.gpu.card import InterpretedCard
from nearkin.search.gpu.engine import GpuScan
from nearkin.search.metric import GOWER_COLUMNS


class OnlyCompiled:
    def __init__(self, kernel):
        self.kernel = kernel

    def __getitem__(self, grid):
        def launch(*args, **options):
            compiled = self.kernel.warmup(*args, grid=grid, **options)
            made = {"shared": compiled.metadata.shared, "bytes": len(compiled.asm["cubin"])}
            print(json.dumps({**options, **made, "tensor_cores": "mma" in compiled.asm["ptx"]}))

        return launch


def main(capability, shared_bytes):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
        )
    )
    for name in ("place_words", "least_scores", "list_rows"):
        setattr(shortlists, name, OnlyCompiled(getattr(shortlists, name)))
    card = InterpretedCard()
    card.shared_bytes = shared_bytes
    for name, width, length in [
        ("euclidean", 9, 1),
        ("euclidean", 64, 50),
        ("euclidean", 128, 1),
        ("euclidean", 128, 50),
        ("euclidean", 300, 50),
        ("manhattan", 9, 1),
        ("gower", 9, 1),
    ]:
        X = np.random.default_rng(0).normal(size=(300, width))
        params = {"columns": GOWER_COLUMNS * 3} if name == "gower" else {}
        (part,) = GpuScan(geometry_of(fit_metric(name, X, **params)), X, card).parts
        with part.on_card(1) as rows:
            words = part.form.filter.packed(np.arange(5, dtype=np.int32))
            rows.shortlists(torch.from_numpy(words), shortlists.Plan.of(length, len(X)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

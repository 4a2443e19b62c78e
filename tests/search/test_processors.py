"""The tiles at every vector width, and the instructions that they become on each processor."""

import inspect
import os
import platform
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

from nearkin.kernels.codegen import steps
from nearkin.kernels.codegen.norms import Gower, Norm, norm_code
from nearkin.kernels.codegen.placing import Placement, placing_code
from nearkin.kernels.codegen.tiles import box_code, tile_code
from nearkin.kernels.codegen.tree_tiles import tree_code
from nearkin.kernels.jit import processor
from nearkin.kernels.jit.processor import Processor

from search_cases import case, check_search

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
AVX2 = "+sse2,+ssse3,+avx,+avx2,+fma"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"

pytestmark = pytest.mark.cpu_only


def check_several(metrics):
    for metric in metrics:
        for seed, shape in enumerate(["normal", "binary", "heavy", "grid", "normal", "bytes"], 20):
            X, Q, params = case(metric, seed, shape)
            check_search(X, Q, metric, params, seed)


@pytest.mark.parametrize("engine", ["float32", "int8", "tree", "int8 tree"], indirect=True)
@pytest.mark.parametrize(("bits", "registers"), [(512, 32), (256, 16), (128, 32), (128, 16)])
def test_every_width_with_portable_steps(engine, pretend, bits, registers):
    pretend(bits, registers)
    check_several(["euclidean", "manhattan", "gower", "hamming", "jaccard"])


@pytest.mark.parametrize("engine", ["int16", "int16 tree"], indirect=True)
@pytest.mark.parametrize(("bits", "registers"), [(512, 32), (256, 16), (128, 32)])
def test_sums_at_every_width(engine, pretend, bits, registers):
    pretend(bits, registers)
    check_several(["manhattan", "gower"])


def four_byte_products(b, total, q, x, _):
    """What VNNI's and ARM's dot product instructions compute, spelled out."""
    for shift in (24, 16, 8, 0):
        row = b.lshr(b.shl(x, b.like(x, shift)), b.like(x, 24))
        query = b.ashr(b.shl(q, b.like(x, shift)), b.like(x, 24))
        total = b.add(total, b.mul(row, query))
    return total


@pytest.mark.parametrize("engine", ["int8", "int8 tree"], indirect=True)
@pytest.mark.parametrize(("bits", "feature"), [(512, "avx512vnni"), (128, "dotprod")])
def test_the_layout_for_dot_product_instructions(engine, pretend, monkeypatch, bits, feature):
    monkeypatch.setitem(steps.TERMS, "vnni_products", four_byte_products)
    monkeypatch.setitem(steps.TERMS, "arm_products", four_byte_products)
    pretend(bits, 32, (feature,))
    check_several(["euclidean", "cosine"])


@pytest.mark.parametrize(
    ("triple", "features", "floats", "products", "differences"),
    [
        (X86, f"{AVX512},+avx512vnni", "ps\t%zmm", "vpdpbusd\t%zmm", "vpsadbw\t%zmm"),
        (X86, AVX512, "ps\t%zmm", "vpmaddubsw\t%zmm", "vpsadbw\t%zmm"),
        (X86, f"{AVX2},+avxvnni", "ps\t%ymm", "vpdpbusd\t%ymm", "vpsadbw\t%ymm"),
        (X86, AVX2, "ps\t%ymm", "vpmaddubsw\t%ymm", "vpsadbw\t%ymm"),
        (ARM, "+neon,+dotprod", "fmla\tv", "sdot\tv", None),
        (ARM, "+neon", "fmla\tv", "mla\tv", None),
    ],
)
def test_each_processor_gets_its_own_instructions(triple, features, floats, products, differences):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = Processor.described(triple, "generic" if triple == ARM else "x86-64", features)

    def compiled(emit, *settings):
        return target.machine().emit_assembly(target.module(inspect.unwrap(emit), *settings))

    def assembly(step):
        return compiled(tile_code, step, step.tile(target)[0])

    assert floats in assembly(steps.TileStep(("squared", "power", "mismatch")))
    assert products in assembly(steps.byte_step(target, squared=True))
    assert products in assembly(replace(steps.byte_step(target, squared=True), staged=True))
    assert floats in compiled(tree_code, steps.TileStep(("squared", "mismatch")), 0)
    assert "sqrt" in compiled(
        norm_code, Norm(squared=True, rooted=True, scaled=True), np.dtype("uint8")
    )
    assert "div" in compiled(norm_code, Gower(divided=True, squared=True), np.dtype("float32"))
    sums = steps.TileStep(("short_absolute_if_known", "short_mismatch_if_known"), 2, floating=False)
    assert "abs" in assembly(sums) or "abd" in assembly(sums)
    assert "max" in compiled(box_code, sums)
    assert "place" in compiled(placing_code, Placement(0.0, 255.0, False, True), np.dtype("uint8"))
    if triple == X86:
        assert re.search("vpmaddwd|vpdpwssd", assembly(replace(steps.SHORT_STEP, staged=True)))
        assert differences in assembly(steps.byte_step(target, squared=False))
    assert "sift" in assembly(steps.TileStep(("differing_bits",), 8, floating=False, jaccard=True))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="narrows an x86 processor")
def test_numba_settings_narrow_the_whole_search():
    script = """
import numpy as np
from nearkin.kernels.jit.processor import host
from search_cases import check_search
rows = np.random.default_rng(0).normal(size=(20_060, 40))
print(host().vector_bits, check_search(rows[60:], rows[:60], "euclidean", {}, 1).choice.engine)
"""
    settings = {"NUMBA_CPU_NAME": "core2", "NUMBA_CPU_FEATURES": "+sse2,+ssse3"}
    env = {**os.environ, **settings, "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.split(maxsplit=1) == ["128", "int8 scan\n"], done.stderr


@pytest.mark.parametrize(
    ("features", "extensions", "term"),
    [
        ("+neon,+fp-armv8", {"baseline": ["ASIMD"], "found": ["ASIMDDP"]}, "arm_products"),
        ("", {"baseline": ["ASIMD", "ASIMDDP"]}, "arm_products"),
        ("+neon", {"baseline": ["ASIMD"], "not found": ["ASIMDDP"]}, "portable_products"),
    ],
)
def test_arms_dot_product_is_found_though_llvm_omits_it(monkeypatch, features, extensions, term):
    codegen = processor.cpu_target.target_context.codegen()
    monkeypatch.setattr(codegen, "magic_tuple", lambda: (ARM, "generic", features))
    monkeypatch.setattr(processor.config, "CPU_FEATURES", None)
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": extensions})
    assert steps.byte_step(processor.host.__wrapped__(), squared=True).terms == (term,)


def test_the_rough_power_never_exceeds_its_bound():
    apart = np.exp2(np.random.default_rng(0).uniform(-60, 60, 200_000)).astype(np.float32)
    for p in np.float32([0.1, 0.5, 1.5, 4, 11.9]):
        one = np.float32(127 << 23)
        raised = ((apart.view(np.int32).astype(np.float32) - one) * p + one).clip(
            27 << 23, 227 << 23
        )
        rough = raised.astype(np.int32).view(np.float32)
        assert (rough <= 1.07 * apart.astype(float) ** float(p) + 2.0**-100).all()

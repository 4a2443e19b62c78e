"""What the processor can do, and how LLVM IR becomes code that runs on it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, wraps

import numpy as np
from llvmlite import binding, ir
from numba import config
from numba.core.registry import cpu_target

from nearkin.kernels.jit.compiling import cached_bytes

_ARM = "aarch64", "arm64"


@dataclass(frozen=True)
class Processor:
    """The target that code is generated for: its names in LLVM, and its vector registers."""

    triple: str
    name: str
    features: str
    vector_bits: int
    registers: int

    @classmethod
    def described(cls, triple: str, name: str, features: str) -> "Processor":
        flags = features.split(",")
        bits = 512 if "+avx512bw" in flags else 256 if "+avx2" in flags else 128
        roomy = bits == 512 or triple.startswith(_ARM)
        return cls(triple, name, features, bits, 32 if roomy else 16)

    def has(self, feature: str) -> bool:
        implied = feature in ("sse2", "ssse3") and self.vector_bits > 128
        return implied or f",+{feature}," in f",{self.features},"

    def module(self, emit: Callable[..., None], *settings: object) -> binding.ModuleRef:
        module = ir.Module()
        module.triple = self.triple
        emit(module, self, *settings)
        parsed = binding.parse_assembly(str(module))
        parsed.verify()
        return parsed

    def machine(self) -> binding.TargetMachine:
        target = binding.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=3, jit=True)


@cache
def host() -> Processor:
    """The processor that Numba compiles for, so `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` apply."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    # LLVM leaves ARM's dot product out of the host's features. NumPy asks the system for it.
    if triple.startswith(_ARM) and config.CPU_FEATURES is None:  # type: ignore[attr-defined]
        extensions = np.show_config(mode="dicts")["SIMD Extensions"]
        if "ASIMDDP" in [*extensions.get("baseline", ()), *extensions.get("found", ())]:
            features = f"{features},+dotprod".lstrip(",")
    return Processor.described(triple, name, features)


_engines: list[binding.ExecutionEngine] = []  # kept alive, since only addresses are handed out
_loading = threading.Lock()


def generated(*names: str) -> Callable[[Callable[..., None]], Callable[..., tuple[int, ...]]]:
    """Compile what `emit(module, processor, *settings)` writes, once for each choice of those.

    Called without the module, the decorated function gives the addresses of the named functions.
    """

    def decorate(emit: Callable[..., None]) -> Callable[..., tuple[int, ...]]:
        return cache(wraps(emit)(partial(_addresses, emit, names)))

    return decorate


def _addresses(
    emit: Callable[..., None], names: tuple[str, ...], processor: Processor, *settings: object
) -> tuple[int, ...]:
    def compile_object() -> bytes:
        return processor.machine().emit_object(processor.module(emit, *settings))

    with _loading:
        code = cached_bytes(emit.__module__, (emit.__name__, processor, *settings), compile_object)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), processor.machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return tuple(map(engine.get_function_address, names))

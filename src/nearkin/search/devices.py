"""Where a search runs: on the CPU, or on a GPU. PyTorch is imported only for the second."""

import re
from types import ModuleType
from typing import TYPE_CHECKING, Any

from nearkin.core.errors import InputError, import_extra
from nearkin.search.engines.choice import Chooser
from nearkin.search.filters.floats import BitFilter

if TYPE_CHECKING:
    from nearkin.search.gpu.engine import GpuScan

_TERMS = {"absolute", "absolute_if_known", "squared", "squared_if_known", "mismatch"}
_TREE_COLUMNS = 3


def check_device_name(device: Any) -> None:
    if device != "cpu" and not (isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device)):
        raise InputError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}.")


def check_device(device: Any) -> None:
    """Refuse a device that this machine does not have."""
    if device != "cpu":
        check_device_name(device)
        _cards().card_for(device)


def card_count() -> int:
    """How many GPUs this process sees."""
    return _cards().card_count()


def _cards() -> ModuleType:
    for module in ("torch", "triton"):
        import_extra(module, "gpu")
    from nearkin.search.gpu import card

    return card


def why_on_cpu(chooser: Any) -> str | None:
    """Why a GPU does not take the rows of this chooser, or None if it does."""
    if not isinstance(chooser, Chooser):
        return "a GPU takes only exact searches of dense rows, under the usual metrics"
    terms = chooser.geometry.terms
    if chooser.algorithm in ("kd_tree", "ball_tree"):
        return "a GPU has no tree"
    if not terms.keys() <= _TERMS:
        return "a GPU has no kernel for this metric"
    if BitFilter.serves(chooser.geometry, chooser.points):
        return "a GPU has no kernel for bits"
    if chooser.algorithm == "auto" and sum(map(len, terms.values())) <= _TREE_COLUMNS:
        return "a tree is as fast as a GPU in so few columns"
    return None


def gpu_scan(chooser: Chooser, device: str) -> "GpuScan":
    """The chooser's rows on a GPU, where they stay for as long as it lives."""
    if device not in chooser.on_gpus:
        check_device(device)
        from nearkin.search.gpu.engine import GpuScan

        card = _cards().card_for(device)
        chooser.on_gpus[device] = GpuScan(chooser.geometry, chooser.points, card)
    return chooser.on_gpus[device]

"""One GPU: its memory, and a queue of work that threads take turns to add to."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
import triton

from nearkin.core.errors import InputError


class Card:
    """A CUDA device. All work goes on one stream, so each turn reuses the last one's memory."""

    def __init__(self, number: int) -> None:
        self.device = torch.device("cuda", number)
        properties = torch.cuda.get_device_properties(self.device)
        self.name: str = properties.name
        self.shared_bytes: int = properties.shared_memory_per_block_optin
        self._stream = torch.cuda.Stream(self.device)
        self._lock = threading.Lock()

    def free_bytes(self) -> int:
        """The memory that is free, with what PyTorch holds but does not use."""
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + idle

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        """Queue work on the card. After the block, the function given waits for it to finish."""
        finished = torch.cuda.Event()
        with self._lock, torch.cuda.device(self.device), torch.cuda.stream(self._stream):
            yield finished.synchronize
            finished.record()

    def staged(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """Main memory that the card can copy to and from by itself."""
        with torch.cuda.device(self.device):
            return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)


class InterpretedCard(Card):
    """The CPU in a card's place, for running the kernels in Triton's interpreter."""

    def __init__(self) -> None:
        self.device, self.name = torch.device("cpu"), "Triton's interpreter"
        self.shared_bytes = 227 << 10
        self._lock = threading.Lock()

    def free_bytes(self) -> int:
        return 8 << 30

    @contextmanager
    def turn(self) -> Iterator[Callable[[], None]]:
        with self._lock:
            yield lambda: None

    def staged(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype)


def card_count() -> int:
    return 1 if triton.knobs.runtime.interpret else torch.cuda.device_count()


@cache
def card_for(device: str) -> Card:
    """The card that "cuda" or "cuda:1" names, if it is there and recent enough."""
    number, count = int(device.partition(":")[2] or 0), card_count()
    if number >= count:
        found = f"only {count}, numbered from 0" if count else "none"
        found += "" if count or torch.version.cuda else ", as it was built without CUDA"
        raise InputError(
            f"The search was to run on {device!r}, an NVIDIA GPU, but PyTorch finds {found}.",
            remedy="device",
        )
    if triton.knobs.runtime.interpret:
        return InterpretedCard()
    if torch.cuda.get_device_capability(number) < (7, 5):
        raise InputError(
            f"The {torch.cuda.get_device_name(number)} is too old for this search, which needs "
            "compute capability 7.5, as a T4 has.",
            remedy="device",
        )
    return Card(number)

"""Give each of a machine's workers a GPU of its own."""

import os
import socket
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from dask.distributed import get_client, get_worker

from nearkin.search.devices import card_count


class Hardware(NamedTuple):
    """What shards are searched on. `turns` numbers the workers that see the same GPUs, from 0."""

    n_jobs: int | None
    device: str
    turns: dict[str, int]

    def own_device(self) -> str:
        """The device for the worker that asks."""
        if self.turns:
            count = max(1, card_count())
            with suppress(ValueError):  # a task may also be computed outside the cluster
                return f"cuda:{self.turns.get(get_worker().address, 0) % count}"
        return self.device


def worker_turns(device: str) -> dict[str, int]:
    """Each worker's number among those that would otherwise all take the same first GPU.

    Dask-CUDA shows each worker its own GPU first, so there all get 0.
    """
    if device != "cuda":
        return {}
    try:
        client = get_client()
    except ValueError:  # no cluster, so the tasks run in this process
        return {}
    turns: dict[str, int] = {}
    seen: Counter[tuple[str, str | None]] = Counter()
    for address, view in sorted(client.run(_view).items()):
        turns[address] = seen[view]
        seen[view] += 1
    return turns


def _view() -> tuple[str, str | None]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")

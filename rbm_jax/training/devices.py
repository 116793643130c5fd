"""Shares independent pieces of work among the devices of all hosts."""

import concurrent.futures
import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import psutil
from jaxtyping import PyTree

Item = TypeVar("Item")
Output = TypeVar("Output")


def balance(costs: Sequence[float], num_bins: int) -> list[int]:
    """Returns a bin for each cost: the dearest first, each into the emptiest bin."""
    loads, bins = np.zeros(num_bins), [0] * len(costs)
    for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
        bins[item] = int(loads.argmin())
        loads[bins[item]] += costs[item]
    return bins


def is_local(device: Any) -> bool:
    return device.process_index == jax.process_index()


def put(tree: PyTree, sharding: jax.sharding.Sharding) -> PyTree:
    """Places host arrays, of which every process holds the same copy."""
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda leaf: jax.make_array_from_callback(np.shape(leaf), sharding, np.asarray(leaf).__getitem__),
        tree,
    )


def num_workers() -> int:
    """One small model cannot keep a CPU's cores busy, so several run at once."""
    if jax.default_backend() != "cpu":
        return jax.local_device_count()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # One more than the cores, so that an odd piece does not run alone at the end.
    return max(cores + 1, jax.local_device_count())


def in_threads(function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    """Maps in worker threads, which leaves the calling thread free to answer Ctrl-C."""
    pool = concurrent.futures.ThreadPoolExecutor(num_workers())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def from_every_host(value: Item) -> list[Item]:
    """Returns each process's `value`, in process order. Every process must call it."""
    if jax.process_count() == 1:
        return [value]
    from jax.experimental.multihost_utils import process_allgather

    message = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(process_allgather(np.int32(len(message))).max())
    return [pickle.loads(row.tobytes()) for row in process_allgather(np.pad(message, (0, longest - len(message))))]


def merge_hosts(local: dict[int, Output]) -> list[Output]:
    """Joins the processes' shares of one numbered list."""
    merged = {number: value for share in from_every_host(local) for number, value in share.items()}
    return [merged[number] for number in sorted(merged)]


def spread(function: Callable[[Item, Any], Output], items: Sequence[Item], costs: Sequence[float]) -> list[Output]:
    """Returns `function(item, device)` for every item, on every process, having shared out the work."""
    devices = [jax.devices()[number] for number in balance(costs, jax.device_count())]
    mine = [number for number, device in enumerate(devices) if is_local(device)]

    def run(number: int) -> Output:
        # Naming the usual default would compile again what ran outside this function.
        with jax.default_device(None if devices[number] == jax.local_devices()[0] else devices[number]):
            return function(items[number], devices[number])

    return merge_hosts(dict(zip(mine, in_threads(run, mine), strict=True)))


def once(function: Callable[[Any], Output]) -> Output:
    """Returns `function(device)` on every process, having run it on one."""
    return spread(lambda _, device: function(device), [None], [1])[0]


def device_memory() -> int:
    """Returns the bytes of the smallest device. CPU devices share their host's, or its container's."""
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if memory is None:
        memory = psutil.virtual_memory().total
        container = Path("/sys/fs/cgroup/memory.max")
        if container.exists() and (limit := container.read_text().strip()).isdigit():
            memory = min(memory, int(limit))
        memory //= jax.local_device_count()
    return min(from_every_host(memory))

"""Shares independent pieces of work among the devices of all hosts."""

import concurrent.futures
import contextlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import psutil
from jax._src import xla_bridge
from jaxtyping import PyTree

from rbm_jax.errors import Error
from rbm_jax.packing import pack, unpack

Item = TypeVar("Item")
Output = TypeVar("Output")

_BYTES_AT_ONCE = 1 << 26
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _lost_xla_threads() -> bool:
    """Tells a fork that came before this import. Counting threads would not, since imports start their own."""
    if not (xla_bridge._backends and multiprocessing.parent_process()):
        return False
    names = []
    for path in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # The thread has ended.
            names.append(path.read_bytes())
    return multiprocessing.get_start_method() == "fork" and bool(names) and not any(b"XLA" in name for name in names)


_forked = _lost_xla_threads()


def _note_fork() -> None:
    global _forked
    _forked = bool(xla_bridge._backends)  # Its accessor takes a lock, which a lost thread may hold.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_if_forked() -> None:
    if _forked:
        raise Error(
            "This process was forked after JAX had started, and JAX would hang in it. Start workers with spawn: "
            'multiprocessing.get_context("spawn").'
        )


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


def _gather_bytes(message: np.ndarray) -> list[np.ndarray]:
    """Sends a piece at a time, and the length as bytes, because JAX's integers have 32 bits."""
    from jax.experimental.multihost_utils import process_allgather

    lengths = np.array(process_allgather(np.array([len(message)], "<i8").view(np.uint8))).view("<i8").ravel()
    received, longest = [np.empty(length, np.uint8) for length in lengths], int(lengths.max())
    size = min(_BYTES_AT_ONCE, 1 << max(12, longest.bit_length()))  # Each size compiles, so there are few.
    for start in range(0, longest, size):
        piece = message[start : start + size]
        for whole, row in zip(received, process_allgather(np.pad(piece, (0, size - len(piece)))), strict=True):
            whole[start : start + size] = row[: max(0, len(whole) - start)]
    return received


def from_every_host(value: Item) -> list[Item]:
    """Returns each process's `value`, a tree that `pack` takes, in process order. Every process must call it."""
    if jax.process_count() == 1:
        return [value]
    text, buffer = pack(value)
    head = np.frombuffer(len(text).to_bytes(8, "little") + text.encode(), np.uint8)
    values = []
    for message in _gather_bytes(np.concatenate([head, buffer])):
        end = 8 + int.from_bytes(message[:8].tobytes(), "little")
        values.append(unpack(message[8:end].tobytes().decode(), message[end:]))
    return values


def on_first_host(function: Callable[[], Output]) -> Output:
    """Runs `function` on process 0 while the others wait. All of them return its result, or raise its `Error`."""
    if jax.process_count() == 1:
        return function()
    outcome: Any = None, None
    if jax.process_index() == 0:
        try:
            outcome = function(), None
        except (Error, OSError) as error:
            outcome = None, str(error)
    value, problem = from_every_host(outcome)[0]
    if problem is not None:
        raise Error(problem)
    return value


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


def _cgroup_limits() -> list[int]:
    """Returns the memory limits of this process's control groups and of those above them, in either layout."""
    limits = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own, name = Path(group.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            files = (_CGROUPS / controllers / folder / name for folder in (own, *own.parents))
            limits += [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(limit) for limit in limits if limit.isdigit()]


def device_memory() -> int:
    """Returns the bytes of the smallest device. CPU devices share their host's, or its container's."""
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if memory is None:
        memory = min([psutil.virtual_memory().total, *_cgroup_limits()]) // jax.local_device_count()
    return min(from_every_host(memory))

"""Members on their devices, laid out for speed. No layout changes a member's random draws."""

import collections
import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec, SingleDeviceSharding

from rbm_jax.maths import padding
from rbm_jax.maths.rows import Rows
from rbm_jax.settings import check_settings, setting
from rbm_jax.training import devices
from rbm_jax.training.epoch import Block, run_block
from rbm_jax.training.feed import Feed
from rbm_jax.training.member import Member
from rbm_jax.training.optimizer import UpdateSettings
from rbm_jax.training.protocol import DataSummary, Model


@dataclasses.dataclass(frozen=True)
class ExecutionSettings:
    """How a run uses the hardware. These change its results only by rounding."""

    layout: str = setting(
        "auto",
        "vmap trains models of one capacity as a stack, and serial trains each alone in a thread. "
        "auto is serial on a CPU and vmap elsewhere.",
        choices=("auto", "vmap", "serial"),
    )
    data_parallel: bool = setting(False, "Split every batch over all devices, for one large model.")
    memory_gb: float | None = setting(
        None, "The memory to plan for on each device. By default, 60% of what it has.", above=0
    )

    def __post_init__(self) -> None:
        check_settings(self)


def step_cost(width: int) -> int:
    """Returns the relative cost of an update. The visible side costs about as much as 16 units."""
    return padding.capacity_for(width) + 16


@contextlib.contextmanager
def _older_partitioner() -> Iterator[None]:
    """In jax 0.10.2, Shardy fails on the high-word multiply in the CPU's Philox generator. GSPMD does not."""
    option = "jax_use_shardy_partitioner"
    was_on = jax.default_backend() == "cpu" and jax.config.values.get(option)
    if was_on:
        jax.config.update(option, False)
    try:
        yield
    finally:
        if was_on:
            jax.config.update(option, True)


@dataclasses.dataclass(frozen=True)
class _Group:
    numbers: list[int]
    sharding: jax.sharding.Sharding


class Population:
    def __init__(self, members: Sequence[Member], execution: ExecutionSettings) -> None:
        layout = execution.layout
        self._stacked = layout == "vmap" or (layout == "auto" and jax.default_backend() != "cpu")
        self._batch_sharding = None
        costs = [step_cost(member.width) for member in members]
        shardings: list[Any]
        if execution.data_parallel:
            mesh = jax.make_mesh((jax.device_count(),), ("rows",), (AxisType.Auto,))
            self._batch_sharding = NamedSharding(mesh, PartitionSpec("rows"))
            shardings = [NamedSharding(mesh, PartitionSpec())] * len(members)
        else:
            bins = devices.balance(costs, jax.device_count())
            shardings = [SingleDeviceSharding(jax.devices()[number]) for number in bins]
        #: The cost of one step, by device id.
        self.loads: collections.Counter[int] = collections.Counter()
        grouped = collections.defaultdict(list)
        for number in sorted(range(len(members)), key=lambda number: -costs[number]):
            sharding = shardings[number]
            self.loads.update({device.id: costs[number] for device in sharding.device_set})
            if any(devices.is_local(device) for device in sharding.device_set):
                shapes = tuple(leaf.shape for leaf in jax.tree.leaves(members[number]))
                grouped[sharding, shapes if self._stacked else number].append(number)
        self._groups = [_Group(numbers, sharding) for (sharding, _), numbers in grouped.items()]
        self._states = [
            devices.put(self._stack([members[number] for number in group.numbers]), group.sharding)
            for group in self._groups
        ]

    def _stack(self, members: list[Member]) -> Member:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *members) if self._stacked else members[0]

    def advance(
        self, model: Model, update: UpdateSettings, data: DataSummary, feed: Feed, rows: Rows, block: Block
    ) -> tuple["Population", list[bool]]:
        """Runs a block whose index holds positions in `rows`. Also returns which members are sound."""
        placed = {}
        for sharding in dict.fromkeys(group.sharding for group in self._groups):
            source, index = feed.place(rows, block.index, sharding)
            placed[sharding] = source, *devices.put((block.replace(index=index), data), sharding)

        def run(number: int) -> tuple[Member, np.ndarray]:
            inputs = placed[self._groups[number].sharding]
            states, sound = run_block(model, update, self._states[number], *inputs, self._stacked, self._batch_sharding)
            return states, np.atleast_1d(sound)

        numbers = range(len(self._groups))
        if self._batch_sharding:
            with _older_partitioner():  # Work that spans devices must start in one order on all of them.
                results = [run(number) for number in numbers]
        else:
            results = devices.in_threads(run, numbers)
        advanced = copy.copy(self)
        advanced._states = [states for states, _ in results]
        return advanced, self._merge([[bool(one) for one in sound] for _, sound in results])

    def members(self) -> list[Member]:
        """Returns every member, on every host."""

        def unstack(states: Member, count: int) -> list[Member]:
            leaves, tree = jax.tree.flatten(jax.device_get(states))
            return [
                jax.tree.unflatten(tree, [leaf[n] if self._stacked else leaf for leaf in leaves]) for n in range(count)
            ]

        pairs = zip(self._states, self._groups, strict=True)
        return self._merge([unstack(states, len(group.numbers)) for states, group in pairs])

    def _merge(self, by_group: list[list[Any]]) -> list[Any]:
        numbers = [number for group in self._groups for number in group.numbers]
        values = [value for group in by_group for value in group]
        return devices.merge_hosts(dict(zip(numbers, values, strict=True)))

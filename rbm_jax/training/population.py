"""Stacks of members on their devices. No layout changes a member's random draws."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rbm_jax.training import devices, kernels
from rbm_jax.training.batches import Minibatches
from rbm_jax.training.feed import put
from rbm_jax.training.kernels import Member
from rbm_jax.training.optimizer import Hyper
from rbm_jax.training.planner import Stack
from rbm_jax.training.protocol import Model

# On a CPU the cores are busy with other models, so splitting a step's element-wise loops among them only costs.
_CPU_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner", "xla_cpu_prefer_vector_width": 512}


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=_CPU_OPTIONS)
def fit_stack(
    model: Model, by_rows: NamedSharding | None, members: Member, hyper: Hyper, rows: Minibatches, steps: Any
) -> tuple[Member, kernels.Info]:
    """Trains one member or a stack of them. `by_rows` splits every batch over devices."""
    if by_rows is not None:
        rows = rows.replace(index=jax.lax.with_sharding_constraint(rows.index, by_rows))

    def fit(member: Member, hyper: Hyper) -> tuple[Member, kernels.Info]:
        return kernels.fit(model, member, rows, hyper, steps)

    return (jax.vmap(fit) if members.width.ndim else fit)(members, hyper)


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
class Population:
    """This host's stacks. `places` holds a device for each or, if `by_rows` is set, a sharding over all of them."""

    stacks: list[Stack]
    places: list[Any]
    states: list[tuple[Member, Hyper]]
    by_rows: NamedSharding | None

    @classmethod
    def of(
        cls, stacks: Sequence[Stack], start: Callable[[int, int], tuple[Member, Hyper]], data_parallel: bool
    ) -> "Population":
        """`start(number, capacity)` gives a member, and its numbers."""
        by_rows = None
        if data_parallel:
            mesh = Mesh(np.array(jax.devices()), ("rows",))  # jax.make_mesh refuses GPUs of several hosts.
            by_rows = NamedSharding(mesh, PartitionSpec(None, "rows"))
            places: list[Any] = [NamedSharding(mesh, PartitionSpec())] * len(stacks)
        else:
            stacks = [stack for stack in stacks if devices.is_local(jax.devices()[stack.device])]
            places = [jax.devices()[stack.device] for stack in stacks]

        def stacked(stack: Stack) -> tuple[Member, Hyper]:
            pairs = [start(number, stack.capacity) for number in stack.numbers]
            return jax.tree.map(lambda *leaves: np.stack(leaves), *pairs) if len(pairs) > 1 else pairs[0]

        return cls(list(stacks), places, list(map(put, map(stacked, stacks), places)), by_rows)

    def advance(
        self, model: Model, rows_on: Callable[[Any], Minibatches], steps: int
    ) -> tuple["Population", dict[int, bool]]:
        """Makes `steps` updates, given the batches for each place. Also returns which members are sound."""
        rows = {place: rows_on(place) for place in dict.fromkeys(self.places)}

        def run(number: int) -> tuple[tuple[Member, Hyper], list[bool]]:
            members, hyper = self.states[number]
            members, info = fit_stack(model, self.by_rows, members, hyper, rows[self.places[number]], np.int32(steps))
            return (members, hyper), np.atleast_1d(info.sound).tolist()

        numbers = range(len(self.stacks))
        if self.by_rows:
            with _older_partitioner():  # Work that spans devices must start in one order on all of them.
                results = [run(number) for number in numbers]
        else:
            results = devices.in_threads(run, numbers)
        advanced = dataclasses.replace(self, states=[state for state, _ in results])
        return advanced, self._merged([sound for _, sound in results])

    def arrays(self) -> dict[int, list[np.ndarray]]:
        """Returns each member's arrays by its number, on every host."""

        def unstacked(members: Member) -> list[list[np.ndarray]]:
            leaves = jax.device_get(jax.tree.leaves(members))
            return list(map(list, zip(*leaves, strict=True))) if members.width.ndim else [leaves]

        return self._merged([unstacked(members) for members, _ in self.states])

    def _merged(self, by_stack: list[list[Any]]) -> dict[int, Any]:
        pairs = zip(self.stacks, by_stack, strict=True)
        local = {number: value for stack, values in pairs for number, value in zip(stack.numbers, values, strict=True)}
        return {number: value for share in devices.from_every_host(local) for number, value in share.items()}

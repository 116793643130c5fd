"""Groups models into stacks, trading padding against launches, and places whole stacks on devices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rbm_jax.maths import padding
from rbm_jax.training.devices import balance

#: On an accelerator, launching a step's kernels takes about as long as the arithmetic of this many units.
LAUNCH_COST = 1024
_VISIBLE_COST = 16  # A model's visible side costs about as much as this many units.


class Stack(NamedTuple):
    """The models, by number, that train under one `vmap` at one capacity."""

    numbers: tuple[int, ...]
    capacity: int
    device: int


def step_cost(width: int) -> int:
    """Returns the relative cost of one model's update."""
    return padding.capacity_for(width) + _VISIBLE_COST


def plan(capacities: Sequence[int], launch_cost: float | None, num_devices: int) -> list[Stack]:
    """Returns the stacks, dearest first, that finish soonest. Without a `launch_cost`, each model is alone."""

    def cost(group: Sequence[int]) -> float:
        return (launch_cost or 0) + len(group) * (capacities[group[-1]] + _VISIBLE_COST)

    def placed(groups: list[list[int]]) -> tuple[float, list[Stack]]:
        groups = sorted(groups, key=cost, reverse=True)
        costs = list(map(cost, groups))
        devices = balance(costs, num_devices)
        stacks = [Stack(tuple(g), capacities[g[-1]], device) for g, device in zip(groups, devices, strict=True)]
        return np.bincount(devices, costs).max(), stacks

    order = sorted(range(len(capacities)), key=capacities.__getitem__)
    if launch_cost is None or not order:
        return placed([[number] for number in order])[1] if order else []
    # cheapest[n] groups the n narrowest models. A cut only pays between two capacities.
    cheapest: dict[int, tuple[float, list[list[int]]]] = {0: (0, [])}
    for end in np.cumsum(np.unique(capacities, return_counts=True)[1]).tolist():
        ways = ((total + cost(order[at:end]), [*groups, order[at:end]]) for at, (total, groups) in cheapest.items())
        cheapest[end] = min(ways, key=lambda way: way[0])
    groups = cheapest[len(order)][1]
    # Cutting the groups into more pieces adds launches, but lets more devices share the work.
    plans, pieces = [placed(groups)], np.ones(len(groups), int)
    for _ in range(min(len(order) - len(groups), 2 * (num_devices - 1))):
        sizes = [cost(group[-len(group) // n :]) * (n < len(group)) for group, n in zip(groups, pieces, strict=True)]
        pieces[np.argmax(sizes)] += 1
        plans.append(placed([p.tolist() for g, n in zip(groups, pieces, strict=True) for p in np.array_split(g, n)]))
    return min(plans, key=lambda plan: plan[0])[1]

"""What a search asks to have trained, and what it gets back. Neither shows any padding."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.maths import padding
from rbm_jax.training import kernels
from rbm_jax.training.kernels import Member
from rbm_jax.training.optimizer import Rule
from rbm_jax.training.protocol import DataSummary, Model
from rbm_jax.training.shapes import hidden_axes, shapes_at

_DRAWN_CAPACITIES = (128, 512)
_MOST_DRAWN_WEIGHTS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class Learnt:
    """Unpadded training parameters, on the host. A `state` of None asks for a fresh one."""

    width: int
    params: PyTree
    state: PyTree = None
    history: tuple[dict[str, float], ...] = ()
    sound: bool = True

    def arrays(self) -> list[np.ndarray]:
        return jax.tree.leaves((self.params, self.state))

    @classmethod
    def from_arrays(cls, model: Model, data: DataSummary, width: int, arrays: list[Any], **more: Any) -> "Learnt":
        """Reads the parameters, and the state if it follows them, from the head of a list of arrays."""
        axes = hidden_axes(model, data)
        axes = axes if len(arrays) >= len(jax.tree.leaves(axes)) else (axes[0], None)
        tree: Any = jax.tree.structure(axes)
        return cls(width, *padding.resize(tree.unflatten(arrays[: tree.num_leaves]), axes, width), **more)


@dataclasses.dataclass(frozen=True, eq=False)
class Candidate:
    """A model to train. It inherits the units of a `parent` that is no wider. `rates` replace the model's own."""

    width: int
    seed: int
    learning_rate: float
    weight_decay: float
    parent: Learnt | None = None
    rates: PyTree = None


def start(model: Model, rule: Rule, data: DataSummary, one: Candidate, capacity: int, padded: bool) -> Member:
    """Returns a candidate's member at step 0. Unless the model may be `padded`, `capacity` is its width."""
    # Drawing more units than needed is cheaper than compiling the draw for every capacity.
    sizes = (size for size in _DRAWN_CAPACITIES if capacity <= size <= _MOST_DRAWN_WEIGHTS / data.num_features)
    size, axes = next(sizes, capacity) if padded else capacity, hidden_axes(model, data)
    member = kernels.init(model, one.seed % 2**32, size, one.width, data, rule)
    if parent := one.parent:
        member = _inherit(model, data, member, parent)
    params, state = padding.resize((member.params, member.state), axes, capacity)
    member = kernels.assemble(model, rule, params, state, member.width, member.seed, capacity)
    return member if one.rates is None else member.replace(rates=one.rates)


def _inherit(model: Model, data: DataSummary, fresh: Member, parent: Learnt) -> Member:
    width, axes = int(fresh.width), hidden_axes(model, data)
    if hasattr(model, "carry_over") and parent.width != width:
        return fresh.replace(params=model.carry_over(parent.params, fresh.params, parent.width, width))
    params = padding.resize(parent.params, axes[0], fresh.capacity)
    if any(a.shape != b.shape for a, b in zip(*map(jax.tree.leaves, (params, fresh.params)), strict=True)):
        return fresh  # An axis such as 4 x width does not say which unit an entry belongs to.
    params = jax.tree.map(lambda new, old: new.astype(old.dtype), params, fresh.params)
    state = fresh.state if parent.state is None else padding.resize(parent.state, axes[1], fresh.capacity)
    member = fresh.replace(params=params, state=state, width=np.int32(min(parent.width, width)))
    return kernels.widen(model, member, width, data) if parent.width < width else member


def pruned(model: Model, data: DataSummary, learnt: Learnt, width: int, inputs: np.ndarray) -> Learnt:
    """Returns the parent for a candidate of `width`: the units that the model would keep, judged on `inputs`."""
    if width >= learnt.width or hasattr(model, "carry_over"):
        return learnt
    params, kept = model.prune(learnt.params, width, inputs, data)
    axes = hidden_axes(model, data)
    state = None if learnt.state is None else padding.take_units(learnt.state, axes[1], kept)
    return Learnt(width, padding.take_units(params, axes[0], kept), state)


def bytes_to_train(model: Model, data: DataSummary, width: int) -> int:
    """Counts the parameters and two moments, before and after a block and on the host, a gradient, and batches."""
    capacity = padding.capacity_for(width)
    size = sum(leaf.size for leaf in jax.tree.leaves(shapes_at(model, data, capacity)))
    return 4 * (10 * size + 8 * data.batch_size * (data.num_features + capacity))

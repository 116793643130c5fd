"""Whole trainings as pure functions, for your own `jit`, `vmap` and `lax.scan`.

The width, the seed, the numbers in `Hyper` and the count of steps may all be traced. The capacity is static.
Given NumPy values, `init`, `widen` and `take_units` compile nothing but their random draws.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, PyTree

from rbm_jax.errors import Error
from rbm_jax.maths import padding
from rbm_jax.maths.products import BFLOAT16
from rbm_jax.maths.rows import Rows
from rbm_jax.training.batches import Minibatches, Table, batch_positions, with_targets
from rbm_jax.training.optimizer import Hyper, Rule
from rbm_jax.training.protocol import Batch, DataSummary, Model
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.shapes import draw, hidden_axes
from rbm_jax.training.splits import summarise
from rbm_jax.training.streams import update_key, update_stream

__all__ = [
    "Hyper",
    "Member",
    "Minibatches",
    "Rule",
    "export",
    "fit",
    "init",
    "minibatches",
    "step",
    "take_units",
    "widen",
]

_PRODUCTS = {"float32": "highest", "bfloat16": BFLOAT16}
# Bounded gradients can carry a weight far past any use without ever reaching infinity.
_DIVERGED_ABOVE = 1e6
_ADAM = Rule()


class Member(struct.PyTreeNode):
    """One model in training: its padded parameters, and all that its next update depends on.

    `step` counts the updates at this width. At step 0, the optimizer starts afresh. `stream` is the source of their
    random numbers.
    """

    params: PyTree
    state: PyTree
    optimizer_state: PyTree
    rates: PyTree
    width: Any
    seed: Any
    step: Any
    stream: Any
    capacity: int = struct.field(pytree_node=False)
    rule: Rule = struct.field(pytree_node=False)


class Info(NamedTuple):
    """`sound` is False once a parameter is not finite, or is above a million."""

    sound: Array


def minibatches(
    inputs: Any, targets: Any = None, *, epochs: int, batch_size: int = 100, data_seed: int = 0, shuffle: int = 0
) -> Minibatches:
    """Deals rows into batches, on the host, as the library's runs do. Its `data` is what `init` takes.

    Whole-number `targets` are classes from 0, and others are values to regress on. Each `shuffle` gives another
    order: a sweep uses 0, and growth uses the width.
    """
    inputs, num_classes = np.asarray(inputs, np.float32).reshape(len(inputs), -1), 0
    if targets is not None:
        targets = np.asarray(targets)
        has_classes = targets.dtype.kind in "biu"
        if targets.dtype.kind not in "biuf" or len(targets) != len(inputs) or (has_classes and targets.min() < 0):
            raise Error("targets must be one class number from 0, or real values, for each row of inputs.")
        targets = targets.astype(np.int32) if has_classes else targets.astype(np.float32).reshape(len(inputs), -1)
        num_classes = int(targets.max()) + 1 if has_classes else 0
    rows, settings = Rows(inputs, np.arange(len(inputs)), targets), TrainSettings(epochs, batch_size=batch_size)
    data = summarise(rows, num_classes, settings)
    positions = batch_positions(len(rows), data.batch_size, (data_seed, shuffle), 0, settings.num_steps(len(rows)))
    return Minibatches(Table(inputs), *with_targets(rows, positions), data)


def _as(dtype: Any, value: Any) -> Any:
    return value.astype(dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)


def _fetched(tree: PyTree) -> PyTree:
    """Outside `jit`, each operation on a device's array would compile a program of its own."""
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf), tree)


@functools.partial(jax.jit, static_argnums=0)
def _start_optimizer(rule: Rule, params: PyTree) -> PyTree:
    return rule.transformation(Hyper(), 1).init(params)


def assemble(model: Model, rule: Rule, params: PyTree, state: PyTree, width: Any, seed: Any, capacity: int) -> Member:
    """Returns a member at step 0, given its padded parameters and state."""
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), _start_optimizer.eval_shape(rule, params))
    rates = jax.tree.map(functools.partial(_as, np.float32), model.rates(params))
    member = Member(params, state, blank, rates, None, _as(np.uint32, seed), None, None, capacity, rule)
    return _restarted(member, params, state, width)


def init(model: Model, seed: Any, capacity: int, width: Any, data: DataSummary, rule: Rule = _ADAM) -> Member:
    """Returns an untrained member of `width` units, in arrays with room for `capacity`."""
    _check_room(width, capacity)
    fresh = _fetched(draw(model, capacity, _as(np.uint32, seed), data))
    params, state = padding.zero_padding(fresh, hidden_axes(model, data), width)
    return assemble(model, rule, params, state, width, seed, capacity)


def widen(model: Model, member: Member, width: Any, data: DataSummary) -> Member:
    """Adds fresh units, up to `width`. The others keep what they have learnt, and the training starts afresh."""
    _check_room(width, member.capacity)
    axes, member = hidden_axes(model, data), _fetched(member)
    fresh = padding.zero_padding(_fetched(draw(model, member.capacity, member.seed, data)), axes, width)
    params, state = padding.keep_units((member.params, member.state), fresh, axes, member.width)
    widths = (one if isinstance(one, jax.core.Tracer) else int(one) for one in (member.width, width))
    return _restarted(member, model.start_units(params, *widths), state, width)  # type: ignore[arg-type]


def take_units(model: Model, member: Member, order: Any, width: Any, data: DataSummary) -> Member:
    """Keeps the units `order[:width]`, and starts the training afresh. `order` has at most `capacity` entries."""
    member, order = _fetched(member), order if isinstance(order, jax.core.Tracer) else np.asarray(order)
    _check_room(width, len(order))
    axes, padded_order = hidden_axes(model, data), order[np.arange(member.capacity).clip(max=len(order) - 1)]
    taken = padding.take_units((member.params, member.state), axes, padded_order)
    params, state = padding.zero_padding(taken, axes, width)
    return _restarted(member, params, state, width)


def _check_room(width: Any, capacity: int) -> None:
    if not isinstance(width, jax.core.Tracer) and not 1 <= width <= capacity:
        raise Error(f"The width must be from 1 to the capacity of {capacity}, not {width}.")


def _restarted(member: Member, params: PyTree, state: PyTree, width: Any) -> Member:
    width = _as(np.int32, width)
    stream = _fetched(update_stream(member.seed, width))
    return member.replace(params=params, state=state, width=width, step=np.int32(0), stream=stream)


def step(model: Model, member: Member, batch: Batch, hyper: Hyper) -> tuple[Member, Info]:
    """Makes one update."""
    member = _update(model, _ready(member), batch, hyper)
    return member, _info(member)


def fit(model: Model, member: Member, rows: Minibatches, hyper: Hyper, steps: Any = None) -> tuple[Member, Info]:
    """Makes `steps` updates in one loop: by default one for each batch of `rows`, from the first."""
    steps, start = len(rows) if steps is None else steps, _ready(member)
    hyper = hyper if hyper.total_steps is not None else hyper.replace(total_steps=member.step + steps)
    member = jax.lax.fori_loop(0, steps, lambda number, one: _update(model, one, rows.batch(number), hyper), start)
    return member, _info(member)


def export(model: Model, member: Member, data: DataSummary) -> PyTree:
    """Returns the parameters as a trained model has them. Their shapes follow the width, so call it outside `jit`."""
    return model.export(padding.resize(member.params, hidden_axes(model, data)[0], int(member.width)), data)


def _ready(member: Member) -> Member:
    started = _start_optimizer(member.rule, member.params)
    return member.replace(optimizer_state=optax.tree.where(member.step == 0, started, member.optimizer_state))


def _update(model: Model, member: Member, batch: Batch, hyper: Hyper) -> Member:
    mask = (jnp.arange(member.capacity) < member.width).astype(jnp.float32)
    key = update_key(member.stream, member.step)
    batch = batch if model.supervised else batch.replace(targets=None)
    with jax.default_matmul_precision(_PRODUCTS[member.rule.precision]):
        gradient, state = model.gradient(member.params, member.state, batch, mask, key)
    gradient = padding.zero_padding(gradient, hidden_axes(model, batch.data)[0], member.width)
    optimizer = member.rule.transformation(hyper, batch.data.steps_per_epoch)
    changes, optimizer_state = optimizer.update(gradient, member.optimizer_state, member.params)
    params = optax.apply_updates(member.params, jax.tree.map(jnp.multiply, changes, member.rates))
    updated = member.replace(params=params, state=state, optimizer_state=optimizer_state, step=member.step + 1)
    return optax.tree.cast_like(updated, member)


def _info(member: Member) -> Info:
    return Info(jnp.stack([(jnp.abs(leaf) < _DIVERGED_ABOVE).all() for leaf in jax.tree.leaves(member.params)]).all())

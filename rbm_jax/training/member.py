"""One model in training: its padded parameters and all that its next update depends on."""

import functools
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import PRNGKeyArray, PyTree

from rbm_jax.maths import padding
from rbm_jax.training.optimizer import UpdateSettings, build_optimizer
from rbm_jax.training.protocol import DataSummary, Model

INIT, UPDATES, SCORING = range(3)
_DRAWN_CAPACITIES = (128, 512)


class Member(struct.PyTreeNode):
    """Between trainings its arrays are NumPy's, so it belongs to no device."""

    params: PyTree
    state: PyTree
    optimizer_state: PyTree
    rates: PyTree
    width: Any
    seed: Any


def stream_key(seed: Any, stream: int) -> PRNGKeyArray:
    """On a CPU, threefry runs as an inner loop and compiles slowly. Philox does neither."""
    generator = "philox4x32" if jax.default_backend() == "cpu" else "threefry2x32"
    return jax.random.fold_in(jax.random.key(seed, impl=generator), stream)


def _draw(model: Model, capacity: int, seed: Any, data: DataSummary) -> tuple[PyTree, PyTree]:
    params_key, state_key = jax.random.split(stream_key(seed, INIT))
    return model.init(params_key, capacity, data), model.init_state(state_key, capacity, data)


_compiled_draw = jax.jit(_draw, static_argnums=(0, 1))


def _shapes(model: Model, capacity: int, data: DataSummary) -> tuple[PyTree, PyTree]:
    return _compiled_draw.eval_shape(model, capacity, np.uint32(0), data)


def hidden_axes(model: Model, data: DataSummary) -> tuple[PyTree, PyTree]:
    """Returns the hidden axes of the parameters and of the state."""
    narrow, wide = (_shapes(model, padding.capacity_for(padding.MIN_CAPACITY + more), data) for more in (0, 1))
    return padding.find_hidden_axes(narrow, wide)


def shapes_at(model: Model, data: DataSummary, width: int) -> tuple[PyTree, PyTree]:
    """Returns the unpadded shapes of the parameters and state. Any width will do, however large."""

    def resized(leaf: jax.ShapeDtypeStruct, hidden: padding.HiddenAxes) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(hidden.resized(leaf.shape, width), leaf.dtype)

    return jax.tree.map(resized, _shapes(model, padding.MIN_CAPACITY, data), hidden_axes(model, data))


def spawn(model: Model, update: UpdateSettings, data: DataSummary, width: int, seed: int, capacity: int) -> Member:
    """Returns an untrained member."""
    axes = hidden_axes(model, data)
    # Drawing more units than needed is cheaper than compiling the draw for every capacity.
    size = next((size for size in _DRAWN_CAPACITIES if size >= capacity), capacity)
    drawn = padding.resize(_compiled_draw(model, size, np.uint32(seed), data), axes, capacity)
    params, state = padding.zero_padding(drawn, axes, width)
    # Only the shapes matter: every training starts its optimizer afresh.
    blank = jax.eval_shape(build_optimizer(update, 1, 1).init, params)
    optimizer_state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), blank)
    rates = jax.tree.map(functools.partial(np.asarray, dtype=np.float32), model.rates(params))
    return Member(params, state, optimizer_state, rates, np.int32(width), np.uint32(seed))


def widen(model: Model, data: DataSummary, member: Member, fresh: Member) -> Member:
    """Returns the wider `fresh` member, with all that `member` has learnt in its first units."""
    axes = hidden_axes(model, data)
    old = padding.resize((member.params, member.state), axes, padding.capacity_of(fresh.params, axes[0]))
    params, state = padding.keep_units(old, (fresh.params, fresh.state), axes, member.width)
    params = model.start_units(params, int(member.width), int(fresh.width))
    return fresh.replace(params=params, state=state)


def with_params(model: Model, data: DataSummary, member: Member, params: PyTree) -> Member:
    """Returns `member` started from unpadded training parameters of its width."""
    axes, _ = hidden_axes(model, data)
    padded = padding.resize(params, axes, padding.capacity_of(member.params, axes))
    return member.replace(params=jax.tree.map(lambda new, old: new.astype(old.dtype), padded, member.params))


def unpadded(model: Model, data: DataSummary, member: Member) -> PyTree:
    return padding.resize(member.params, hidden_axes(model, data)[0], int(member.width))


def exported(model: Model, data: DataSummary, member: Member) -> PyTree:
    return model.export(unpadded(model, data, member), data)

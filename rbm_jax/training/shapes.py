"""A model's shapes at any width, inferred from those at two capacities."""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.errors import Error
from rbm_jax.maths import padding
from rbm_jax.training.protocol import DataSummary, Model
from rbm_jax.training.streams import INIT, stream_key

_NARROW, _WIDE = 16, 24


@functools.partial(jax.jit, static_argnums=(0, 1))
def draw(model: Model, capacity: int, seed: Any, data: DataSummary) -> tuple[PyTree, PyTree]:
    """Returns fresh parameters and state."""
    params_key, state_key = jax.random.split(stream_key(seed, INIT))
    return model.init(params_key, capacity, data), model.init_state(state_key, capacity, data)


def _probes(model: Model, data: DataSummary) -> list[tuple[PyTree, PyTree]]:
    return [draw.eval_shape(model, capacity, np.uint32(0), data) for capacity in (_NARROW, _WIDE)]


def hidden_axes(model: Model, data: DataSummary) -> tuple[PyTree, PyTree]:
    """Returns the axes of the parameters, and of the state, whose length is the capacity."""

    def axes_of(narrow: Any, wide: Any) -> padding.HiddenAxes:
        lengths = zip(narrow.shape, wide.shape, strict=True)
        return padding.HiddenAxes(tuple(axis for axis, pair in enumerate(lengths) if pair == (_NARROW, _WIDE)))

    narrow, wide = _probes(model, data)
    if jax.tree.leaves(narrow[0]) == jax.tree.leaves(wide[0]):
        raise Error("None of the model's parameters has an axis whose length follows the capacity given to init.")
    return jax.tree.map(axes_of, narrow, wide)


def shapes_at(model: Model, data: DataSummary, width: int) -> tuple[PyTree, PyTree]:
    """Returns the shapes of the parameters and state. Any width will do, however large."""

    def extended(narrow: Any, wide: Any) -> jax.ShapeDtypeStruct:
        lengths = zip(narrow.shape, wide.shape, strict=True)
        shape = [max(0, a + (b - a) * (width - _NARROW) // (_WIDE - _NARROW)) for a, b in lengths]
        return jax.ShapeDtypeStruct(shape, narrow.dtype)

    return jax.tree.map(extended, *_probes(model, data))


def for_scoring(model: Model, data: DataSummary, params: PyTree, width: int) -> PyTree:
    """Pads exported parameters to a round size where that is harmless, so that many widths compile once."""
    if not model.inert_padding:
        return params
    size = max(128 if data.num_features <= 256 else 32, 1 << (width - 1).bit_length())
    return padding.resize(params, hidden_axes(model, data)[0], size)

"""Padded pytrees: a model of some width lives in arrays sized for a larger capacity.

`axes` is a pytree like the parameters whose leaves are `HiddenAxes`. Except for `resize`, the functions take
traced values as well as NumPy's, and leave the latter on the host.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

MIN_CAPACITY = 16


@dataclasses.dataclass(frozen=True)
class HiddenAxes:
    """The axes of one array that run over hidden units."""

    axes: tuple[int, ...]

    def resized(self, shape: tuple[int, ...], size: int) -> tuple[int, ...]:
        return tuple(size if axis in self.axes else length for axis, length in enumerate(shape))


def capacity_for(width: int) -> int:
    """Rounds up to 16, 24, 32, 48, 64, 96 and so on, so that padding is under a third of an array."""
    power = max(MIN_CAPACITY, 1 << (int(width) - 1).bit_length())
    return power * 3 // 4 if power > MIN_CAPACITY and width <= power * 3 // 4 else power


def coarse_capacity_for(width: int, least: int = 1) -> int:
    """Skips 24, 48 and 96. In a short training, a compilation costs more than that padding."""
    return {24: 32, 48: 64, 96: 128}.get(capacity := capacity_for(max(width, least)), capacity)


def _numpy_for(*values: Any) -> Any:
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def _is_active(leaf: Any, hidden: HiddenAxes, width: Any) -> Any:
    """Returns which entries of `leaf` belong to the first `width` units."""
    active = np.True_
    for axis in hidden.axes:
        active = (width > np.indices(leaf.shape, sparse=True)[axis]) & active
    return active


def zero_padding(tree: PyTree, axes: PyTree, width: Any) -> PyTree:
    return jax.tree.map(lambda leaf, units: leaf * _is_active(leaf, units, width) if units.axes else leaf, tree, axes)


def keep_units(old: PyTree, fresh: PyTree, axes: PyTree, width: Any) -> PyTree:
    """Takes the first `width` units, and all that belongs to no unit, from `old`; the rest from `fresh`."""

    def keep(old: Any, fresh: Any, hidden: HiddenAxes) -> Any:
        return _numpy_for(old, fresh, width).where(_is_active(old, hidden, width), old, fresh)

    return jax.tree.map(keep, old, fresh, axes)


def take_units(tree: PyTree, axes: PyTree, order: Any) -> PyTree:
    """Returns the units that `order` names, in that order."""

    def take(leaf: Any, hidden: HiddenAxes) -> Any:
        for axis in hidden.axes:
            leaf = _numpy_for(leaf, order).take(leaf, order, axis)
        return leaf

    return jax.tree.map(take, tree, axes)


def fitted_into(leaf: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Cuts an array to `shape`, or pads it with zeros."""
    shared = tuple(slice(min(old, new)) for old, new in zip(leaf.shape, shape, strict=True))
    resized = np.zeros(shape, leaf.dtype)
    resized[shared] = np.asarray(leaf)[shared]
    return resized


def resize(tree: PyTree, axes: PyTree, size: int) -> PyTree:
    """Gives every hidden axis this size, on the host."""
    return jax.tree.map(lambda leaf, hidden: fitted_into(leaf, hidden.resized(leaf.shape, size)), tree, axes)


def draw_by_unit(draw: Callable[..., Array], key: PRNGKeyArray, shape: tuple[int, int]) -> Array:
    """Draws a matrix whose entries do not depend on its shape, so padding changes none of them."""
    rows, units = shape
    return jax.vmap(lambda unit: draw(jax.random.fold_in(key, unit), (rows,)), out_axes=1)(np.arange(units))

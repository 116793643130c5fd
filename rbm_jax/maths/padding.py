"""Padded pytrees: a model of some width lives in arrays sized for a larger capacity.

`axes` is a pytree like the parameters whose leaves are `HiddenAxes`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from rbm_jax.errors import Error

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


def coarse_capacity_for(width: int) -> int:
    """Skips 24 and 48. In a short training, a compilation costs more than that padding."""
    return {24: 32, 48: 64}.get(capacity := capacity_for(width), capacity)


def find_hidden_axes(narrow: PyTree, wide: PyTree) -> PyTree:
    """Returns the axes along which two capacities of one model differ."""
    return jax.tree.map(
        lambda a, b: HiddenAxes(tuple(axis for axis in range(a.ndim) if a.shape[axis] != b.shape[axis])),
        narrow,
        wide,
    )


def capacity_of(tree: PyTree, axes: PyTree) -> int:
    for leaf, hidden in zip(jax.tree.leaves(tree), jax.tree.leaves(axes), strict=True):
        if hidden.axes:
            return leaf.shape[hidden.axes[0]]
    raise Error("None of the model's parameters has an axis whose length is the capacity given to init.")


def is_active(leaf: Any, hidden: HiddenAxes, width: Any) -> Any:
    """Returns which entries of `leaf` belong to the first `width` units. `width` may be traced."""
    active = np.True_
    for axis in hidden.axes:
        active = (width > np.indices(leaf.shape, sparse=True)[axis]) & active
    return active


def zero_padding(tree: PyTree, axes: PyTree, width: Any) -> PyTree:
    return jax.tree.map(lambda leaf, hidden: leaf * is_active(leaf, hidden, width) if hidden.axes else leaf, tree, axes)


def resize(tree: PyTree, axes: PyTree, size: int) -> PyTree:
    """Cuts, or pads with zeros, every hidden axis to `size`. Returns NumPy arrays."""

    def resize_leaf(leaf: Any, hidden: HiddenAxes) -> np.ndarray:
        shape = hidden.resized(leaf.shape, size)
        shared = tuple(slice(min(old, new)) for old, new in zip(leaf.shape, shape, strict=True))
        resized = np.zeros(shape, leaf.dtype)
        resized[shared] = np.asarray(leaf)[shared]
        return resized

    return jax.tree.map(resize_leaf, tree, axes)


def keep_units(old: PyTree, fresh: PyTree, axes: PyTree, width: int) -> PyTree:
    """Takes the first `width` units, and all that belongs to no unit, from `old`; the rest from `fresh`."""
    return jax.tree.map(lambda a, b, hidden: np.where(is_active(a, hidden, width), a, b), old, fresh, axes)


def draw_by_unit(draw: Callable[..., Array], key: PRNGKeyArray, shape: tuple[int, int]) -> Array:
    """Draws a matrix whose entries do not depend on its shape, so padding changes none of them."""
    rows, units = shape
    return jax.vmap(lambda unit: draw(jax.random.fold_in(key, unit), (rows,)), out_axes=1)(np.arange(units))

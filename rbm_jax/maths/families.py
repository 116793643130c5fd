"""Families of visible unit. Given its field f, a cell has p(v) = exp(f·v + log_base(v) - log_normaliser(f)).

A cell is one column of the user's table: one input, or one one-hot group of them.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.maths.layout import Layout

Inputs = Float[Array, "*batch inputs"]
Cells = Float[Array, "*batch cells"]

_MOST_PADDING = 4
_SUMMED_BY_PRODUCT = 64


def sample_units(key: PRNGKeyArray, probs: Float[Array, "*batch units"]) -> Float[Array, "*batch units"]:
    """Draws 0/1 states. Units come first in the draw, so padding does not change a unit's noise."""
    noise = jax.random.uniform(key, (probs.shape[-1], *probs.shape[:-1]), probs.dtype)
    return (jnp.moveaxis(noise, 0, -1) < probs).astype(probs.dtype)


class Family:
    """A block of `size` inputs."""

    size: int

    def mean(self, field: Inputs) -> Inputs:
        raise NotImplementedError

    def sample(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        raise NotImplementedError

    def log_normaliser(self, field: Inputs) -> Cells:
        raise NotImplementedError

    def bias_for(self, mean: Inputs, prior: Any) -> Inputs:
        """Returns the field that gives this mean, once each state's frequency has been raised by `prior`."""
        raise NotImplementedError

    def log_base(self, visible: Inputs) -> Any:
        return 0.0

    def reconstruction(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        """Returns what CD takes for a sample. The mean serves, with less noise, unless a variance is learnt."""
        return self.mean(field)


@dataclasses.dataclass(frozen=True)
class Bernoulli(Family):
    size: int

    def mean(self, field: Inputs) -> Inputs:
        return jax.nn.sigmoid(field)

    def sample(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        return sample_units(key, self.mean(field))

    def log_normaliser(self, field: Inputs) -> Cells:
        return jax.nn.softplus(field)

    def bias_for(self, mean: Inputs, prior: Any) -> Inputs:
        return jnp.log((mean + prior) / (1 - mean + prior))


@dataclasses.dataclass(frozen=True)
class Gaussian(Family):
    size: int
    variance: Array

    def mean(self, field: Inputs) -> Inputs:
        return self.variance * field

    def sample(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        return self.mean(field) + jnp.sqrt(self.variance) * jax.random.normal(key, field.shape, field.dtype)

    reconstruction = sample

    def log_normaliser(self, field: Inputs) -> Cells:
        return (self.variance * field**2 + jnp.log(2 * math.pi * self.variance)) / 2

    def bias_for(self, mean: Inputs, prior: Any) -> Inputs:
        return mean / self.variance

    def log_base(self, visible: Inputs) -> Array:
        return -(visible**2 / self.variance).sum(-1) / 2


class Categorical(Family):
    """One-hot groups. They are worked on as a table with the levels first, which a CPU reduces fastest."""

    def __init__(self, levels: tuple[int, ...]) -> None:
        self.size, self.levels, self.most = sum(levels), np.array(levels), max(levels)
        self.starts = np.cumsum(levels) - levels
        self.group = np.repeat(np.arange(len(levels)), levels)
        self.level = np.arange(self.size) - self.starts[self.group]
        self.is_even = min(levels) == self.most

    def _exponentials(self, field: Inputs) -> tuple[Float[Array, "levels *batch cells"], Cells]:
        """Returns exp(field - top), and each group's top."""
        if self.is_even:
            table = field.reshape(*field.shape[:-1], -1, self.most)
        else:
            exists = np.arange(self.most) < self.levels[:, None]
            table = jnp.where(exists, field[..., (self.starts[:, None] + np.arange(self.most)) * exists], -jnp.inf)
        table = jnp.moveaxis(table, -1, 0)
        top = jax.lax.stop_gradient(table.max(0))
        return jnp.exp(table - top), top

    def _by_input(self, cells: Cells) -> Inputs:
        return jnp.repeat(cells, self.most, -1) if self.is_even else cells[..., self.group]

    def mean(self, field: Inputs) -> Inputs:
        return jnp.exp(field - self._by_input(self.log_normaliser(field)))

    def sample(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        weights, top = self._exponentials(field)
        if self.most <= _SUMMED_BY_PRODUCT:  # Three times as fast as cumsum on a CPU.
            running = jnp.tensordot(np.tri(self.most, dtype=weights.dtype), weights, 1, precision="highest")
        else:
            running = jnp.cumsum(weights, 0)
        chosen = (running <= jax.random.uniform(key, top.shape, top.dtype) * running[-1]).sum(0)
        # Rounding could otherwise pick a level that only pads the table.
        return (self._by_input(jnp.minimum(chosen, self.levels - 1)) == self.level).astype(field.dtype)

    def log_normaliser(self, field: Inputs) -> Cells:
        weights, top = self._exponentials(field)
        return top + jnp.log(weights.sum(0))

    def bias_for(self, mean: Inputs, prior: Any) -> Inputs:
        return jnp.log(mean + prior)


def _runs(levels: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Splits groups so that one of many levels does not pad all the others to its size."""
    start, most, total = 0, 0, 0
    for end, size in enumerate(levels):
        most, total = max(most, size), total + size
        if most * (end + 1 - start) > _MOST_PADDING * total + _SUMMED_BY_PRODUCT:
            yield levels[start:end]
            start, most, total = end, size, size
    if levels:
        yield levels[start:]


class Layer(Family):
    """A visible layer: blocks of the families, side by side."""

    def __init__(self, layout: Layout, variance: Any = None) -> None:
        blocks = Bernoulli(layout.bernoulli), Gaussian(layout.gaussian, variance)
        self.blocks = [block for block in (*blocks, *map(Categorical, _runs(layout.levels))) if block.size]
        self.size = layout.size

    def _parts(self, values: Inputs) -> Iterator[tuple[Family, Inputs]]:
        start = 0
        for block in self.blocks:
            yield block, values[..., start : start + block.size]
            start += block.size

    def _keyed_parts(self, key: PRNGKeyArray, values: Inputs) -> Iterator[tuple[Family, PRNGKeyArray, Inputs]]:
        keys = [key] if len(self.blocks) == 1 else jax.random.split(key, len(self.blocks))
        return ((block, key, part) for key, (block, part) in zip(keys, self._parts(values), strict=True))

    def mean(self, field: Inputs) -> Inputs:
        return _join([block.mean(part) for block, part in self._parts(field)])

    def sample(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        return _join([block.sample(key, part) for block, key, part in self._keyed_parts(key, field)])

    def reconstruction(self, key: PRNGKeyArray, field: Inputs) -> Inputs:
        return _join([block.reconstruction(key, part) for block, key, part in self._keyed_parts(key, field)])

    def log_normaliser(self, field: Inputs) -> Cells:
        return _join([block.log_normaliser(part) for block, part in self._parts(field)])

    def bias_for(self, mean: Inputs, prior: Any) -> Inputs:
        return _join([block.bias_for(part, prior) for block, part in self._parts(mean)])

    def log_base(self, visible: Inputs) -> Any:
        return sum(block.log_base(part) for block, part in self._parts(visible))


def _join(parts: list[Array]) -> Array:
    return jnp.concatenate(parts, -1)

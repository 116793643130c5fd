"""Samples that cross between modes, and a check that they did.

Two populations of chains reach the model by unrelated routes. One is annealed from independent columns, with
resampling. The other starts from given hidden states. Both then take Gibbs steps with jumps to each other's modes.
If they have mixed, nothing tells them apart, and no chain remembers where it was.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import expit

from rbm_jax.maths import annealing, rbm
from rbm_jax.maths.jumps import jumping_chain
from rbm_jax.maths.rbm import RBMParams

Chains = Float[Array, "chains visible"]

_ANCHORS = 256
_STANDARD_ERRORS = 4.5  # Among a thousand units, chance passes this once in 150 runs.
_HARMLESS_GAP = 0.03
_MOST_MEMORY = 0.7


class Mixing(NamedTuple):
    """What the check found, from the hidden units, on which all that the samples show depends.

    Attributes:
      gap: the largest difference beyond chance in a unit's frequency, between the populations or over time.
      memory: the largest correlation between a unit's input before and after the last quarter of the steps.
    """

    gap: float
    memory: float

    @property
    def agrees(self) -> bool:
        return self.gap <= _HARMLESS_GAP

    @property
    def moves(self) -> bool:
        return self.memory <= _MOST_MEMORY


_walk = jax.jit(jax.default_matmul_precision("highest")(jumping_chain))


@jax.jit
@jax.default_matmul_precision("highest")
def _start(params: RBMParams, key: PRNGKeyArray, hidden: Array, num_steps: int | Array) -> tuple[Chains, Chains]:
    """Returns chains that started from `hidden`, and as many annealed ones."""
    hidden_key, visible_key, base_key, path_key = jax.random.split(key, 4)
    # Random hidden states widen the annealing's start, or it would only rediscover the given modes.
    anywhere = rbm.sample_units(hidden_key, jnp.full_like(hidden[::2], 0.5))
    both = rbm.sample_visible(params, visible_key, jnp.concatenate([hidden, anywhere]))
    placed, (base, chains, _) = both[: len(hidden)], annealing.starting_point(params, base_key, both, len(hidden))
    return placed, annealing.anneal(base, params, path_key, chains, num_steps, resample=True)[0]


def check(params: RBMParams, means: list[np.ndarray], before: np.ndarray, after: np.ndarray) -> Mixing:
    """Judges each population's mean hidden probabilities, a row a chain, and the chains' first and last states."""
    first, last = (chains @ np.asarray(params.weights) + np.asarray(params.hidden_bias) for chains in (before, after))
    drift = expit(last) - expit(first)
    gaps = np.abs([means[0].mean(0) - means[1].mean(0), drift.mean(0)])
    errors = np.sqrt([sum(mean.var(0) / len(mean) for mean in means), drift.var(0) / len(drift)])
    memory = ((first - first.mean(0)) * (last - last.mean(0))).mean(0) / np.maximum(first.std(0) * last.std(0), 1e-6)
    return Mixing(float((gaps * (gaps > _STANDARD_ERRORS * errors)).max()), float(memory.max()))


def rounds(
    params: RBMParams, key: PRNGKeyArray, hidden: np.ndarray, num_steps: int
) -> Iterator[tuple[np.ndarray, Mixing]]:
    """Yields two samples for each state of `hidden`, again and again, with the check of the first round.

    Half of `num_steps` go to annealing and the rest to shared steps. Later rounds are an eighth of them apart.
    """
    keys: Any = (jax.random.fold_in(key, number) for number in range(2**31))
    populations = _start(params, next(keys), jnp.asarray(hidden), max(1, num_steps // 2))
    anchors = np.concatenate([np.asarray(chains)[:: -(-2 * len(chains) // _ANCHORS)] for chains in populations])

    def walk(populations: Any, share: int) -> Any:
        walked = [_walk(params, next(keys), chains, anchors, max(1, num_steps // share)) for chains in populations]
        return zip(*jax.device_get(walked), strict=True)

    settled, _ = walk(populations, 4)
    populations, means = walk(settled, 4)
    mixing = check(params, list(means), np.concatenate(settled), np.concatenate(populations))
    while True:
        yield np.stack(populations, 1).reshape(2 * len(hidden), -1), mixing
        populations, _ = walk(populations, 8)

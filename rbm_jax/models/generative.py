"""What a trained RBM does with encoded rows: scores them, draws them and fills them in."""

import dataclasses
import itertools
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.special import expit

from rbm_jax.maths import rbm, sampling
from rbm_jax.maths.likelihood import AnnealedEstimate
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models import density
from rbm_jax.training.streams import SCORING, stream_key

_LANDMARKS = 512
_FEWEST_CHAINS = 128
_ANNEALING_STEPS = 16_000
_SKETCH_STEPS = 200
_CHAINS_A_ROW = 4
_PLAIN_ROWS = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """What training found out about a model's distribution. A file of version 1 has neither.

    Attributes:
      landmarks: hidden states drawn for some training rows, (states, width). They show chains where the modes are.
    """

    log_z: density.LogZ | None = None
    landmarks: np.ndarray | None = None

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: np.array([value]) for name, value in (self.log_z or {}).items()}
        named = {name if "log_z" in name else f"log_z_{name}": array for name, array in arrays.items()}
        return named | ({} if self.landmarks is None else {"landmarks": self.landmarks.astype(np.float16)})

    @classmethod
    def from_arrays(cls, take: Callable[..., Any], names: Collection[str], width: int) -> "Survey":
        fields = AnnealedEstimate._fields[: 4 if "reverse_log_z" in names else "log_z" in names]
        log_z = {name: take(name if "log_z" in name else f"log_z_{name}", 1).item() for name in fields}
        return cls(log_z or None, take("landmarks", None, width).astype(np.float32) if "landmarks" in names else None)


def survey(params: RBMParams, train: Rows, likelihood: dict[str, Any] | None = None) -> Survey:
    """`likelihood` holds the details that scoring these parameters gave, if it was by likelihood."""
    probs = expit(density.typical_rows(train, _LANDMARKS) @ np.asarray(params.weights) + np.asarray(params.hidden_bias))
    log_z = {name: float(value) for name, value in (likelihood or {}).items() if name in AnnealedEstimate._fields}
    return Survey(log_z or None, (np.random.default_rng(0).random(probs.shape) < probs).astype(np.float32))


def _key(seed: int) -> PRNGKeyArray:
    return stream_key(np.uint32(seed), SCORING)


def _starts(params: RBMParams, known: Survey, count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if known.landmarks is None:
        return (rng.random((count, len(params.hidden_bias))) < 0.5).astype(np.float32)
    return known.landmarks[np.resize(rng.permutation(len(known.landmarks)), count)]


def log_prob(params: RBMParams, known: Survey, inputs: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Returns each row's log-probability, with its unknown cells summed out, and any warnings."""
    found = known.log_z or density.find_log_z(
        params, _key(0), lambda: sample(params, known, 2 * _LANDMARKS, seed=0, steps=400)[0], _ANNEALING_STEPS
    )
    warnings = []
    if not density.is_settled(found):
        warnings.append(
            f"The forward and reverse estimates of log Z disagree ({found['log_z']:.2f} and "
            f"{found['reverse_log_z']:.2f}), so every log_prob may be off by the same "
            f"{abs(found['log_z'] - found['reverse_log_z']):.1f} nats. The ranking of rows is not affected."
        )
    return density.log_weights(params, _key(0), inputs) - found["log_z"], warnings


@jax.jit
@jax.default_matmul_precision("highest")
def _graded(params: RBMParams, key: PRNGKeyArray, visible: Array) -> Array:
    """Takes one more step, in which Bernoulli units give their means."""
    hidden_key, visible_key = jax.random.split(key)
    hidden = rbm.sample_units(hidden_key, rbm.hidden_probs(params, visible))
    is_bernoulli = np.arange(visible.shape[1]) < rbm.layout_of(params).bernoulli
    return jnp.where(is_bernoulli, rbm.visible_probs(params, hidden), rbm.sample_visible(params, visible_key, hidden))


def checked_sample(
    params: RBMParams, known: Survey, num_samples: int, *, seed: int, steps: int = 1000
) -> tuple[np.ndarray, sampling.Mixing]:
    count = _FEWEST_CHAINS if num_samples <= 2 * _FEWEST_CHAINS else _LANDMARKS
    drawn = sampling.rounds(params, _key(seed), _starts(params, known, count, seed), steps)
    rounds, mixings = zip(*itertools.islice(drawn, -(-num_samples // (2 * count))), strict=True)
    return np.concatenate(rounds)[:num_samples], mixings[0]


def mixing_warnings(mixing: sampling.Mixing) -> list[str]:
    cure = "Raise --gibbs_steps, or train with more --weight_decay."
    if not mixing.agrees:
        return [
            f"The chains have not mixed: how often a hidden unit is on differs by {mixing.gap:.2f} between chains "
            f"with different starts, or over time. The modes' shares may be wrong. {cure}"
        ]
    if not mixing.moves:
        return [
            f"The chains have not mixed: they stay where they began (correlation {mixing.memory:.2f}). The modes' "
            f"shares are those of the starting points, and the samples are not independent. {cure}"
        ]
    return []


def sample(
    params: RBMParams, known: Survey, num_samples: int, *, seed: int, steps: int = 1000, graded: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Returns samples, and a warning if their chains did not mix."""
    drawn, mixing = checked_sample(params, known, num_samples, seed=seed, steps=steps)
    if graded:
        drawn = density.in_chunks(
            lambda n, part: _graded(params, jax.random.fold_in(_key(seed), ~n % 2**31), part), drawn
        )
    return drawn, mixing_warnings(mixing)


@jax.jit
def _sketch(params: RBMParams, hidden: Array, graded: bool) -> Array:
    chain_key, last_key = jax.random.split(_key(0))
    visible = rbm.gibbs_chain(params, chain_key, rbm.visible_probs(params, hidden), _SKETCH_STEPS)
    return jnp.where(graded, _graded(params, last_key, visible), visible)


def sketch(params: RBMParams, known: Survey, num_samples: int, graded: bool) -> np.ndarray:
    """Returns the ends of short Gibbs chains. They show what the modes look like, and not their shares."""
    return np.asarray(_sketch(params, _starts(params, known, num_samples, 0), graded))


_fill_in = jax.jit(jax.default_matmul_precision("highest")(rbm.fill_in), static_argnums=3)


@jax.jit
@jax.default_matmul_precision("highest")
def _fill_from(params: RBMParams, key: PRNGKeyArray, visible: Array, landmarks: Array, steps: int) -> Array:
    """Starts each row's chains at landmarks, picked by how well they explain its known cells."""
    pick_key, chain_key = jax.random.split(key)
    fit = rbm.log_evidence(params, visible, landmarks)
    fit -= rbm.log_evidence(params, jnp.full_like(visible[:1], jnp.nan), landmarks)
    picked = jax.random.categorical(pick_key, fit, shape=(_CHAINS_A_ROW, len(visible)))
    start = rbm.visible_probs(params, landmarks[picked.ravel()])
    _, means = rbm.clamped_chain(params, chain_key, jnp.tile(visible, (_CHAINS_A_ROW, 1)), start, steps)
    return rbm.clamp(means.reshape(_CHAINS_A_ROW, *visible.shape).mean(0), visible)


def fill_in(params: RBMParams, known: Survey, inputs: np.ndarray, *, seed: int, steps: int = 200) -> np.ndarray:
    """Returns the rows with each NaN replaced by its mean, given the row's known cells."""
    key, filled = _key(seed), np.array(inputs, np.float32)
    if known.landmarks is None:
        for start in range(0, len(filled), _PLAIN_ROWS):
            part = filled[start : start + _PLAIN_ROWS]
            part[:] = _fill_in(params, jax.random.fold_in(key, start), part, steps)
    elif (holed := np.isnan(filled).any(1)).any():
        filled[holed] = density.in_chunks(
            lambda number, part: _fill_from(params, jax.random.fold_in(key, number), part, known.landmarks, steps),
            filled[holed],
            _CHAINS_A_ROW,
        )
    return filled

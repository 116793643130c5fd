"""An RBM's log partition function, exact or annealed, and two cheap stand-ins for its likelihood."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.errors import Error
from rbm_jax.maths import annealing, rbm
from rbm_jax.maths.jumps import jumping_chain
from rbm_jax.maths.rbm import RBMParams

__all__ = [
    "AnnealedEstimate",
    "annealed_log_z",
    "exact_log_z",
    "log_likelihood",
    "pseudo_log_likelihood",
    "reconstruction_error",
]

Scalar = Float[Array, ""]
Batch = Float[Array, "batch visible"]

MAX_EXACT_UNITS = 20
_ENUMERATED_AT_ONCE = 10  # bits
_BURN_IN_STEPS = 200
_ANCHORS = 200
_CHAINS_A_ROW = 16


class AnnealedEstimate(NamedTuple):
    """log Z from each direction, with error bars of three standard errors.

    The forward estimate tends to be too low and the reverse one too high.
    """

    log_z: Scalar
    error: Scalar
    reverse_log_z: Scalar
    reverse_error: Scalar


@jax.jit
@jax.default_matmul_precision("highest")
def exact_log_sum(params: RBMParams, visible: Batch, width: int | Array) -> Float[Array, " batch"]:
    """Returns log Σ exp(-E) over each row's unknown cells and the first `width` hidden units."""
    bits = min(len(params.hidden_bias), MAX_EXACT_UNITS)
    params = params.replace(weights=params.weights[:, :bits], hidden_bias=params.hidden_bias[:bits])
    block = 2 ** min(bits, _ENUMERATED_AT_ONCE)

    def add(number: Array, total: Array) -> Array:
        codes = number * block + jnp.arange(block)
        states = ((codes[:, None] >> jnp.arange(bits)) & 1).astype(total.dtype)
        return jnp.logaddexp(total, logsumexp(rbm.log_evidence(params, visible, states), 1, where=codes < 2**width))

    return jax.lax.fori_loop(0, -(-(2**width) // block), add, jnp.full(len(visible), -jnp.inf, params.weights.dtype))


@jax.jit
def exact_log_z(params: RBMParams) -> Scalar:
    """Sums over every state of the smaller binary layer, which may have up to 20 units."""
    if rbm.layout_of(params).is_bernoulli and params.weights.shape[0] < params.weights.shape[1]:
        params = RBMParams(params.weights.T, params.hidden_bias, params.visible_bias)
    inputs, units = params.weights.shape
    if units > MAX_EXACT_UNITS:
        raise Error(
            f"An exact log Z needs a layer of at most {MAX_EXACT_UNITS} units, and the smaller one has "
            f"{units}. Use annealed_log_z."
        )
    return exact_log_sum(params, jnp.full((1, inputs), jnp.nan, params.weights.dtype), units)[0]


@functools.partial(jax.jit, static_argnames="num_chains")
@jax.default_matmul_precision("highest")
def settled_chains(params: RBMParams, key: PRNGKeyArray, data: Batch, num_chains: int) -> Batch:
    """Returns chains that began at rows of `data`, and so visit modes that annealing may miss."""
    row_key, burn_key = jax.random.split(key)
    rows = jax.random.choice(row_key, data, (num_chains + _ANCHORS,)).astype(params.weights.dtype)
    return jumping_chain(params, burn_key, rows[:num_chains], rows[num_chains:], _BURN_IN_STEPS)[0]


@jax.jit
@jax.default_matmul_precision("highest")
def annealed_ratio(
    start: RBMParams, end: RBMParams, key: PRNGKeyArray, from_start: Batch, from_end: Batch, num_steps: int | Array
) -> AnnealedEstimate:
    """Estimates log Z(end) - log Z(start) in both directions, given samples of each."""

    def log_mean_weight(way: tuple[RBMParams, RBMParams, PRNGKeyArray, Batch]) -> tuple[Scalar, Scalar]:
        _, log_weight = annealing.anneal(*way, num_steps)
        log_mean = logsumexp(log_weight) - jnp.log(len(log_weight))
        return log_mean, 3 * jnp.exp(log_weight - log_mean).std(ddof=1) / jnp.sqrt(len(log_weight))

    forward_key, reverse_key = jax.random.split(key)
    forward, reverse = (start, end, forward_key, from_start), (end, start, reverse_key, from_end)
    ratios, errors = jax.lax.map(log_mean_weight, jax.tree.map(lambda *both: jnp.stack(both), forward, reverse))
    return AnnealedEstimate(ratios[0], errors[0], -ratios[1], errors[1])


@functools.partial(jax.jit, static_argnames="num_chains")
@jax.default_matmul_precision("highest")
def annealed_log_z(
    params: RBMParams, key: PRNGKeyArray, data: Batch, num_chains: int = 100, num_steps: int = 5000
) -> AnnealedEstimate:
    """Estimates log Z by annealed importance sampling, in both directions.

    The path joins independent columns fitted to `data` with the RBM. Reverse chains start from rows
    of `data`, so they visit modes that the forward chains may miss.
    """
    start_key, settle_key, path_key = jax.random.split(key, 3)
    base, from_base, base_log_z = annealing.starting_point(params, start_key, data, num_chains)
    from_model = settled_chains(params, settle_key, data, num_chains)
    ratio = annealed_ratio(base, params, path_key, from_base, from_model, num_steps)
    return ratio._replace(log_z=base_log_z + ratio.log_z, reverse_log_z=base_log_z + ratio.reverse_log_z)


@jax.jit
@jax.default_matmul_precision("highest")
def annealed_log_sum(
    params: RBMParams, key: PRNGKeyArray, visible: Batch, num_steps: int | Array
) -> Float[Array, " batch"]:
    """Estimates log Σ exp(-F(v)) over each row's unknown cells, by annealing from its mean-field solution."""
    start_key, path_key = jax.random.split(key)
    known, guess = (jnp.repeat(rows, _CHAINS_A_ROW, 0) for rows in (visible, rbm.mean_field(params, visible)))
    base = annealing.independent(params, guess, jnp.ones(guess.shape[1]), prior=0.01)
    base = base.replace(hidden_bias=rbm.hidden_input(params, guess))
    first = rbm.clamp(rbm.visible_layer(base).sample(start_key, base.visible_bias), known)
    _, log_weight = annealing.anneal(base, params, path_key, first, num_steps, known=known)
    log_weight += annealing.independent_log_sum(base, known)
    return logsumexp(log_weight.reshape(-1, _CHAINS_A_ROW), 1) - jnp.log(_CHAINS_A_ROW)


@jax.default_matmul_precision("highest")
def log_likelihood(params: RBMParams, visible: Batch, log_z: Scalar | float) -> Float[Array, " batch"]:
    """Returns log p(v) in nats."""
    return -rbm.free_energy(params, visible) - log_z


@jax.default_matmul_precision("highest")
def pseudo_log_likelihood(params: RBMParams, key: PRNGKeyArray, visible: Batch) -> Float[Array, " batch"]:
    """Estimates Σᵢ log p(vᵢ | the rest) without bias, from one random unit a row."""
    units = visible.shape[1]
    chosen = jax.nn.one_hot(jax.random.randint(key, (len(visible),), 0, units), units)
    flipped = visible + chosen * (1 - 2 * visible)
    return units * jax.nn.log_sigmoid(rbm.free_energy(params, flipped) - rbm.free_energy(params, visible))


def reconstruction_error(params: RBMParams, visible: Batch) -> Float[Array, " batch"]:
    """Returns the mean squared error of each row's mean-field reconstruction. Unknown cells add none."""
    again = rbm.visible_probs(params, rbm.hidden_probs(params, rbm.clamp(rbm.typical(params), visible)))
    return ((again - rbm.clamp(again, visible)) ** 2).mean(-1)

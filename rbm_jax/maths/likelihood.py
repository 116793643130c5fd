"""An RBM's log partition function, exact or annealed, and two cheap stand-ins for its likelihood."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp, sigmoid, softplus
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.errors import Error
from rbm_jax.maths import rbm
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
def exact_log_z(params: RBMParams) -> Scalar:
    """Sums over every state of the smaller layer, which may have up to 20 units."""
    if params.weights.shape[1] < params.weights.shape[0]:
        params = RBMParams(params.weights.T, params.hidden_bias, params.visible_bias)
    units = params.weights.shape[0]
    if units > MAX_EXACT_UNITS:
        raise Error(
            f"An exact log Z needs a layer of at most {MAX_EXACT_UNITS} units, and the smaller one has "
            f"{units}. Use annealed_log_z."
        )
    block = 2 ** min(units, _ENUMERATED_AT_ONCE)

    def log_sum(start: Array) -> Scalar:
        states = ((start + jnp.arange(block))[:, None] >> jnp.arange(units)) & 1
        return logsumexp(-rbm.free_energy(params, states.astype(params.weights.dtype)))

    return logsumexp(jax.lax.map(log_sum, jnp.arange(0, 2**units, block)))


@functools.partial(jax.jit, static_argnames=("num_chains", "num_steps"))
@jax.default_matmul_precision("highest")
def annealed_log_z(
    params: RBMParams, key: PRNGKeyArray, data: Batch, num_chains: int = 100, num_steps: int = 5000
) -> AnnealedEstimate:
    """Estimates log Z by annealed importance sampling, in both directions.

    The path joins independent pixels fitted to `data` with the RBM. Reverse chains start from rows
    of `data`, so they visit modes that the forward chains may miss.
    """
    start_key, row_key, burn_key, forward_key, reverse_key = jax.random.split(key, 5)
    mean = (data.sum(0) + 1) / (len(data) + 2)
    base_bias = jnp.log(mean) - jnp.log1p(-mean)
    base_log_z = softplus(base_bias).sum() + len(params.hidden_bias) * jnp.log(2.0)

    def log_mean_weight(key: PRNGKeyArray, visible: Batch, betas: Array) -> tuple[Scalar, Scalar]:
        def step(carry: tuple[Batch, Array], inputs: tuple[Array, ...]) -> tuple[tuple[Batch, Array], None]:
            (visible, log_weight), (old, new, key) = carry, inputs
            hidden_key, visible_key = jax.random.split(key)
            field = rbm.hidden_input(params, visible)
            log_weight += (new - old) * (visible @ (params.visible_bias - base_bias))
            log_weight += (softplus(new * field) - softplus(old * field)).sum(-1)
            hidden = rbm.sample_units(hidden_key, sigmoid(new * field))
            probs = sigmoid(new * rbm.visible_input(params, hidden) + (1 - new) * base_bias)
            return (rbm.sample_units(visible_key, probs), log_weight), None

        steps = betas[:-1], betas[1:], jax.random.split(key, num_steps)
        (_, log_weight), _ = jax.lax.scan(step, (visible, jnp.zeros(num_chains, visible.dtype)), steps)
        log_mean = logsumexp(log_weight) - jnp.log(num_chains)
        return log_mean, 3 * jnp.exp(log_weight - log_mean).std(ddof=1) / jnp.sqrt(num_chains)

    betas = jnp.linspace(0.0, 1.0, num_steps + 1, dtype=params.weights.dtype)
    from_base = rbm.sample_units(start_key, jnp.tile(mean, (num_chains, 1)).astype(betas.dtype))
    rows = jax.random.choice(row_key, data, (num_chains,))
    from_model = rbm.gibbs_chain(params, burn_key, rows, _BURN_IN_STEPS)
    forward, error = log_mean_weight(forward_key, from_base, betas)
    reverse, reverse_error = log_mean_weight(reverse_key, from_model, betas[::-1])
    return AnnealedEstimate(base_log_z + forward, error, base_log_z - reverse, reverse_error)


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
    """Returns the mean squared error of each row's mean-field reconstruction."""
    return ((rbm.visible_probs(params, rbm.hidden_probs(params, visible)) - visible) ** 2).mean(-1)

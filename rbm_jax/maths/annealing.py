"""Annealing along the path p(v, h) ∝ start(v, h)^(1 - β) · end(v, h)^β between two RBMs of one shape."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.nn import softmax, softplus
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.maths import rbm
from rbm_jax.maths.rbm import MixedParams, RBMParams

Chains = Float[Array, "chains visible"]
LogWeights = Float[Array, " chains"]

#: The least σ of a Gaussian unit, in standard deviations of its column. Repeated values would drive it to 0.
LEAST_SCALE = 0.05


def independent(like: RBMParams, mean: Array, variance: Array, prior: Any) -> RBMParams:
    """Returns the RBM with no weights whose columns have these moments. `prior` is added to each frequency."""
    params = jax.tree.map(jnp.zeros_like, like)
    if isinstance(like, MixedParams):
        params = params.replace(log_scale=jnp.log(jnp.maximum(variance[like.layout.gaussians], LEAST_SCALE**2)) / 2)
    return params.replace(visible_bias=rbm.visible_layer(params).bias_for(mean, prior))


def independent_log_sum(params: RBMParams, visible: Chains) -> LogWeights:
    """Returns log Σ exp(-F(v)) over the unknown cells, for an RBM with no weights."""
    layer, unknown = rbm.visible_layer(params), jnp.isnan(visible)
    known = jnp.where(unknown, 0.0, visible)
    summed = (unknown[:, rbm.layout_of(params).starts] * layer.log_normaliser(params.visible_bias)).sum(-1)
    return summed + (known * params.visible_bias).sum(-1) + layer.log_base(known) + softplus(params.hidden_bias).sum(-1)


def starting_point(params: RBMParams, key: PRNGKeyArray, data: Chains, count: int) -> tuple[RBMParams, Chains, Array]:
    """Returns the independent units that are most like `data` and its hidden states, samples, and their log Z."""
    data, prior = jnp.asarray(data, params.weights.dtype), 1 / len(data)
    on = rbm.hidden_probs(params, data).mean(0)
    base = independent(params, data.mean(0), data.var(0), prior)
    base = base.replace(hidden_bias=jnp.log((on + prior) / (1 - on + prior)))
    samples = rbm.visible_layer(base).sample(key, jnp.tile(base.visible_bias, (count, 1)))
    return base, samples, independent_log_sum(base, jnp.full_like(data[:1], jnp.nan))[0]


def between(start: RBMParams, end: RBMParams, beta: Array) -> RBMParams:
    params = jax.tree.map(lambda a, b: a + beta * (b - a), start, end)
    if isinstance(start, MixedParams) and isinstance(end, MixedParams):
        precision = (1 - beta) * jnp.exp(-2 * start.log_scale) + beta * jnp.exp(-2 * end.log_scale)
        return params.replace(log_scale=-jnp.log(precision) / 2)
    return params


def _resample(key: PRNGKeyArray, chains: Chains, log_weight: LogWeights) -> tuple[Chains, LogWeights]:
    """Systematic resampling, which keeps every chain once if the weights are equal."""
    points = (jnp.arange(len(chains)) + jax.random.uniform(key)) / len(chains)
    chosen = (softmax(log_weight).cumsum()[:-1] < points[:, None]).sum(1)
    return chains[chosen], jnp.zeros_like(log_weight)


def anneal(
    start: RBMParams,
    end: RBMParams,
    key: PRNGKeyArray,
    chains: Chains,
    num_steps: int | Array,
    *,
    known: Chains | None = None,
    resample: bool = False,
) -> tuple[Chains, LogWeights]:
    """Carries samples of `start` to weighted samples of `end`. The mean weight estimates Z(end) / Z(start).

    Cells that are not NaN in `known` are clamped. With `resample`, heavy chains replace light ones whenever the
    weights grow uneven, and at the end: the weights then estimate nothing, and the samples need none.
    """

    def step(index: Array, carry: tuple[Chains, LogWeights]) -> tuple[Chains, LogWeights]:
        visible, log_weight = carry
        old, new = (between(start, end, (at / num_steps).astype(visible.dtype)) for at in (index, index + 1))
        gibbs_key, resample_key = jax.random.split(jax.random.fold_in(key, index))
        log_weight += rbm.free_energy(old, visible) - rbm.free_energy(new, visible)
        carry = rbm.clamp(rbm.gibbs_step(new, gibbs_key, visible), known), log_weight
        if not resample:
            return carry
        is_due = ((softmax(log_weight) ** 2).sum() > 2 / len(visible)) | (index + 1 == num_steps)
        return jax.lax.cond(is_due, _resample, lambda _, *same: same, resample_key, *carry)

    return jax.lax.fori_loop(0, jnp.asarray(num_steps), step, (chains, jnp.zeros(len(chains), chains.dtype)))

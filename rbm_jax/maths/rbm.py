"""The RBM, in the standard form p(v, h) ∝ exp(a·v + b·h + v·W·h), with binary hidden units.

A Gaussian visible unit adds -v²/2σ² to the exponent. The parameters say which family each unit is of.
A `mask` of shape (hidden,) marks the active units of a padded model. The others act as if absent.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.maths.families import Layer, sample_units
from rbm_jax.maths.layout import Layout
from rbm_jax.maths.padding import draw_by_unit
from rbm_jax.maths.products import product

__all__ = [
    "RBMParams",
    "cd_gradient",
    "contrast_gradient",
    "energy",
    "fill_in",
    "free_energy",
    "gibbs_chain",
    "gibbs_step",
    "hidden_input",
    "hidden_probs",
    "init",
    "visible_probs",
]

Visible = Float[Array, "*batch visible"]
Hidden = Float[Array, "*batch hidden"]
Mask = Float[Array, " hidden"] | None


class RBMParams(struct.PyTreeNode):
    weights: Float[Array, "visible hidden"]
    visible_bias: Float[Array, " visible"]
    hidden_bias: Float[Array, " hidden"]


class MixedParams(RBMParams):
    """An RBM whose visible units are not all Bernoulli. `log_scale` is log σ of the Gaussian ones."""

    log_scale: Float[Array, " gaussian"]
    layout: Layout = struct.field(pytree_node=False)


def layout_of(params: RBMParams) -> Layout:
    return params.layout if isinstance(params, MixedParams) else Layout(params.weights.shape[0])


def visible_layer(params: RBMParams) -> Layer:
    return Layer(layout_of(params), jnp.exp(2 * params.log_scale) if isinstance(params, MixedParams) else None)


def init(key: PRNGKeyArray, num_visible: int, num_hidden: int, std: float = 0.01) -> RBMParams:
    """Returns normal weights and zero biases."""
    weights = std * draw_by_unit(jax.random.normal, key, (num_visible, num_hidden))
    return RBMParams(weights, jnp.zeros(num_visible), jnp.zeros(num_hidden))


def _masked(values: Hidden, mask: Mask) -> Hidden:
    return values if mask is None else values * mask


def hidden_input(params: RBMParams, visible: Visible) -> Hidden:
    """Returns the hidden pre-activations b + v·W."""
    return product(visible, params.weights) + params.hidden_bias


def visible_input(params: RBMParams, hidden: Hidden) -> Visible:
    """Returns the visible pre-activations a + W·h."""
    return product(hidden, params.weights.T) + params.visible_bias


def _visible_energy(params: RBMParams, visible: Visible) -> Float[Array, "*batch"]:
    bias = params.visible_bias  # Annealing gives each row a bias of its own.
    linear = visible @ bias if bias.ndim == 1 else (visible * bias).sum(-1)
    return -linear - visible_layer(params).log_base(visible)


def energy(params: RBMParams, visible: Visible, hidden: Hidden, mask: Mask = None) -> Float[Array, "*batch"]:
    """Returns E(v, h), where p(v, h) = exp(-E(v, h)) / Z."""
    return _visible_energy(params, visible) - (hidden_input(params, visible) * _masked(hidden, mask)).sum(-1)


def free_energy(params: RBMParams, visible: Visible, mask: Mask = None) -> Float[Array, "*batch"]:
    """Returns F(v), where p(v) = exp(-F(v)) / Z."""
    softplus = jax.nn.softplus(hidden_input(params, visible))
    return _visible_energy(params, visible) - _masked(softplus, mask).sum(-1)


def log_evidence(params: RBMParams, visible: Float[Array, "batch visible"], hidden: Hidden) -> Array:
    """Returns log Σ exp(-E(v, h)) over each row's unknown cells, for every state h: (batch, states)."""
    layer, field, unknown = visible_layer(params), visible_input(params, hidden), jnp.isnan(visible)
    known = jnp.where(unknown, 0.0, visible)
    summed = unknown[:, layout_of(params).starts] @ layer.log_normaliser(field).T
    return known @ field.T + summed + hidden @ params.hidden_bias + jnp.reshape(layer.log_base(known), (-1, 1))


def hidden_probs(params: RBMParams, visible: Visible, mask: Mask = None) -> Hidden:
    """Returns p(h = 1 | v)."""
    return _masked(jax.nn.sigmoid(hidden_input(params, visible)), mask)


def visible_probs(params: RBMParams, hidden: Hidden, mask: Mask = None) -> Visible:
    """Returns the mean of v given h, which for a binary unit is p(v = 1 | h)."""
    return visible_layer(params).mean(visible_input(params, _masked(hidden, mask)))


def sample_visible(params: RBMParams, key: PRNGKeyArray, hidden: Hidden) -> Visible:
    return visible_layer(params).sample(key, visible_input(params, hidden))


def clamp(drawn: Visible, known: Visible | None) -> Visible:
    """Returns `known`, with its NaNs taken from `drawn`."""
    return drawn if known is None else jnp.where(jnp.isnan(known), drawn, known)


def gibbs_step(params: RBMParams, key: PRNGKeyArray, visible: Visible, mask: Mask = None) -> Visible:
    """Samples h given v, then v given h."""
    hidden_key, visible_key = jax.random.split(key)
    hidden = sample_units(hidden_key, hidden_probs(params, visible, mask))
    return sample_visible(params, visible_key, hidden)


def gibbs_chain(params: RBMParams, key: PRNGKeyArray, visible: Visible, num_steps: int, mask: Mask = None) -> Visible:
    """Returns the visible states after `num_steps` steps of block Gibbs sampling."""
    return jax.lax.fori_loop(
        0,
        num_steps,
        lambda step, state: gibbs_step(params, jax.random.fold_in(key, step), state, mask),
        jnp.asarray(visible, params.weights.dtype),
    )


def reconstruct(
    params: RBMParams, key: PRNGKeyArray, visible: Visible, num_steps: int = 1, mask: Mask = None
) -> Visible:
    """Runs CD-k's chain as Hinton does: sampled hidden states, visible probabilities."""

    def step(index: int | Array, state: Visible) -> Visible:
        step_key = jax.random.fold_in(key, index)
        field = visible_input(params, sample_units(step_key, hidden_probs(params, state, mask)))
        return visible_layer(params).reconstruction(jax.random.fold_in(key, num_steps + index), field)

    # Outside the loop, the first step shares its product with the positive phase.
    first = step(0, visible)
    return first if num_steps == 1 else jax.lax.fori_loop(1, num_steps, step, first)


def contrast_gradient(
    params: RBMParams,
    positive: Float[Array, "batch visible"],
    negative: Float[Array, "batch visible"],
    mask: Mask = None,
    row_weights: Float[Array, " batch"] | None = None,
    offsets: tuple[Float[Array, " visible"], Float[Array, " hidden"]] | None = None,
    negative_weights: Float[Array, " batch"] | None = None,
) -> RBMParams:
    """Returns the gradient of mean F(positive) - mean F(negative), with both held fixed.

    `row_weights` replace the mean's 1/batch, in both phases unless there are `negative_weights`. With `offsets`,
    the gradient is with respect to the centred parameters that `uncentre` takes.
    """
    weight = jnp.full(len(positive), 1 / len(positive)) if row_weights is None else row_weights
    phases = (negative, weight if negative_weights is None else negative_weights), (positive, -weight)
    visible_offset, hidden_offset = offsets or (0.0, 0.0)
    # A last column of ones gives the visible biases' gradient from the same product.
    hidden = [
        signed[:, None]
        * jnp.column_stack([_masked(hidden_probs(params, rows) - hidden_offset, mask), jnp.ones(len(rows))])
        for rows, signed in phases
    ]
    # On a CPU, XLA is up to twice as fast when the transposed operand is the small one. The barrier keeps it so.
    sums = jax.lax.optimization_barrier(product(hidden[0].T, negative) + product(hidden[1].T, positive)).T
    totals = hidden[0].sum(0) + hidden[1].sum(0)
    sums -= jnp.outer(visible_offset, totals)
    gradient = params.replace(weights=sums[:, :-1], visible_bias=sums[:, -1], hidden_bias=totals[:-1])
    if isinstance(params, MixedParams):
        squares = sum(signed @ rows[:, params.layout.gaussians] ** 2 for rows, signed in phases)
        return gradient.replace(log_scale=squares * jnp.exp(-2 * params.log_scale))
    return gradient


def cd_gradient(
    params: RBMParams,
    key: PRNGKeyArray,
    visible: Float[Array, "batch visible"],
    num_steps: int = 1,
    mask: Mask = None,
) -> RBMParams:
    """Returns CD-k's descent gradient, ready for an optax optimizer."""
    return contrast_gradient(params, visible, reconstruct(params, key, visible, num_steps, mask), mask)


def uncentre(
    params: RBMParams, visible_offset: Float[Array, " visible"], hidden_offset: Float[Array, " hidden"]
) -> RBMParams:
    """Returns the standard form of p(v, h) ∝ exp(a·v + b·h + (v - μ)·W·(h - λ))."""
    return params.replace(
        visible_bias=params.visible_bias - params.weights @ hidden_offset,
        hidden_bias=params.hidden_bias - visible_offset @ params.weights,
    )


def decorrelate(params: RBMParams) -> RBMParams:
    """Returns parameters whose pre-activations are the RBM's times (WᵀW)^(-3/8). Works on the host.

    Filters overlap, so distances between raw pre-activations count the shared directions many times.
    A power of -1/2 would count each once. Stopping short of it keeps some of the RBM's own emphasis,
    and scored better on validation data.
    """
    weights, bias = np.array(params.weights, np.float64), np.array(params.hidden_bias, np.float64)
    used = slice(len(bias) - np.argmax((weights.any(0) | (bias != 0))[::-1]))  # Padding would only cost time.
    _, strengths, directions = np.linalg.svd(weights[:, used], full_matrices=False)
    strengths = np.maximum(strengths, 1e-4 * strengths[0] + 1e-12)
    mixing = directions.T * strengths**-0.75 @ directions
    weights[:, used], bias[used] = weights[:, used] @ mixing, bias[used] @ mixing
    return params.replace(weights=weights.astype(np.float32), hidden_bias=bias.astype(np.float32))


def typical(params: RBMParams) -> Float[Array, " visible"]:
    """Returns a row that favours no hidden state, from which to start on unknown cells."""
    return visible_probs(params, jnp.full_like(params.hidden_bias, 0.5))


def mean_field(params: RBMParams, visible: Visible, num_steps: int = 8) -> Visible:
    """Replaces each NaN by an approximation to its mean, with no noise."""

    def step(_: Array, state: Visible) -> Visible:
        return clamp(visible_probs(params, hidden_probs(params, state)), visible)

    def settle(start: Visible) -> Visible:
        return jax.lax.fori_loop(0, num_steps, step, start)  # A fixed length can be differentiated.

    return jax.lax.cond(jnp.isnan(visible).any(), settle, lambda start: start, clamp(typical(params), visible))


def clamped_chain(
    params: RBMParams, key: PRNGKeyArray, known: Visible, start: Visible, num_steps: int | Array, mask: Mask = None
) -> tuple[Visible, Visible]:
    """Runs Gibbs on the NaNs of `known`. Returns the last state, and the mean after a quarter of the steps."""
    burn_in = num_steps // 4

    def step(index: Array, carry: tuple[Visible, Visible]) -> tuple[Visible, Visible]:
        state, total = carry
        hidden_key, visible_key = jax.random.split(jax.random.fold_in(key, index))
        hidden = sample_units(hidden_key, hidden_probs(params, state, mask))
        drawn, mean = sample_visible(params, visible_key, hidden), visible_probs(params, hidden)
        return clamp(drawn, known), total + (index >= burn_in) * mean

    first = clamp(start, known)
    last, total = jax.lax.fori_loop(0, num_steps, step, (first, jnp.zeros_like(first)))
    return last, clamp(total / (num_steps - burn_in), known)


def fill_in(
    params: RBMParams, key: PRNGKeyArray, visible: Float[Array, "batch visible"], num_steps: int = 200
) -> Float[Array, "batch visible"]:
    """Replaces each NaN by its mean over a Gibbs chain in which the known values are clamped."""
    return clamped_chain(params, key, visible, typical(params), num_steps)[1]

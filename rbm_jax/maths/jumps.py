"""A Markov step that can cross between an RBM's modes.

With strong weights, Gibbs chains stay in the mode where they began, and persistent CD then gets the
modes' shares badly wrong. Two Metropolis-Hastings moves on p(h), with v summed out, carry them across.
"""

import jax
import jax.numpy as jnp
from jax.nn import logsumexp, softplus
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.maths import rbm
from rbm_jax.maths.rbm import RBMParams

Visible = Float[Array, "chains visible"]
Hidden = Float[Array, "chains hidden"]

# The jumps cost more than a Gibbs step, so the chains take turns in this many parts.
_TURNS = 4
_BLURRED_EVERY = 3
_MOST_OTHERS = 128


def _jump(params: RBMParams, key: PRNGKeyArray, hidden: Hidden, sources: Hidden, mask: Array) -> Hidden:
    """`sources` are the hidden inputs of the rows to whose states a chain may jump."""
    proposal_key, choice_key = jax.random.split(key)
    row_draw, unit_draw, *accept_draws = jax.random.uniform(choice_key, (4, len(hidden)))
    # Some sources are blurred to get about two units wrong, which finds modes near the data's that hold no data.
    blurred = jnp.log(jnp.maximum(mask.sum() / 2 - 1, 1))
    limit = jnp.where(jnp.arange(len(sources)) % _BLURRED_EVERY == _BLURRED_EVERY - 1, blurred, jnp.inf)[:, None]
    sources, layer = sources.clip(-limit, limit), rbm.visible_layer(params)

    def log_p(hidden: Hidden) -> Array:
        return hidden @ params.hidden_bias + layer.log_normaliser(rbm.visible_input(params, hidden)).sum(-1)

    def log_q(hidden: Hidden) -> Array:
        return logsumexp(hidden @ sources.T - softplus(sources) @ mask, axis=1)

    # First, jump to the hidden state of a random source: q(h) is the mean of p(h | source).
    rows = (row_draw * len(sources)).astype(int)
    proposal = rbm.sample_units(proposal_key, jax.nn.sigmoid(sources[rows]) * mask)
    both = jnp.concatenate([hidden, proposal])
    (here, there), (q_here, q_there) = log_p(both).reshape(2, -1), log_q(both).reshape(2, -1)
    accept = jnp.log(accept_draws[0]) < there - here + q_here - q_there
    hidden, here = jnp.where(accept[:, None], proposal, hidden), jnp.where(accept, there, here)
    # Then flip one active unit.
    flip = jax.nn.one_hot((unit_draw * mask.sum()).astype(int), len(mask), dtype=hidden.dtype)
    proposal = jnp.abs(hidden - flip)
    accept = jnp.log(accept_draws[1]) < log_p(proposal) - here
    return jnp.where(accept[:, None], proposal, hidden)


def jumping_step(params: RBMParams, key: PRNGKeyArray, chains: Visible, data: Visible, mask: Array) -> Visible:
    """A Gibbs step with two jumps in its middle. It leaves p(v) unchanged, whatever rows `data` holds."""
    hidden_key, turn_key, jump_key, visible_key = jax.random.split(key, 4)
    field = rbm.hidden_input(params, chains)
    hidden = rbm.sample_units(hidden_key, jax.nn.sigmoid(field) * mask)
    size = -(-len(chains) // _TURNS)
    first = jnp.minimum(size * (_TURNS * jax.random.uniform(turn_key)).astype(int), len(chains) - size)
    # Chains that sit this turn out are sources too, so that a mode which one of them has found can fill up.
    others = field[(first + size + jnp.arange(min(len(chains) - size, _MOST_OTHERS))) % len(chains)]
    sources = jnp.concatenate([rbm.hidden_input(params, data), others])
    jumped = _jump(params, jump_key, jax.lax.dynamic_slice_in_dim(hidden, first, size), sources, mask)
    return rbm.sample_visible(params, visible_key, jax.lax.dynamic_update_slice_in_dim(hidden, jumped, first, 0))


def jumping_chain(
    params: RBMParams, key: PRNGKeyArray, chains: Visible, data: Visible, num_steps: int | Array
) -> tuple[Visible, Hidden]:
    """Returns the chains after `num_steps` steps, and each one's mean hidden probabilities on the way."""
    mask = jnp.ones_like(params.hidden_bias)

    def step(index: Array, carry: tuple[Visible, Hidden]) -> tuple[Visible, Hidden]:
        state, mean = carry
        mean += rbm.hidden_probs(params, state, mask) / num_steps
        return jumping_step(params, jax.random.fold_in(key, index), state, data, mask), mean

    return jax.lax.fori_loop(0, num_steps, step, (chains, jnp.zeros((len(chains), len(mask)), chains.dtype)))

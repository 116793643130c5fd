"""A Markov step for persistent chains that can cross between an RBM's modes.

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


def jumping_step(params: RBMParams, key: PRNGKeyArray, chains: Visible, data: Visible, mask: Array) -> Visible:
    """A Gibbs step with two jumps in its middle. It leaves p(v) unchanged, whatever rows `data` holds."""
    hidden_key, proposal_key, choice_key, visible_key = jax.random.split(key, 4)
    row_draw, unit_draw, *accept_draws = jax.random.uniform(choice_key, (4, len(chains)))
    data_input = rbm.hidden_input(params, data)

    def log_p(hidden: Hidden) -> Array:
        return hidden @ params.hidden_bias + softplus(rbm.visible_input(params, hidden)).sum(-1)

    def log_q(hidden: Hidden) -> Array:
        return logsumexp(hidden @ data_input.T - softplus(data_input) @ mask, axis=1)

    hidden = rbm.sample_units(hidden_key, rbm.hidden_probs(params, chains, mask))
    # First, jump to the hidden state of a random data row: q(h) is the mean of p(h | row).
    rows = (row_draw * len(data)).astype(int)
    proposal = rbm.sample_units(proposal_key, jax.nn.sigmoid(data_input[rows]) * mask)
    here, there = log_p(hidden), log_p(proposal)
    accept = jnp.log(accept_draws[0]) < there - here + log_q(hidden) - log_q(proposal)
    hidden, here = jnp.where(accept[:, None], proposal, hidden), jnp.where(accept, there, here)
    # Then flip one active unit.
    flip = jax.nn.one_hot((unit_draw * mask.sum()).astype(int), len(mask), dtype=hidden.dtype)
    proposal = jnp.abs(hidden - flip)
    accept = jnp.log(accept_draws[1]) < log_p(proposal) - here
    hidden = jnp.where(accept[:, None], proposal, hidden)
    return rbm.sample_units(visible_key, rbm.visible_probs(params, hidden))

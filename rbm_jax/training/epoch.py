"""The compiled scan over minibatches."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array

from rbm_jax.maths import padding
from rbm_jax.maths.products import BFLOAT16
from rbm_jax.training.feed import Source
from rbm_jax.training.member import UPDATES, Member, hidden_axes, stream_key
from rbm_jax.training.optimizer import UpdateSettings, build_optimizer
from rbm_jax.training.protocol import Batch, DataSummary, Model

_PRODUCTS = {"float32": "highest", "bfloat16": BFLOAT16}
# Bounded gradients can carry a weight far past any use without ever reaching infinity.
_DIVERGED_ABOVE = 1e6


class Block(struct.PyTreeNode):
    """A run of consecutive updates: an epoch of a large data set, or many epochs of a small one.

    Attributes:
      index: rows of the source, (steps, batch). -1 fills a short batch, and the unused last steps.
      targets: (steps, batch, ...), or None.
    """

    index: Any
    targets: Any
    first_step: Any
    total_steps: Any
    steps_per_epoch: Any


@functools.partial(jax.jit, static_argnames=("model", "update", "stacked", "batch_sharding"))
def run_block(
    model: Model,
    update: UpdateSettings,
    members: Member,
    source: Source,
    block: Block,
    data: DataSummary,
    stacked: bool,
    batch_sharding: jax.sharding.Sharding | None,
) -> tuple[Member, Array]:
    """Trains one member or, under `vmap`, a stack of them. Also returns which are still sound."""
    optimizer = build_optimizer(update, block.total_steps, block.steps_per_epoch)
    axes, _ = hidden_axes(model, data)

    def train(member: Member) -> tuple[Member, Array]:
        mask = (jnp.arange(padding.capacity_of(member.params, axes)) < member.width).astype(jnp.float32)
        key = jax.random.fold_in(stream_key(member.seed, UPDATES), member.width)

        def learn(carry: Any, step: Array, index: Array, targets: Any) -> Any:
            params, state, optimizer_state = carry
            present = (index >= 0).astype(jnp.float32)
            index = jnp.where(index >= 0, index, index[0])
            if batch_sharding is not None:
                index = jax.lax.with_sharding_constraint(index, batch_sharding)
            batch = Batch(source.inputs(index), targets, present / present.sum(), data)
            with jax.default_matmul_precision(_PRODUCTS[update.precision]):
                gradient, state = model.gradient(params, state, batch, mask, jax.random.fold_in(key, step))
            gradient = padding.zero_padding(gradient, axes, member.width)
            changes, optimizer_state = optimizer.update(gradient, optimizer_state, params)
            params = optax.apply_updates(params, jax.tree.map(jnp.multiply, changes, member.rates))
            return optax.tree.cast_like((params, state, optimizer_state), carry)

        def step(carry: Any, inputs: Any) -> tuple[Any, None]:
            is_used = inputs[1][0] >= 0
            return jax.lax.cond(is_used, learn, lambda carry, *_: carry, carry, *inputs), None

        start = optax.tree.where(block.first_step == 0, optimizer.init(member.params), member.optimizer_state)
        steps = block.first_step + jnp.arange(len(block.index)), block.index, block.targets
        (params, state, optimizer_state), _ = jax.lax.scan(step, (member.params, member.state, start), steps)
        sound = jnp.stack([(jnp.abs(leaf) < _DIVERGED_ABOVE).all() for leaf in jax.tree.leaves(params)]).all()
        return member.replace(params=params, state=state, optimizer_state=optimizer_state), sound

    return jax.vmap(train)(members) if stacked else train(members)

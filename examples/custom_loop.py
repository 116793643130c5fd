"""Trains an RBM in your own loop, with your own optax chain."""

import jax
import optax
from sklearn.datasets import load_digits

from rbm_jax import likelihood, rbm

pixels = (load_digits().data[:1700] > 8).astype("float32")
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.02))


@jax.jit
def epoch(params: rbm.RBMParams, state: optax.OptState, key: jax.Array) -> tuple[rbm.RBMParams, optax.OptState]:
    def step(carry: tuple, inputs: tuple) -> tuple[tuple, None]:
        (params, state), (key, batch) = carry, inputs
        updates, state = optimizer.update(rbm.cd_gradient(params, key, batch), state, params)
        return (optax.apply_updates(params, updates), state), None

    batches = pixels.reshape(-1, 100, 64)
    return jax.lax.scan(step, (params, state), (jax.random.split(key, len(batches)), batches))[0]


def nats_per_image(params: rbm.RBMParams) -> float:
    return float(likelihood.log_likelihood(params, pixels, likelihood.exact_log_z(params)).mean())


params = rbm.init(jax.random.key(0), num_visible=64, num_hidden=12)
state, before = optimizer.init(params), nats_per_image(params)
for key in jax.random.split(jax.random.key(1), 30):
    params, state = epoch(params, state, key)
after = nats_per_image(params)
print(f"Log-likelihood rose from {before:.1f} to {after:.1f} nats.")

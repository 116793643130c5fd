"""Sweeps a model of your own: an autoencoder with tied weights, scored by 1-NN on its codes."""

import dataclasses

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import rbm_jax


@dataclasses.dataclass(frozen=True)
class Autoencoder(rbm_jax.Model):
    def init(self, key: jax.Array, capacity: int, data: rbm_jax.DataSummary) -> dict:
        weights = 0.05 * jax.random.normal(key, (capacity, data.num_features))
        return {"weights": weights, "bias": jnp.zeros(capacity), "offset": data.mean}

    def outputs(self, params: dict, inputs: jax.Array) -> jax.Array:
        return jnp.tanh(inputs @ params["weights"].T + params["bias"])

    def gradient(self, params: dict, state: None, batch: rbm_jax.Batch, mask: jax.Array, key: jax.Array) -> tuple:
        def loss(params: dict) -> jax.Array:
            rebuilt = (mask * self.outputs(params, batch.inputs)) @ params["weights"] + params["offset"]
            return batch.weights @ ((rebuilt - batch.inputs) ** 2).sum(1)

        return jax.grad(loss)(params), state


images, labels = load_digits(return_X_y=True)
result = rbm_jax.sweep(images, labels, model=Autoencoder(), widths=[2, 4, 8, 16], epochs=40, scale=True)
print(result)

"""Chooses the width of a Flax network on a real table: the Wisconsin breast cancer data, from scikit-learn."""

import jax
from flax import linen as nn
from sklearn.datasets import load_breast_cancer

import rbm_jax


class Network(nn.Module):
    width: int

    @nn.compact
    def __call__(self, rows: jax.Array, train: bool) -> jax.Array:
        hidden = nn.gelu(nn.Dense(self.width)(rows))
        return nn.Dense(2)(nn.Dropout(0.1, deterministic=not train)(hidden))


table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
result = rbm_jax.choose(table, labels, model=rbm_jax.FlaxModel(Network), scale=True, max_width=16)
print(result)

"""Whole trainings inside your own JAX program: a grid of them under `vmap`, and growth under `lax.scan`."""

import itertools

import jax
import numpy as np
from sklearn.datasets import load_digits

import rbm_jax
from rbm_jax import kernels

images, labels = load_digits(return_X_y=True)
images, model, capacity, epochs = images / 16, rbm_jax.MLP(), 32, 5
rows = kernels.minibatches(images[:1500], labels[:1500], epochs=epochs)


def fit_one(width: jax.Array, seed: jax.Array, learning_rate: jax.Array) -> kernels.Member:
    member = kernels.init(model, seed, capacity, width, rows.data)
    return kernels.fit(model, member, rows, kernels.Hyper(learning_rate, weight_decay=1e-4))[0]


grid = list(itertools.product((4, 20), (0, 1), (0.01, 0.05)))
stack = jax.jit(jax.vmap(fit_one))(*map(np.array, zip(*grid, strict=True)))
models = [kernels.export(model, jax.tree.map(lambda leaf, n=n: leaf[n], stack), rows.data) for n in range(len(grid))]
for (width, seed, rate), params in zip(grid, models, strict=True):
    accuracy = np.mean(model.outputs(params, images[1500:]).argmax(1) == labels[1500:])
    print(f"{width} units, seed {seed}, rate {rate}: {accuracy:.1%}")


def add_unit(member: kernels.Member, rows: kernels.Minibatches) -> tuple[kernels.Member, None]:
    wider = kernels.widen(model, member, member.width + 1, rows.data)
    return kernels.fit(model, wider, rows, kernels.Hyper(0.02, 1e-4))[0], None


# Each width sees the rows in an order of its own, as in `rbm_jax.grow`.
first, *later = (kernels.minibatches(images[:1500], labels[:1500], epochs=epochs, shuffle=n) for n in range(1, 7))
one_unit, _ = kernels.fit(model, kernels.init(model, 0, capacity, 1, rows.data), first, kernels.Hyper(0.02, 1e-4))
grown, _ = jax.lax.scan(add_unit, one_unit, jax.tree.map(lambda *leaves: np.stack(leaves), *later))
print(f"Grew to {grown.width} units.")

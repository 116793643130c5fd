"""Layouts that the trainer does not use, as bare CD-1 scans beside a bare scan in the layout that it does."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid

from benchmarks.common import BATCH, WIDTHS, dataset, row, seconds, steady_seconds
from rbm_jax.maths.products import sum_of_outer_products
from rbm_jax.maths.rbm import sample_units
from rbm_jax.training.devices import in_threads
from rbm_jax.training.streams import stream_key


def _epoch(weights: jax.Array, pixels: jax.Array, widths: Sequence[int], key: jax.Array) -> jax.Array:
    """The models of `widths` lie side by side in `weights`, and share the two products with the data."""
    cuts = np.cumsum(widths)[:-1]

    def step(weights: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        visible = inputs[1] / 255.0
        probs = sigmoid(visible @ weights)
        states = sample_units(jax.random.fold_in(key, inputs[0]), probs)
        negative = []
        for own, hidden in zip(jnp.split(weights, cuts, 1), jnp.split(states, cuts, 1), strict=True):
            again = sigmoid(hidden @ own.T)
            negative.append(sum_of_outer_products(again, sigmoid(again @ own)))
        return weights + 0.1 / BATCH * (sum_of_outer_products(visible, probs) - jnp.hstack(negative)), None

    return jax.lax.scan(step, weights, (jnp.arange(len(pixels)), pixels))[0]


def compare() -> None:
    """Threads, packing, buffer donation, padding and the generator, on one MNIST epoch of eight widths."""
    pixels = jax.device_put(dataset().train.raw().reshape(-1, BATCH, 784))
    plain, donating = (jax.jit(_epoch, static_argnums=2, donate_argnums=donated) for donated in ((), 0))
    philox, alone = stream_key(0, 0), [(width,) for width in reversed(WIDTHS)]

    def run(widths: Sequence[int], epoch: Callable[..., Any] = plain, key: jax.Array = philox) -> Any:
        return epoch(jnp.zeros((784, sum(widths))), pixels, widths, key).block_until_ready()

    padded = jax.jit(jax.vmap(lambda weights, pixels: _epoch(weights, pixels, [max(WIDTHS)], philox), (0, None)))
    cases: dict[str, Callable[[], Any]] = {
        "a thread a width": lambda: in_threads(run, alone),
        "one width after another": lambda: list(map(run, alone)),
        "threads, buffers donated": lambda: in_threads(functools.partial(run, epoch=donating), alone),
        "threads, threefry": lambda: in_threads(functools.partial(run, key=jax.random.key(0)), alone),
        "all packed side by side": lambda: run(WIDTHS),
        "two packs, a thread each": lambda: in_threads(run, [(128, 48, 24, 8), (96, 64, 32, 16)]),
        "one vmap, padded to 128": lambda: padded(jnp.zeros((len(WIDTHS), 784, max(WIDTHS))), pixels),
    }
    for function in cases.values():
        seconds(function)
    times = steady_seconds(cases)
    for name, time in times.items():
        row(name, time, time / times["a thread a width"])

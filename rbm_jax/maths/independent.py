"""The model of independent columns, which any density model has to beat."""

import math

import numpy as np

from rbm_jax.maths.annealing import LEAST_SCALE
from rbm_jax.maths.layout import Layout
from rbm_jax.maths.rows import Rows


def _fit(train: Rows, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Returns each input's mean and variance. A frequency counts one more row of each state, so none is 0."""
    count, total, squares = np.zeros((3, layout.size))
    for chunk in train.chunks():
        inputs = chunk.inputs()
        weights = np.ones(len(chunk)) if train.weights is None else chunk.weights / train.weights.mean(dtype=float)
        count += weights @ ~np.isnan(inputs)
        total += weights @ np.nan_to_num(inputs)
        squares[layout.gaussians] += weights @ np.nan_to_num(inputs[:, layout.gaussians]) ** 2
    levels = np.array(layout.levels, int)
    states = np.r_[[2] * layout.bernoulli, [0] * layout.gaussian, np.repeat(levels, levels)]
    mean = (total + (states > 0)) / np.maximum(count + states, 1e-12)
    return mean, np.maximum(squares / np.maximum(count, 1e-12) - mean**2, LEAST_SCALE**2)


def log_likelihood(train: Rows, rows: Rows) -> np.ndarray:
    """Returns log p of each row's known inputs."""
    layout = train.layout or Layout(train.num_features)
    mean, variance = _fit(train, layout)
    edges = [layout.gaussians.start, layout.gaussians.stop]
    (on, centre, share), variance = np.split(mean, edges), variance[layout.gaussians]

    def of(inputs: np.ndarray) -> np.ndarray:
        bits, numbers, levels = np.split(inputs, edges, 1)
        terms = (
            bits * np.log(on) + (1 - bits) * np.log1p(-on),
            -((numbers - centre) ** 2 / variance + np.log(2 * math.pi * variance)) / 2,
            levels * np.log(share),
        )
        return np.nansum(np.hstack(terms), 1)

    return np.concatenate([of(chunk.inputs()) for chunk in rows.chunks()])


def entropy(train: Rows) -> float:
    """Returns that of a row in nats. A Gaussian column has none apart from its unit, and counts as one nat."""
    layout = train.layout or Layout(train.num_features)
    on, _, share = np.split(_fit(train, layout)[0], [layout.gaussians.start, layout.gaussians.stop])
    states = np.concatenate([on, 1 - on, share])
    return float(layout.gaussian - states @ np.log(states))

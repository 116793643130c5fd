"""Removes the hidden units that the others can best stand in for."""

from typing import NamedTuple

import numpy as np

_RIDGE = 1e-4  # Of the mean variance. It keeps a unit from being replaced by huge multiples of others.


class Pruned(NamedTuple):
    """`activations[:, kept] @ outgoing[kept] + shift` is the least-squares fit to what all the units gave."""

    kept: np.ndarray
    outgoing: np.ndarray
    shift: np.ndarray


def eliminate(activations: np.ndarray, outgoing: np.ndarray, width: int) -> Pruned:
    """Keeps `width` units, given activations (rows, units) and their outgoing weights (units, outputs).

    Without unit j, the squared error of the outputs rises by |outgoing[j]|² / P[j, j], where P is the inverse
    covariance of the remaining activations. The cheapest unit goes first.
    """
    activations, weights = np.asarray(activations, np.float64), np.array(outgoing, np.float64)
    mean, units = activations.mean(0), len(weights)
    covariance = (activations - mean).T @ (activations - mean) / len(activations)
    precision = np.linalg.inv(covariance + (_RIDGE * covariance.trace() / units + 1e-12) * np.eye(units))
    alive = np.ones(units, bool)
    for _ in range(units - width):
        errors = (weights[alive] ** 2).sum(1) / precision.diagonal()[alive]
        unit = np.flatnonzero(alive)[errors.argmin()]
        share = precision[:, unit] / precision[unit, unit]
        weights -= np.outer(share, weights[unit])
        precision -= np.outer(share, precision[unit])
        alive[unit] = False
    shift = mean @ (outgoing - weights)
    return Pruned(np.flatnonzero(alive), weights.astype(np.float32), shift.astype(np.float32))

"""Finds hidden units that add nothing."""

import numpy as np

_CONSTANT_BELOW = 1e-3
_IDENTICAL_ABOVE = 0.9999


def idle_units(activations: np.ndarray, removable: bool = False) -> dict[str, list[int]]:
    """Returns the "dead", "saturated" and "duplicate" units, given activations (rows, units).

    `removable` leaves out the saturated ones that still vary.
    """
    activations = np.asarray(activations, np.float64)
    constant = np.ptp(activations, axis=0) < _CONSTANT_BELOW
    dead = constant & (np.abs(activations.mean(0)) < 0.99)
    # A unit that is exactly 0 or 1 on every row, and takes both values, has no slope left to learn by.
    hard = np.isin(activations, (0, 1)).all(0) & ~constant & (not removable)
    varying = np.flatnonzero(~constant)
    standard = (activations - activations.mean(0))[:, varying] / activations.std(0)[varying]
    alike = np.abs(standard.T @ standard) / len(standard) > _IDENTICAL_ABOVE
    return {
        "dead": np.flatnonzero(dead).tolist(),
        "saturated": np.flatnonzero(constant & ~dead | hard).tolist(),
        "duplicate": varying[np.tril(alike, -1).any(1)].tolist(),
    }

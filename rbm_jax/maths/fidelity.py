"""How like real rows a model's samples are, and whether they merely copy the training rows."""

from typing import NamedTuple

import numpy as np

from rbm_jax.maths.layout import Layout

_PAIRED_INPUTS = 700
_QUERIES = 1000
_AT_ONCE = 4096


class Fidelity(NamedTuple):
    """Each field is a pair: the real rows' values, then the samples'.

    Attributes:
      means: of each input, which for a binary or categorical one is its frequency.
      covariances: of pairs of inputs from different columns, among the inputs that vary most.
      distances: from each row to the nearest training row, in columns that differ.
    """

    means: tuple[np.ndarray, np.ndarray]
    covariances: tuple[np.ndarray, np.ndarray]
    distances: tuple[np.ndarray, np.ndarray]

    def summary(self) -> dict[str, float | None]:
        varies = all(len(side) > 2 and side.std() > 0 for side in self.covariances)
        return {
            "largest_frequency_gap": float(np.abs(np.subtract(*self.means)).max()),
            "pair_correlation": float(np.corrcoef(*self.covariances)[0, 1]) if varies else None,
            "copies": float((self.distances[1] < 1e-3).mean()),
            "real_copies": float((self.distances[0] < 1e-3).mean()),
            "median_distance": float(np.median(self.distances[1])),
            "real_median_distance": float(np.median(self.distances[0])),
        }


def _moments(rows: np.ndarray, weights: np.ndarray | None, paired: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mean and covariance is over the rows in which its cells are known."""
    weight = (np.ones(len(rows)) if weights is None else weights).astype(np.float32)
    known = (~np.isnan(rows)).astype(np.float32)
    mean = weight @ np.nan_to_num(rows) / np.maximum(weight @ known, 1e-12)
    centred, known = np.nan_to_num(rows[:, paired] - mean[paired]), known[:, paired]
    return mean, centred.T * weight @ centred / np.maximum(known.T * weight @ known, 1e-12)


def _nearest(queries: np.ndarray, train: np.ndarray, layout: Layout, rank: int) -> np.ndarray:
    """Returns the distance to the `rank`-th nearest row, from 0. An unknown cell matches anything."""
    # Two levels of a column differ in two inputs.
    scale = np.where(np.arange(layout.size) < layout.gaussians.stop, 1, 0.5**0.5)

    def terms(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.nan_to_num(rows) * scale, 1.0 - np.isnan(rows)

    (ours, our_known), best = terms(queries), np.full((len(queries), rank + 1), np.inf)
    for start in range(0, len(train), _AT_ONCE):
        theirs, their_known = terms(train[start : start + _AT_ONCE])
        squares = np.hstack([ours**2, our_known, -2 * ours]) @ np.hstack([their_known, theirs**2, theirs]).T
        best = np.partition(np.hstack([best, squares]), rank, 1)[:, : rank + 1]
    return best[:, min(rank, len(train) - 1)].round(6).clip(0)


def compare(
    samples: np.ndarray, real: np.ndarray, weights: np.ndarray | None, train: np.ndarray, layout: Layout
) -> Fidelity:
    """If `real` is `train` itself, each of its rows is measured against the others."""
    paired = np.sort(np.argsort(-np.nan_to_num(real).var(0))[:_PAIRED_INPUTS])
    column = np.searchsorted(layout.starts, paired, "right")
    apart = column[:, None] < column
    (mean, covariance), (drawn_mean, drawn) = _moments(real, weights, paired), _moments(samples, None, paired)
    some = real[np.random.default_rng(0).permutation(len(real))[:_QUERIES]]
    distances = _nearest(some, train, layout, int(real is train)), _nearest(samples[:_QUERIES], train, layout, 0)
    return Fidelity((mean, drawn_mean), (covariance[apart], drawn[apart]), distances)

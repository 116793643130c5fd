"""What the same k-NN scores with no learning: on the raw input, and on its principal components.

Every process works these out for itself, so they need no communication and can run beside training.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from rbm_jax.maths.pca import principal_axes
from rbm_jax.maths.rows import Rows
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import devices
from rbm_jax.training.trainer import Split


def _project(axes: Array, inputs: Array) -> Array:
    return inputs @ axes


def _select(columns: Array, inputs: Array) -> Array:
    return inputs[:, columns]


def raw_baseline(scorer: Scorer, split: Split) -> np.ndarray:
    """Returns per-example scores."""
    # A column that is the same in every reference adds the same to each of a query's distances.
    low, high = split.train.raw_range()
    columns = np.flatnonzero(low < high) if (low < high).any() else np.zeros(1, int)
    feed, device = scorer.trainer.runtime.feed, jax.local_devices()[0]
    return scorer.by_neighbours(lambda rows: feed.map(_select, columns, rows, device), split)


def pca_baseline(scorer: Scorer, split: Split, widths: Sequence[int]) -> list[dict[str, Any]]:
    """Returns, for each width, the per-example "scores" and the "components", which the rank limits."""
    split = dataclasses.replace(split, train=split.train.at_most(scorer.max_references))
    axes = principal_axes(split.train, max(widths))

    @functools.cache
    def projected(rows: Rows) -> np.ndarray:
        return scorer.trainer.runtime.feed.map(_project, axes, rows, jax.local_devices()[0])

    def score(count: int) -> np.ndarray:
        return scorer.by_neighbours(lambda rows: projected(rows)[:, :count], split)

    components = [min(width, axes.shape[1]) for width in widths]
    projected(split.train)  # Before the threads, or each would compute it.
    distinct = sorted(set(components), reverse=True)
    scores = dict(zip(distinct, devices.in_threads(score, distinct), strict=True))
    return [{"scores": scores[count], "components": count} for count in components]

"""What the same k-NN scores with no learning: on the raw input, and on its principal components."""

from collections.abc import Sequence
from typing import Any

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


def baselines(scorer: Scorer, split: Split, widths: Sequence[int]) -> dict[str, Any]:
    """Returns per-example scores: "raw", and "pca" for each of `widths`, with its "components".

    PCA has no more components than the data's rank.
    """
    feed = scorer.trainer.runtime.feed
    axes = principal_axes(split.train, max(widths))
    components = [min(width, axes.shape[1]) for width in widths]
    distinct = sorted(set(components), reverse=True)

    def score(count: int | None, device: Any) -> np.ndarray:
        if count is None:
            columns = _varying_columns(split.train)
            return scorer.by_neighbours(lambda rows: feed.map(_select, columns, rows, device), split)
        return scorer.by_neighbours(lambda rows: feed.map(_project, axes[:, :count], rows, device), split)

    raw, *pca = devices.spread(score, [None, *distinct], [split.train.num_features, *distinct])
    return {"raw": raw, "pca": [pca[distinct.index(count)] for count in components], "components": components}


def _varying_columns(rows: Rows) -> np.ndarray:
    """A column that is the same in every reference adds the same to each of a query's distances."""
    first = rows.take(slice(1)).raw()
    varies = np.any([(chunk.raw() != first).any(0) for chunk in rows.chunks()], axis=0)
    return np.flatnonzero(varies) if varies.any() else np.zeros(1, int)

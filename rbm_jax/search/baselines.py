"""What the same k-NN scores with no learning: on the raw input, and on its principal components.

Every process works these out for itself, so they need no communication and can run beside training.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rbm_jax.maths.pca import principal_axes
from rbm_jax.maths.rows import Rows
from rbm_jax.search.scoring import Scorer
from rbm_jax.training import devices
from rbm_jax.training.splits import Split


def filled_inputs(split: Split, rows: Rows) -> np.ndarray:
    """Returns the inputs, with the training mean for each that is unknown."""
    inputs = rows.inputs()
    return np.where(np.isnan(inputs), split.data.mean, inputs) if rows.layout and rows.layout.holes else inputs


def _mapped(split: Split, function: Callable[[np.ndarray], np.ndarray], rows: Rows) -> np.ndarray:
    return np.concatenate([function(filled_inputs(split, chunk)) for chunk in rows.chunks()])


def _scores(scorer: Scorer, split: Split, encode: Callable[[Rows], np.ndarray]) -> np.ndarray:
    return scorer.score.examples(scorer.by_neighbours(encode, split, split.held_out), split.held_out)


def raw_baseline(scorer: Scorer, split: Split) -> np.ndarray:
    """Returns per-example scores."""
    # A column that is the same in every reference adds the same to each of a query's distances.
    first = filled_inputs(split, split.train.take(slice(1)))
    varies = _mapped(split, lambda inputs: (inputs != first).any(0, keepdims=True), split.train).max(0)
    varies[0] |= not varies.any()
    return _scores(scorer, split, functools.partial(_mapped, split, lambda inputs: inputs.compress(varies, 1)))


def pca_baseline(scorer: Scorer, split: Split, widths: Sequence[int]) -> list[dict[str, Any]]:
    """Returns, for each width, the per-example "scores" and the "components", which the rank limits."""
    split = dataclasses.replace(split, train=split.train.at_most(scorer.max_references))
    axes = principal_axes(split.train, max(widths), functools.partial(filled_inputs, split))
    projected = {rows: _mapped(split, lambda inputs: inputs @ axes, rows) for rows in (split.train, split.held_out)}

    def score(count: int) -> np.ndarray:
        return _scores(scorer, split, lambda rows: projected[rows][:, :count])

    components = [min(width, axes.shape[1]) for width in widths]
    distinct = sorted(set(components), reverse=True)
    scores = dict(zip(distinct, devices.in_threads(score, distinct), strict=True))
    return [{"scores": scores[count], "components": count} for count in components]

"""Finds out whether padding changes a caller's own model, which must then train at its exact width."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from rbm_jax.maths.rows import Rows
from rbm_jax.training.protocol import Batch, DataSummary, Model
from rbm_jax.training.shapes import draw
from rbm_jax.training.streams import UPDATES, stream_key

_WIDTH, _CAPACITY = 5, 16
_TOLERANCE = 1e-4


def _agree(exact: PyTree, padded: PyTree) -> Any:
    def is_close(narrow: Any, wide: Any) -> Any:
        wanted, found = narrow.astype(np.float32), wide[tuple(map(slice, narrow.shape))].astype(np.float32)
        return abs(wanted - found).sum() <= _TOLERANCE * abs(wanted).sum() + 1e-7 * narrow.size

    return functools.reduce(operator.and_, map(is_close, jax.tree.leaves(exact), jax.tree.leaves(padded)))


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _steps_alike(model: Model, exact: PyTree, padded: PyTree, batch: Batch) -> Any:
    # A layer that starts at zero would hide what the others do.
    rng = np.random.default_rng(0)
    moved = jax.tree.map(lambda leaf: leaf + rng.normal(0, 0.1, leaf.shape).astype(leaf.dtype), exact[0]), exact[1]
    zeroed = jax.tree.map(
        lambda a, b: a if a.shape == b.shape else jnp.zeros_like(b).at[tuple(map(slice, a.shape))].set(a), moved, padded
    )
    steps = (
        model.gradient(start[0], start[1], batch, jnp.float32(np.arange(capacity) < _WIDTH), stream_key(0, UPDATES))
        for start, capacity in ((moved, _WIDTH), (zeroed, _CAPACITY))
    )
    return _agree(*steps)


def can_pad(model: Model, data: DataSummary, rows: Rows) -> bool:
    """Returns whether a padded model starts with the same weights as an unpadded one, and takes the same step.

    It does not with an initialiser that scales with fan-in, noise whose draw depends on its shape, a
    normalisation over the units, or an axis that is a multiple of the width.
    """
    batch_rows = rows.take(np.arange(data.batch_size) * len(rows) // data.batch_size)
    weights = np.full(data.batch_size, 1 / data.batch_size, np.float32)
    batch = Batch(batch_rows.inputs(), batch_rows.targets if model.supervised else None, weights, data)
    narrow, wide = (jax.device_get(draw(model, size, np.uint32(0), data)) for size in (_WIDTH, _CAPACITY))
    if len({jax.tree.structure(narrow), jax.tree.structure(wide)}) > 1:
        return False
    for a, b in zip(jax.tree.leaves(narrow), jax.tree.leaves(wide), strict=True):
        if any(m != n and (m, n) != (_WIDTH, _CAPACITY) for m, n in zip(a.shape, b.shape, strict=True)):
            return False
    return bool(_agree(narrow, wide) and _steps_alike(model, narrow, wide, batch))

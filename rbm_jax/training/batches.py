"""The minibatches of a training. Their order depends on a seed and the step alone, so a run can resume anywhere."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from rbm_jax.maths.rows import Rows, Scaling
from rbm_jax.training.protocol import Batch, DataSummary


class Table(struct.PyTreeNode):
    """Rows as a device holds them. 8-bit values are scaled a batch at a time.

    Bytes may be packed four to a uint32, which a CPU gathers in half the time.
    """

    values: Any
    scaling: Scaling | None = None

    def inputs(self, index: Array) -> Array:
        raw = jnp.take(self.values, index, 0, mode="clip")
        if raw.dtype == np.uint32:
            # The barriers keep XLA from fusing the steps into a loop over single bytes again.
            unpacked = jax.lax.bitcast_convert_type(jax.lax.optimization_barrier(raw), np.uint8)
            raw = jax.lax.optimization_barrier(unpacked.reshape(len(raw), -1))
        return raw if self.scaling is None else self.scaling(raw)


class Minibatches(struct.PyTreeNode):
    """The batches of consecutive updates.

    Attributes:
      index: rows of the table, (steps, batch).
      targets: (steps, batch, ...), or None.
      weights: (steps, batch).
    """

    table: Table
    index: Any
    targets: Any
    weights: Any
    data: DataSummary

    def __len__(self) -> int:
        return len(self.index)

    def batch(self, number: Any) -> Batch:
        """Returns a batch. After the last, they repeat."""
        index, targets, weights = jax.tree.map(
            lambda leaf: jnp.asarray(leaf)[number % len(self)], (self.index, self.targets, self.weights)
        )
        return Batch(self.table.inputs(index), targets, weights, self.data)


def batch_positions(num_rows: int, batch: int, seed: tuple[int, int], first_step: int, steps: int) -> np.ndarray:
    """Returns the rows of consecutive steps. Each row comes once an epoch, and -1 fills the last batch."""
    per_epoch = -(-num_rows // batch)
    first_epoch, skipped = divmod(first_step, per_epoch)
    epochs = range(first_epoch, (first_step + steps - 1) // per_epoch + 1)
    order = np.concatenate([_epoch_order(num_rows, per_epoch * batch, (*seed, epoch)) for epoch in epochs])
    return order.reshape(-1, batch)[skipped : skipped + steps]


@functools.lru_cache(maxsize=1)
def _epoch_order(num_rows: int, padded: int, seed: tuple[int, ...]) -> np.ndarray:
    order = np.full(padded, -1, np.int32)
    order[:num_rows] = np.random.default_rng(seed).permutation(num_rows)
    return order


def with_targets(rows: Rows, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Returns `positions` with each -1 replaced by a row of weight 0, their targets, and their weights."""
    present = positions >= 0
    positions = np.where(present, positions, np.maximum(positions[:, :1], 0))
    weights = present / np.maximum(present.sum(1, keepdims=True), 1)
    if rows.weights is not None:
        # Dividing by each batch's own sum would shrink the share of rare, heavy rows.
        weights = weights * rows.weights[positions] / rows.weights.mean(dtype=np.float64)
    return positions, None if rows.targets is None else rows.targets[positions], weights.astype(np.float32)

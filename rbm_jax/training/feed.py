"""Gets rows to a device: once if they fit there, and a block at a time if they do not."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, PyTree

from rbm_jax.maths.rows import Rows, Scaling
from rbm_jax.training.devices import put

_ROWS_AT_ONCE = 2048


class Source(struct.PyTreeNode):
    table: Any
    scaling: Scaling

    def inputs(self, index: Array) -> Array:
        return self.scaling(self.table.at[index].get(mode="clip"))


def _source(rows: Rows, raw: np.ndarray) -> Source:
    if raw.dtype.itemsize == 1:
        scaling = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), rows.scaling)
        return Source(np.asarray(raw).astype(np.uint8, copy=False) if raw.dtype == bool else raw, scaling)
    # Scaled before the cast to float32, which would flatten a column such as 1e9 + noise.
    table = np.empty(raw.shape, np.float32)
    for start in range(0, len(raw), _ROWS_AT_ONCE):
        table[start : start + _ROWS_AT_ONCE] = rows.scaling(raw[start : start + _ROWS_AT_ONCE])
    return Source(table, Scaling(np.float32(0), np.float32(1)))


def _row_bytes(rows: Rows) -> int:
    return rows.num_features * (1 if rows.table.dtype.itemsize == 1 else 4)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _apply(function: Callable[..., Array], params: PyTree, source: Source, index: Array) -> Array:
    return function(params, source.inputs(index))


class Feed:
    """Keeps tables of at most `budget` bytes on the devices that use them."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._resident: dict[Any, tuple[Rows, Source]] = {}
        self._lock = threading.Lock()

    def streams(self, rows: Rows) -> bool:
        return len(rows.table) * _row_bytes(rows) > self._budget

    def max_block_rows(self, rows: Rows) -> int:
        return self._budget // _row_bytes(rows) if self.streams(rows) else np.iinfo(np.int32).max

    def place(self, rows: Rows, positions: np.ndarray, sharding: Any) -> tuple[Source, np.ndarray]:
        """Returns a source on the device, and where `positions` lie in it. -1 stays -1."""
        present = positions >= 0
        index = np.where(present, rows.index[positions], -1).astype(np.int32)
        if self.streams(rows):
            raw = np.zeros((index.size, rows.num_features), rows.table.dtype)
            raw[present.ravel()] = rows.table[index[present]]
            index = np.where(present, np.arange(index.size, dtype=np.int32).reshape(index.shape), -1)
            return put(_source(rows, raw), sharding), index
        key = id(rows.table), id(rows.scaling), sharding
        with self._lock:
            if key not in self._resident:
                # Holding `rows` keeps the ids in the key from being reused.
                self._resident[key] = rows, put(_source(rows, rows.table), sharding)
        return self._resident[key][1], index

    def map(self, function: Callable[..., Array], params: PyTree, rows: Rows, device: Any) -> np.ndarray:
        """Returns `function(params, inputs)` for all the rows, computed in blocks of one size."""
        sharding = jax.sharding.SingleDeviceSharding(device)
        params = put(params, sharding)
        parts = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            positions = np.minimum(np.arange(start, start + _ROWS_AT_ONCE), len(rows) - 1)
            parts.append(np.asarray(_apply(function, params, *self.place(rows, positions, sharding))))
        return np.concatenate(parts)[: len(rows)]

"""Gets rows to a device: once if they fit there, and a block at a time if they do not."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree

from rbm_jax.maths.rows import Rows, Scaling
from rbm_jax.training import devices
from rbm_jax.training.batches import Table

_ROWS_AT_ONCE = 2048
_VALUES_AT_ONCE = 1 << 23


def put(tree: PyTree, place: Any) -> PyTree:
    """Places host arrays on a device, or by a sharding."""
    return (devices.put if isinstance(place, jax.sharding.Sharding) else jax.device_put)(tree, place)


def _stays_narrow(rows: Rows) -> bool:
    return rows.table.dtype.itemsize == 1 and type(rows.scaling) is Scaling


def _rows_at_once(rows: Rows) -> int:
    return max(1, min(_ROWS_AT_ONCE, _VALUES_AT_ONCE // rows.num_features))


def _table(rows: Rows, raw: np.ndarray) -> Table:
    # Small tables get one length, so that they share compilations.
    size = _rows_at_once(rows)
    shape = max(len(raw), size), rows.num_features
    if _stays_narrow(rows):
        raw = np.asarray(raw).view(np.uint8) if raw.dtype == bool else np.asarray(raw)
        scaling = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), rows.scaling)
        raw = np.ascontiguousarray(raw) if raw.shape == shape else np.resize(raw, shape)
        packs = raw.dtype == np.uint8 and shape[1] % 4 == 0 and jax.default_backend() == "cpu"
        return Table(raw.view(np.uint32) if packs else raw, scaling)
    # Scaled before the cast to float32, which would flatten a column such as 1e9 + noise.
    values = np.zeros(shape, np.float32)
    for start in range(0, len(raw), size):
        part = raw[start : start + size]
        values[start : start + len(part)] = rows.scaling(part)
    return Table(values)


def _row_bytes(rows: Rows) -> int:
    return rows.num_features * (1 if _stays_narrow(rows) else 4)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _apply(function: Callable[..., Array], params: PyTree, table: Table, index: Array) -> Array:
    return function(params, table.inputs(index))


class Feed:
    """Keeps tables of at most `budget` bytes on the devices that use them."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._resident: dict[Any, tuple[Rows, Table]] = {}
        self._lock = threading.Lock()

    def streams(self, rows: Rows) -> bool:
        return len(rows.table) * _row_bytes(rows) > self._budget

    def max_block_rows(self, rows: Rows) -> int:
        return self._budget // _row_bytes(rows) if self.streams(rows) else np.iinfo(np.int32).max

    def place(self, rows: Rows, positions: np.ndarray, place: Any) -> tuple[Table, np.ndarray]:
        """Returns a table on the device, and where `positions` lie in it."""
        index = rows.index[positions].astype(np.int32)
        if self.streams(rows):
            table = _table(rows, rows.table[index.ravel()])
            return put(table, place), np.arange(index.size, dtype=np.int32).reshape(index.shape)
        key = id(rows.table), id(rows.scaling), place
        with self._lock:
            if key not in self._resident:
                # Holding `rows` keeps the ids in the key from being reused.
                self._resident[key] = rows, put(_table(rows, rows.table), place)
        return self._resident[key][1], index

    def map(self, function: Callable[..., Array], params: PyTree, rows: Rows, device: Any = None) -> np.ndarray:
        """Returns `function(params, inputs)` for all the rows, computed in blocks of one size."""
        device, size = device or jax.local_devices()[0], _rows_at_once(rows)
        params, parts = put(params, device), []
        for start in range(0, len(rows), size):
            positions = np.minimum(np.arange(start, start + size), len(rows) - 1)
            parts.append(np.asarray(_apply(function, params, *self.place(rows, positions, device))))
        return np.concatenate(parts)[: len(rows)]

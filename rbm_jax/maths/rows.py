"""Examples as they are stored, and the scaling that is applied when they are used."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from flax import struct

from rbm_jax.maths.layout import Layout

CHUNK_VALUES = 1 << 22
_CACHED_VALUES = 1 << 17


class Scaling(struct.PyTreeNode):
    """Maps raw values to model inputs: (raw - offset) / scale, then clips to [0, 1], then thresholds.

    `offset` and `scale` are scalars or hold one value a column.
    """

    offset: Any = 0.0
    scale: Any = 1.0
    clip: bool = struct.field(pytree_node=False, default=False)
    threshold: float | None = struct.field(pytree_node=False, default=None)

    def __call__(self, raw: Any) -> Any:
        """Returns float32 inputs for a NumPy or JAX array of shape (..., features)."""
        return self.bound(((raw - self.offset) / self.scale).astype(np.float32))

    def bound(self, inputs: Any) -> Any:
        if self.clip:
            inputs = inputs.clip(0.0, 1.0)
        if self.threshold is not None:
            inputs = (inputs > self.threshold).astype(np.float32)
        return inputs


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table. Subsets share the table, which may be 8-bit or memory-mapped.

    Attributes:
      table: raw values, (table rows, columns).
      index: which rows of the table these are, (rows,).
      targets: int32 class numbers (rows,), float32 values (rows, outputs), or None.
      groups: rows of one group stay on one side of a split, (rows,), or None.
      scaling: maps raw values to inputs: a `Scaling`, or an encoder that makes `num_inputs` of them.
      weights: how much each row counts in training and in scoring, (rows,), or None.
      layout: how the inputs make an RBM's visible units.
      measured: which inputs are numbers that each have a unit of their own, (features,), or None.
      multilabel: whether the targets are labels of 0 and 1, several a row.
    """

    table: np.ndarray
    index: np.ndarray
    targets: np.ndarray | None = None
    groups: np.ndarray | None = None
    scaling: Any = dataclasses.field(default_factory=Scaling)
    weights: np.ndarray | None = None
    layout: Layout | None = None
    measured: np.ndarray | None = None
    multilabel: bool = False

    def __len__(self) -> int:
        return len(self.index)

    @property
    def num_features(self) -> int:
        return getattr(self.scaling, "num_inputs", None) or self.table.shape[1]

    @property
    def has_classes(self) -> bool:
        return self.targets is not None and self.targets.dtype.kind == "i"

    def take(self, positions: np.ndarray | slice) -> "Rows":
        return dataclasses.replace(
            self,
            index=self.index[positions],
            targets=None if self.targets is None else self.targets[positions],
            groups=None if self.groups is None else self.groups[positions],
            weights=None if self.weights is None else self.weights[positions],
        )

    def at_most(self, limit: int) -> "Rows":
        """Returns at most `limit` rows, drawn without regard to their order and the same on every call."""
        if len(self) <= limit:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), limit, replace=False)))

    def raw(self) -> np.ndarray:
        is_by_column = self.table.flags.f_contiguous and not isinstance(self.table, np.memmap)
        return self.table.T.take(self.index, 1).T if is_by_column else self.table[self.index]

    def raw_range(self) -> np.ndarray:
        """Returns each column's least and greatest raw value, (2, columns), or NaN if it has none."""
        extremes = np.full((2, self.table.shape[1]), np.nan)
        for raw in self._cached_parts():
            extremes = np.stack([np.fmin(extremes[0], np.fmin.reduce(raw)), np.fmax(extremes[1], np.fmax.reduce(raw))])
        return extremes

    def holes(self) -> np.ndarray:
        """Returns the number of missing cells in each column."""
        counts = np.zeros(self.table.shape[1], int)
        if self.table.dtype.kind == "f" and np.isnan(self.table.min()):
            for raw in self._cached_parts():
                counts += np.isnan(raw).sum(0)
        return counts

    def _cached_parts(self) -> Iterator[np.ndarray]:
        """Yields the raw values in parts that stay in a CPU's cache."""
        return map(Rows.raw, self.chunks(max(_CACHED_VALUES, 64 * self.num_features)))

    def inputs(self) -> np.ndarray:
        return self.scaling(self.raw())

    def is_binary(self, count: int) -> bool:
        """Returns whether the first `count` inputs are all 0, 1 or unknown."""
        parts = (chunk.inputs()[:, :count] for chunk in self.chunks())
        return not any(((part > 0) & (part < 1)).any() for part in parts)

    def chunks(self, most_values: int | None = None) -> Iterator["Rows"]:
        """Yields consecutive parts that are small enough to hold as floats."""
        size = max(1, (most_values or CHUNK_VALUES) // self.num_features)
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

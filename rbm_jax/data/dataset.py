"""Data that is ready to train on."""

import dataclasses
import hashlib
import math

import numpy as np

from rbm_jax.data.schema import Schema
from rbm_jax.maths.rows import Rows


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Training and test rows, with how they were read.

    Attributes:
      name: short, without a folder.
      test: None only for arrays that were given without a test part.
      notes: sentences that say how the source was understood.
    """

    name: str
    train: Rows
    test: Rows | None
    schema: Schema
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    summary: str = ""

    def fingerprint(self) -> str:
        """Returns a hash of the values, targets and split, whatever format they came in."""
        digest = hashlib.sha256(repr(self.schema.classes).encode())
        for rows in self._splits():
            digest.update(f"{len(rows)} x {rows.num_features}".encode())
            for chunk in rows.chunks():
                digest.update(_canonical(chunk.raw()).data)
            for extra in (rows.targets, rows.groups):
                digest.update(b"none" if extra is None else _canonical(extra).data)
        return digest.hexdigest()[:16]

    def feature_sum(self) -> float:
        """Returns the sum of the values as read, over all splits."""
        chunks = (chunk for rows in self._splits() for chunk in rows.chunks())
        # An exact sum of row sums does not depend on the split.
        return math.fsum(total for chunk in chunks for total in _canonical(chunk.raw()).sum(1).tolist())

    def _splits(self) -> list[Rows]:
        return [self.train] if self.test is None else [self.train, self.test]


def _canonical(values: np.ndarray) -> np.ndarray:
    """Returns row-major float64 values, with -0.0 as 0.0."""
    return np.add(values, 0.0, dtype=np.float64, order="C")

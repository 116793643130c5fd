"""Data that is ready to train on."""

import dataclasses
import hashlib
import json
import math
import re
from typing import Any

import numpy as np

from rbm_jax.data.schema import Schema
from rbm_jax.maths.rows import Rows

_ROW_NAMES = re.compile(r"[Uu]nnamed:? \d+|__index_level_\d+__")  # The program that saved the table added these.


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Training and test rows, with how they were read.

    Attributes:
      name: short, without a folder.
      test: None only for arrays that were given without a test part.
      notes: sentences that say how the source was understood.
      warnings: what the user should know even if they do not ask.
      summary: a line or two on what was done with a table.
      ignored: the number of holes in each column that is not used.
      legacy: whether it was read as version 1 folders read it.
    """

    name: str
    train: Rows
    test: Rows | None
    schema: Schema
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    summary: str = ""
    ignored: dict[str, int] = dataclasses.field(default_factory=dict)
    legacy: bool = False

    def fingerprint(self) -> str:
        """Returns a hash of the values, names, targets, encoding and split, whatever format they came in."""
        digest = hashlib.sha256(repr(self.schema.classes).encode())
        if not self.legacy:
            schema = self.schema
            names = schema.feature_names and (schema.feature_names, schema.label_name)
            digest.update(json.dumps([names, schema.target_offset, schema.missing, _choices(schema)]).encode())
        for rows in self._splits():
            digest.update(f"{len(rows)} x {rows.table.shape[1]}".encode())
            for chunk in rows.chunks():
                digest.update(_canonical(chunk.raw()).data)
            for extra in (rows.targets, rows.groups, *[rows.weights] * (not self.legacy)):
                digest.update(b"none" if extra is None else _canonical(extra).data)
        return digest.hexdigest()[:16]

    def feature_sum(self) -> float:
        """Returns the sum of the numbers as read, over all splits."""
        columns = np.sort(self.schema.scaling.numbers)
        chunks = (_canonical(chunk.raw()[:, columns]) for rows in self._splits() for chunk in rows.chunks())
        # An exact sum of row sums does not depend on the split.
        return math.fsum(total for chunk in chunks for total in np.nansum(chunk, 1).tolist())

    def columns(self) -> list[dict[str, Any]]:
        """Returns each feature column's name, kind and number of holes, in the source's order."""
        schema, holes = self.schema, sum(rows.holes() for rows in self._splits())
        kinds = ["category" if column in schema.scaling.levels else "number" for column in range(schema.num_features)]
        found = dict(zip(schema.column_names(), zip(kinds, np.asarray(holes).tolist(), strict=True), strict=True))
        found |= {name: ("ignored", count) for name, count in self.ignored.items() if not _ROW_NAMES.fullmatch(name)}
        order = [name for name in schema.file_columns if name in found] or found
        return [{"name": name, "kind": found[name][0], "missing": found[name][1]} for name in order]

    def _splits(self) -> list[Rows]:
        return [self.train] if self.test is None else [self.train, self.test]


def _choices(schema: Schema) -> list[Any]:
    """Returns what the encoder does, without the fitted values, whose last digits depend on the machine."""
    saved = schema.scaling.to_json()
    is_scaled = bool(np.any(saved["offset"]) or np.any(np.not_equal(saved["scale"], 1)))
    return [is_scaled, np.ndim(saved["scale"]), *(saved[name] for name in ("clip", "threshold", "levels", "gaussian"))]


def _canonical(values: np.ndarray) -> np.ndarray:
    """Returns row-major float64 values, with -0.0 as 0.0 and one kind of NaN."""
    values = np.add(values, 0.0, dtype=np.float64, order="C")
    values[np.isnan(values)] = np.nan
    return values

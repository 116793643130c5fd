"""How much each row counts."""

import dataclasses

import numpy as np

from rbm_jax.data.options import DataOptions
from rbm_jax.data.source import Part
from rbm_jax.errors import Error
from rbm_jax.maths import rows as rows_module
from rbm_jax.maths.rows import Rows
from rbm_jax.settings import SettingError


def weighted(train: Rows, test: Rows | None, part: Part, options: DataOptions) -> tuple[Rows, Rows | None]:
    """Multiplies the rows' own weights by those of `--reweight` and `--class_weight`."""
    splits = [train] if test is None else [train, test]
    if options.reweight is not None:
        if len(part.levels) < train.table.shape[1]:
            raise SettingError("reweight", "applies to sequences, or to a table whose columns are all categories.")
        splits = [_times(rows, 1 / count_similar(rows.raw(), options.reweight)) for rows in splits]
    if options.class_weight is not None:
        if train.targets is None or not train.has_classes:
            raise SettingError("class_weight", "needs class labels, one a row. Leave it out.")
        totals = np.bincount(train.targets, splits[0].weights)
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        splits = [_times(rows, factors[rows.targets]) for rows in splits]
    for rows, name in zip(splits, ("training", "test"), strict=False):
        if rows.weights is not None and not rows.weights.sum() > 0:
            raise Error(f"The weights of the {name} rows of {part.origin} are all zero. At least one must be positive.")
    return splits[0], None if test is None else splits[1]


def _times(rows: Rows, factors: np.ndarray) -> Rows:
    weights = factors if rows.weights is None else rows.weights * factors
    return dataclasses.replace(rows, weights=weights.astype(np.float32))


def count_similar(codes: np.ndarray, identity: float) -> np.ndarray:
    """Returns how many rows, itself included, share at least this part of each row's sites. A hole matches nothing."""
    distinct, inverse, copies = np.unique(
        np.nan_to_num(codes, nan=-1).astype(np.int8), axis=0, return_inverse=True, return_counts=True
    )
    levels = np.arange(distinct.max() + 1, dtype=np.int8)
    needed = np.ceil(identity * codes.shape[1] - 1e-9)
    size = max(1, min(2048, rows_module.CHUNK_VALUES // max(1, codes.shape[1] * len(levels))))
    blocks = [slice(start, start + size) for start in range(0, len(distinct), size)]

    def one_hot(block: slice) -> np.ndarray:
        return (distinct[block, :, None] == levels).reshape(len(distinct[block]), -1).astype(np.float32)

    counts, copies = np.zeros(len(distinct)), copies.astype(np.float32)
    for number, block in enumerate(blocks):
        first = one_hot(block)
        for other in blocks[number:]:
            is_similar = first @ one_hot(other).T >= needed
            if other == block:
                np.fill_diagonal(is_similar, True)
            else:
                counts[other] += copies[block] @ is_similar
            counts[block] += is_similar @ copies[other]
    return counts[inverse.ravel()]

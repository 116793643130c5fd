"""Finds rows that are copies of each other, so that no split can leak them."""

import numpy as np

from rbm_jax.maths.rows import Rows

_FEW_POSSIBLE_ROWS = 1 << 17
_MANY_VALUES = 32
_FEW_COLUMNS = 7


def row_hashes(rows: Rows) -> np.ndarray:
    hashes = []
    words = -(-rows.table.shape[1] * rows.table.dtype.itemsize // 8)
    factors = np.random.default_rng(0).integers(2**63, size=(2, words), dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    for chunk in rows.chunks():
        content = np.ascontiguousarray(chunk.raw() + rows.table.dtype.type(0)).view(np.uint8)  # -0.0 becomes 0.0.
        mixed = np.pad(content, ((0, 0), (0, -content.shape[1] % 8))).view(np.uint64)
        for factor in factors:
            mixed ^= mixed >> np.uint64(32)
            mixed *= factor
        hashes.append(mixed.sum(1))
    return np.concatenate(hashes)


def copy_groups(rows: Rows) -> np.ndarray | None:
    """Returns a number for each row that its copies share, or None if there are no copies to keep together."""
    if _has_no_copies(rows):
        return None
    _, first, groups, counts = np.unique(row_hashes(rows), return_index=True, return_inverse=True, return_counts=True)
    if len(first) == len(rows) or _repeats_are_natural(rows.take(np.sort(first))):
        return None
    # A row that makes up a good share of the data is no accident either.
    is_copied = (counts > 1) & (counts <= max(10, 0.02 * len(rows)))
    return np.where(is_copied[groups], first[groups], np.arange(len(rows))) if is_copied.any() else None


def count_shared(train: Rows, test: Rows) -> int:
    """Returns how many test rows are copies of training rows, unless such repeats are to be expected."""
    if train.table.dtype != test.table.dtype:
        return 0
    hashes, first = np.unique(row_hashes(train), return_index=True)
    count = int(np.isin(row_hashes(test), hashes).sum())
    return 0 if not count or _repeats_are_natural(train.take(np.sort(first))) else count


def joined(groups: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Merges the groups that share a row, unless that would leave too few to split."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = groups.max() + 1
    merged = connected_components(coo_array((np.ones(len(groups)), (groups, groups[copies])), (size, size)))[1][groups]
    return merged if np.bincount(merged).max() <= max(np.bincount(groups).max(), 0.05 * len(groups)) else groups


def _has_no_copies(rows: Rows) -> bool:
    """A few columns settle it quickly for most large tables."""
    if isinstance(rows.table, np.memmap):
        return False
    columns = rows.table.T[:: max(1, rows.table.shape[1] // _FEW_COLUMNS)]
    factors = np.random.default_rng(0).random(len(columns))
    sums = np.zeros(len(rows.table))
    for factor, column in zip(factors, columns, strict=True):
        sums += factor * np.where(column == column, column, np.pi)
    sums = np.sort(sums[rows.index])
    return bool((sums[1:] != sums[:-1]).all())


def _repeats_are_natural(distinct: Rows) -> bool:
    """Whether the columns allow so few different rows that a sample must repeat some."""
    sample, possible = distinct.at_most(2000), 1
    for column in range(distinct.table.shape[1]):
        count = len(np.unique(sample.table[sample.index, column]))
        possible *= count
        if count > max(_MANY_VALUES, len(sample) / 2) or possible > max(_FEW_POSSIBLE_ROWS, 4 * len(distinct)):
            return False
    return True

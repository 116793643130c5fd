"""Which levels of a category a model knows, and how cells map onto them."""

import dataclasses
from collections.abc import Collection

import numpy as np

from rbm_jax.data import limits
from rbm_jax.data.cells import OTHER, number_name
from rbm_jax.data.encoder import UNSEEN
from rbm_jax.data.source import Part


def as_categories(part: Part, columns: Collection[int]) -> Part:
    """Makes categories of these columns, where they are numbers."""
    fresh = [column for column in columns if column not in part.levels]
    if not fresh:
        return part
    values, levels = np.array(part.values, np.result_type(part.values, np.float32)), dict(part.levels)
    for column in fresh:
        cells = values[:, column]
        distinct = np.unique(cells[cells == cells])
        values[:, column] = np.where(cells == cells, np.searchsorted(distinct, cells), np.nan)
        levels[column] = tuple(map(number_name, distinct))
    return dataclasses.replace(part, values=values, levels=dict(sorted(levels.items())))


def fit_levels(part: Part, train: np.ndarray, *, pools_singles: bool) -> dict[int, tuple[str, ...]]:
    """Returns the levels of the rows `train`, with the rare ones pooled. Sequences keep their whole alphabet."""
    if part.alphabet:
        return part.levels
    fitted = {}
    for column, names in part.levels.items():
        cells = part.values[train, column]
        counts = np.bincount(cells[cells == cells].astype(int), minlength=len(names))
        seen = sorted(np.flatnonzero(counts), key=lambda level: (-counts[level], names[level]))
        least = 2 if pools_singles and np.sum(counts == 1) > 1 and counts.max() > 2 else 1
        kept = [level for level in seen if counts[level] >= least and names[level] != OTHER]
        kept = kept if len(seen) <= limits.MAX_LEVELS else kept[: limits.MAX_LEVELS - 1]
        fitted[column] = (*sorted(names[level] for level in kept), *[OTHER] * (len(kept) < max(1, len(seen))))
    return fitted


def recoded(part: Part, levels: dict[int, tuple[str, ...]]) -> tuple[Part, dict[int, int]]:
    """Returns the rows in terms of `levels`, and for each column how many of its cells have no level of their own."""
    part = as_categories(part, levels)
    changed = [column for column in levels if part.levels[column] != levels[column]]
    values, strays = np.array(part.values) if changed else part.values, {}
    for column in changed:
        positions = {name: position for position, name in enumerate(levels[column])}
        known, stray = values[:, column] == values[:, column], positions.get(OTHER, UNSEEN)
        mapping = np.array([positions.get(name, stray) for name in part.levels[column]], values.dtype)
        values[known, column] = mapping[values[known, column].astype(int)]
        if count := int(np.sum(values[:, column] == stray)):
            strays[column] = count
    return dataclasses.replace(part, values=values, levels=levels), strays

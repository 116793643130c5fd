"""Holds validation rows out of the training rows."""

import numpy as np

from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows

_LEAST_FOLDS = 5
_LEAST_ROWS = 10


def validation_folds(
    rows: Rows, seed: int, most: int, least: int = 1, stratify_groups: bool = True
) -> list[tuple[Rows, Rows]]:
    """Returns (training, validation) pairs, stratified by class and with every group kept whole.

    A fold is a fifth of the rows, or about `most` if that is fewer. Further folds follow until
    `least` rows, or all of them, have been held out once. Version 1 folders have groups that are not stratified.
    """
    num_units = len(rows) if rows.groups is None else len(np.unique(rows.groups))
    if len(rows) < _LEAST_ROWS or num_units < 2:
        raise Error(
            f"Validation needs at least {_LEAST_ROWS} training rows in two groups or more, and there are "
            f"{len(rows)}. Add rows, or train a width of your own choice."
        )
    num_folds = min(num_units, max(_LEAST_FOLDS, round(len(rows) / most)))
    group = np.arange(len(rows)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    place = np.random.default_rng(seed).permutation(num_units)
    if rows.targets is not None and rows.has_classes and (rows.groups is None or stratify_groups):
        classes = rows.targets[np.unique(group, return_index=True)[1]]  # A group counts as its first row's.
        place = np.argsort(place[np.argsort(classes[place], kind="stable")])
    elif rows.groups is None:
        place = np.argsort(place)
    fold = place[group] % num_folds
    used = min(num_folds, -(-least * num_folds // len(rows)))
    return [(rows.take(fold != number), rows.take(fold == number)) for number in range(used)]

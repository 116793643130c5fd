"""The order of the rows. It depends on a seed and the step alone, so a run can resume anywhere."""

import functools

import numpy as np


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

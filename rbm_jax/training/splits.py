"""Rows to train on and rows to score on, with the facts that a model may use."""

import dataclasses
from typing import Any

import numpy as np

from rbm_jax.maths.rows import Rows
from rbm_jax.training.protocol import DataSummary
from rbm_jax.training.settings import TrainSettings

_SAMPLED_VALUES = 1 << 22
# Of an input that runs from 0 to 1. A column that is nearly constant is not blown up to match the others.
_LEAST_SPREAD = 0.05


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """`name` says what the held-out rows are, such as "validation"."""

    train: Rows
    held_out: Rows
    name: str
    data: DataSummary


def _mean(rows: Rows, about: np.ndarray | None = None) -> np.ndarray:
    """Returns the weighted mean of the known inputs, or of their squared distances from `about`."""
    total, known = np.zeros((2, rows.num_features))
    for chunk in rows.chunks():
        values = chunk.inputs() if about is None else (chunk.inputs() - about) ** 2
        weights = np.ones(len(chunk), np.float32) if chunk.weights is None else chunk.weights
        if rows.layout and rows.layout.holes:
            known -= weights @ np.isnan(values)
            values = np.nan_to_num(values)
        total += np.einsum("r,rf->f", weights, values, dtype=np.float64)
        known += weights.sum(dtype=np.float64)
    return total / np.maximum(known, 1e-12)


def summarise(rows: Rows, num_classes: int, settings: TrainSettings) -> DataSummary:
    mean = _mean(rows)
    variance = _mean(rows.at_most(max(100, _SAMPLED_VALUES // rows.num_features)), mean)
    unit = np.ones(len(mean)) if rows.measured is None else np.where(rows.measured, variance**0.5, 1)
    centre: Any = 0.0
    spread: Any = 1.0
    if rows.targets is not None and not rows.has_classes:
        num_classes = rows.targets.shape[1]
        if not rows.multilabel:
            centre = np.average(rows.targets.astype(np.float64), 0, rows.weights)
            spread = np.average((rows.targets - centre) ** 2, 0, rows.weights) ** 0.5
    return DataSummary(
        np.float32(mean),
        np.float32(variance),
        np.float32(centre),
        np.float32(np.where(spread > 0, spread, 1.0)),
        num_classes,
        rows.has_classes,
        settings.rows_per_batch(len(rows)),
        rows.layout,
        np.maximum(unit, _LEAST_SPREAD).astype(np.float32),
        np.int32(settings.steps_per_epoch(len(rows))),
    )

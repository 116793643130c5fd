"""Follows one member between epochs: its learning curve, and the two rules that stop it."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree

from rbm_jax.maths.rows import Rows
from rbm_jax.training.member import SCORING, stream_key
from rbm_jax.training.protocol import Batch, DataSummary, Model

_WATCHED_ROWS = 5000


def watched_batch(rows: Rows, data: DataSummary) -> Batch:
    sample = rows.at_most(_WATCHED_ROWS)
    weights = np.full(len(sample), 1 / len(sample), np.float32)
    return jax.device_put(Batch(sample.inputs(), sample.targets, weights, data))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def measure(model: Model, params: PyTree, batch: Batch) -> dict[str, Array]:
    return model.monitor(params, batch, stream_key(0, SCORING))


@dataclasses.dataclass(frozen=True)
class Watch:
    """`best` holds the member's arrays at its least validation loss, reached in `best_epoch`."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    stopped: bool = False
    best: list[np.ndarray] | None = None
    best_loss: float | None = None
    best_epoch: int = 0

    def after(
        self,
        entry: dict[str, Any],
        leaves: list[np.ndarray],
        target_error: float | None,
        patience: int | None,
    ) -> "Watch":
        watch = dataclasses.replace(self, history=[*self.history, entry])
        if patience is not None and (self.best_loss is None or entry["validation_loss"] < self.best_loss):
            watch = dataclasses.replace(
                watch, best=leaves, best_loss=entry["validation_loss"], best_epoch=entry["epoch"]
            )
        good_enough = target_error is not None and entry["train_loss"] <= target_error
        out_of_patience = patience is not None and entry["epoch"] - watch.best_epoch >= patience
        return dataclasses.replace(watch, stopped=good_enough or out_of_patience)

"""Follows one member between epochs: its learning curve, and the two rules that stop it."""

import dataclasses
import functools

import jax
import numpy as np
from jaxtyping import Array, PyTree

from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows
from rbm_jax.training.candidates import Learnt
from rbm_jax.training.protocol import Batch, DataSummary, Model
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.shapes import for_scoring
from rbm_jax.training.splits import Split
from rbm_jax.training.streams import SCORING, stream_key

_WATCHED_ROWS = 5000
_WATCHED_VALUES = 1 << 22
_ROUND_ROWS = 512


@dataclasses.dataclass(frozen=True)
class Watch:
    """`best` holds the member's arrays at its least validation loss, reached in `best_epoch`."""

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    stopped: bool = False
    best: list[np.ndarray] | None = None
    best_loss: float | None = None
    best_epoch: int = 0
    sound: bool = True

    def diverged(self) -> "Watch":
        return dataclasses.replace(self, stopped=True, sound=False)


def _watched_batch(rows: Rows, data: DataSummary) -> Batch:
    sample = rows.at_most(max(10, min(_WATCHED_ROWS, _WATCHED_VALUES // rows.num_features)))
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    # Rows of no weight give small tables one size, and so one compilation.
    size = max(len(sample), min(_ROUND_ROWS, _WATCHED_VALUES // rows.num_features))
    weights = np.pad(weights / weights.sum(), (0, size - len(sample))).astype(np.float32)
    sample = sample.take(np.arange(size) % len(sample))
    return jax.device_put(Batch(sample.inputs(), sample.targets, weights, data))


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _measure(model: Model, params: PyTree, batch: Batch) -> dict[str, Array]:
    return model.monitor(params, batch, stream_key(0, SCORING))


class Monitor:
    """Takes a model's measures on a sample of a split's rows. Test rows are never watched."""

    def __init__(self, model: Model, split: Split, settings: TrainSettings) -> None:
        self._model, self._data, self._settings = model, split.data, settings
        sides = {"train": split.train} | ({split.name: split.held_out} if split.name == "validation" else {})
        self._batches = {side: _watched_batch(rows, split.data) for side, rows in sides.items()}

    def measures(self, learnt: Learnt) -> dict[str, float]:
        params = for_scoring(self._model, self._data, self._model.export(learnt.params, self._data), learnt.width)
        found = {side: _measure(self._model, params, batch) for side, batch in self._batches.items()}
        return {f"{side}_{name}": float(value) for side, values in found.items() for name, value in values.items()}

    def after(self, watch: Watch, width: int, arrays: list[np.ndarray], epoch: int) -> Watch:
        if watch.stopped:
            return watch
        entry = {"epoch": epoch} | self.measures(Learnt.from_arrays(self._model, self._data, width, arrays))
        target_error, patience = self._settings.target_error, self._settings.patience
        if target_error is not None and "train_loss" not in entry:
            raise Error('Stopping at a target error needs a model whose monitor gives a "loss".')
        if patience is not None and "validation_loss" not in entry:
            raise Error('Early stopping needs validation rows, and a model whose monitor gives a "loss".')
        watch = dataclasses.replace(watch, history=[*watch.history, entry])
        if patience is not None and (watch.best_loss is None or entry["validation_loss"] < watch.best_loss):
            watch = dataclasses.replace(watch, best=arrays, best_loss=entry["validation_loss"], best_epoch=epoch)
        good_enough = target_error is not None and entry["train_loss"] <= target_error
        out_of_patience = patience is not None and epoch - watch.best_epoch >= patience
        return dataclasses.replace(watch, stopped=good_enough or out_of_patience)

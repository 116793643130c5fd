"""A training that goes on with whatever rows come next, for `partial_fit`."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.errors import DivergedError, Error
from rbm_jax.jobs.config import build
from rbm_jax.maths import rbm
from rbm_jax.maths.mlp import Layer
from rbm_jax.maths.rows import Rows
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.running.request import Request
from rbm_jax.trained import TrainedModel
from rbm_jax.training import kernels
from rbm_jax.training.devices import refuse_if_forked
from rbm_jax.training.protocol import Batch, DataSummary, Model
from rbm_jax.training.settings import TrainSettings
from rbm_jax.training.splits import summarise

# The recipes' rates are for a schedule that falls to 0, and a stream has no end.
_CONSTANT_RATE = 0.01
_NOT_FOR_A_STREAM = ("scale", "max_width", "target_error", "patience")
_step = jax.jit(kernels.step, static_argnums=0)


def _for_training(model: Model, params: PyTree, data: DataSummary) -> PyTree:
    """Undoes `model.export`."""
    if isinstance(model, MLP):
        first, *middle, last = params
        last = Layer(last.weights / data.target_scale, (last.bias - data.target_mean) / data.target_scale)
        return model.standardised(first, data), *middle, last
    if not isinstance(model, RBM) or rbm.layout_of(params).gaussian:
        raise Error("partial_fit can go on from fit only for the MLP, and for an RBM without Gaussian units.")
    return rbm.uncentre(params, -data.mean, np.full_like(params.hidden_bias, -0.5)) if model.centred else params


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    model: TrainedModel
    member: kernels.Member
    data: DataSummary
    hyper: kernels.Hyper

    @classmethod
    def start(cls, inputs: Any, labels: Any, settings: dict[str, Any], fitted: TrainedModel | None) -> "Stream":
        """Starts from `fitted`, or else from scratch with the encoding of these rows."""
        refuse_if_forked()
        given = {name: value for name, value in settings.items() if name not in _NOT_FOR_A_STREAM}
        given = {"learning_rate": _CONSTANT_RATE} | given | ({"width": fitted.width} if fitted else {})
        arrays = {"inputs": inputs, "labels": labels, "scale": settings["scale"]}
        prepared = Request.of_keywords("train", given, arrays).prepare()
        config, rows, schema = prepared.config, prepared.datasets[0].train, prepared.datasets[0].schema
        model, width = fitted._model if fitted else config.model, config.plan.width
        if fitted:
            rows = _rows(fitted, inputs, labels)
        model.check_data(rows)
        data = summarise(rows, len(schema.classes or ()), config.training)
        data = data.replace(batch_size=build(TrainSettings, given).batch_size or len(rows))
        member = kernels.init(model, config.run.seed % 2**32, width, width, data, config.update.rule)
        if fitted:
            member = member.replace(params=jax.tree.map(np.float32, _for_training(model, fitted.params, data)))
        is_binary = fitted._binary if fitted else bool(np.isin(rows.inputs(), (0, 1)).all())
        trained = TrainedModel(None, width, model, fitted._schema if fitted else schema, is_binary)
        return cls(trained, member, data, kernels.Hyper(config.update.learning_rate, config.update.weight_decay))

    def after_epoch(self, inputs: Any, targets: Any, weights: np.ndarray | None) -> "Stream":
        rows, member, data, model = _rows(self.model, inputs, targets), self.member, self.data, self.model._model
        model.check_data(rows)
        if data.layout and not data.layout.holes and np.isnan(rows.table).any():
            data = data.replace(layout=dataclasses.replace(data.layout, holes=True))
        weights = np.ones(len(rows)) if weights is None else weights / weights.mean()
        order = np.random.default_rng(int(member.step)).permutation(len(rows))
        for start in range(0, len(rows), data.batch_size):
            taken = order[start : start + data.batch_size]
            # Rows of no weight fill a short batch, so that every call runs the same compiled step.
            shares = np.pad(weights[taken] / len(taken), (0, data.batch_size - len(taken))).astype(np.float32)
            part = rows.take(np.resize(taken, data.batch_size))
            member, info = _step(model, member, Batch(part.inputs(), part.targets, shares, data), self.hyper)
        if not info.sound:
            raise DivergedError(f"Training diverged. Lower the learning rate from {self.hyper.learning_rate:g}.")
        member = jax.device_get(member)
        trained = dataclasses.replace(self.model, params=kernels.export(model, member, data))
        return Stream(trained, member, data, self.hyper)


def _rows(model: TrainedModel, inputs: Any, targets: Any) -> Rows:
    schema, encoded = model._schema, model.preprocess(inputs)
    if targets is not None and schema.classes is None:
        targets = (targets.reshape(len(targets), -1) - np.array(schema.target_offset or 0.0)).astype(np.float32)
    elif targets is not None:
        targets = targets.astype(np.int32)
    layout = rbm.layout_of(model.params) if isinstance(model.params, rbm.RBMParams) else None
    return Rows(encoded, np.arange(len(encoded)), targets, layout=layout, multilabel=schema.multilabel)

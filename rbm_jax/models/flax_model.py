"""A Flax module, Linen or NNX, behind the model protocol."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

from rbm_jax.errors import Error
from rbm_jax.maths.rows import Rows
from rbm_jax.training.protocol import Batch, DataSummary, Model

# The usual names of a module's switch, and its value in training.
_MODE_ARGUMENTS = {"train": True, "training": True, "is_training": True, "deterministic": False}
_RUNNING_STATISTICS = (
    "FlaxModel trains parameters only, and this module also keeps {}, as BatchNorm does. Use LayerNorm or GroupNorm."
)


def _is_linen(module: Any) -> bool:
    from flax import linen, nnx  # Both are slow to import.

    if not isinstance(module, linen.Module | nnx.Module):
        raise Error(f"FlaxModel's function must return a Linen or NNX module, not {type(module).__name__}.")
    return isinstance(module, linen.Module)


def _mode(module: Any, training: bool) -> dict[str, bool]:
    taken = inspect.signature(module.__call__).parameters
    return {name: value == training for name, value in _MODE_ARGUMENTS.items() if name in taken}


def _apply_linen(module: Any, params: PyTree | None, inputs: Array, key: PRNGKeyArray, training: bool) -> Any:
    """Returns the outputs or, without `params`, new variables."""
    from flax import linen

    def switch_dropout(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, linen.Dropout) and context.method_name == "__call__":
            if not training:
                return args[0] if args else kwargs["inputs"]
            if context.module.deterministic is None and len(args) < 2:
                kwargs = {"deterministic": False} | kwargs
        return call(*args, **kwargs)

    with linen.intercept_methods(switch_dropout):
        if params is None:
            return module.init(key, inputs, **_mode(module, training))
        return module.apply({"params": params}, inputs, rngs=key, **_mode(module, training))


def _apply_nnx(module: Any, params: PyTree, inputs: Array, key: PRNGKeyArray, training: bool) -> Array:
    from flax import nnx

    graph, *states = nnx.split(module, nnx.Param, nnx.RngKey, ...)
    state, keys, rest = states
    nnx.replace_by_pure_dict(state, params)
    old, streams = jax.tree.flatten(keys)
    keys = jax.tree.unflatten(streams, [jax.random.fold_in(key, number) for number in range(len(old))])
    module = nnx.merge(graph, state, keys, rest)
    module.train() if training else module.eval()
    return module(inputs, **_mode(module, training))


def _shared_units(old: int, new: int, old_width: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns matching positions on one axis. A flattened image has each unit once a pixel, units fastest."""
    if old != new and old % old_width == 0 and old * width == new * old_width:
        pixels, units = np.indices((old // old_width, min(old_width, width))).reshape(2, -1)
        return pixels * old_width + units, pixels * width + units
    return np.arange(min(old, new)), np.arange(min(old, new))


@dataclasses.dataclass(frozen=True)
class FlaxModel(Model):
    """Sweeps, grows or chooses a Flax network: `model=FlaxModel(lambda width: MyNetwork(width))`.

    The module maps a batch of rows to a logit for each class, or a value for each target. An NNX
    function may take `rngs` too, so that each seed starts from its own weights. A trained model's
    `params["params"]` are the module's.

    Attributes:
      make: gives the module for a width.
      input_shape: the shape of a row as the module takes it. By default that of the images given, or flat.
    """

    supervised = True

    make: Callable[..., Any]
    input_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        from flax import linen, nnx

        if not callable(self.make) or isinstance(self.make, linen.Module | nnx.Module):
            raise Error("FlaxModel takes a function from a width to a module, such as lambda width: Network(width).")
        if self.input_shape is not None:
            object.__setattr__(self, "input_shape", tuple(self.input_shape))

    def _module(self, width: int, key: PRNGKeyArray) -> Any:
        from flax import nnx

        constructor = self.make.__init__ if isinstance(self.make, type) else self.make  # type: ignore[misc]
        if "rngs" in inspect.signature(constructor).parameters:
            return self.make(width, rngs=nnx.Rngs(key))
        return self.make(width)

    def _shaped(self, inputs: Array) -> Array:
        return inputs.reshape(len(inputs), *self.input_shape or (-1,))

    def _forward(self, params: PyTree, inputs: Array, key: PRNGKeyArray | None = None) -> Array:
        """Runs in training mode if given a key."""
        fixed = jax.random.key(0)
        module = self._module(len(params["capacity"]), fixed)
        apply = _apply_linen if _is_linen(module) else _apply_nnx
        outputs = apply(module, params["params"], self._shaped(inputs), fixed if key is None else key, key is not None)
        return outputs[:, None] if outputs.ndim == 1 else outputs

    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> PyTree:
        from flax import nnx

        module, inputs = self._module(capacity, key), jnp.zeros((2, data.num_features))
        if _is_linen(module):
            variables = dict(_apply_linen(module, None, self._shaped(inputs), key, False))
            own, others = variables.pop("params", {}), list(variables)
        else:
            own = nnx.to_pure_dict(nnx.state(module, nnx.Param))
            others = ["batch statistics"] * bool(jax.tree.leaves(nnx.state(module, nnx.BatchStat)))
        if others:
            raise Error(_RUNNING_STATISTICS.format(", ".join(others)))
        # A module is rebuilt from its width, which only this array's shape can carry through jit.
        params = {"capacity": jnp.zeros(capacity), "params": own}
        shape = jax.eval_shape(self._forward, params, inputs).shape
        if shape != (2, data.num_outputs) and not (shape == (2, 1) and data.has_classes and data.num_outputs == 2):
            kind = "a logit for each class" if data.has_classes else "a value for each target"
            raise Error(f"The module must give {kind}, {data.num_outputs} a row, and gives shape {shape[1:]}.")
        return params

    def with_images(self, shape: tuple[int, ...] | None, data: DataSummary) -> "FlaxModel":
        """Returns the model that takes rows as images of this shape, if its module can."""
        if shape is None or self.input_shape is not None:
            return self
        shaped = dataclasses.replace(self, input_shape=shape)
        try:
            jax.eval_shape(lambda: shaped.init(jax.random.key(0), 8, data))
        except (ValueError, TypeError):
            return self
        return shaped

    def loss(self, params: PyTree, batch: Batch, mask: Array | None, key: PRNGKeyArray | None) -> Array:
        """The mask is not needed: a padded unit's outgoing weights are 0, and `can_pad` checks that this is enough."""
        data, (centre, gain) = batch.data, _input_map(batch.data)
        outputs = self._forward(params, (batch.inputs - centre) * gain, key)
        if not data.has_classes:
            return batch.weights @ optax.l2_loss(outputs, (batch.targets - data.target_mean) / data.target_scale).sum(1)
        return batch.weights @ optax.softmax_cross_entropy_with_integer_labels(_logits(outputs), batch.targets)

    def carry_over(self, old: PyTree, fresh: PyTree, old_width: int, width: int) -> PyTree:
        """Returns `fresh` with all that fits of `old`. New units start with no say in the old ones."""

        def carry(before: Any, after: Any) -> np.ndarray:
            sizes = zip(before.shape, after.shape, strict=True)
            axes = [_shared_units(m, n, old_width, width) for m, n in sizes]
            after = np.array(after)
            if after.ndim > 1:
                after[..., axes[-1][1]] = 0  # In Flax a kernel's last axis is its output.
            after[np.ix_(*(to for _, to in axes))] = np.asarray(before)[np.ix_(*(source for source, _ in axes))]
            return after

        return jax.tree.map(carry, old, fresh)

    def export(self, params: PyTree, data: DataSummary) -> PyTree:
        """Adds the centre and gain of the module's inputs, and the mean and scale of real-valued targets."""
        targets = {} if data.has_classes else {"targets": (data.target_mean, data.target_scale)}
        return params | {"inputs": _input_map(data)} | targets

    def outputs(self, params: PyTree, inputs: Array) -> Array:
        centre, gain = params["inputs"]
        outputs = self._forward(params, (inputs - centre) * gain)
        if "targets" in params:
            mean, scale = params["targets"]
            return outputs * scale + mean
        return jax.nn.softmax(_logits(outputs))

    def monitor(self, params: PyTree, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        return {"loss": self.loss(params, batch, None, None)}

    def num_params(self, params: PyTree) -> int:
        return super().num_params(params["params"])

    def check_data(self, rows: Rows) -> None:
        super().check_data(rows)
        if rows.multilabel:
            raise Error("FlaxModel takes one class a row, or real values. For several labels a row, use the MLP.")


def _logits(outputs: Array) -> Array:
    """A single logit is that of the second of two classes."""
    return jnp.concatenate([jnp.zeros_like(outputs), outputs], 1) if outputs.shape[1] == 1 else outputs


def _input_map(data: DataSummary) -> tuple[Any, Any]:
    """Flax's initialisers expect inputs of unit variance, so a table's numbers are given it. Others stay."""
    return data.mean * (data.unit != 1), 1 / data.unit

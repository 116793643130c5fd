"""The MLP behind the model protocol. Its gradient is the hand-written back-propagation."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from rbm_jax.errors import Error
from rbm_jax.maths import mlp
from rbm_jax.maths.mlp import Activation, Layer, MLPParams, Network
from rbm_jax.maths.pruning import eliminate
from rbm_jax.maths.rows import Rows
from rbm_jax.settings import SettingError, check_settings, setting
from rbm_jax.training.protocol import Batch, DataSummary, Model

_SMALL_RANGE = 0.1
# Adam's steps have one size, so the inputs' summed variance sets how fast the first layer learns.
_TOTAL_VARIANCE = (5.0, 100.0)


@dataclasses.dataclass(frozen=True)
class MLP(Model):
    """A multi-layer perceptron. The defaults are the tuned recipe's."""

    supervised = True
    inert_padding = True

    depth: int = setting(1, "How many hidden layers have the searched width.", at_least=1)
    fixed_layers: tuple[int, ...] = setting((), "Widths of further hidden layers, above those.", at_least=1)
    activations: tuple[Activation, ...] = setting(
        ("sigmoid",), "One hidden activation for all layers, or one a layer.", choices=tuple(mlp.ACTIVATIONS)
    )
    output_activation: str = setting(
        "softmax", "It implies the cost. Regression takes linear.", choices=tuple(mlp.COSTS)
    )
    standardise: bool = setting(
        True, "Train on centred inputs, rescaled if their variance is extreme. Saved models take them as they were."
    )
    init_range: float | None = setting(
        None,
        "New weights are uniform within this distance of 0. By default 0.1, and 4/√inputs, at most 2, for the first "
        "layer's weights and biases.",
        above=0,
    )
    reduction: str = setting("mean", "How a batch's gradients combine.", choices=("mean", "sum"))
    layer_rates: tuple[float, ...] = setting(
        (1.0,),
        "A factor on the learning rate for all weights, or one a layer, output layer last.",
        at_least=0,
    )
    bias_rates: tuple[float, ...] = setting((1.0,), "The same for the biases.", at_least=0)

    def __post_init__(self) -> None:
        if isinstance(self.activations, str) or callable(self.activations):
            object.__setattr__(self, "activations", (self.activations,))
        check_settings(self)
        self._per_layer("layer_rates", len(self.network.hidden) + 1)
        self._per_layer("bias_rates", len(self.network.hidden) + 1)

    def _per_layer(self, name: str, count: int) -> tuple[Any, ...]:
        values = getattr(self, name)
        if len(values) not in (1, count):
            raise SettingError(name, f"needs one value, or one for each of {count} layers, not {len(values)}.")
        return values * count if len(values) == 1 else values

    @property
    def network(self) -> Network:
        return Network(self._per_layer("activations", self.depth + len(self.fixed_layers)), self.output_activation)

    def num_outputs(self, data: DataSummary) -> int:
        """Two classes share one sigmoid output, as in the lecture."""
        shared = self.output_activation == "sigmoid" and data.has_classes and data.num_outputs == 2
        return 1 if shared else data.num_outputs

    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> MLPParams:
        sizes = data.num_features, *[capacity] * self.depth, *self.fixed_layers, self.num_outputs(data)
        if self.init_range:
            return mlp.init(key, sizes, self.init_range)
        # Small weights on a few inputs make every unit the same straight line, and training stays there.
        # The extra input's weights become the biases.
        first, *rest = mlp.init(key, (data.num_features + 1, *sizes[1:]), _SMALL_RANGE)
        drawn = first.weights * min(2.0, 4 / data.num_features**0.5) / _SMALL_RANGE
        return Layer(drawn[1:], drawn[0]), *rest

    def _input_map(self, data: DataSummary) -> tuple[Any, Any]:
        """Returns the centre and the gain: training sees (inputs - centre) * gain."""
        ones = np.ones(data.num_features, np.float32)
        if not self.standardise:
            return np.zeros(data.num_features, np.float32), ones
        total = (data.variance / data.unit**2).sum()
        total = total + (total == 0)
        return data.mean, (total.clip(*_TOTAL_VARIANCE) / total) ** 0.5 / data.unit * ones

    def standardised(self, first: Layer, data: DataSummary) -> Layer:
        """Returns the first layer that does in training what `first` does to the inputs as they are."""
        centre, gain = self._input_map(data)
        return Layer(first.weights / gain[:, None], first.bias + centre @ first.weights)

    def _targets(self, batch: Batch) -> Array:
        if not batch.data.has_classes:
            return batch.targets
        return jax.nn.one_hot(batch.targets, batch.data.num_outputs)[:, -self.num_outputs(batch.data) :]

    def gradient(
        self, params: MLPParams, state: None, batch: Batch, mask: Array, key: PRNGKeyArray
    ) -> tuple[MLPParams, None]:
        data, inputs = batch.data, batch.inputs
        if self.standardise:
            centre, gain = self._input_map(data)
            inputs = (inputs - centre) * gain
        targets = (self._targets(batch) - data.target_mean) / data.target_scale
        masks = [mask if layer < self.depth else None for layer in range(len(params) - 1)]
        weights = batch.weights if self.reduction == "mean" else batch.weights * (batch.weights > 0).sum()
        return mlp.backprop(self.network, params, inputs, targets, masks, weights), state

    def rates(self, params: MLPParams) -> MLPParams:
        factors = (self._per_layer(name, len(params)) for name in ("layer_rates", "bias_rates"))
        return tuple(map(Layer, *factors))

    def start_units(self, params: MLPParams, old_width: int, width: int) -> MLPParams:
        """Silences the new units' outgoing weights, so that growth leaves the function as it was."""

        def silenced(layer: Layer) -> Layer:
            is_old = old_width > np.arange(len(layer.weights))
            return layer.replace(weights=layer.weights * is_old[:, None])

        return tuple(silenced(layer) if 1 <= n <= self.depth else layer for n, layer in enumerate(params))

    def prune(
        self, params: MLPParams, width: int, inputs: np.ndarray, data: DataSummary
    ) -> tuple[MLPParams, np.ndarray]:
        """Layer by layer, the units that stay take over the others' outgoing weights, by least squares."""
        centre, gain = self._input_map(data)
        layers, below = list(params), (inputs - centre) * gain
        for number in range(self.depth):
            layer, above = layers[number : number + 2]
            hidden = mlp.activate_on_host(self.network.hidden[number], below @ layer.weights + layer.bias)
            kept, outgoing, shift = eliminate(hidden, np.asarray(above.weights), width)
            # Every layer keeps other units, so each is sorted to put its own first.
            order = np.r_[kept, np.setdiff1d(np.arange(len(outgoing)), kept)]
            layers[number] = Layer(layer.weights[:, order], layer.bias[order])
            layers[number + 1] = Layer(outgoing[order], above.bias + shift)
            below = hidden[:, order]
        return tuple(layers), np.arange(width)

    def export(self, params: MLPParams, data: DataSummary) -> MLPParams:
        """Undoes the standardising of the inputs, and of real-valued targets."""
        (first, *middle, last), (centre, gain) = params, self._input_map(data)
        first = Layer(first.weights * gain[:, None], first.bias - (centre * gain) @ first.weights)
        last = Layer(last.weights * data.target_scale, last.bias * data.target_scale + data.target_mean)
        return first, *middle, last

    def outputs(self, params: MLPParams, inputs: Array) -> Array:
        outputs = mlp.forward(self.network, params, inputs)
        if self.output_activation == "sigmoid" and outputs.shape[1] == 1:
            return jnp.concatenate([1 - outputs, outputs], 1)
        return outputs

    def features(self, params: MLPParams, inputs: Array) -> Array:
        return mlp.last_hidden(self.network, params, inputs)

    def activations_of(self, params: MLPParams, inputs: Array) -> Array:
        """Returns the layers of the searched width, (rows, layers, units)."""
        networks = (Network(self.network.hidden[:count]) for count in range(1, self.depth + 1))
        return jnp.stack([mlp.last_hidden(one, params[: len(one.hidden) + 1], inputs) for one in networks], 1)

    def monitor(self, params: MLPParams, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        """The loss is the mean cost of a pattern."""
        return {"loss": batch.weights @ mlp.cost(self.network, params, batch.inputs, self._targets(batch))}

    def check_data(self, rows: Rows) -> None:
        super().check_data(rows)
        if rows.multilabel and self.output_activation != "sigmoid":
            raise Error(f"Several labels a row need sigmoid outputs, not {self.output_activation}.")
        if not (rows.has_classes or rows.multilabel) and self.output_activation != "linear":
            raise Error(f"Regression needs linear outputs with the sum of squares, not {self.output_activation}.")

    def to_arrays(self, params: MLPParams) -> tuple[dict[str, Any], dict[str, Any]]:
        if not all(isinstance(name, str) for name in self.activations):
            return super().to_arrays(params)
        arrays = {f"{name}_{n}": array for n, layer in enumerate(params) for name, array in vars(layer).items()}
        names = "depth", "fixed_layers", "activations", "output_activation"
        return arrays, {name: getattr(self, name) for name in names}

    @classmethod
    def from_arrays(
        cls, take: Callable[..., Any], settings: dict[str, Any], num_features: int
    ) -> tuple["MLP", MLPParams, int]:
        model, layers, size = cls(**settings), [], num_features
        for number in range(len(model.network.hidden) + 1):
            weights = take(f"weights_{number}", size, None)
            size = weights.shape[1]
            layers.append(Layer(weights, take(f"bias_{number}", size)))
        return model, tuple(layers), len(layers[0].bias)

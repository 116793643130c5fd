"""The multi-layer perceptron, and back-propagation by the lecture's delta recursion."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from rbm_jax.errors import Error
from rbm_jax.maths.padding import draw_by_unit
from rbm_jax.maths.products import product, sum_of_outer_products
from rbm_jax.maths.rbm import RBMParams

__all__ = ["Layer", "Network", "backprop", "check_gradient", "cost", "forward", "from_rbms", "init"]

Inputs = Float[Array, "batch inputs"]
Outputs = Float[Array, "batch outputs"]
Masks = Sequence[Array | None] | None
Function = Callable[[Array], Array]
Activation = str | Function | tuple[str | Function, ...]

# Each name gives f(x), and f'(x) in terms of out = f(x).
ACTIVATIONS: dict[str, tuple[Function, Function]] = {
    "sigmoid": (jax.nn.sigmoid, lambda out: out * (1 - out)),
    "tanh": (jnp.tanh, lambda out: 1 - out**2),
    "linear": (lambda x: x, jnp.ones_like),
    "relu": (jax.nn.relu, lambda out: (out > 0).astype(out.dtype)),
}
# The cost that makes each output activation's delta equal to target - output.
COSTS = {"linear": "sse", "sigmoid": "cross_entropy", "softmax": "cross_entropy"}
_RUN = 1 << 16


class Layer(struct.PyTreeNode):
    weights: Float[Array, "inputs units"]
    bias: Float[Array, " units"]


MLPParams = tuple[Layer, ...]


@dataclasses.dataclass(frozen=True)
class Network:
    """An MLP's activations and cost.

    Attributes:
      hidden: one activation a hidden layer. Each is a name, an element-wise function, or a tuple of
        those that is dealt to the layer's units in turn.
      output: "linear", "sigmoid" or "softmax".
      cost: "sse" or "cross_entropy". The output activation implies it.
    """

    hidden: tuple[Activation, ...] = ("sigmoid",)
    output: str = "softmax"
    cost: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.hidden, str) or callable(self.hidden):
            raise Error(f"hidden takes one activation a layer, such as ({self.hidden!r},).")
        object.__setattr__(self, "hidden", tuple(self.hidden))
        for layer in self.hidden:
            for unit in layer if isinstance(layer, tuple) else (layer,):
                if not callable(unit) and unit not in ACTIVATIONS:
                    raise Error(f"Unknown activation {unit!r}. Use {', '.join(ACTIVATIONS)} or a function.")
        if self.output not in COSTS:
            raise Error(f"Unknown output activation {self.output!r}. Use {', '.join(COSTS)}.")
        if self.cost not in (None, COSTS[self.output]):
            raise Error(f"{self.output} outputs pair with the {COSTS[self.output]} cost, not {self.cost}.")


def init(key: PRNGKeyArray, sizes: Sequence[int], init_range: float = 0.1) -> MLPParams:
    """Returns weights uniform in ±`init_range` and zero biases. `sizes` runs from inputs to outputs."""
    uniform = functools.partial(jax.random.uniform, minval=-init_range, maxval=init_range)
    return tuple(
        Layer(draw_by_unit(uniform, jax.random.fold_in(key, index), shape), jnp.zeros(shape[1]))
        for index, shape in enumerate(itertools.pairwise(sizes))
    )


def from_rbms(key: PRNGKeyArray, rbms: Sequence[RBMParams], num_outputs: int) -> MLPParams:
    """Returns an MLP whose sigmoid layers compute the stacked RBMs' hidden probabilities."""
    for below, above in itertools.pairwise(rbms):
        if len(below.hidden_bias) != len(above.visible_bias):
            raise Error(
                f"An RBM with {len(above.visible_bias)} visible units cannot stand on one with "
                f"{len(below.hidden_bias)} hidden units."
            )
    output = init(key, (len(rbms[-1].hidden_bias), num_outputs))
    return (*(Layer(rbm.weights, rbm.hidden_bias) for rbm in rbms), *output)


def _activate(activation: Activation, x: Array) -> tuple[Array, Array]:
    """Returns f(x) and f'(x)."""
    if isinstance(activation, str):
        function, slope = ACTIVATIONS[activation]
        out = function(x)
        return out, slope(out)
    if callable(activation):
        return jax.jvp(activation, (x,), (jnp.ones_like(x),))
    turn = jnp.arange(x.shape[-1]) % len(activation)
    outs, slopes = zip(*(_activate(one, x) for one in activation), strict=True)
    choice = [turn == index for index in range(len(activation))]
    return jnp.select(choice, outs), jnp.select(choice, slopes)


def activate_on_host(activation: Activation, x: np.ndarray) -> np.ndarray:
    """Returns f(x). The values go through in runs of one length, so that no width compiles anew."""
    if isinstance(activation, tuple):
        return np.choose(np.arange(x.shape[-1]) % len(activation), [activate_on_host(one, x) for one in activation])
    runs = np.resize(x.astype(np.float32), (-(-x.size // _RUN), _RUN))
    return np.concatenate([_activate_run(activation, run) for run in runs])[: x.size].reshape(x.shape)


@functools.partial(jax.jit, static_argnums=0)
def _activate_run(activation: Activation, x: Array) -> Array:
    return _activate(activation, x)[0]


def _propagate(
    network: Network, params: MLPParams, inputs: Inputs, masks: Masks
) -> tuple[list[Array], list[Array], Outputs]:
    """Returns every layer's input, every hidden layer's f', and the output layer's pre-activations."""
    if len(params) != len(network.hidden) + 1:
        raise Error(f"{len(params)} layers of weights need {len(params) - 1} hidden activations.")
    outs, slopes = [inputs], []
    for index, layer in enumerate(params):
        if outs[-1].shape[-1] != len(layer.weights):
            raise Error(f"Layer {index + 1} takes {len(layer.weights)} inputs, not {outs[-1].shape[-1]}.")
        x = product(outs[-1], layer.weights) + layer.bias
        if index < len(network.hidden):
            out, slope = _activate(network.hidden[index], x)
            mask = None if masks is None else masks[index]
            outs.append(out if mask is None else out * mask)
            slopes.append(slope if mask is None else slope * mask)
    return outs, slopes, x


def _output(network: Network, logits: Outputs) -> Outputs:
    return jax.nn.softmax(logits) if network.output == "softmax" else _activate(network.output, logits)[0]


def _check_targets(targets: Outputs, logits: Outputs) -> None:
    if targets.shape != logits.shape:
        raise Error(f"Targets must have the outputs' shape {logits.shape}, not {targets.shape}.")


def forward(network: Network, params: MLPParams, inputs: Inputs, masks: Masks = None) -> Outputs:
    """Returns the outputs. `masks` mark the active units of each padded hidden layer."""
    return _output(network, _propagate(network, params, inputs, masks)[2])


def last_hidden(network: Network, params: MLPParams, inputs: Inputs) -> Float[Array, "batch units"]:
    """Returns the activations that feed the output layer."""
    return _propagate(network, params, inputs, None)[0][-1]


def cost(
    network: Network, params: MLPParams, inputs: Inputs, targets: Outputs, masks: Masks = None
) -> Float[Array, " batch"]:
    """Returns each pattern's cost, from the logits so that it stays finite."""
    logits = _propagate(network, params, inputs, masks)[2]
    _check_targets(targets, logits)
    if network.output == "linear":
        return 0.5 * ((targets - logits) ** 2).sum(-1)
    if network.output == "sigmoid":
        return (jax.nn.softplus(logits) - targets * logits).sum(-1)
    return -(targets * jax.nn.log_softmax(logits)).sum(-1)


def backprop(
    network: Network,
    params: MLPParams,
    inputs: Inputs,
    targets: Outputs,
    masks: Masks = None,
    row_weights: Float[Array, " batch"] | None = None,
) -> MLPParams:
    """Returns the gradient of the cost, summed over patterns with optional weights."""
    if network.output != "linear" and not isinstance(targets, jax.core.Tracer):
        low, high = np.min(np.asarray(targets)), np.max(np.asarray(targets))
        if not 0 <= low <= high <= 1:
            raise Error(f"Cross-entropy targets must lie in [0, 1], not {low:g} to {high:g}. Make labels one-hot.")
    return _backprop(network, params, inputs, targets, masks, row_weights)


@functools.partial(jax.jit, static_argnums=0)
def _backprop(
    network: Network, params: MLPParams, inputs: Inputs, targets: Outputs, masks: Masks, row_weights: Array | None
) -> MLPParams:
    outs, slopes, logits = _propagate(network, params, inputs, masks)
    _check_targets(targets, logits)
    delta = targets - _output(network, logits)
    if row_weights is not None:
        delta *= row_weights[:, None]
    gradient = []
    for index in reversed(range(len(params))):
        gradient.append(Layer(sum_of_outer_products(outs[index], -delta), -delta.sum(0)))
        if index > 0:
            delta = product(delta, params[index].weights.T) * slopes[index - 1]
    return tuple(reversed(gradient))


@jax.default_matmul_precision("highest")
def check_gradient(network: Network, params: MLPParams, inputs: Inputs, targets: Outputs, masks: Masks = None) -> float:
    """Returns the largest absolute difference between `backprop` and `jax.grad`."""
    by_hand = backprop(network, params, inputs, targets, masks)
    automatic: Any = jax.grad(lambda params: cost(network, params, inputs, targets, masks).sum())(params)
    gaps = jax.tree.map(lambda one, other: jnp.abs(one - other).max(), by_hand, automatic)
    return float(jnp.stack(jax.tree.leaves(gaps)).max())

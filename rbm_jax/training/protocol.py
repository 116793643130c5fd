"""What training and width search need from a model."""

import abc
import dataclasses
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from rbm_jax.errors import Error
from rbm_jax.maths.layout import Layout
from rbm_jax.maths.rows import Rows


class DataSummary(struct.PyTreeNode):
    """Facts about the training rows.

    Attributes:
      mean: of the inputs, (features,).
      variance: of the inputs, (features,). Large data gives it from a sample.
      target_mean, target_scale: of real-valued targets, (outputs,). 0 and 1 for labels.
      num_outputs: the number of classes or of real-valued targets, and 0 without labels.
      layout: the kinds of an RBM's visible units. None means that all are Bernoulli.
      unit: (features,): the spread of an input that is in a unit of its own, and 1 for the others.
    """

    mean: Any
    variance: Any
    target_mean: Any
    target_scale: Any
    num_outputs: int = struct.field(pytree_node=False)
    has_classes: bool = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)
    layout: Layout | None = struct.field(pytree_node=False, default=None)
    unit: Any = 1.0
    steps_per_epoch: Any = 1

    @property
    def num_features(self) -> int:
        return len(self.mean)


class Batch(struct.PyTreeNode):
    """A minibatch.

    Attributes:
      inputs: (batch, features).
      targets: class numbers (batch,), real values (batch, outputs), or None.
      weights: (batch,), summing to 1, or to 1 on average if rows have weights. Rows that only fill up an
        epoch's last batch have weight 0.
    """

    inputs: Any
    targets: Any
    weights: Any
    data: DataSummary


class Model(abc.ABC):
    """A model with a width. Subclass it as a frozen dataclass, so that it hashes by value.

    It needs `init`, `outputs`, and either `loss` or `gradient`. All else is optional. Training pads a model to some
    capacity, and every array axis of that length is taken to run over hidden units.
    """

    #: Whether `outputs` gives predictions. If not, it gives features, which are scored by k-NN.
    supervised = False
    #: Whether exported parameters may be padded with zeros to score them, so that many widths compile once.
    inert_padding = False

    @property
    def input_units(self) -> str | None:
        """The kind of visible unit that the data is encoded for. None takes any finite numbers."""
        return None

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> PyTree:
        """Returns parameters for `capacity` hidden units."""

    @abc.abstractmethod
    def outputs(self, params: PyTree, inputs: Float[Array, "batch features"]) -> Array:
        """Returns class scores, predicted values or features, a row an input, from `readout`'s result."""

    def gradient(
        self, params: PyTree, state: PyTree, batch: Batch, mask: Float[Array, " capacity"], key: PRNGKeyArray
    ) -> tuple[PyTree, PyTree]:
        """Returns a descent gradient and the next state. By default, that of `loss(params, batch, mask, key)`.

        Units where `mask` is 0 must have no effect.
        """
        if (loss := getattr(self, "loss", None)) is None:
            raise Error(f"{type(self).__name__} needs a loss method or a gradient method.")
        return jax.grad(loss)(params, batch, mask, key), state

    # Training.

    def init_state(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> PyTree:
        """Returns whatever `gradient` carries from one batch to the next."""
        return None

    def rates(self, params: PyTree) -> PyTree:
        """Returns a factor on the learning rate for each parameter array."""
        return jax.tree.map(lambda _: 1.0, params)

    def monitor(self, params: PyTree, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        """Returns cheap measures of exported parameters. The stopping rules watch "loss"."""
        return {}

    def check_data(self, rows: Rows) -> None:
        """Raises `Error` if the model cannot learn from these rows."""
        if self.supervised and rows.targets is None:
            raise Error(f"{type(self).__name__} learns from labels, and this data has none.")

    # Changing the width.

    def start_units(self, params: PyTree, old_width: int, width: int) -> PyTree:
        """Adjusts the fresh units after growth. Its arguments are NumPy's, or traced under a caller's `jit`."""
        return params

    def prune(self, params: PyTree, width: int, inputs: np.ndarray, data: DataSummary) -> tuple[PyTree, np.ndarray]:
        """Returns unpadded training parameters, adjusted to lose all but `width` units, and the units to keep."""
        return params, np.arange(width)

    # The trained model.

    def export(self, params: PyTree, data: DataSummary) -> PyTree:
        """Turns unpadded training parameters into the form that users get."""
        return params

    def readout(self, params: PyTree) -> PyTree:
        """Does, once for exported parameters, any work that `outputs` would repeat for every batch."""
        return params

    def features(self, params: PyTree, inputs: Float[Array, "batch features"]) -> Array:
        """Returns the learnt representation."""
        return self.outputs(params, inputs)

    def num_params(self, params: PyTree) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(params))

    def log_likelihood(
        self, params: PyTree, inputs: np.ndarray, train: Rows, key: PRNGKeyArray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Returns log p of each input and, if it is an estimate, details that include its "error"."""
        raise Error(f"{type(self).__name__} defines no likelihood. Choose another score.")

    def to_arrays(self, params: PyTree) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns the arrays and the settings that a file holds. Only the package's own models have them."""
        raise Error("A file cannot hold your own model or activation code. Save `params` yourself.")


@dataclasses.dataclass(frozen=True)
class Method:
    """A model's method that, unlike a bound one, compares by value. Equal models then share compilations."""

    model: Model
    name: str

    def __call__(self, params: PyTree, inputs: Array) -> Array:
        return getattr(self.model, self.name)(params, inputs)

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

_SAMPLED_VALUES = 1 << 22


class DataSummary(struct.PyTreeNode):
    """Facts about the training rows.

    Attributes:
      mean: of the inputs, (features,).
      variance: of the inputs, (features,). Large data gives it from a sample.
      target_mean, target_scale: of real-valued targets, (outputs,). 0 and 1 for class labels.
      num_outputs: the number of classes or of real-valued targets, and 0 without labels.
    """

    mean: Any
    variance: Any
    target_mean: Any
    target_scale: Any
    num_outputs: int = struct.field(pytree_node=False)
    has_classes: bool = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)
    layout: Layout | None = struct.field(pytree_node=False, default=None)

    @property
    def num_features(self) -> int:
        return len(self.mean)


class Batch(struct.PyTreeNode):
    """A minibatch.

    Attributes:
      inputs: (batch, features).
      targets: class numbers (batch,), real values (batch, outputs), or None.
      weights: (batch,), summing to 1. Rows that only fill up an epoch's last batch have weight 0.
    """

    inputs: Array
    targets: Any
    weights: Array
    data: DataSummary


class Model(abc.ABC):
    """A model with a width. Subclass it as a frozen dataclass, so that it hashes by value.

    Training pads a model to some capacity. Every array axis whose length follows `capacity` is
    taken to run over hidden units.
    """

    #: Whether `outputs` gives predictions. If not, it gives features, which are scored by k-NN.
    supervised = False

    @abc.abstractmethod
    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> PyTree:
        """Returns parameters for `capacity` hidden units."""

    @abc.abstractmethod
    def gradient(
        self, params: PyTree, state: PyTree, batch: Batch, mask: Float[Array, " capacity"], key: PRNGKeyArray
    ) -> tuple[PyTree, PyTree]:
        """Returns a descent gradient and the next state. Units where `mask` is 0 must have no effect."""

    @abc.abstractmethod
    def outputs(self, params: PyTree, inputs: Float[Array, "batch features"]) -> Array:
        """Returns class scores, predicted values or features, a row an input, from `readout`'s result."""

    def features(self, params: PyTree, inputs: Float[Array, "batch features"]) -> Array:
        """Returns the learnt representation."""
        return self.outputs(params, inputs)

    def init_state(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> PyTree:
        """Returns whatever `gradient` carries from one batch to the next."""
        return None

    def rates(self, params: PyTree) -> PyTree:
        """Returns a factor on the learning rate for each parameter array."""
        return jax.tree.map(lambda _: 1.0, params)

    def start_units(self, params: PyTree, old_width: int, width: int) -> PyTree:
        """Adjusts the freshly initialised units after growth. Takes and returns NumPy arrays."""
        return params

    def export(self, params: PyTree, data: DataSummary) -> PyTree:
        """Turns unpadded training parameters into the form that users get."""
        return params

    def readout(self, params: PyTree) -> PyTree:
        """Does, once for exported parameters, any work that `outputs` would repeat for every batch."""
        return params

    def num_params(self, params: PyTree) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(params))

    def monitor(self, params: PyTree, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        """Returns cheap measures of exported parameters. The stopping rules watch "loss"."""
        return {}

    def log_likelihood(
        self, params: PyTree, inputs: np.ndarray, train: Rows, key: PRNGKeyArray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Returns log p of each input and, if it is an estimate, details that include its "error"."""
        raise Error(f"{type(self).__name__} defines no likelihood. Choose another score.")

    def check_data(self, rows: Rows) -> None:
        """Raises `Error` if the model cannot learn from these rows."""
        if self.supervised and rows.targets is None:
            raise Error(f"{type(self).__name__} learns from labels, and this data has none.")


@dataclasses.dataclass(frozen=True)
class Method:
    """A model's method that, unlike a bound one, compares by value. Equal models then share compilations."""

    model: Model
    name: str

    def __call__(self, params: PyTree, inputs: Array) -> Array:
        return getattr(self.model, self.name)(params, inputs)


def summarise(rows: Rows, num_classes: int, batch_size: int) -> DataSummary:
    parts = (chunk.inputs() for chunk in rows.chunks())
    total, known = sum(np.stack([np.nansum(part, 0, np.float64), (part == part).sum(0)]) for part in parts)
    mean = total / np.maximum(known, 1)
    target_mean: Any = 0.0
    target_scale: Any = 1.0
    num_outputs = num_classes
    if rows.targets is not None and not rows.has_classes:
        target_mean, spread = rows.targets.mean(0, dtype=np.float64), rows.targets.std(0, dtype=np.float64)
        target_scale, num_outputs = np.where(spread > 0, spread, 1.0), rows.targets.shape[1]
    squares = (rows.at_most(max(100, _SAMPLED_VALUES // rows.num_features)).inputs() - mean) ** 2
    variance = np.nansum(squares, 0) / np.maximum((squares == squares).sum(0), 1)
    mean, variance, target_mean, target_scale = map(np.float32, (mean, variance, target_mean, target_scale))
    return DataSummary(
        mean, variance, target_mean, target_scale, num_outputs, rows.has_classes, batch_size, rows.layout
    )

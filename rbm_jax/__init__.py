"""How many hidden units does my data need?

The names here are the public interface. Everything else in the package may change.
"""

from rbm_jax.api import choose, grow, sweep, train
from rbm_jax.errors import DivergedError, Error
from rbm_jax.maths import knn, likelihood, measures, mlp, rbm
from rbm_jax.models.flax_model import FlaxModel
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.result import Result
from rbm_jax.trained import TrainedModel, load
from rbm_jax.training import kernels
from rbm_jax.training.protocol import Batch, DataSummary, Model
from rbm_jax.version import __version__

__all__ = [
    "MLP",
    "RBM",
    "Batch",
    "DataSummary",
    "DivergedError",
    "Error",
    "FlaxModel",
    "Model",
    "Result",
    "TrainedModel",
    "__version__",
    "choose",
    "grow",
    "kernels",
    "knn",
    "likelihood",
    "load",
    "measures",
    "mlp",
    "rbm",
    "sweep",
    "train",
]

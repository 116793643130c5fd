"""The RBM behind the model protocol."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from rbm_jax.errors import Error
from rbm_jax.maths import likelihood, rbm
from rbm_jax.maths.jumps import jumping_step
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.settings import check_settings, setting
from rbm_jax.training.protocol import Batch, DataSummary, Model

_LEAST_PROBABILITY = 1e-3  # Keeps the log-odds of a constant column finite.
_ANNEALING_ROWS = 5000
_log_likelihood = jax.jit(likelihood.log_likelihood)


@dataclasses.dataclass(frozen=True)
class RBM(Model):
    """A binary RBM trained by contrastive divergence. The defaults are the tuned recipe's."""

    features_from: str = setting(
        "decorrelated",
        "The features: pre-activations with the filters' overlap removed, pre-activations as they are, "
        "hidden probabilities, or the likelier hidden states.",
        choices=("decorrelated", "preactivations", "probabilities", "states"),
    )
    cd_steps: int = setting(1, "The k of CD-k: Gibbs steps an update.", at_least=1)
    persistent: bool = setting(False, "Carry the Gibbs chains from one update to the next (PCD).")
    centred: bool = setting(True, "Train with the inputs' means subtracted. Saved models do not need them.")
    init_std: float = setting(0.01, "The standard deviation of new weights.", above=0)
    ais_steps: int = setting(4000, "Annealing steps for log Z when it cannot be enumerated.", at_least=10)

    def __post_init__(self) -> None:
        check_settings(self)

    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> RBMParams:
        params = rbm.init(key, data.num_features, capacity, self.init_std)
        mean = jnp.clip(data.mean, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return params.replace(visible_bias=jnp.log(mean / (1 - mean))) if self.centred else params

    def init_state(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> Array | None:
        return rbm.sample_units(key, jnp.tile(data.mean, (data.batch_size, 1))) if self.persistent else None

    def gradient(
        self, params: RBMParams, state: Any, batch: Batch, mask: Array, key: PRNGKeyArray
    ) -> tuple[RBMParams, Any]:
        offsets = (batch.data.mean, 0.5 * mask) if self.centred else None
        if offsets:
            params = rbm.uncentre(params, *offsets)
        if self.persistent:
            if self.cd_steps > 1:
                key, gibbs_key = jax.random.split(key)
                state = rbm.gibbs_chain(params, gibbs_key, state, self.cd_steps - 1, mask)
            negative = state = jumping_step(params, key, state, batch.inputs, mask)
        else:
            negative = rbm.reconstruct(params, key, batch.inputs, self.cd_steps, mask)
        return rbm.contrast_gradient(params, batch.inputs, negative, mask, batch.weights, offsets), state

    def export(self, params: RBMParams, data: DataSummary) -> RBMParams:
        halves: Any = np.full_like(params.hidden_bias, 0.5)
        return rbm.uncentre(params, data.mean, halves) if self.centred else params

    def readout(self, params: RBMParams) -> RBMParams:
        return rbm.decorrelate(params) if self.features_from == "decorrelated" else params

    def outputs(self, params: RBMParams, inputs: Array) -> Array:
        field = rbm.hidden_input(params, inputs)
        if self.features_from == "probabilities":
            return jax.nn.sigmoid(field)
        return (field > 0).astype(field.dtype) if self.features_from == "states" else field

    def num_params(self, params: RBMParams) -> int:
        """Returns the paper's N_P, which leaves out the visible biases."""
        return params.weights.size + params.hidden_bias.size

    def monitor(self, params: RBMParams, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        """The loss is the reconstruction error."""
        binary = (batch.inputs > 0.5).astype(batch.inputs.dtype)
        return {
            "loss": batch.weights @ likelihood.reconstruction_error(params, batch.inputs),
            "pseudo_likelihood": batch.weights @ likelihood.pseudo_log_likelihood(params, key, binary),
        }

    def reconstruction_error(self, params: RBMParams, inputs: Array) -> Array:
        return likelihood.reconstruction_error(params, inputs)

    def log_likelihood(
        self, params: RBMParams, inputs: np.ndarray, train: Rows, key: PRNGKeyArray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if min(params.weights.shape) <= likelihood.MAX_EXACT_UNITS:
            details = {"log_z": float(likelihood.exact_log_z(params))}
        else:
            data: Any = train.at_most(_ANNEALING_ROWS).inputs()
            estimate = likelihood.annealed_log_z(params, key, data, num_steps=self.ais_steps)
            details = {name: float(value) for name, value in estimate._asdict().items()}
        return np.asarray(_log_likelihood(params, inputs, details["log_z"])), details

    def check_data(self, rows: Rows) -> None:
        inputs = rows.scaling(rows.raw_range())
        if not 0 <= inputs.min() <= inputs.max() <= 1:
            raise Error(
                f"An RBM needs inputs in [0, 1], and these run from {inputs.min():g} to {inputs.max():g}. "
                "Scale them, or pass scale=True."
            )

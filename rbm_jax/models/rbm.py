"""The RBM behind the model protocol."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from scipy.special import expit

from rbm_jax.errors import Error
from rbm_jax.maths import likelihood, rbm
from rbm_jax.maths.annealing import LEAST_SCALE
from rbm_jax.maths.families import Layer
from rbm_jax.maths.jumps import jumping_step
from rbm_jax.maths.layout import Layout
from rbm_jax.maths.pruning import eliminate
from rbm_jax.maths.rbm import MixedParams, RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models import density
from rbm_jax.settings import check_settings, setting
from rbm_jax.training.protocol import Batch, DataSummary, Model

_LEAST_SPREAD = 0.005
_LEAST_PROBABILITY = 1e-3  # Keeps the log-odds of a constant column finite.
_STEPS_ON_HOLES = 3


class Readout(NamedTuple):
    """The RBM, which fills holes, and the parameters whose pre-activations are its features."""

    params: RBMParams
    filters: RBMParams


def _layout(data: DataSummary) -> Layout:
    return data.layout or Layout(data.num_features)


def _natural(params: RBMParams) -> RBMParams:
    """Training holds a Gaussian unit's mean, and weights that act on v / σ, so that a step suits every σ."""
    if not isinstance(params, MixedParams) or not params.layout.gaussian:
        return params
    xp: Any = np if isinstance(params.log_scale, np.ndarray) else jnp
    log_scale, where = xp.logaddexp(params.log_scale, math.log(LEAST_SCALE)), params.layout.gaussians
    inverse = xp.exp(-xp.pad(log_scale, (where.start, params.layout.size - where.stop)))
    scaled = {"weights": params.weights * inverse[:, None], "visible_bias": params.visible_bias * inverse**2}
    return params.replace(log_scale=log_scale, **scaled)


@dataclasses.dataclass(frozen=True)
class RBM(Model):
    """An RBM trained by contrastive divergence. The defaults are the tuned recipe's."""

    inert_padding = True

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
    ais_steps: int = setting(4000, "The most annealing steps for log Z, when it cannot be enumerated.", at_least=10)
    visible: str = setting(
        "auto",
        "The visible units. mixed gives each column the unit of its kind. auto is bernoulli for numbers, "
        "categorical for sequences, and mixed for a table with a category column.",
        choices=("auto", "bernoulli", "gaussian", "categorical", "mixed"),
    )

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def input_units(self) -> str:
        return self.visible

    def _independent_bias(self, data: DataSummary) -> Array:
        layout = _layout(data)
        is_gaussian = np.zeros(layout.size, bool)
        is_gaussian[layout.gaussians] = True
        mean = jnp.where(is_gaussian, data.mean, jnp.clip(data.mean, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        return Layer(layout, 1.0).bias_for(mean, 0.0)

    def init(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> RBMParams:
        params, layout = rbm.init(key, data.num_features, capacity, self.init_std), _layout(data)
        if self.centred:
            params = params.replace(visible_bias=self._independent_bias(data))
        if layout.is_bernoulli:
            return params
        log_scale = jnp.log(jnp.maximum(data.variance[layout.gaussians], LEAST_SCALE**2)) / 2
        return MixedParams(**vars(params), log_scale=log_scale, layout=dataclasses.replace(layout, holes=False))

    def init_state(self, key: PRNGKeyArray, capacity: int, data: DataSummary) -> Array | None:
        if not self.persistent:
            return None
        return Layer(_layout(data), 1.0).sample(key, jnp.tile(self._independent_bias(data), (data.batch_size, 1)))

    def gradient(
        self, params: RBMParams, state: Any, batch: Batch, mask: Array, key: PRNGKeyArray
    ) -> tuple[RBMParams, Any]:
        params, to_training = jax.vjp(_natural, params)
        offsets = (batch.data.mean, 0.5 * mask) if self.centred else None
        if offsets:
            params = rbm.uncentre(params, *offsets)
        positive, chain_weights = batch.inputs, None
        if _layout(batch.data).holes:
            key, hole_key = jax.random.split(key)
            steps = _STEPS_ON_HOLES * self.cd_steps
            positive, _ = rbm.clamped_chain(params, hole_key, positive, batch.data.mean, steps, mask)
        if self.persistent:
            if self.cd_steps > 1:
                key, gibbs_key = jax.random.split(key)
                state = rbm.gibbs_chain(params, gibbs_key, state, self.cd_steps - 1, mask)
            negative = state = jumping_step(params, key, state, positive, mask)
            chain_weights = jnp.full(len(state), batch.weights.mean())
        else:
            negative = rbm.reconstruct(params, key, positive, self.cd_steps, mask)
        gradient = rbm.contrast_gradient(params, positive, negative, mask, batch.weights, offsets, chain_weights)
        return to_training(gradient)[0], state

    def export(self, params: RBMParams, data: DataSummary) -> RBMParams:
        halves: Any = np.full(params.hidden_bias.shape, 0.5, np.float32)
        return rbm.uncentre(_natural(params), data.mean, halves) if self.centred else _natural(params)

    def prune(
        self, params: RBMParams, width: int, inputs: np.ndarray, data: DataSummary
    ) -> tuple[RBMParams, np.ndarray]:
        """Keeps the units that the others can least stand in for. The visible biases take over the rest's mean."""
        full = self.export(params, data)
        probs = expit(np.where(np.isnan(inputs), data.mean, inputs) @ full.weights + full.hidden_bias)
        # A weight counts by how far its input can move: that of a nearly constant column changes little.
        kept = eliminate(probs, params.weights.T * np.sqrt(data.variance), width).kept
        lost = probs.mean(0) - 0.5 * self.centred
        lost[kept] = 0
        shift = full.weights @ lost
        if isinstance(full, MixedParams):
            shift[full.layout.gaussians] *= np.exp(2 * full.log_scale)
        return params.replace(visible_bias=(params.visible_bias + shift).astype(np.float32)), kept

    def has_collapsed(self, params: RBMParams, data: DataSummary) -> bool:
        """Whether most units ignore the inputs. Linear features hide that: tiny weights serve as a random basis."""
        spreads = np.sqrt(np.asarray(data.variance) @ np.square(self.export(params, data).weights))
        return bool(np.median(spreads) < _LEAST_SPREAD)

    def readout(self, params: RBMParams) -> Readout:
        return Readout(params, rbm.decorrelate(params) if self.features_from == "decorrelated" else params)

    def outputs(self, params: Readout, inputs: Array) -> Array:
        field = rbm.hidden_input(params.filters, rbm.mean_field(params.params, inputs))
        if self.features_from == "probabilities":
            return jax.nn.sigmoid(field)
        return (field > 0).astype(field.dtype) if self.features_from == "states" else field

    def activations_of(self, params: RBMParams, inputs: Array) -> Array:
        return rbm.hidden_probs(params, rbm.clamp(rbm.typical(params), inputs))

    def num_params(self, params: RBMParams) -> int:
        """Returns the paper's N_P, which leaves out what belongs to the visible units alone."""
        return params.weights.size + params.hidden_bias.size

    def monitor(self, params: RBMParams, batch: Batch, key: PRNGKeyArray) -> dict[str, Array]:
        """The loss is the reconstruction error."""
        measures = {"loss": batch.weights @ likelihood.reconstruction_error(params, batch.inputs)}
        if _layout(batch.data) == Layout(batch.data.num_features):
            binary = (batch.inputs > 0.5).astype(batch.inputs.dtype)
            measures["pseudo_likelihood"] = batch.weights @ likelihood.pseudo_log_likelihood(params, key, binary)
        return measures

    def reconstruction_error(self, params: RBMParams, inputs: Array) -> Array:
        return likelihood.reconstruction_error(params, inputs)

    def log_likelihood(
        self, params: RBMParams, inputs: np.ndarray, train: Rows, key: PRNGKeyArray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        found = density.find_log_z(params, key, lambda: density.typical_rows(train), self.ais_steps)
        return density.log_weights(params, key, inputs) - found["log_z"], found

    def to_arrays(self, params: RBMParams) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {name: getattr(params, name) for name in ("weights", "visible_bias", "hidden_bias")}
        settings: dict[str, Any] = {"features_from": self.features_from}
        if isinstance(params, MixedParams):
            layout = params.layout
            arrays |= {"log_scale": params.log_scale} if layout.gaussian else {}
            sizes = {"bernoulli": layout.bernoulli, "gaussian": layout.gaussian, "levels": list(layout.levels)}
            settings |= {"visible": self.visible, "layout": sizes}
        return arrays, settings

    @classmethod
    def from_arrays(
        cls, take: Callable[..., Any], settings: dict[str, Any], num_features: int
    ) -> tuple["RBM", RBMParams, int]:
        weights = take("weights", num_features, None)
        width = weights.shape[1]
        params = RBMParams(weights, take("visible_bias", num_features), take("hidden_bias", width))
        if sizes := settings.get("layout"):
            layout = Layout(int(sizes["bernoulli"]), int(sizes["gaussian"]), tuple(map(int, sizes["levels"])))
            if (
                layout.size != num_features
                or min(layout.bernoulli, layout.gaussian, *(n - 1 for n in layout.levels)) < 0
            ):
                raise ValueError(f"its visible units do not make {num_features} inputs")
            log_scale: Any = take("log_scale", layout.gaussian) if layout.gaussian else np.zeros(0, np.float32)
            params = MixedParams(**vars(params), log_scale=log_scale, layout=layout)
        return cls(**{name: value for name, value in settings.items() if name != "layout"}), params, width

    def check_data(self, rows: Rows) -> None:
        if rows.layout is not None:  # Loading has checked each column against its unit.
            return
        inputs = rows.scaling(rows.raw_range())
        if not 0 <= inputs.min() <= inputs.max() <= 1:
            raise Error(
                f"An RBM needs inputs in [0, 1], and these run from {inputs.min():g} to {inputs.max():g}. "
                "Scale them, or pass scale=True."
            )

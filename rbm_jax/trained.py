"""A trained model, with all that it needs to work on new rows in the user's own terms."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from rbm_jax.data.arrays import check_new_rows
from rbm_jax.data.schema import Schema
from rbm_jax.errors import Error
from rbm_jax.maths import rbm
from rbm_jax.maths.knn import knn_predict
from rbm_jax.maths.mlp import Layer
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.storage.model_file import MODEL_FILE, damaged_model, read_model, write_model
from rbm_jax.training.feed import Feed
from rbm_jax.training.protocol import Method, Model
from rbm_jax.training.streams import SCORING, stream_key

_FILLED_AT_ONCE = 2048


@dataclasses.dataclass(frozen=True, eq=False)
class References:
    """The training rows' features and targets, from which an unsupervised model predicts by k-NN."""

    features: np.ndarray
    targets: np.ndarray
    neighbours: int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """Get one from a `Result` or from `load`. Its methods take rows in the training data's units.

    Attributes:
      params: unpadded. `RBMParams` in the standard form, or an MLP's tuple of layers. They work on
        scaled inputs.
      width: the number of hidden units.
    """

    params: PyTree
    width: int
    _model: Model
    _schema: Schema
    _binary: bool
    _references: References | None = None

    def __repr__(self) -> str:
        return f"TrainedModel({type(self._model).__name__}, width={self.width})"

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._schema.classes

    def _apply(self, method: str, inputs: Any) -> np.ndarray:
        raw = check_new_rows(inputs, self._schema)
        rows = Rows(raw, np.arange(len(raw)), scaling=self._schema.scaling)
        readout = self._model.readout(self.params)
        return Feed(0).map(Method(self._model, method), readout, rows, jax.local_devices()[0])

    def encode(self, inputs: Any) -> np.ndarray:
        """Returns an RBM's features or an MLP's last hidden layer, (rows, units)."""
        return self._apply("features", inputs)

    def predict(self, inputs: Any) -> np.ndarray:
        """Returns the user's labels or values: from the MLP, or by k-NN on the RBM's features."""
        is_regression = self._schema.task == "regression"
        if self._model.supervised:
            outputs = self._apply("outputs", inputs)
            predictions = outputs if is_regression else outputs.argmax(1)
        elif (known := self._references) is not None:
            queries = self._apply("outputs", inputs)
            predictions = knn_predict(known.features, known.targets, queries, known.neighbours)
        else:
            raise Error("This model was trained without labels, so it cannot predict. Use encode or sample.")
        if is_regression:
            return predictions[:, 0] if predictions.shape[1] == 1 else predictions
        return self._schema.decode(predictions)

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """Returns an MLP classifier's outputs, (rows, classes)."""
        if not self._model.supervised or self.classes is None:
            raise Error("Only an MLP that was trained on class labels gives class probabilities.")
        return self._apply("outputs", inputs)

    def _rbm(self) -> RBMParams:
        if not isinstance(self._model, RBM):
            raise Error("Only an RBM can sample or fill in values. Train one with --model=rbm.")
        return self.params

    def sample(self, num_samples: int, *, seed: int = 0, gibbs_steps: int = 1000) -> np.ndarray:
        """Draws rows, (samples, features): states for binary data, and their means for graded data."""
        if num_samples < 1 or gibbs_steps < 1:
            raise Error(f"num_samples and gibbs_steps must be at least 1, not {num_samples} and {gibbs_steps}.")
        drawn = _draw(self._rbm(), np.uint32(seed), num_samples, gibbs_steps, self._binary)
        return self._schema.to_raw(drawn)

    def fill_in(self, inputs: Any, *, seed: int = 0, gibbs_steps: int = 200) -> np.ndarray:
        """Returns the rows with each NaN replaced by its expected value given the row's known values."""
        params, scaling = self._rbm(), self._schema.scaling
        if gibbs_steps < 1:
            raise Error(f"gibbs_steps must be at least 1, not {gibbs_steps}.")
        raw = check_new_rows(inputs, self._schema, allow_missing=True).astype(np.float64)
        for start in range(0, len(raw), _FILLED_AT_ONCE):
            part = raw[start : start + _FILLED_AT_ONCE]
            missing, key = np.isnan(part), jax.random.fold_in(stream_key(np.uint32(seed), SCORING), start)
            filled = _fill_in(params, key, np.where(missing, np.nan, scaling(part)), gibbs_steps)
            part[missing] = self._schema.to_raw(filled)[missing]
        return raw

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .npz file, or model.npz in a folder that exists."""
        model = self._model
        if type(model) is RBM:
            arrays, settings = dict(vars(self.params)), {"features_from": model.features_from}
        elif type(model) is MLP and all(isinstance(name, str) for name in model.activations):
            arrays = {f"{name}_{n}": v for n, layer in enumerate(self.params) for name, v in vars(layer).items()}
            names = "depth", "fixed_layers", "activations", "output_activation"
            settings = {name: getattr(model, name) for name in names}
        else:
            raise Error("A file cannot hold your own model or activation code. Save `params` yourself.")
        metadata = {"model": type(model).__name__.lower(), "settings": settings, "binary": self._binary}
        if known := self._references:
            arrays |= {"reference_features": known.features, "reference_targets": known.targets}
            metadata["neighbours"] = known.neighbours
        write_model(_model_path(path), arrays, metadata | {"schema": self._schema.to_json()})


_fill_in = jax.jit(rbm.fill_in, static_argnums=3)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _draw(params: RBMParams, seed: Any, num_samples: int, gibbs_steps: int, binary: bool) -> jax.Array:
    start_key, chain_key, last_key = jax.random.split(stream_key(seed, SCORING), 3)
    hidden = rbm.sample_units(start_key, jax.numpy.full((num_samples, len(params.hidden_bias)), 0.5))
    visible = rbm.gibbs_chain(params, chain_key, rbm.visible_probs(params, hidden), gibbs_steps)
    return visible if binary else rbm.reconstruct(params, last_key, visible)


def _model_path(path: str | os.PathLike[str]) -> Path:
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def load(path: str | os.PathLike[str]) -> TrainedModel:
    """Reads a saved model, given its file or its run's folder."""
    path = _model_path(path)
    arrays, metadata = read_model(path)
    try:
        return _rebuild(arrays, metadata)
    except KeyError as error:
        raise damaged_model(path, f"it lacks {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise damaged_model(path, str(error)) from None


def _rebuild(arrays: dict[str, np.ndarray], metadata: dict[str, Any]) -> TrainedModel:
    def take(name: str, *shape: int | None, kind: str = "f") -> Any:
        array = arrays[name]
        fits = all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=False))
        if not (fits and array.ndim == len(shape) and array.size and array.dtype.kind == kind):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array

    schema = Schema.from_json(metadata["schema"])
    model = {"rbm": RBM, "mlp": MLP}[metadata["model"]](**metadata["settings"])
    params: PyTree = ()
    if isinstance(model, MLP):
        size = schema.num_features
        for number in range(len(model.network.hidden) + 1):
            weights = take(f"weights_{number}", size, None)
            size = weights.shape[1]
            params += (Layer(weights, take(f"bias_{number}", size)),)
        if schema.classes and len(schema.classes) not in (size, 2 * (size == 1)):
            raise ValueError(f"it has {size} outputs for {len(schema.classes)} classes")
        return TrainedModel(params, len(params[0].bias), model, schema, bool(metadata["binary"]))
    weights = take("weights", schema.num_features, None)
    width, references = weights.shape[1], None
    params = RBMParams(weights, take("visible_bias", schema.num_features), take("hidden_bias", width))
    if "neighbours" in metadata:
        features = take("reference_features", None, width)
        if schema.classes is None:
            targets = take("reference_targets", len(features), None)
        else:
            targets = take("reference_targets", len(features), kind="i")
            if not 0 <= targets.min() <= targets.max() < len(schema.classes):
                raise ValueError("reference_targets are not class numbers")
        references = References(features, targets, int(metadata["neighbours"]))
    return TrainedModel(params, width, model, schema, bool(metadata["binary"]), references)

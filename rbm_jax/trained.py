"""A trained model, with all that it needs to work on new rows in the user's own terms."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from rbm_jax.data import outputs
from rbm_jax.data.arrays import new_rows
from rbm_jax.data.schema import Schema
from rbm_jax.errors import Error
from rbm_jax.maths.knn import knn_predict, knn_probabilities
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.maths.rows import Rows
from rbm_jax.models import generative
from rbm_jax.models.generative import Survey
from rbm_jax.models.mlp import MLP
from rbm_jax.models.rbm import RBM
from rbm_jax.storage.model_file import ArrayReader, damaged_model, model_path, read_model, write_model
from rbm_jax.training.devices import refuse_if_forked
from rbm_jax.training.feed import Feed
from rbm_jax.training.protocol import Method, Model

_SAVED_MODELS: dict[str, Any] = {"rbm": RBM, "mlp": MLP}


@dataclasses.dataclass(frozen=True, eq=False)
class References:
    """The training rows' features and targets, from which an unsupervised model predicts by k-NN."""

    features: np.ndarray
    targets: np.ndarray
    neighbours: int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """Get one from a `Result` or from `load`. Its methods take rows in the form that the training data had.

    Attributes:
      params: unpadded. `RBMParams` in the standard form, or an MLP's tuple of layers. They work on
        what `preprocess` returns.
      width: the number of hidden units.
    """

    params: PyTree
    width: int
    _model: Model
    _schema: Schema
    _binary: bool
    _references: References | None = None
    _survey: Survey = dataclasses.field(default_factory=Survey)

    def __repr__(self) -> str:
        return f"TrainedModel({type(self._model).__name__}, width={self.width})"

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._schema.classes

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """Each category column's levels, in the order of their inputs."""
        names = self._schema.column_names()
        return {names[column]: levels for column, levels in self._schema.scaling.levels.items()}

    def _rows(self, inputs: Any) -> Rows:
        refuse_if_forked()
        rows, doubts = outputs.encodable(new_rows(inputs, self._schema), self._schema)
        _warn(doubts)
        return rows

    def preprocess(self, inputs: Any) -> np.ndarray:
        """Returns the array that the weights work on, (rows, inputs). For an RBM, an unknown cell is NaN."""
        return np.concatenate([chunk.inputs() for chunk in self._rows(inputs).chunks()])

    def _apply(self, method: str, inputs: Any) -> np.ndarray:
        rows, readout = self._rows(inputs), self._model.readout(self.params)
        with np.errstate(over="ignore"):
            values = Feed(0).map(Method(self._model, method), readout, rows)
        return _finite(values, rows)

    def encode(self, inputs: Any) -> np.ndarray:
        """Returns an RBM's features or an MLP's last hidden layer, (rows, units)."""
        return self._apply("features", inputs)

    def predict(self, inputs: Any) -> np.ndarray:
        """Returns the user's labels or values: from the MLP, or by k-NN on the RBM's features."""
        schema = self._schema
        if self._model.supervised:
            predictions = self._apply("outputs", inputs)
            predictions = predictions if schema.classes is None else predictions.argmax(1)
        elif (known := self._references) is not None:
            predictions = knn_predict(known.features, known.targets, self._apply("outputs", inputs), known.neighbours)
        else:
            raise Error("This model was trained without labels, so it cannot predict. Use encode or sample.")
        if schema.multilabel:
            return (predictions > 0.5).astype(int)
        if schema.task != "regression":
            return schema.decode(predictions)
        if schema.target_offset:
            predictions = predictions + np.array(schema.target_offset)
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """Returns an MLP's outputs, or the votes of an RBM's k-NN, (rows, classes) or (rows, labels)."""
        if not (self.classes or self._schema.multilabel):
            raise Error("Only a model that was trained on class labels gives class probabilities.")
        values, known = self._apply("outputs", inputs), self._references
        if known is None:
            return values
        return knn_probabilities(known.features, known.targets, values, known.neighbours, len(self.classes or ()))

    def as_function(self) -> tuple[Callable[[PyTree, Array], Array], PyTree]:
        """Returns a pure `apply(params, inputs)` and its parameters, for `jit`, `grad` and `vmap`.

        `inputs` are numbers in the data's units, with NaN for a hole; a category is its position in `categories`.
        `apply` gives what `predict_proba`, a regression's `predict` or an RBM's `encode` gives.
        """
        model, schema = self._model, self._schema

        @jax.default_matmul_precision("highest")
        def apply(params: PyTree, inputs: Array) -> Array:
            raw, shape = jnp.asarray(inputs, float), schema.image_shape
            if shape and raw.shape[-len(shape) :] == shape:
                raw = raw.reshape(*raw.shape[: -len(shape)], -1)
            if raw.shape[-1:] != (schema.num_features,):
                raise Error(
                    f"inputs must end in an axis of {schema.num_features} features, not have shape {raw.shape}."
                )
            encoded = schema.scaling(raw.reshape(-1, schema.num_features), jnp)
            values = (model.outputs if model.supervised else model.features)(params, encoded)
            values = values.reshape(*raw.shape[:-1], -1)
            if model.supervised and schema.task == "regression":
                values += jnp.array(schema.target_offset or 0.0)
                return values[..., 0] if values.shape[-1] == 1 else values
            return values

        return apply, jax.tree.map(jnp.asarray, model.readout(self.params))

    def _rbm(self, verb: str) -> RBMParams:
        if not isinstance(self._model, RBM):
            raise Error(f"Only an RBM can {verb}. Train one with --model=rbm.")
        return self.params

    def log_prob(self, inputs: Any) -> np.ndarray:
        """Returns each row's log-probability in nats, or its log-density in the data's units. Holes are summed out."""
        params, rows = self._rbm("score rows"), self._rows(inputs)
        encoded, log_jacobian, doubts = outputs.for_density(rows, self._schema)
        values, more = generative.log_prob(params, self._survey, encoded)
        _warn([*doubts, *more])
        return _finite(values + log_jacobian, rows)

    def sample(self, num_samples: int, *, seed: int = 0, gibbs_steps: int = 1000) -> Any:
        """Draws rows, and warns if their chains did not mix. Bernoulli units give their means for graded data.

        Returns:
          An array (samples, features); for a table with words, a data frame; for an alignment, an array of strings.
        """
        params = self._rbm("sample")
        if num_samples < 1 or gibbs_steps < 1:
            raise Error(f"num_samples and gibbs_steps must be at least 1, not {num_samples} and {gibbs_steps}.")
        refuse_if_forked()
        drawn, doubts = generative.sample(
            params, self._survey, num_samples, seed=seed % 2**32, steps=gibbs_steps, graded=not self._binary
        )
        _warn(doubts)
        return outputs.as_given(outputs.decoded(drawn, self._schema), self._schema)

    def fill_in(self, inputs: Any, *, seed: int = 0, gibbs_steps: int = 200) -> Any:
        """Returns the rows' features, in the form of `sample`, with each hole filled from the rest of its row.

        A number takes its expected value, on the squashed scale if it has one, and a category its likeliest level.
        """
        params = self._rbm("fill in values")
        if gibbs_steps < 1:
            raise Error(f"gibbs_steps must be at least 1, not {gibbs_steps}.")
        part = new_rows(inputs, self._schema)
        filled = generative.fill_in(params, self._survey, self.preprocess(part), seed=seed % 2**32, steps=gibbs_steps)
        completed = outputs.completed(part, outputs.decoded(filled, self._schema))
        return outputs.as_given(completed, self._schema, inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .npz file, or model.npz in a folder that exists."""
        kind = type(self._model)
        # A subclass inherits `to_arrays`, but a file could not bring its code back.
        arrays, settings = (kind if kind in _SAVED_MODELS.values() else Model).to_arrays(self._model, self.params)
        metadata = {"model": kind.__name__.lower(), "settings": settings, "binary": bool(self._binary)}
        arrays |= self._survey.to_arrays()
        if known := self._references:
            arrays |= {"reference_features": known.features, "reference_targets": known.targets}
            metadata["neighbours"] = known.neighbours
        write_model(model_path(path), arrays, metadata | {"schema": self._schema.to_json()})


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, outputs.DataWarning, stacklevel=3)


def _finite(values: np.ndarray, rows: Rows) -> np.ndarray:
    if not (is_finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
        row = int(is_finite.argmin())
        has_hole = np.isnan(rows.table[row]).any()
        cause = (
            "has a missing value, which a model from a version 1 file or folder cannot take"
            if has_hole
            else "has too large a value"
        )
        raise Error(f"Row {row} (counting from 0) {cause}. Correct the row, or train the model again.")
    return values


def load(path: str | os.PathLike[str]) -> TrainedModel:
    """Reads a saved model, given its file or its run's folder."""
    path = model_path(path)
    arrays, metadata = read_model(path)
    try:
        return _rebuild(ArrayReader(arrays), metadata)
    except KeyError as error:
        raise damaged_model(path, f"it lacks {error}") from None
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise damaged_model(path, str(error)) from None


def _rebuild(take: ArrayReader, metadata: dict[str, Any]) -> TrainedModel:
    schema, references = Schema.from_json(metadata["schema"]), None
    num_inputs = schema.scaling.num_inputs
    model, params, width = _SAVED_MODELS[metadata["model"]].from_arrays(take, metadata["settings"], num_inputs)
    if model.supervised and schema.classes:
        size = jax.eval_shape(model.outputs, params, jax.ShapeDtypeStruct((1, num_inputs), np.float32)).shape[1]
        if size != len(schema.classes):
            raise ValueError(f"it has {size} outputs for {len(schema.classes)} classes")
    if "neighbours" in metadata:
        features = take("reference_features", None, width)
        if schema.classes is None:
            targets = take("reference_targets", len(features), None)
        else:
            targets = take("reference_targets", len(features), kind="i")
            if not 0 <= targets.min() <= targets.max() < len(schema.classes):
                raise ValueError("reference_targets are not class numbers")
        references = References(features, targets, int(metadata["neighbours"]))
    survey = Survey.from_arrays(take, take.arrays, width)
    return TrainedModel(params, width, model, schema, bool(metadata["binary"]), references, survey)

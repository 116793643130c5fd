"""What the three estimators share: checking input, fitting whole or not at all, and going on a batch at a time."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_is_fitted, validate_data

from rbm_jax import api
from rbm_jax.estimators.stream import Stream
from rbm_jax.settings import SettingError
from rbm_jax.trained import TrainedModel

_ONE_BATCH = 100
_FEWEST_ROWS_TO_SCALE = 10


def _numbers(inputs: Any) -> np.ndarray | None:
    with contextlib.suppress(TypeError, ValueError):
        return np.asarray(inputs.toarray() if sparse.issparse(inputs) else inputs, np.float64)
    return None


def _in_one_order(inputs: Any, targets: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Repeats and sorts the rows of a single batch, so that a weight of 2 is two rows to the last bit."""
    counts = np.ones(inputs.shape[0]) if weights is None else weights
    if max(len(counts), counts.sum()) > _ONE_BATCH or (counts % 1).any() or (numbers := _numbers(inputs)) is None:
        return inputs, targets, weights
    if targets is not None and targets.dtype.kind == "i" and len(set(targets[counts > 0])) < len(set(targets)):
        return inputs, targets, weights  # A class of no weight is still a class.
    order = np.lexsort(np.column_stack([numbers, *[targets] * (targets is not None)]).T)
    order = np.repeat(order, counts[order].astype(int))
    return _safe_indexing(inputs, order), None if targets is None else targets[order], None


class Estimator(BaseEstimator):
    """`model_` is the `TrainedModel`, which has the user's labels and column names."""

    width: Any
    max_width: int
    random_state: Any
    settings: dict[str, Any] | None
    verbose: Any

    def _own_settings(self, num_rows: int) -> dict[str, Any]:
        """Returns the library's settings for this estimator's parameters. None takes the recipe's."""
        raise NotImplementedError

    @contextlib.contextmanager
    def _whole_or_not_at_all(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _inputs(self, X: Any, reset: bool = False) -> Any:
        """A frame goes to the library as it is, with its names, text and holes."""
        if not reset:
            check_is_fitted(self, "model_")
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan")

    def _settings(self, num_rows: int, fixed: dict[str, Any]) -> dict[str, Any]:
        if isinstance(self.width, str) and self.width != "auto":
            raise SettingError("width", f'must be a whole number or "auto", not {self.width!r}.')
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**30)
        size = {"max_width": self.max_width} if self._is_auto else {"width": self.width}
        settings = {"seed": seed} | size | fixed
        for more in (self._own_settings(num_rows), self.settings or {}):
            settings |= {name: value for name, value in more.items() if value is not None}
        return settings

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.width, str)

    def _fit(self, inputs: Any, targets: Any, sample_weight: Any, **fixed: Any) -> None:
        weights = _checked_weights(inputs, targets, sample_weight)
        if not {"groups", "sample_weight"} & set(self.settings or ()):
            inputs, targets, weights = _in_one_order(inputs, targets, weights)
        fixed |= {"scale": True, "sample_weight": weights, "progress": bool(self.verbose)}
        self.result_ = (api.choose if self._is_auto else api.train)(
            inputs, targets, **self._settings(inputs.shape[0], fixed)
        )
        assert self.result_.model is not None
        self._stream: Stream | None = None
        self._keep(self.result_.model)

    def _keep(self, model: TrainedModel) -> None:
        self.model_, self.width_ = model, model.width

    def _partial_fit(self, inputs: Any, targets: Any, sample_weight: Any, stand_in: Any, **fixed: Any) -> None:
        """Trains for an epoch. The first call fixes the encoding, for which `stand_in` has a label of every class."""
        weights, fitted = _checked_weights(inputs, targets, sample_weight), getattr(self, "model_", None)
        if (stream := getattr(self, "_stream", None)) is None:
            count, numbers = inputs.shape[0], _numbers(inputs)
            is_unit = numbers is not None and not ((numbers < 0) | (numbers > 1)).any()
            is_too_few = numbers is not None and count < _FEWEST_ROWS_TO_SCALE and targets is not None
            settings = self._settings(count, fixed | {"scale": not (is_unit or is_too_few)})
            rows = np.arange(count if stand_in is None else len(stand_in)) % count
            stream = Stream.start(_safe_indexing(inputs, rows), stand_in, settings, fitted)
        self._stream = stream.after_epoch(inputs, targets, weights)
        self.__dict__.pop("result_", None)  # It tells of an earlier model.
        self._keep(self._stream.model)

    def _name_classes(self, classes: np.ndarray) -> None:
        """The library was given class numbers, since it would merge or refuse some labels that scikit-learn takes."""
        names = tuple(name if isinstance(name, str | int | float) else str(name) for name in classes.tolist())
        self.model_ = dataclasses.replace(self.model_, _schema=dataclasses.replace(self.model_._schema, classes=names))
        if hasattr(self, "result_"):
            self.result_ = dataclasses.replace(self.result_, model=self.model_)

    def _input_line(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slope and intercept that turn the user's columns into the model's inputs."""
        check_is_fitted(self, "model_")
        encoder = self.model_._schema.scaling
        ones, is_shaped = np.ones(encoder.num_inputs), len(encoder.squashed) or encoder.threshold is not None
        if is_shaped or not np.array_equal(encoder.sources, np.arange(self.n_features_in_)):
            message = "Some columns are coded or squashed, so these weights work on model_.preprocess(X), not on X."
            warnings.warn(message, stacklevel=4)
            return ones, 0 * ones
        return ones / encoder.scaling.scale, -ones * encoder.scaling.offset / encoder.scaling.scale

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _checked_weights(inputs: Any, targets: Any, sample_weight: Any) -> np.ndarray | None:
    check_consistent_length(inputs, targets)
    return None if sample_weight is None else _check_sample_weight(sample_weight, inputs, ensure_non_negative=True)

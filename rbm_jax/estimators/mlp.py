"""The counterparts of scikit-learn's `MLPClassifier` and `MLPRegressor`."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from rbm_jax.errors import Error
from rbm_jax.estimators.base import Estimator
from rbm_jax.trained import TrainedModel
from rbm_jax.training.settings import TrainSettings

_ACTIVATIONS = {"logistic": "sigmoid", "identity": "linear"}
_SCHEDULES = {"constant": "constant", "invscaling": "cosine", "adaptive": "cosine"}
_WARM_EPOCHS = 200
_ROWS_FOR_THE_LOSS = 5000


class _MLP(Estimator):
    """Parameters:
      width: the number of hidden units, the sizes of several layers, or "auto".
      max_width: the widest model that "auto" tries.
      epochs, learning_rate: None takes the tuned recipe's, and "auto" then tunes them.
      settings: any others that `rbm_jax.choose` or `rbm_jax.train` takes.

    The rest are scikit-learn's, and None takes the tuned recipe's. `tol` and `shuffle` have no effect.
    """

    _task = "classification"
    classes_: np.ndarray
    n_outputs_: int

    def __init__(
        self,
        width: int | tuple[int, ...] | str = "auto",
        *,
        max_width: int = 512,
        epochs: int | None = None,
        learning_rate: float | str | None = None,
        random_state: Any = 0,
        settings: dict[str, Any] | None = None,
        activation: str | None = None,
        solver: str | None = None,
        alpha: float | None = None,
        batch_size: int | str | None = None,
        learning_rate_init: float | None = None,
        max_iter: int | None = None,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float | None = None,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        verbose: bool = False,
        tol: float | None = None,
        shuffle: bool = True,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _own_settings(self, num_rows: int) -> dict[str, Any]:
        given = vars(self)
        rate, solver, alpha, share = (given[k] for k in ("learning_rate", "solver", "alpha", "validation_fraction"))
        batch_size = None if given["batch_size"] == "auto" else given["batch_size"]
        # L-BFGS's iterations are worth many epochs, so the recipe's training stands in for them.
        epochs = given["max_iter"] if given["epochs"] is None and solver != "lbfgs" else given["epochs"]
        settings = {
            "model": "mlp",
            "epochs": epochs,
            "batch_size": batch_size,
            "learning_rate": given["learning_rate_init"] if rate is None or isinstance(rate, str) else rate,
            "schedule": _SCHEDULES.get(rate, rate) if isinstance(rate, str) else None,
            "activations": _ACTIVATIONS.get(given["activation"], given["activation"]),
            "optimizer": None if solver == "lbfgs" else solver,
            "momentum": given["momentum"] if solver == "sgd" else None,
            # scikit-learn divides its penalty by the rows of a batch.
            "weight_decay": alpha and alpha / min(num_rows, num_rows if solver == "lbfgs" else batch_size or 200),
            "patience": given["n_iter_no_change"] if given["early_stopping"] else None,
            "validation_rows": share and max(10, round(share * num_rows)),
        }
        if not self._is_auto:
            first, *above = np.atleast_1d(self.width).tolist()
            # A target that cannot be met has the loss taken after every epoch.
            settings |= {"width": first, "fixed_layers": above or None, "target_error": 0.0 if epochs else None}
        return settings

    def _targets(self, y: Any, reset: bool, classes: Any = None) -> np.ndarray:
        raise NotImplementedError

    def _loss(self, X: Any, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _mean_loss(self, X: Any, targets: np.ndarray, sample_weight: Any) -> float:
        rows = np.arange(0, len(targets), -(-len(targets) // _ROWS_FOR_THE_LOSS))
        weights = None if sample_weight is None else np.broadcast_to(np.asarray(sample_weight), len(targets))[rows]
        return float(np.average(self._loss(_safe_indexing(X, rows), targets[rows]), weights=weights))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._whole_or_not_at_all():
            if vars(self)["warm_start"] and self.__sklearn_is_fitted__():
                for _ in range(self._own_settings(len(y))["epochs"] or _WARM_EPOCHS):
                    self._one_epoch(X, y, sample_weight)
                return self
            X, targets = self._inputs(X, reset=True), self._targets(y, reset=True)
            self._fit(X, targets, sample_weight, task=self._task)
            record = self.result_.record
            if history := record["rows"][0].get("history"):
                per_output = 1 if isinstance(self, ClassifierMixin) else self.n_outputs_
                self.loss_curve_ = [entry["train_loss"] / per_output for entry in history]
                self.n_iter_ = history[-1]["epoch"]
            else:
                used = record["settings"] | next(one for one in record["curve"] if one["width"] == self.width_)
                training = TrainSettings(used["epochs"], used["updates"], used["batch_size"])
                self.loss_curve_ = [self._mean_loss(X, targets, sample_weight)]
                self.n_iter_ = training.num_epochs(len(targets))
        return self

    def _one_epoch(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        if is_first and self._is_auto:
            if classes is not None and np.ndim(y) == 1 and set(np.unique(y)) != set(classes):
                raise Error('With width="auto", the first rows choose the width, so they must hold every class.')
            return self.fit(X, y, sample_weight)
        with self._whole_or_not_at_all():
            X, targets = self._inputs(X, reset=is_first), self._targets(y, is_first, classes)
            count = len(self.classes_) if targets.dtype.kind == "i" and targets.ndim == 1 else 0
            stand_in = np.arange(max(count, len(targets))) % count if count else targets
            self._partial_fit(X, targets, sample_weight, stand_in, task=self._task)
            self.loss_curve_ = [*getattr(self, "loss_curve_", ()), self._mean_loss(X, targets, sample_weight)]
            self.n_iter_ = getattr(self, "n_iter_", 0) + 1
        return self

    def _layers(self) -> list[list[np.ndarray]]:
        (slope, intercept), offset = self._input_line(), self.model_._schema.target_offset
        layers = [[np.array(layer.weights, float), np.array(layer.bias, float)] for layer in self.model_.params]
        weights, bias = layers[0]
        layers[0] = [slope[:, None] * weights, bias + intercept @ weights]
        layers[-1][1] += offset or 0.0
        if layers[-1][1].size > self.n_outputs_:  # Two classes have one logistic output there.
            layers[-1] = [np.diff(array) for array in layers[-1]]
        return layers

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's weights, (inputs, units). With `intercepts_`, they work on X as it was given."""
        return [weights for weights, _ in self._layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [bias for _, bias in self._layers()]

    @property
    def loss_(self) -> float:
        return self.loss_curve_[-1]

    @property
    def n_layers_(self) -> int:
        return len(self.model_.params) + 1


class MLPClassifier(ClassifierMixin, _MLP):
    """An MLP for one class a row, or for several labels given as columns of 0 and 1."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Trains for one epoch on these rows. The first call needs all the `classes`, and with "auto" is `fit`."""
        if classes is None and not self.__sklearn_is_fitted__():
            raise Error("classes must be passed on the first call to partial_fit.")
        return self._one_epoch(X, y, sample_weight, classes)

    def _targets(self, y: Any, reset: bool, classes: Any = None) -> np.ndarray:
        y = _checked(self, y, dtype=None)
        check_classification_targets(y)
        is_multilabel = type_of_target(y) == "multilabel-indicator"
        y = y.astype(np.float32) if is_multilabel else column_or_1d(y, warn=True)
        named = np.arange(y.shape[1]) if is_multilabel else np.unique(y if classes is None else classes)
        if reset:
            self.classes_, is_binary = named, len(named) == 2 and not is_multilabel
            self.n_outputs_ = 1 if is_binary else len(named)
            self.out_activation_ = "logistic" if is_binary or is_multilabel else "softmax"
        elif (classes is not None or is_multilabel) and not np.array_equal(named, self.classes_):
            raise Error(f"The classes {named} are not those of the first call, {self.classes_}.")
        if is_multilabel:
            return y
        if (unknown := np.setdiff1d(y, self.classes_)).size:
            raise Error(f"y has the classes {unknown}, which are not among {self.classes_}.")
        return np.searchsorted(self.classes_, y)

    def _keep(self, model: TrainedModel) -> None:
        super()._keep(model)
        if model.classes:
            self._name_classes(self.classes_)

    def _loss(self, X: Any, targets: np.ndarray) -> np.ndarray:
        probs = self.model_.predict_proba(X).astype(np.float64)
        given = np.abs(1 - targets - probs) if targets.ndim == 2 else np.take_along_axis(probs, targets[:, None], 1)
        return -np.log(given.clip(1e-12)).sum(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return self.model_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        probs = self.predict_proba(X)
        return (probs > 0.5).astype(int) if self.model_.classes is None else self.classes_[probs.argmax(1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, _MLP):
    """An MLP with a linear output for each target."""

    _task = "regression"

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains for one epoch on these rows. With "auto", the first call is `fit`."""
        return self._one_epoch(X, y, sample_weight)

    def _targets(self, y: Any, reset: bool, classes: Any = None) -> np.ndarray:
        y = _checked(self, y, dtype=np.float64)
        y = y.reshape(len(y), -1)
        if reset:
            self.n_outputs_, self.out_activation_ = y.shape[1], "identity"
        elif y.shape[1] != self.n_outputs_:
            raise Error(f"y has {y.shape[1]} targets, and the model has {self.n_outputs_}.")
        return y

    def _loss(self, X: Any, targets: np.ndarray) -> np.ndarray:
        return ((self.model_.predict(X).reshape(targets.shape) - targets) ** 2).mean(1) / 2

    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return self.model_.predict(X).astype(np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _checked(estimator: _MLP, y: Any, dtype: Any) -> np.ndarray:
    if y is None:
        raise Error(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    return check_array(y.toarray() if sparse.issparse(y) else y, ensure_2d=False, dtype=dtype, input_name="y")

"""scikit-learn estimators. `width="auto"` runs `choose`, and a number trains that width."""

from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from rbm_jax import api
from rbm_jax.settings import SettingError

__all__ = ["MLPClassifier", "MLPRegressor", "RBMTransformer"]


class _Estimator(BaseEstimator):
    """Parameters:
      width: the number of hidden units, or "auto".
      max_width: the widest model that "auto" tries.
      epochs, learning_rate: None takes the tuned recipe's.
      settings: any others that `rbm_jax.choose` or `rbm_jax.train` takes.

    Inputs are scaled to [0, 1] by the training rows' range. Fitting sets `width_` and `result_`.
    """

    def __init__(
        self,
        width: int | str = "auto",
        *,
        max_width: int = 512,
        epochs: int | None = None,
        learning_rate: float | None = None,
        random_state: Any = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.width = width
        self.max_width = max_width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.settings = settings

    def _fit(self, inputs: np.ndarray, targets: np.ndarray | None, **fixed: Any) -> Self:
        if isinstance(self.width, str) and self.width != "auto":
            raise SettingError("width", f'must be a whole number or "auto", not {self.width!r}.')
        is_seed = isinstance(self.random_state, int | np.integer)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**30)
        optional = {"epochs": self.epochs, "learning_rate": self.learning_rate}
        settings: dict[str, Any] = {name: value for name, value in optional.items() if value is not None}
        settings |= {"scale": True, "seed": seed} | fixed | (self.settings or {})
        if self.width == "auto":
            self.result_ = api.choose(inputs, targets, **{"max_width": self.max_width} | settings)
        else:
            self.result_ = api.train(inputs, targets, width=self.width, **settings)
        self.width_ = self.result_.selected_width
        return self

    def _apply(self, method: str, inputs: Any) -> np.ndarray:
        check_is_fitted(self, "result_")
        return getattr(self.result_.model, method)(validate_data(self, inputs, reset=False))


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """An RBM's features. It learns without labels; "auto" scores by `y` if given, else by likelihood."""

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.width != "auto":
            # Features are the aim, so a fixed width takes the recipe for features even without labels.
            return self._fit(validate_data(self, X), None, score="reconstruction")
        if y is None:
            return self._fit(validate_data(self, X, ensure_min_samples=2), None)
        X, y = validate_data(self, X, y, multi_output=True, ensure_min_samples=2)
        if type_of_target(y, raise_unknown=True) in ("binary", "multiclass") and len(np.unique(y)) <= len(y) / 2:
            return self._fit(X, y.ravel())
        return self._fit(X, y, task="regression")

    def transform(self, X: Any) -> np.ndarray:
        return self._apply("encode", X)

    @property
    def _n_features_out(self) -> int:
        return self.width_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class MLPClassifier(ClassifierMixin, _Estimator):
    """An MLP with softmax outputs, trained by the lecture's back-propagation."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return self._fit(X, numbers, model="mlp")

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._apply("predict_proba", X)

    def predict(self, X: Any) -> np.ndarray:
        numbers = self._apply("predict", X)
        return self.classes_[numbers]


class MLPRegressor(RegressorMixin, _Estimator):
    """An MLP with linear outputs, trained by the lecture's back-propagation."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, model="mlp", task="regression")

    def predict(self, X: Any) -> np.ndarray:
        return self._apply("predict", X).astype(np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

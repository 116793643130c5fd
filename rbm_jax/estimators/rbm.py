"""The counterpart of scikit-learn's `BernoulliRBM`."""

from typing import Any, Self

import jax
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils.multiclass import type_of_target

from rbm_jax.data import outputs
from rbm_jax.estimators.base import Estimator
from rbm_jax.maths import rbm
from rbm_jax.trained import TrainedModel
from rbm_jax.training.streams import SCORING, stream_key

_VALUES_AT_ONCE = 1 << 22


@jax.jit
@jax.default_matmul_precision("highest")
def _gibbs_step(params: rbm.RBMParams, seed: Any, visible: jax.Array) -> jax.Array:
    return rbm.gibbs_step(params, stream_key(seed, SCORING), rbm.mean_field(params, visible))


def _pseudo_log_likelihood(params: rbm.RBMParams, visible: np.ndarray) -> np.ndarray:
    """Returns Σᵢ log p(vᵢ | the rest), from the change in free energy when each unit is flipped."""
    weights, flips = np.asarray(params.weights), 1 - 2 * visible
    field = (visible @ weights + params.hidden_bias)[:, None]
    gain = (np.logaddexp(0, field + flips[..., None] * weights) - np.logaddexp(0, field)).sum(2)
    return -np.logaddexp(0, gain + flips * params.visible_bias).sum(1, dtype=np.float64)


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An RBM's features. It learns without labels; "auto" scores by `y` if given, else by likelihood.

    Parameters:
      width: the number of hidden units, or "auto".
      max_width: the widest model that "auto" tries.
      epochs, learning_rate, batch_size: None takes the tuned recipe's. `n_iter` is another name for `epochs`.
      settings: any others that `rbm_jax.choose` or `rbm_jax.train` takes.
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
        n_iter: int | None = None,
        batch_size: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.width = width
        self.max_width = max_width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.settings = settings
        self.n_iter = n_iter
        self.batch_size = batch_size
        self.verbose = verbose

    def _own_settings(self, num_rows: int) -> dict[str, Any]:
        epochs = self.n_iter if self.epochs is None else self.epochs
        return {"epochs": epochs, "learning_rate": self.learning_rate, "batch_size": self.batch_size}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        with self._whole_or_not_at_all():
            X, self.random_state_ = self._inputs(X, reset=True), check_random_state(self.random_state)
            if not self._is_auto:
                # Features are the aim, so a fixed width takes the recipe for features even without labels.
                self._fit(X, None, sample_weight, score="reconstruction")
            elif y is None:
                self._fit(X, None, sample_weight)
            elif type_of_target(y, raise_unknown=True) in ("binary", "multiclass") and len(np.unique(y)) <= len(y) / 2:
                classes, numbers = np.unique(np.ravel(y), return_inverse=True)
                self._fit(X, numbers, sample_weight)
                self._name_classes(classes)
            else:
                self._fit(X, check_array(y, ensure_2d=False), sample_weight, task="regression")
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Trains for one epoch on these rows. With "auto", the first call is `fit`."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first and self._is_auto:
            return self.fit(X, y, sample_weight)
        with self._whole_or_not_at_all():
            self._partial_fit(self._inputs(X, reset=is_first), None, sample_weight, None, score="reconstruction")
            if is_first:
                self.random_state_ = check_random_state(self.random_state)
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return self.model_.encode(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Returns each row's pseudo-log-likelihood or, with holes or units that are not binary, its log-likelihood."""
        X = self._inputs(X)
        visible, params = self.model_.preprocess(X), self.model_.params
        if not rbm.layout_of(params).is_bernoulli or np.isnan(visible).any():
            return self.model_.log_prob(X)
        parts = gen_batches(len(visible), max(1, _VALUES_AT_ONCE // params.weights.size))
        return np.concatenate([_pseudo_log_likelihood(params, visible[part]) for part in parts])

    def gibbs(self, v: Any) -> Any:
        """Returns the rows after one step of Gibbs sampling, in the data's own units."""
        v = self._inputs(v)
        model: TrainedModel = self.model_
        drawn = _gibbs_step(model.params, np.uint32(self.random_state_.randint(2**31)), model.preprocess(v))
        return outputs.as_given(outputs.decoded(np.asarray(drawn), model._schema), model._schema)

    def _weights(self) -> rbm.RBMParams:
        (slope, intercept), params = self._input_line(), self.model_.params
        hidden_bias = params.hidden_bias + intercept @ params.weights
        return rbm.RBMParams(slope[:, None] * params.weights, slope * params.visible_bias, hidden_bias)

    @property
    def components_(self) -> Any:
        """(width, features). The hidden probabilities are expit(X @ components_.T + intercept_hidden_)."""
        return self._weights().weights.T

    @property
    def intercept_hidden_(self) -> Any:
        return self._weights().hidden_bias

    @property
    def intercept_visible_(self) -> Any:
        return self._weights().visible_bias

    @property
    def _n_features_out(self) -> int:
        return self.width_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

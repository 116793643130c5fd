"""scikit-learn estimators. `width="auto"` runs `choose`, and a number trains that width."""

from rbm_jax.estimators.mlp import MLPClassifier, MLPRegressor
from rbm_jax.estimators.rbm import RBMTransformer

__all__ = ["MLPClassifier", "MLPRegressor", "RBMTransformer"]

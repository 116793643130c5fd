"""Models with no width to choose: the trivial prediction, a linear model and gradient boosting.

They are scikit-learn's, with its defaults. Large data gives them a sample, so that their cost is bounded.
"""

import functools
import warnings
from typing import Any

import numpy as np

from rbm_jax.maths.scores import Score
from rbm_jax.search.baselines import filled_inputs
from rbm_jax.training.splits import Split

_MOST_ROWS = 50_000
_LEAST_ROWS = 1000
_MOST_FEATURES = 1000
_MOST_OUTPUTS = 200
# Rows x features x outputs that a fit may take on.
_WORK = {"linear": 1e8, "boosting": 2.5e7}
_ROUNDS = 100
# Boosting grows a tree for each output in each round, and each tree searches every feature.
_TREE_FEATURES = 1.5e5
_MANY_FEATURES = 100


def reference(kind: str, score: Score, split: Split) -> dict[str, Any] | None:
    """Returns the held-out "scores", and the counts of "rows" and "features" used. None means too many outputs."""
    rows, data = split.train, split.data
    if kind == "trivial":
        return {"scores": score.trivial(rows, split.held_out), "rows": len(rows), "features": data.num_features}
    outputs = 1 if data.has_classes and data.num_outputs == 2 else data.num_outputs
    if outputs > _MOST_OUTPUTS:
        return None
    rows = rows.at_most(int(np.clip(_WORK[kind] / data.num_features / outputs, _LEAST_ROWS, _MOST_ROWS)))
    inputs, targets = filled_inputs(split, rows), np.asarray(rows.targets)
    columns = _telling_columns(inputs, np.eye(data.num_outputs)[targets] if rows.has_classes else targets)
    # Standardised, but not so far that a nearly constant column is blown up.
    centre, spread = inputs[:, columns].mean(0), inputs[:, columns].std(0)
    spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-12)
    fit = functools.partial(_fit, kind, (inputs[:, columns] - centre) / spread, rows.weights, outputs)
    if rows.has_classes:
        predictors = [fit(targets, data.num_outputs)]
    else:
        predictors = [fit(column.astype(int), 2) if rows.multilabel else fit(column, 0) for column in targets.T]
    parts = []
    for chunk in split.held_out.chunks():
        queries = (filled_inputs(split, chunk)[:, columns] - centre) / spread
        parts.append(np.hstack([predict(queries)[:, rows.multilabel :] for predict in predictors]))
    return {"scores": score.examples(np.vstack(parts), split.held_out), "rows": len(rows), "features": len(columns)}


def _telling_columns(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns all the columns or, if they are too many, those that correlate best with a target."""
    if inputs.shape[1] <= _MOST_FEATURES:
        return np.arange(inputs.shape[1])
    standard = ((targets - targets.mean(0)) / (targets.std(0) + 1e-12)).astype(np.float32)
    return np.argsort(-np.abs(standard.T @ inputs).max(0) / (inputs.std(0) + 1e-12))[:_MOST_FEATURES]


def _fit(kind: str, inputs: np.ndarray, weights: Any, outputs: int, targets: np.ndarray, num_classes: int) -> Any:
    """Returns a function that gives (rows, classes) probabilities or, with no classes, (rows, 1) values."""
    from sklearn import dummy, ensemble, linear_model
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    if num_classes and targets.min() == targets.max():
        model = dummy.DummyClassifier()
    elif kind == "linear":
        model = linear_model.LogisticRegression() if num_classes else linear_model.Ridge()
    else:
        rounds = int(np.clip(_TREE_FEATURES / outputs / inputs.shape[1], _ROUNDS // 5, _ROUNDS))
        model = (ensemble.HistGradientBoostingClassifier if num_classes else ensemble.HistGradientBoostingRegressor)(
            learning_rate=0.1 * (_ROUNDS / rounds) ** 0.5,
            max_iter=rounds,
            max_bins=255 if inputs.shape[1] <= _MANY_FEATURES else 31,
            min_samples_leaf=int(np.clip(len(inputs) // 10, 1, 20)),
            # Its own validation split needs two rows of every class.
            early_stopping="auto" if not num_classes or np.unique(targets, return_counts=True)[1].min() > 1 else False,
            random_state=0,
        )
    # Training has the other cores, and OpenMP's threads would spin while they wait for one.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(inputs, targets, sample_weight=weights)

    def predict(queries: np.ndarray) -> np.ndarray:
        with threadpool_limits(1, "openmp"):
            if not num_classes:
                return model.predict(queries)[:, None]
            probabilities = np.zeros((len(queries), num_classes))
            probabilities[:, model.classes_] = model.predict_proba(queries)
            return probabilities

    return predict

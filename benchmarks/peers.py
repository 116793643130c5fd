"""The same work in other libraries: one float32 epoch of each reference width, 1-NN and a grid search."""

import importlib.util
import logging
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import BernoulliRBM, MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import BATCH, WIDTHS

HAS_TORCH = importlib.util.find_spec("learnergy") is not None


def sklearn_rbms(inputs: np.ndarray) -> list[BernoulliRBM]:
    return [BernoulliRBM(width, batch_size=BATCH, n_iter=1, random_state=0).fit(inputs) for width in WIDTHS]


def sklearn_mlps(inputs: np.ndarray, labels: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for width in WIDTHS:
            MLPClassifier((width,), "logistic", solver="adam", batch_size=BATCH, max_iter=1).fit(inputs, labels)


def sklearn_grid_search(inputs: Any, labels: Any) -> GridSearchCV:
    """Searches seven widths and three decays on three folds."""
    grid = {
        "mlpclassifier__hidden_layer_sizes": [(2**n,) for n in range(2, 9)],
        "mlpclassifier__alpha": [1e-4, 1e-2, 1],
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
        return GridSearchCV(pipeline, grid, cv=3, n_jobs=-1).fit(inputs, labels)


def sklearn_1nn(references: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return KNeighborsClassifier(1, algorithm="brute").fit(references, labels).predict(queries)


def torch_rbms(inputs: np.ndarray, labels: np.ndarray) -> None:
    import torch
    from learnergy.models.bernoulli import RBM

    logging.disable(logging.INFO)
    data = torch.utils.data.TensorDataset(torch.from_numpy(inputs), torch.from_numpy(labels))
    for width in WIDTHS:
        model = RBM(inputs.shape[1], width, momentum=0.9, decay=2e-4, use_gpu=torch.cuda.is_available())
        model.fit(data, batch_size=BATCH, epochs=1)

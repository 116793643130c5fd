"""One float32 epoch of each reference width in other libraries, at the same batch size."""

import importlib.util
import logging
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import BernoulliRBM, MLPClassifier

from benchmarks.common import BATCH, WIDTHS

HAS_TORCH = importlib.util.find_spec("learnergy") is not None


def sklearn_rbms(inputs: np.ndarray) -> list[BernoulliRBM]:
    return [BernoulliRBM(width, batch_size=BATCH, n_iter=1, random_state=0).fit(inputs) for width in WIDTHS]


def sklearn_mlps(inputs: np.ndarray, labels: np.ndarray) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for width in WIDTHS:
            MLPClassifier((width,), "logistic", solver="adam", batch_size=BATCH, max_iter=1).fit(inputs, labels)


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

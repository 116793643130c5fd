"""The library's four runs, from arrays to a `Result`.

Each takes:
  inputs: (rows, features), images of any rank, or a data frame.
  labels: class labels of any kind, real values with `task="regression"`, or None.
  test: `(inputs, labels)`, or inputs alone. Without it no rows are set aside for a test score.
  groups: (rows,). Rows of one group stay on one side of a validation split.
  scale: map the training rows' range onto [0, 1], as the commands do. The model keeps the scaling.
  **settings: the command's flags, by the same names. `model` may also be a `Model`, and `optimizer`
    any optax optimizer.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rbm_jax.data.arrays import from_arrays
from rbm_jax.jobs import choose as choose_job
from rbm_jax.jobs import grow as grow_job
from rbm_jax.jobs import sweep as sweep_job
from rbm_jax.jobs import train as train_job
from rbm_jax.jobs.config import is_rbm, resolve
from rbm_jax.jobs.job import Job
from rbm_jax.maths.rbm import RBMParams
from rbm_jax.result import Result
from rbm_jax.training.runtime import Runtime


def _job(
    command: str,
    inputs: Any,
    labels: Any,
    *,
    test: Any = None,
    groups: Any = None,
    scale: bool = False,
    task: str = "classification",
    binarize: float | None = None,
    **settings: Any,
) -> Job:
    dataset = from_arrays(
        inputs,
        labels,
        task=task,
        test=test,
        groups=groups,
        scale=scale,
        clip=is_rbm(settings),
        binarize=binarize,
    )
    is_array = np.ndarray | np.generic | jax.Array
    plain = {name: value.tolist() if isinstance(value, is_array) else value for name, value in settings.items()}
    config = resolve(command, dataset, plain)
    return Job(config, [dataset], Runtime(config.execution))


def choose(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Finds how many hidden units the data needs, and trains that model on all of it.

    Besides the flags of `rbm-jax choose`, it takes `test=(inputs, labels)`, `groups` and `scale=True`.
    """
    return choose_job.run(_job("choose", inputs, labels, **settings))


def sweep(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Trains each of `widths` from scratch. It takes data and settings as `choose` does."""
    return sweep_job.run(_job("sweep", inputs, labels, **settings))


def grow(inputs: Any, labels: Any = None, **settings: Any) -> Result:
    """Adds one unit at a time until a rule stops it. It takes data and settings as `choose` does."""
    return grow_job.run(_job("grow", inputs, labels, **settings))


def train(inputs: Any, labels: Any = None, *, from_rbms: Sequence[RBMParams] = (), **settings: Any) -> Result:
    """Trains one `width`. It takes data and settings as `choose` does.

    `from_rbms` gives an MLP's starting hidden layers: the parameters of an RBM for each, lowest first.
    """
    return train_job.run(_job("train", inputs, labels, **settings), from_rbms)
